"""Floating-point arithmetic, scalar and vector. Subnormal numbers are kept in every mode."""

import math
import operator

from fencepost.amdgcn.alu.binding import Semantics, define
from fencepost.amdgcn.alu.bits import Binary
from fencepost.amdgcn.alu.integers import chain, reverse
from fencepost.machine import elementary, rounding
from fencepost.machine.formats import Rounding, format_of
from fencepost.native.vector import (
    F32,
    F64,
    S32,
    S64,
    U64,
    Vector,
    clamp,
    fma,
    intrinsic,
    maximum,
    select,
)


def _extreme(is_minimum: bool, passes_nan: bool) -> Binary:
    def choose(a: Vector, b: Vector) -> Vector:
        x, y = a.as_bits(), b.as_bits()
        tie = (x | y if is_minimum else x & y).view(a.kind)  # -0 is below +0
        is_first = (a < b if is_minimum else a > b) | (a if passes_nan else b).is_nan()
        return select(a == b, tie, select(is_first, a, b))

    return choose


EXTREMES = {
    "min_num": _extreme(True, False),
    "max_num": _extreme(False, False),
    "minimum": _extreme(True, True),
    "maximum": _extreme(False, True),
}


def three_way(name: str) -> str:
    return name.replace("_", "3_") if "_" in name else f"{name}3"


def fused(type: str) -> Semantics:
    """For a 16-bit type, rounding to odd keeps the later narrowing from rounding twice."""
    mode = Rounding.NEAREST_EVEN if type in ("f32", "f64") else Rounding.ODD
    return lambda a, b, c: rounding.multiply_add(a, b, c, mode)


def _median(a: Vector, b: Vector, c: Vector) -> Vector:
    least, most = EXTREMES["min_num"], EXTREMES["max_num"]
    has_nan = a.is_nan() | b.is_nan() | c.is_nan()
    return select(has_nan, least(least(a, b), c), most(least(a, b), least(most(a, b), c)))


def _power_of_two(exponent: Vector) -> Vector:
    return (exponent.to(S64) + 1023 << 52).view(F64)


def _scale(value: Vector, exponent: Vector) -> Vector:
    if value.kind == F32:
        return (value.to(F64) * _power_of_two(clamp(exponent.to(S32), -400, 400))).to(F32)
    # The last factor is the one that can make the result subnormal, so only it rounds.
    exponent = clamp(exponent, -2200, 2200)
    last = clamp(exponent, -1000, 1000)
    half = exponent - last >> 1
    return value * _power_of_two(half) * _power_of_two(exponent - last - half) * _power_of_two(last)


def _exponent(value: Vector) -> Vector:
    """That of `frexp`, and 0 for zero, infinity and NaN."""
    format = format_of(value)
    is_tiny = abs(value) < 2.0 ** (1 - format.bias)
    field = abs(select(is_tiny, value * 2.0**64, value)).as_bits() >> format.mantissa_bits
    exponent = field.to(S32) - (format.bias - 1) - is_tiny.to(S32) * 64
    return select((value != 0) & (abs(value) < math.inf), exponent, 0)


def _fraction(value: Vector) -> Vector:
    rest, below_one = (
        value - intrinsic("floor", value),
        1 - 2.0 ** -(format_of(value).mantissa_bits + 1),
    )
    return select(rest > below_one, below_one, rest)


def _of_turns(function: Semantics) -> Semantics:
    return lambda turns: function((turns - intrinsic("rint", turns)).to(F64) * math.tau)


def _two_over_pi(bits: int) -> int:
    """Its first bits, by Euler's series for pi / 2."""
    term, half_pi = 1 << bits + 64, 0
    for n in range(1, bits + 64):
        half_pi, term = half_pi + term, term * n // (2 * n + 1)
    return (1 << 2 * bits + 64) // half_pi


def _digits_for_reduction(angle: Vector, segment: Vector) -> Vector:
    """53 bits of 2 / pi, from where they start to matter for an angle of this size."""
    exponent = (abs(angle).as_bits() >> 52).to(S32)
    shift = (segment & 31) * 53 + maximum(exponent - 1077, 0)
    digits, word, first = _two_over_pi(1201) << 15, shift >> 6, (shift & 63).to(U64)
    high = low = first.like(0)
    for index in range(19):
        part = digits >> 64 * (18 - index)
        high, low = select(word == index, part, high), select(word == index - 1, part, low)
    window = high << first | low >> 1 >> 63 - first
    return _scale((window >> 11).to(F64), (exponent >= 1968).to(S32) * 128 - 53 - shift)


_ROOTS: dict[str, Semantics] = {
    "rcp": lambda a: 1 / a,
    "sqrt": lambda a: intrinsic("sqrt", a),
    "rsq": lambda a: (1 / intrinsic("sqrt", a.to(F64))).to(a.kind),
}
_ELEMENTARY: dict[str, Semantics] = {
    "exp": elementary.exp2,
    "log": elementary.log2,
    "tanh": elementary.tanh,
    "sin": _of_turns(lambda angle: elementary.sin(angle.to(F32))),
    "cos": _of_turns(lambda angle: elementary.cos(angle.to(F32))),
}
_TO_WHOLE = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "rndne": "rint"}
ARITHMETIC: dict[str, Binary] = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


def _to_whole(name: str) -> Semantics:
    return lambda a: intrinsic(name, a)


def _define_basics(unit: str, t: str) -> None:
    for name, operation in (ARITHMETIC | EXTREMES).items():
        define(f"{unit}_{name}_{t}", f"{t} = {t} {t}", operation)
    for name, llvm_name in _TO_WHOLE.items():
        define(f"{unit}_{name}_{t}", f"{t} = {t}", _to_whole(llvm_name))
    define(f"{unit}_fmac_{t}", f"{t} = {t} {t} @{t}", fused(t))
    for name in ("fmaak", "fmamk", "fma")[: 2 + (unit == "v")]:
        define(f"{unit}_{name}_{t}", f"{t} = {t} {t} {t}", fused(t))


def _define_vector(t: str) -> None:
    ternary, exponent = f"{t} = {t} {t} {t}", "s16" if t == "f16" else "s32"
    define(f"v_ldexp_{t}", f"{t} = {t} {exponent}", _scale)
    # The steps of a division only ever serve its last one, which here divides exactly by itself.
    define(f"v_div_fixup_{t}", ternary, lambda quotient, divisor, dividend: dividend / divisor)
    if t != "f16":
        define(f"v_div_scale_{t}", f"{t} mask = {t} {t} {t}", lambda a, b, c: (a, a < a))
        define(f"v_div_fmas_{t}", f"{ternary} @vcc", lambda a, b, c, scaled: fma(a, b, c))
        define(f"v_fract_{t}", f"{t} = {t}", _fraction)
        define(f"v_frexp_exp_i32_{t}", f"s32 = {t}", _exponent)
        define(f"v_frexp_mant_{t}", f"{t} = {t}", lambda a: _scale(a, -_exponent(a)))
    if t != "f64":
        define(f"v_subrev_{t}", f"{t} = {t} {t}", reverse(operator.sub))
        define(f"v_med3_num_{t}", ternary, _median)
        for name, extreme in EXTREMES.items():
            define(f"v_{three_way(name)}_{t}", ternary, chain(extreme, extreme))
            other = name.replace("min", "max") if "min" in name else name.replace("max", "min")
            both = f"{name.removesuffix('_num')}{other}"
            define(f"v_{both}_{t}", ternary, chain(extreme, EXTREMES[other]))


def define_floats() -> None:
    for type in ("f16", "f32", "f64"):
        _define_basics("v", type)
        _define_vector(type)
    for type in ("f16", "f32"):
        _define_basics("s", type)
    for name, function in (_ROOTS | _ELEMENTARY).items():
        for type in ("f16", "bf16", "f32", "f64")[: 3 + (name in _ROOTS)]:
            define(f"v_{name}_{type}", f"{type} = {type}", function)
        if name in (*_ROOTS, "exp", "log"):
            for type in ("f16", "f32"):
                define(f"v_s_{name}_{type}", f"{type} = {type}", function)
    define("v_trig_preop_f64", "f64 = f64 s32", _digits_for_reduction)
    define("v_rcp_iflag_f32", "f32 = f32", _ROOTS["rcp"])
