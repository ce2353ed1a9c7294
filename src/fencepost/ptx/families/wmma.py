"""`wmma.load`, `wmma.store` and `wmma.mma`.

The ISA leaves open which lane holds which element. Ours are `mma`'s fragments, side by side.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from fencepost.machine.lanewise import Compute, Slot, lanewise_op
from fencepost.machine.memory import Place
from fencepost.machine.op import LANES
from fencepost.machine.transfer import Elements
from fencepost.native.memory import I32s
from fencepost.native.vector import U32, U64, Kind, Vector, constant
from fencepost.ordering.records import READS, WRITES
from fencepost.ptx.arithmetic.move import pack, unpack
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, flatten
from fencepost.ptx.families.convergence import take_aligned
from fencepost.ptx.families.loads import Transfer, load_weak, store_weak
from fencepost.ptx.mma.fragments import BAND_ROWS, QUAD, Element
from fencepost.ptx.mma.instructions import (
    STRIDES,
    Accumulator,
    Product,
    expect_groups,
    take_multiply_add,
)
from fencepost.ptx.qualifiers import place, take_space
from fencepost.ptx.syntax import Immediate, Operand, Register

# For each shape: M, N and K, and the types of A and B.
_WIDE = ("f16", "bf16", "s8", "u8")
_SHAPES = {
    "m16n16k16": (16, 16, 16, _WIDE),
    "m8n32k16": (8, 32, 16, _WIDE),
    "m32n8k16": (32, 8, 16, _WIDE),
    "m16n16k8": (16, 16, 8, ("tf32",)),
    "m8n8k4": (8, 8, 4, ("f64",)),
    "m8n8k32": (8, 8, 32, ("s4", "u4")),
    "m8n8k128": (8, 8, 128, ("b1",)),
}
_ACCUMULATOR_BITS = {"f16": 16, "f32": 32, "s32": 32, "f64": 64}
# An f16 A or B has this many registers whatever its shape, so its elements repeat.
_F16_REGISTERS = 8


class _Fragment(NamedTuple):
    """A matrix in tiles of 8 lines. A quad holds a line of each tile, and each lane a run of it.

    A line is a row, except in B.
    """

    matrix: str
    lines: int
    length: int
    bits: int
    is_line_contiguous: bool

    @property
    def register(self) -> Kind:
        return U64 if self.bits == 64 else U32

    @property
    def run(self) -> int:
        return self.register.bits // self.bits if self.matrix in "ab" else 2

    @property
    def piece_bits(self) -> int:
        """What a lane moves at once."""
        return self.register.bits if self.is_line_contiguous else self.bits

    @property
    def pieces_per_register(self) -> int:
        return self.register.bits // self.piece_bits

    @property
    def registers(self) -> int:
        return self.lines * self.length * self.bits // (LANES * self.register.bits)

    def in_memory(self, line: int, element: int) -> tuple[int, int]:
        """As a number of strides, and of bytes."""
        strides, offset = (line, element) if self.is_line_contiguous else (element, line)
        return strides, offset * self.bits // 8

    def pieces(self) -> list[tuple[int, int]]:
        """Where lane 0's are in memory, in the order of its registers."""
        lines, starts = range(0, self.lines, BAND_ROWS), range(0, self.length, QUAD * self.run)
        tiles = [(line, start) for start in starts for line in lines]
        return [
            self.in_memory(line, start + element)
            for line, start in (sorted(tiles) if self.matrix == "b" else tiles)
            for element in range(0, self.run, self.piece_bits // self.bits)
        ]

    def lane_offsets(self, stride_bytes: Vector) -> Vector:
        places = [self.in_memory(lane // QUAD, lane % QUAD * self.run) for lane in range(LANES)]
        strides, offsets = (constant(each, U64) for each in zip(*places, strict=True))
        return strides * stride_bytes + offsets


def _take_fragment(decoding: Decoding, *matrices: str) -> tuple[_Fragment, int]:
    """With the number of registers that the instruction names."""
    take_aligned(decoding)
    decoding.expect_operands(2, 3)
    matrix, is_row_major = decoding.need(*matrices), decoding.need("row", "col") == "row"
    m, n, k, types = _SHAPES[decoding.need(*_SHAPES)]
    if matrix in "cd":
        bits = _ACCUMULATOR_BITS[decoding.need(*_ACCUMULATOR_BITS)]
        fragment = _Fragment(matrix, m, n, bits, is_row_major)
        return fragment, fragment.registers
    type, is_a = decoding.need(*types), matrix == "a"
    fragment = _Fragment(matrix, m if is_a else n, k, STRIDES[type], is_row_major == is_a)
    if fragment.piece_bits < 8:
        raise UnsupportedError("its layout does not go with its type")
    return fragment, _F16_REGISTERS if type == "f16" else fragment.registers


def _register_slots(decoding: Decoding, group: Operand, kind: Kind, count: int) -> list[Slot]:
    registers = flatten([group])
    if len(registers) != count:
        raise UnsupportedError("its registers do not match its shape")
    return [decoding.slot(register, kind) for register in registers]


def _emit(
    decoding: Decoding, step: str, compute: Compute, results: list[Slot], sources: list[Slot]
) -> None:
    name = f"{decoding.instruction.mnemonic}#{step}"
    decoding.ops.append(lanewise_op(name, compute, results, sources))


def _scratch(decoding: Decoding, kind: Kind, number: int) -> Slot:
    bits = max(kind.bits, 32)
    return Slot(decoding.storage.scratch(bits, number), bits, kind)


def _piece_slots(decoding: Decoding, fragment: _Fragment) -> list[Slot]:
    kind = Kind("unsigned", fragment.piece_bits)
    return [_scratch(decoding, kind, number) for number in range(len(fragment.pieces()))]


def _transfer(decoding: Decoding, fragment: _Fragment, address: Operand, kind: int) -> None:
    """Moves the pieces between memory and their scratch registers."""
    where, pieces = place(decoding, address, take_space(decoding)), fragment.pieces()
    base_kind = U64 if where.is_wide else U32
    dense = fragment.length if fragment.is_line_contiguous else fragment.lines
    sources = [
        Slot(where.register, base_kind.bits, base_kind),
        decoding.slot((*decoding.operands, Immediate(dense))[2], U32),
    ]
    steps = sorted({strides for strides, _ in pieces})
    addresses = {each: _scratch(decoding, U64, len(pieces) + n) for n, each in enumerate(steps)}

    def locate(base: Vector, stride: Vector) -> list[Vector]:
        stride_bytes = stride.to(U64) * fragment.bits // 8
        first = base.to(U64) + fragment.lane_offsets(stride_bytes)
        return [first + strides * stride_bytes for strides in steps]

    _emit(decoding, "addresses", locate, list(addresses.values()), sources)
    size = fragment.piece_bits // 8
    for (strides, offset), slot in zip(pieces, _piece_slots(decoding, fragment), strict=True):
        register, words = I32s([slot.register]), I32s([slot.stored_bits // 32])
        op = Transfer(
            place=Place(
                space=where.space,
                register=addresses[strides].register,
                is_wide=True,
                offset=where.offset + offset,
            ),
            elements=Elements(count=1, size=size, registers=register, words=words),
            size=size,
            kind=kind,
        )
        decoding.emit(load_weak if kind == READS else store_weak, op)


@decodes("wmma.load")
def _decode_load(decoding: Decoding) -> None:
    fragment, count = _take_fragment(decoding, "a", "b", "c")
    if not all(isinstance(each, Register) for each in flatten(decoding.operands[:1])):
        raise UnsupportedError("its result is not a register")
    results = _register_slots(decoding, decoding.operands[0], fragment.register, count)

    def join(*pieces: Vector) -> list[Vector]:
        groups = _split(pieces, fragment.registers)
        return [pack(group, fragment.register) for group in groups] * (count // len(groups))

    _transfer(decoding, fragment, decoding.operands[1], READS)
    _emit(decoding, "join", join, results, _piece_slots(decoding, fragment))


@decodes("wmma.store")
def _decode_store(decoding: Decoding) -> None:
    fragment, count = _take_fragment(decoding, "d")
    sources = _register_slots(decoding, decoding.operands[1], fragment.register, count)

    def cut(*registers: Vector) -> list[Vector]:
        return [piece for each in registers for piece in unpack(each, fragment.pieces_per_register)]

    _emit(decoding, "cut", cut, _piece_slots(decoding, fragment), sources)
    _transfer(decoding, fragment, decoding.operands[0], WRITES)


def _split(values: Sequence[Vector], parts: int) -> list[Sequence[Vector]]:
    size = len(values) // parts
    return [values[start : start + size] for start in range(0, len(values), size)]


@decodes("wmma.mma")
def _decode_product(decoding: Decoding) -> None:
    take_aligned(decoding)
    decoding.expect_operands(4)
    for _ in "ab":  # only a load depends on the layout
        decoding.need("row", "col")
    m, n, k, types = _SHAPES[decoding.need(*_SHAPES)]
    d = Accumulator(decoding.need(*_ACCUMULATOR_BITS))
    named = [each for each in types if each != "f16"]  # f16 goes without saying
    name = decoding.need(*named) if d.name in ("s32", "f64") else decoding.take(*named)
    element = Element(decoding.need(name), STRIDES[name]) if name else Element("f16", 16)
    sums = ("f16", "f32") if element.name == "f16" else (repr(element.summed_as),)
    c = Accumulator(decoding.need(*sums))
    if d.name not in sums or element.name not in types:
        raise UnsupportedError("its types do not go together")
    bands, tiles, steps = m // BAND_ROWS, n // BAND_ROWS, k // (QUAD * element.per_register)
    saturates = d.name == "s32" and bool(decoding.take("satfinite"))
    add_product = take_multiply_add(decoding, element)
    product = Product(d, element, element, c, bands, steps, add_product, saturates, None, None)
    a_count, b_count = (_F16_REGISTERS,) * 2 if name is None else (bands * steps, tiles * steps)
    groups = [element.register] * a_count, [element.register] * b_count
    results, c_kinds = d.registers(2 * bands * tiles), c.registers(2 * bands * tiles)
    expect_groups(decoding, results, *groups, c_kinds)

    def compute(*sources: Vector) -> list[Vector]:
        a, b = sources[: bands * steps], sources[a_count : a_count + tiles * steps]
        pairs = zip(_split(b, tiles), _split(sources[a_count + b_count :], tiles), strict=True)
        return [each for b_tile, c_tile in pairs for each in product.compute(*a, *b_tile, *c_tile)]

    decoding.lanewise(compute, results, list(itertools.chain(*groups, c_kinds)))
