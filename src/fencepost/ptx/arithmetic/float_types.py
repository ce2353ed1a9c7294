"""How an instruction of a floating-point type sees its registers."""

from dataclasses import dataclass, replace

from fencepost.machine.formats import FORMATS, Format, Rounding, flush_subnormal, narrow, widen
from fencepost.native.vector import F32, Kind, Vector, select
from fencepost.ptx.arithmetic.move import unpack
from fencepost.ptx.decoding import Decoding

HALF_TYPES = ("f16", "f16x2", "bf16", "bf16x2")
FLOAT_TYPES = ("f32", "f32x2", "f64", *HALF_TYPES)
ROUNDINGS = {
    "rn": Rounding.NEAREST_EVEN,
    "rz": Rounding.TOWARD_ZERO,
    "rm": Rounding.DOWN,
    "rp": Rounding.UP,
}


@dataclass(frozen=True)
class FloatType:
    """Values are F32, or F64 for `.f64`. Those of a packed type take two lanes for each thread."""

    format: Format
    count: int = 1
    flushes: bool = False

    @property
    def kind(self) -> Kind:
        return Kind("unsigned", self.format.bits * self.count)

    @property
    def is_half(self) -> bool:
        return self.format.bits == 16

    def elements(self, register: Vector) -> Vector:
        bits = register.view(Kind("unsigned", self.format.bits))
        return flush_subnormal(bits, self.format) if self.flushes else bits

    def read(self, register: Vector) -> Vector:
        bits = self.elements(register)
        return (
            widen(bits, self.format) if self.is_half else bits.view(Kind("float", bits.kind.bits))
        )

    def read_each(self, register: Vector) -> list[Vector]:
        """A vector for each element, lowest first."""
        single = replace(self, count=1)
        return [single.read(part) for part in unpack(register, self.count)]

    def write(self, value: Vector, rounding: Rounding = Rounding.NEAREST_EVEN) -> Vector:
        if not self.is_half and (rounding is Rounding.NEAREST_EVEN or self.format.bits == 64):
            value = value.to(Kind("float", self.format.bits))
        if value.kind.bits > self.format.bits:
            bits = narrow(value, self.format, rounding).to(Kind("unsigned", self.format.bits))
        elif value.kind == F32:  # one NaN, so that results do not depend on the CPU
            bits = select(value.is_nan(), self.format.all_ones, value.as_bits())
        else:
            bits = value.as_bits()
        return self.elements(bits).view(self.kind)


def float_type(name: str, flushes: bool = False) -> FloatType:
    element, _, count = name.partition("x")
    return FloatType(FORMATS[element], int(count or 1), flushes)


def take_float_type(decoding: Decoding, *names: str) -> FloatType:
    """The type, with `.ftz` if it may have that."""
    name = decoding.need(*names)
    return float_type(name, name != "f64" and bool(decoding.take("ftz")))


def relu(value: Vector) -> Vector:
    return select(value <= 0, 0, value)
