"""`cvt` between integers and the fundamental floating-point types, and `cvt.pack`."""

from fencepost.machine.formats import Rounding
from fencepost.machine.rounding import from_integer
from fencepost.native.vector import (
    F32,
    F64,
    S32,
    U32,
    Kind,
    Vector,
    clamp,
    intrinsic,
    maximum,
    select,
)
from fencepost.ptx.arithmetic.float_types import ROUNDINGS, FloatType, float_type
from fencepost.ptx.arithmetic.narrow_conversion import PACKINGS, convert_narrow
from fencepost.ptx.decoding import Decoding, decodes
from fencepost.ptx.types import SIGNED, UNSIGNED, kind_of

_INTEGERS = (*UNSIGNED, *SIGNED)
_SCALARS = (*_INTEGERS, "f16", "bf16", "f32", "f64")
_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


def limits(kind: Kind) -> tuple[int, int]:
    lowest = -(1 << kind.bits - 1) if kind.family == "signed" else 0
    return lowest, lowest + (1 << kind.bits) - 1


@decodes("cvt")
def _cvt(decoding: Decoding) -> None:
    result, source = (decoding.need(*_SCALARS, *PACKINGS) for _ in range(2))
    if not {result, source} <= set(_SCALARS) or {"relu", "satfinite"} & set(decoding.modifiers):
        return convert_narrow(decoding, result, source)
    flushes = "f32" in (result, source) and bool(decoding.take("ftz"))
    saturates = bool(decoding.take("sat"))
    to, of = (
        kind_of(name) if name in _INTEGERS else float_type(name, flushes and name == "f32")
        for name in (result, source)
    )
    if isinstance(to, FloatType):
        _to_float(decoding, to, of, saturates)
    elif isinstance(of, FloatType):
        _float_to_integer(decoding, to, of)
    else:
        _between_integers(decoding, to, of, saturates)


def _between_integers(decoding: Decoding, result: Kind, source: Kind, saturates: bool) -> None:
    lows, highs = zip(limits(result), limits(source), strict=True)

    def compute(a: Vector) -> Vector:
        return (clamp(a, max(lows), min(highs)) if saturates else a).to(result)

    decoding.lanewise(compute, [result], [source])


def _float_to_integer(decoding: Decoding, result: Kind, source: FloatType) -> None:
    to_whole = _TO_WHOLE[decoding.need(*_TO_WHOLE)]
    lowest, highest = limits(result)
    of_nan = 1 << result.bits - 1 if 64 in (result.bits, source.format.bits) else 0

    def compute(a: Vector) -> Vector:
        whole = intrinsic(to_whole, source.read(a))
        too_large = whole >= highest + 1
        in_range = select(too_large, 0, maximum(whole, lowest)).to(result)
        return select(whole.is_nan(), of_nan, select(too_large, highest, in_range))

    decoding.lanewise(compute, [result], [source.kind])


def _to_float(
    decoding: Decoding, result: FloatType, source: FloatType | Kind, saturates: bool
) -> None:
    to_whole = decoding.take(*_TO_WHOLE) if source == result else None
    rounding = ROUNDINGS[decoding.take(*ROUNDINGS) or "rn"]

    def compute(a: Vector) -> Vector:
        if isinstance(source, FloatType):
            value = intrinsic(_TO_WHOLE[to_whole], source.read(a)) if to_whole else source.read(a)
        elif result.is_half:
            value = from_integer(a, F32, Rounding.ODD)
        else:
            value = from_integer(a, F64 if result.format.bits == 64 else F32, rounding)
        return result.write(clamp(value, 0, 1) if saturates else value, rounding)

    decoding.lanewise(compute, [result.kind], [source if isinstance(source, Kind) else source.kind])


@decodes("cvt.pack")
def _pack(decoding: Decoding) -> None:
    name = decoding.need(*(f"{family}{bits}" for family in "us" for bits in (2, 4, 8, 16)))
    field = Kind("signed" if name[0] == "s" else "unsigned", int(name[1:]))
    for modifier in ["sat", "s32"] + ["b32"] * (field.bits < 16):
        decoding.need(modifier)

    def compute(a: Vector, b: Vector, *earlier: Vector) -> Vector:
        high, low = (clamp(value, *limits(field)) & (1 << field.bits) - 1 for value in (a, b))
        pair = high << field.bits | low
        return earlier[0] << 2 * field.bits | pair if earlier else pair

    decoding.lanewise(compute, [U32], [S32, S32] + [U32] * (field.bits < 16))
