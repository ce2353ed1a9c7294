"""How a warp's registers hold matrices (PTX ISA, "Matrix Fragments for mma").

One rule covers every shape. A register is a tile of 8 rows: each quad of lanes holds a row, and
each lane the next few elements along K. B is held transposed, in the same way. The registers of A
go down its one or two bands of 8 rows, then step along K. Lane `t` of a quad has columns `2t` and
`2t + 1` of each band of the accumulator.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from fencepost.machine.formats import FORMATS, bit_field, widen
from fencepost.machine.matrix import split_row
from fencepost.machine.op import LANES
from fencepost.native.vector import F32, F64, S32, U8, U32, U64, Kind, Vector, constant, select

QUAD = 4
BAND_ROWS = 8


@dataclass(frozen=True)
class Element:
    """The type of A or B, and how it is packed."""

    name: str
    stride: int
    offset: int = 0
    """Padding below each element."""

    @property
    def register(self) -> Kind:
        return F64 if self.name == "f64" else U32

    @property
    def per_register(self) -> int:
        return self.register.bits // self.stride

    @property
    def summed_as(self) -> Kind:
        if self.name not in FORMATS:
            return S32
        return F32 if self.stride in (16, 32) else F64

    def fields(self, register: Vector) -> Vector:
        """A tile's encodings, row by row. Single bits are taken a word at a time."""
        if self.name in ("f64", "b1"):
            return register.view(self.summed_as)
        return split_row(register.view(U8), self.stride, LANES * self.per_register) >> self.offset

    def values(self, fields: Vector) -> Vector:
        if self.name in ("f64", "b1"):
            return fields
        if self.name in FORMATS:
            return widen(fields, FORMATS[self.name]).to(self.summed_as)
        return bit_field(fields.to(U32), 0, self.stride, self.name[0] == "s").view(S32)


def from_quad_lane(tile: Vector, member: int) -> Vector:
    """Gives each lane what one member of its quad holds."""
    return tile.pick([lane - lane % QUAD + member for lane in range(LANES)])


def _by_member(values: Sequence[int]) -> Vector:
    return constant([values[lane % QUAD] for lane in range(LANES)], U32)


def _from_chosen_lane(register: Vector, member: Vector) -> Vector:
    chosen = from_quad_lane(register, 0)
    for candidate in range(1, QUAD):
        chosen = select(member % QUAD == candidate, from_quad_lane(register, candidate), chosen)
    return chosen


def scale_of_tile(
    data: Vector, byte: Vector, member: Vector, format: str, blocks: Sequence[int]
) -> Vector:
    """The F64 that multiplies each lane's elements. `blocks` says which one each member is in."""
    place = (byte.to(U32) + _by_member(blocks)) % 4
    return widen(_from_chosen_lane(data, member.to(U32)) >> place * 8, FORMATS[format]).to(F64)


def expand_sparse(
    a: Sequence[Vector], metadata: Vector, selector: int, element: Element
) -> list[Vector]:
    """The registers that would hold a sparse A with its zeros.

    Whatever the type, each 2-bit index of the metadata places a unit of one or two bytes among
    four. Which lane has which indices is only drawn in the ISA; this follows CuTe's `ELayout`s.
    """
    unit = 16 if element.stride >= 16 else 8
    steps, dense = len(a) // 2, {}
    for number, register in enumerate(a):
        step, band = divmod(number, 2)
        if unit == 16:
            member, starts = selector * steps + step, [16 * band + 4 * t for t in range(QUAD)]
        else:
            member, starts = 2 * (selector + step) + band, [8 * t for t in range(QUAD)]
        indices = from_quad_lane(metadata, member % QUAD) >> _by_member(starts)
        spread = register.like(0).to(U64)
        for n in range(32 // unit):
            place = n // 2 * 4 + bit_field(indices, n, 2)
            spread |= bit_field(register, n, unit).to(U64) << (place * unit).to(U64)
        for half in range(2):  # a quad now has eight words of its row, which make two tiles
            words = [lane // QUAD * 2 * QUAD + half * QUAD + lane % QUAD for lane in range(LANES)]
            dense[2 * step + half, band] = spread.view(U32).pick(words)
    return [dense[key] for key in sorted(dense)]


def transpose(tile: Vector) -> Vector:
    """Of 8 x 8 elements that lie row by row."""
    return tile.pick([n % BAND_ROWS * BAND_ROWS + n // BAND_ROWS for n in range(len(tile))])
