"""`cvt`, against exact fractions."""

import math
from fractions import Fraction
from itertools import product

from tests.instructions.float_forms import MODES, flusher, limited
from tests.instructions.form import BLACKWELL, Form
from tests.instructions.number_types import FLOATS, Integer, element_named, type_named

INTEGERS = [f"{family}{bits}" for bits in (8, 16, 32, 64) for family in "us"]
TO_WHOLE = {"rni": round, "rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil}


def _scalar(mnemonic):
    *words, result, source = mnemonic.split(".")
    to, of = type_named(result), type_named(source)
    flush_in, flush_out = (flusher(words * (n == "f32"), type_named(n)) for n in (source, result))
    mode = words[0] if words else ""

    def reference(value):
        value = flush_in(value)
        if mode in TO_WHOLE and math.isfinite(value):
            value = math.copysign(TO_WHOLE[mode](value), value)
        if not isinstance(to, Integer):
            return limited(words, flush_out(to.round(value, mode if mode in MODES else "rn")))
        if value != value:
            return 2 ** (to.bits - 1) if 64 in (to.bits, of.bits) else 0
        return int(to.clamp(value)) if words else value

    targets = "sm_90" if "bf16" in mnemonic and "f32" not in mnemonic else "sm_80"
    return Form(f"cvt.{mnemonic} ={result}, ${source}", reference, targets)


def scalars():
    mnemonics = [
        *(f"{to}.{of}" for to, of in product(INTEGERS, ("u8", "s16", "u32", "s32", "s64"))),
        *(
            f"sat.{pair}"
            for pair in ("u8.s32", "s8.u64", "s32.u32", "u64.s16", "s16.s64", "u16.u32")
        ),
        *(f"rzi.{to}.{of}" for to, of in product(INTEGERS, ("f32", "f64"))),
        *(f"{mode}.{pair}" for mode in TO_WHOLE for pair in ("s32.f32", "u64.f64", "s16.f16")),
        *(f"{mode}.{name}.{name}" for mode in TO_WHOLE for name in ("f16", "bf16", "f32", "f64")),
        *(f"{m}.{to}.{of}" for m, to in product(MODES, ("f16", "f32")) for of in ("s32", "u64")),
        *(f"{mode}.{pair}" for mode in MODES for pair in ("f64.s64", "f64.u64", "bf16.s64")),
        *(f"{m}.{pair}" for m in MODES for pair in ("f32.f64", "f16.f64", "bf16.f64", "f16.f32")),
        *("rn.f32.u32", "rn.f64.s32", "rz.f64.u32", "rn.f32.s8", "rn.f16.u16", "rn.sat.f32.s32"),
        *("f32.f16", "f64.f16", "f64.f32", "f32.bf16", "f64.bf16", "rn.bf16.f32", "rz.bf16.f32"),
        *("rn.f16.bf16", "rz.bf16.f16", "rmi.u32.bf16", "sat.f32.f32", "rn.sat.f16.f32"),
        *("ftz.f32.f32", "ftz.f64.f32", "rn.ftz.f32.f64", "rpi.ftz.s32.f32", "rmi.ftz.f32.f32"),
    ]
    yield from map(_scalar, dict.fromkeys(mnemonics))
    # Registers wider than the type
    yield Form("cvt.s32.s8 =s32, $b32", type_named("s8").wrap)
    yield Form("cvt.s16.u32 =s64, $b64", type_named("s16").wrap)
    yield Form("cvt.u8.s32 =u32, $s32", lambda a: a % 256)
    yield Form("cvt.rn.f16.f32 =f16x2, $f32", lambda a: (FLOATS["f16"].round(a), 0))
    for name in ("u16", "s16"):
        clamp = type_named(name).clamp
        text = f"cvt.pack.sat.{name}.s32 ={name}x2, $s32, $s32"
        yield Form(text, lambda a, b, clamp=clamp: (clamp(b), clamp(a)))
    yield from map(_pack, ("u8", "s8", "u4", "s4", "u2", "s2"))


def _pack(name):
    type = type_named(name)
    size = 2**type.bits
    return Form(
        f"cvt.pack.sat.{name}.s32.b32 =b32, $s32, $s32, $b32",
        lambda a, b, c: (c * size + type.clamp(a) % size) * size + type.clamp(b) % size,
    )


def _convert(words, name, value, mode=None):
    value, type = limited(words, value), element_named(name)
    if isinstance(type, Integer):
        steps = 127 if value != value else round(min(max(value * 64, -128), 127))
        return steps / 64
    value = value if type.signed else abs(value)
    return type.round(value, words[0] if mode is None else mode, "satfinite" in words)


def _narrow(mnemonic, targets="sm_80", version="8.8"):
    *words, result, source = mnemonic.split(".")
    is_pair, scaled = "x2" in result, "scaled::n2::ue8m0" in words
    operands = [f"${source}"] * (2 if is_pair and source == "f32" else 1) + ["$ue8m0x2"] * scaled

    def reference(*sources):
        if not is_pair:
            return _convert(words, result, *sources)
        values = sources[1::-1] if source == "f32" else sources[0]
        scales = sources[-1] if scaled else (1, 1)
        power = 1 if result == "bf16x2" else -1
        pairs = zip(values, scales, strict=True)
        return tuple(_convert(words, result, value * scale**power) for value, scale in pairs)

    register = "f32" if result == "tf32" else result
    return Form(f"cvt.{mnemonic} ={register}, {', '.join(operands)}", reference, targets, version)


def narrow_floats():
    for name, count in product(("f16", "bf16"), ("", "x2")):
        for words in ("rn.relu", "rz.satfinite", "rn.relu.satfinite", *["rn", "rz"] * bool(count)):
            yield _narrow(f"{words}.{name}{count}.f32")
    yield from (_narrow(f"{words}.tf32.f32") for words in ("rna", "rna.satfinite"))
    yield from (_narrow(f"{words}.tf32.f32", "sm_90") for words in ("rn", "rz.relu"))
    yield _narrow("rn.satfinite.tf32.f32", "sm_100")
    for name in ("e4m3x2", "e5m2x2", "e2m1x2", "e2m3x2", "e3m2x2"):
        is_byte = element_named(name).bits == 8
        targets = "sm_89" if is_byte else BLACKWELL
        for relu in ("", ".relu"):
            yield _narrow(f"rn.satfinite{relu}.{name}.f32", targets)
            yield _narrow(f"rn{relu}.f16x2.{name}", targets)
        yield _narrow(f"rn.satfinite.{name}.f16x2", targets, "8.8" if is_byte else "9.2")
        yield _narrow(f"rn.satfinite.{name}.bf16x2", BLACKWELL, "9.2")
        yield _narrow(f"rn.satfinite.scaled::n2::ue8m0.bf16x2.{name}", BLACKWELL, "9.2")
    for words, source in product(("rz", "rp", "rz.satfinite", "rp.satfinite"), ("f32", "bf16x2")):
        yield _narrow(f"{words}.ue8m0x2.{source}", BLACKWELL)
    yield _narrow("rn.bf16x2.ue8m0x2", BLACKWELL)
    for mnemonic in (
        "rn.satfinite.s2f6x2.f32",
        "rn.satfinite.relu.scaled::n2::ue8m0.s2f6x2.bf16x2",
        "rn.bf16x2.s2f6x2",
        "rn.scaled::n2::ue8m0.bf16x2.s2f6x2",
    ):
        yield _narrow(mnemonic, BLACKWELL, "9.2")
    yield _stochastic_pair("rs", "f16x2", 13)
    yield _stochastic_pair("rs.relu.satfinite", "bf16x2", 16)
    yield from map(_stochastic_quad, ("e4m3x4", "e5m2x4", "e2m1x4", "e2m3x4", "e3m2x4"))


def _stochastic_pair(words, name, bits):
    def reference(random, a, b):
        fractions = (Fraction(half % 2**bits, 2**bits) for half in random)
        pairs = zip((b, a), fractions, strict=True)
        return tuple(_convert(words.split("."), name, *pair) for pair in pairs)

    mask = (2**bits - 1) * 0x10001
    text = f".reg .b32 %random; and.b32 %random, $u16x2, {mask}; "
    text += f"cvt.{words}.{name}.f32 ={name}, $f32, $f32, %random"
    return Form(text, reference, "sm_100a sm_103a")


def _stochastic_quad(name):
    """The ISA does not say how a pair shares its random bits, so these are all equal."""

    def reference(upward, *values):
        fraction = Fraction(0xFFFF * upward, 2**16)
        return tuple(_convert(["satfinite"], name, value, fraction) for value in values[::-1])

    text = ".reg .b32 %random; selp.b32 %random, -1, 0, $pred; "
    text += f"cvt.rs.satfinite.{name}.f32 ={name}, {{$f32, $f32, $f32, $f32}}, %random"
    return Form(text, reference, "sm_100a sm_103a")
