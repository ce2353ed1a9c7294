"""Floating-point arithmetic and comparison, against exact fractions."""

import functools
import math
import operator
from fractions import Fraction
from itertools import product

import numpy as np

from tests.instructions.form import Form, each, uniform
from tests.instructions.integer_forms import CONNECTIVES, INTEGERS
from tests.instructions.number_types import FLOATS, element_named

MODES = ["rn", "rz", "rm", "rp"]
HALVES = ["f16", "f16x2", "bf16", "bf16x2"]


def ieee(function, *values):
    with np.errstate(all="ignore"):
        return float(function(*map(np.float64, values)))


def finite(*values):
    return all(map(math.isfinite, values))


def sign(value):
    return math.copysign(1, value)


def fused(mode, a, b, c):
    if not finite(a, b, c):
        return c if finite(a, b) else a * b + c
    if total := Fraction(a) * Fraction(b) + Fraction(c):
        return total
    return 0.0 * sign(c) if sign(a) * sign(b) == sign(c) else -0.0 if mode == "rm" else 0.0


def quotient(mode, a, b):
    return Fraction(a) / Fraction(b) if finite(a, b) and a and b else ieee(np.divide, a, b)


def root(mode, a):
    if not 0 < a < math.inf:
        return ieee(np.sqrt, a)
    square = int(Fraction(a) * 4**700)
    floor = math.isqrt(square)
    return Fraction(2 * floor + (floor**2 != square), 2**701)


EXACT = {
    "add": (2, lambda mode, a, b: fused(mode, a, 1.0, b)),
    "sub": (2, lambda mode, a, b: fused(mode, a, 1.0, -b)),
    "mul": (2, lambda mode, a, b: fused(mode, a, b, 0.0 * sign(a) * sign(b))),
    "fma": (3, fused),
    "mad": (3, fused),
    "div": (2, quotient),
    "rcp": (1, lambda mode, a: quotient(mode, 1.0, a)),
    "sqrt": (1, root),
}


def limited(words, value):
    if "sat" in words:
        return min(value, 1.0) if value > 0 else 0.0
    return 0.0 if "relu" in words and value <= 0 else value


def flusher(words, type):
    return type.flush if "ftz" in words else lambda value: value


def rounded(mnemonic, name):
    words, type = mnemonic.split("."), element_named(name)
    mode, flush = next((word for word in words if word in MODES), "rn"), flusher(words, type)
    operation = EXACT[words[0]][1]
    return lambda *a: limited(words, flush(type.round(operation(mode, *map(flush, a)), mode)))


def exact(mnemonic, name, targets="sm_80"):
    arity = EXACT[mnemonic.split(".")[0]][0]
    return uniform(mnemonic, name, arity, rounded(mnemonic, name), targets)


def arithmetic():
    for opcode, mode, name in product(sorted(EXACT.keys() - {"mad"}), MODES, ("f32", "f64")):
        yield exact(f"{opcode}.{mode}", name)
    for opcode in EXACT:
        yield exact(f"{opcode}.rn.ftz", "f32")
    for mnemonic in ("add", "sub.sat", "mul.rz.ftz.sat", "fma.rn.sat", "mad.rp"):
        yield exact(mnemonic, "f32")
    for mnemonic in ("add", "sub.rm", "mul.rn.ftz", "fma.rn", "fma.rz.ftz"):
        yield exact(mnemonic, "f32x2", "sm_100")
    for mnemonic, name in product(("add", "sub.rn", "mul", "fma.rn", "fma.rn.relu"), HALVES):
        yield exact(mnemonic, name, "sm_90" if name[0] == "b" else "sm_80")
    for mnemonic in ("add.ftz", "mul.sat", "fma.rn.ftz.sat"):
        yield exact(mnemonic, "f16x2")
    for mnemonic, name in product(("add", "sub.rz", "fma.rn", "fma.rp.sat"), ("f16", "bf16")):
        narrow = f"${name}, " * (2 if "fma" in mnemonic else 1)
        yield Form(f"{mnemonic}.f32.{name} =f32, {narrow}$f32", rounded(mnemonic, "f32"), "sm_100")
    for mode, name in product(MODES[1:], ("f32", "f64")):
        yield _cancelling_fma(mode, name)


def _cancelling_fma(mode, name):
    """The addend is the rounded product, which leaves only the product's lowest bits."""
    product, fma = rounded("mul.rn", name), rounded(f"fma.{mode}", name)
    return Form(
        f".reg .{name} %a, %b, %c; mov.{name} %a, ${name}; mov.{name} %b, ${name}; "
        f"mul.rn.{name} %c, %a, %b; neg.{name} %c, %c; fma.{mode}.{name} ={name}, %a, %b, %c",
        lambda a, b: fma(a, b, -product(a, b)),
    )


def signs_and_extremes():
    for name in ("f32", "f64", *HALVES):
        yield uniform("abs", name, 1, abs)
        yield uniform("neg", name, 1, operator.neg)
        yield from (_extreme(opcode, name) for opcode in ("min", "max"))
    for name in ("f32", "f16x2"):
        yield uniform("neg.ftz", name, 1, lambda a, name=name: -element_named(name).flush(a))
        yield from (_extreme(mnemonic, name) for mnemonic in ("min.NaN", "max.ftz.NaN"))
    for mnemonic, name in product(("min.xorsign.abs", "max.NaN.xorsign.abs"), ("f32", "bf16x2")):
        yield _extreme(mnemonic, name, targets="sm_86")
    for mnemonic in ("min", "max", "max.NaN", "min.ftz.abs"):
        yield _extreme(mnemonic, "f32", 3, "sm_100")
    for name in ("f32", "f64"):
        yield uniform("copysign", name, 2, lambda a, b: math.copysign(b, a))
        yield from _properties(name, 2.0 ** FLOATS[name].least_exponent)


def _extreme(mnemonic, name, arity=2, targets="sm_80"):
    words = mnemonic.split(".")
    flush = flusher(words, element_named(name))

    def reference(*values):
        numbers = [flush(abs(v) if "abs" in words else v) for v in values if not math.isnan(v)]
        if len(numbers) < (arity if "NaN" in words else 1):
            return math.nan
        result = {"min": min, "max": max}[words[0]](numbers, key=lambda v: (v, sign(v)))
        return result * math.prod(map(sign, values)) if "xorsign" in words else result

    return uniform(mnemonic, name, arity, reference, targets)


def _properties(name, normal):
    for test, reference in {
        "finite": math.isfinite,
        "infinite": math.isinf,
        "number": lambda a: a == a,
        "notanumber": math.isnan,
        "normal": lambda a: a == 0 or normal <= abs(a) < math.inf,
        "subnormal": lambda a: 0 < abs(a) < normal,
    }.items():
        yield Form(f"testp.{test}.{name} =pred, ${name}", reference)


def approximations():
    """Each with the error that the ISA allows."""

    def ulps(count):
        return lambda true, *_: count * 2.0 ** FLOATS["f32"].last_place(true)

    def relative(exponent, floor=0):
        return lambda true, *_: max(abs(true) * 2**exponent, floor)

    def of_angle(true, a):
        return 2**-20.5 if abs(a) <= math.tau else 2**-14.7 if abs(a) <= 50 * math.tau else 2

    def fast_quotient(a, b):
        if 2**-126 <= abs(b) <= 2**126:
            return a / b
        return a * 0.0 * sign(b) if 2**126 < abs(b) < math.inf else None

    def rsqrt(a):
        return 1 / np.sqrt(a)

    for ftz in ("", ".ftz"):
        for mnemonic, function, bound in (
            ("rcp.approx", np.reciprocal, ulps(1)),
            ("sqrt.approx", np.sqrt, relative(-23)),
            ("rsqrt.approx", rsqrt, relative(-22.9)),
            ("sin.approx", np.sin, of_angle),
            ("cos.approx", np.cos, of_angle),
            ("lg2.approx", np.log2, relative(-22, floor=2**-22)),
            ("ex2.approx", np.exp2, ulps(2.5)),
        ):
            yield _approximate(mnemonic + ftz, "f32", function, bound)
        yield _approximate("div.full" + ftz, "f32", np.divide, ulps(2), arity=2)
        yield _approximate("div.approx" + ftz, "f32", fast_quotient, ulps(2), arity=2)
    yield _approximate("tanh.approx", "f32", np.tanh, relative(-11))
    yield _approximate("rsqrt.approx", "f64", rsqrt, relative(-51))
    # The ISA gives these no bound. They keep 20 bits of the source and of the result.
    yield _approximate("rcp.approx.ftz", "f64", np.reciprocal, relative(-18, floor=2**-1022))
    yield _approximate("rsqrt.approx.ftz", "f64", rsqrt, relative(-18))
    for count in ("", "x2"):
        yield _approximate("ex2.approx", "f16" + count, np.exp2, relative(-9.9, floor=2**-24))
        yield _approximate("tanh.approx", "f16" + count, np.tanh, lambda *_: 2**-10.987)
        yield _approximate("ex2.approx.ftz", "bf16" + count, np.exp2, relative(-7), 1, "sm_90")
        yield _approximate("tanh.approx", "bf16" + count, np.tanh, lambda *_: 2**-8, 1, "sm_90")


def _approximate(mnemonic, name, function, bound, arity=1, targets="sm_80"):
    type = element_named(name)
    flush = flusher(mnemonic.split("."), type)

    def reference(*values):
        with np.errstate(all="ignore"):
            true = function(*(np.float64(flush(value)) for value in values))
        if true is None:
            return None
        nearest = flush(type.round(float(true)))
        return float(true) if 0 < abs(nearest) < math.inf else nearest

    return uniform(mnemonic, name, arity, reference, targets, tolerance=bound)


ORDERED = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
UNSIGNED = {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}


def holds(relation, a, b):
    if a != a or b != b:
        return relation.endswith("u") or relation == "nan"
    return relation == "num" or (relation != "nan" and (ORDERED | UNSIGNED)[relation[:2]](a, b))


def comparisons():
    of_floats = [*ORDERED, *(name + "u" for name in ORDERED), "num", "nan"]
    for relation, name in (
        *product(ORDERED, ("s32", "u64")),
        *product(UNSIGNED, ["u32"]),
        *product(["eq", "ne"], ("b16", "b64")),
        *product(of_floats, ["f32"]),
        *product(["lt", "geu"], ("f64", "f16", "bf16")),
        *product(["le"], INTEGERS),
    ):
        text = f"setp.{relation}.{name} =pred, ${name}, ${name}"
        yield Form(text, functools.partial(holds, relation), "sm_90" if name == "bf16" else "sm_80")
    for connective, join in CONNECTIVES.items():
        yield from _joined_comparisons(connective, join)
    flush = FLOATS["f32"].flush
    yield Form("setp.gt.ftz.f32 _|=pred, $f32, $f32", lambda a, b: not flush(a) > flush(b))
    for result, source, true in (
        ("u32", "f32", -1),
        ("f32", "s32", 1),
        ("s32", "f64", -1),
        ("f16", "u16", 1),
        ("u16", "f16", -1),
        ("f16x2", "f16x2", 1),
        ("bf16x2", "bf16x2", 1),
        ("bf16", "f32", 1),
    ):
        reference = each(lambda a, b, true=true: true * (a < b))
        yield Form(f"set.lt.{result}.{source} ={result}, ${source}, ${source}", reference, "sm_90")
    yield Form("set.equ.u32.f16x2 =s16x2, $f16x2, $f16x2", each(lambda a, b: -holds("equ", a, b)))
    for name in ("b16", "s32", "u64", "f32", "f64"):
        three = f"={name}, ${name}, ${name}"
        yield Form(f"selp.{name} {three}, $pred", lambda a, b, c: a if c else b)
        yield Form(f"slct.{name}.s32 {three}, $s32", lambda a, b, c: a if c >= 0 else b)
        yield Form(f"slct.ftz.{name}.f32 {three}, $f32", lambda a, b, c: a if flush(c) >= 0 else b)


def _joined_comparisons(connective, join):
    yield Form(
        f"setp.lt.{connective}.f32 =pred|=pred, $f32, $f32, !$pred",
        lambda a, b, c: [join(a < b, not c), join(not a < b, not c)],
    )
    yield Form(
        f"setp.gt.{connective}.f16x2 =pred|=pred, $f16x2, $f16x2, $pred",
        lambda a, b, c: [join(x > y, c) for x, y in zip(a, b, strict=True)],
    )
    yield Form(
        f"set.ne.{connective}.u32.s64 =u32, $s64, $s64, $pred", lambda a, b, c: -join(a != b, c)
    )
