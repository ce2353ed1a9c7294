"""Floating-point formats narrower than f32, and exact conversions to and from them."""

import enum
from typing import Literal, NamedTuple

import llvmlite.binding as llvm

from fencepost.native.vector import (
    F16,
    F32,
    U16,
    U32,
    Kind,
    Vector,
    clamp,
    minimum,
    select,
)

# On an x86-64 without F16C, LLVM converts f16 by calling a library that may not be loaded.
_CPU_CONVERTS_F16 = llvm.get_host_cpu_features().get("f16c", True)


class Rounding(enum.Enum):
    NEAREST_EVEN = enum.auto()
    NEAREST_AWAY = enum.auto()
    TOWARD_ZERO = enum.auto()
    DOWN = enum.auto()
    UP = enum.auto()
    ODD = enum.auto()
    """An inexact result gets its last bit set, so that narrowing it later rounds only once."""


class Format(NamedTuple):
    name: str
    exponent_bits: int
    mantissa_bits: int
    specials: Literal["ieee", "nan", "none"] = "ieee"
    """`nan`: no infinity, and only a magnitude of all ones is NaN."""
    signed: bool = True
    padding: int = 0
    """Unused low bits."""

    @property
    def magnitude_bits(self) -> int:
        return self.exponent_bits + self.mantissa_bits

    @property
    def bits(self) -> int:
        return self.signed + self.magnitude_bits + self.padding

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def all_ones(self) -> int:
        """The last magnitude: the canonical NaN, if the format has one."""
        return (1 << self.magnitude_bits) - 1

    @property
    def largest(self) -> int:
        """The encoding of the largest finite magnitude."""
        reserved = {"ieee": 1 << self.mantissa_bits, "nan": 1, "none": 0}
        return self.all_ones - reserved[self.specials]


FORMATS = {
    format.name: format
    for format in (
        Format("f64", 11, 52),
        Format("f32", 8, 23),
        Format("tf32", 8, 10, padding=13),
        Format("bf16", 8, 7),
        Format("f16", 5, 10),
        Format("e5m2", 5, 2),
        Format("e4m3", 4, 3, "nan"),
        Format("e3m2", 3, 2, "none"),
        Format("e2m3", 2, 3, "none"),
        Format("e2m1", 2, 1, "none"),
        Format("ue8m0", 8, 0, "nan", signed=False),
        Format("ue4m3", 4, 3, "nan", signed=False),
    )
}
_HALF = FORMATS["f16"]


def format_of(value: Vector) -> Format:
    return FORMATS[repr(value.kind)]


def widen(bits: Vector, format: Format) -> Vector:
    """The exact F32 of the encoding in each lane's low bits. Higher bits are ignored."""
    if format.exponent_bits < 8:
        return _widen_through_f16(bits.to(U16), format)
    if format.signed:
        return (bits.to(U32) >> format.padding << 31 - format.magnitude_bits).view(F32)
    # A bare exponent has no zero: its first value, 2**-127, is subnormal in f32.
    exponent = bits.to(U32) & format.all_ones
    power = select(exponent == 0, 1 << 22, exponent << 23).view(F32)
    return select(exponent > format.largest, float("nan"), power)


def _widen_through_f16(bits: Vector, format: Format) -> Vector:
    magnitude = bits & format.all_ones
    half = magnitude << _HALF.mantissa_bits - format.mantissa_bits
    if format.specials == "nan":
        half = select(magnitude > format.largest, _HALF.all_ones, half)
    if format.signed:
        half |= bits >> format.magnitude_bits << 15
    value = half.view(F16).to(F32) if _CPU_CONVERTS_F16 else _widen_f16(half.to(U32))
    return value if format.bias == _HALF.bias else value * 2.0 ** (_HALF.bias - format.bias)


def _widen_f16(half: Vector) -> Vector:
    magnitude = half & _HALF.all_ones
    finite = ((magnitude << 13).view(F32) * 2.0 ** (127 - _HALF.bias)).as_bits()
    special = magnitude << 13 | 0x7F800000
    return (select(magnitude > _HALF.largest, special, finite) | half >> 15 << 31).view(F32)


def narrow(
    value: Vector,
    format: Format,
    rounding: Rounding | Vector = Rounding.NEAREST_EVEN,
    saturate: bool = False,
) -> Vector:
    """The encodings of F32 or F64 lanes, as U32. A format with no sign takes the magnitude.

    A vector for `rounding` asks for stochastic rounding: each U32 is a fraction of the last place,
    added before truncating. With `saturate`, whatever is too large, even infinity, becomes the
    largest finite number. Every NaN becomes the positive encoding of all ones.
    """
    nearest = rounding is Rounding.NEAREST_EVEN
    if format is _HALF and value.kind == F32 and nearest and not saturate and _CPU_CONVERTS_F16:
        return select(value.is_nan(), format.all_ones, value.to(F16).as_bits().to(U32))
    magnitude, negative = abs(value).as_bits(), (value.as_signed() < 0) & format.signed
    encoding = _round(magnitude, negative, format_of(value), format, rounding)
    limit = encoding.like(format.largest)
    if not saturate and format.specials != "none":
        stays_finite = _truncates(negative, rounding) & (abs(value) < float("inf"))
        limit = select(stays_finite, limit, format.largest + 1)
    encoding = minimum(encoding, limit).to(U32)
    if not format.mantissa_bits:
        encoding = select(abs(value) <= 2.0**-format.bias, 0, encoding)
    if format.signed:
        encoding |= negative.to(U32) << format.magnitude_bits
    return select(value.is_nan(), format.all_ones, encoding) << format.padding


def _truncates(negative: Vector, rounding: Rounding | Vector) -> Vector:
    if rounding is Rounding.UP:
        return negative
    if rounding is Rounding.DOWN:
        return ~negative
    return negative.like(rounding is Rounding.TOWARD_ZERO or rounding is Rounding.ODD)


def _round(
    magnitude: Vector, negative: Vector, source: Format, target: Format, rounding: Rounding | Vector
) -> Vector:
    """The target's encoding of a magnitude, as if its exponent had no upper bound."""
    # Below the target's first normal exponent, each step down drops one more bit.
    first_normal = source.bias - target.bias + 1
    exponent = clamp(magnitude >> source.mantissa_bits, 1, first_normal)
    exact = magnitude - (exponent - 1 << source.mantissa_bits)
    all_dropped = source.mantissa_bits - target.mantissa_bits + first_normal - exponent
    dropped = minimum(all_dropped, source.mantissa_bits + 2)
    below_last_place = (1 << dropped) - 1
    match rounding:
        case Vector():
            exact >>= minimum(all_dropped - dropped, source.bits - 1)
            fraction = rounding.to(exact.kind) << source.bits - 32
            return exact + (fraction >> source.bits - dropped) >> dropped
        case Rounding.NEAREST_EVEN:
            return exact + (below_last_place >> 1) + (exact >> dropped & 1) >> dropped
        case Rounding.NEAREST_AWAY:
            return exact + (below_last_place >> 1) + 1 >> dropped
        case Rounding.ODD:
            return exact >> dropped | (exact & below_last_place != 0).to(exact.kind)
    return exact + select(_truncates(negative, rounding), 0, below_last_place) >> dropped


def flush_subnormal(bits: Vector, format: Format) -> Vector:
    """Encodings with subnormal numbers replaced by a zero of their sign."""
    exponent = (1 << format.exponent_bits) - 1 << format.mantissa_bits
    return select(bits & exponent == 0, bits & ~format.all_ones, bits)


def bit_field(word: Vector, index: int, bits: int, signed: bool = False) -> Vector:
    """The `index`th of the integers of `bits` bits that are packed in each lane, lowest first."""
    width = word.kind.bits
    at_top = word.view(Kind("signed" if signed else "unsigned", width))
    return at_top << width - bits * (index + 1) >> width - bits
