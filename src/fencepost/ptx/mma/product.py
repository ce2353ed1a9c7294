"""`D = A * B + C` on a warp's fragments.

The ISA leaves the order of the sum open. Ours depends only on the instruction: one chain of fused
multiply-adds from C, in f32 for 16- and 32-bit floats, and otherwise in f64 and rounded once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fencepost.machine.op import LANES
from fencepost.native.vector import U32, Vector, concatenate, constant, fma, repeat, select
from fencepost.ptx.mma.fragments import QUAD, Element, for_column, from_quad_lane

MultiplyAdd = Callable[[Vector, Vector, Vector], Vector]


@dataclass(frozen=True)
class Multiplicand:
    element: Element
    registers: Sequence[Vector]
    scales: Sequence[Vector] = ()
    """One for each register, if it is block-scaled."""

    def tiles(self, index: Vector) -> list[Vector]:
        """The value of each register's `index`th element."""
        tiles = [self.element.read(register, index) for register in self.registers]
        return (
            [t * scale for t, scale in zip(tiles, self.scales, strict=True)]
            if self.scales
            else tiles
        )


def accumulate(
    a: Multiplicand,
    b: Multiplicand,
    c: Sequence[Vector],
    multiply_add: MultiplyAdd,
    stored: Multiplicand | None = None,
) -> list[Vector]:
    """`stored` is zero where a sparse A has no element, so that an infinity in B is passed over."""
    bands = len(c) // 2

    def add_one_of_each_register(index: Vector, totals: list[Vector]) -> list[Vector]:
        index, totals = index.repeat(LANES), list(totals)
        a_tiles, b_tiles = a.tiles(index), b.tiles(index)
        stored_tiles = stored.tiles(index) if stored else []
        for step, b_tile in enumerate(b_tiles):
            for member in range(QUAD):
                columns = [for_column(b_tile, member, parity) for parity in range(2)]
                for band in range(bands):
                    row = from_quad_lane(a_tiles[step * bands + band], member)
                    for n, column in enumerate(columns, 2 * band):
                        if stored:
                            is_stored = from_quad_lane(stored_tiles[step * bands + band], member)
                            column = select(is_stored == 0, 0, column)
                        totals[n] = multiply_add(row, column, totals[n])
        return totals

    return repeat(constant([a.element.reads], U32), add_one_of_each_register, c)


# `m8n8k4` on f16 is four products, each in two quads 16 lanes apart. These give the row and column
# of a lane's `i`th element.
Layout = Callable[[int, int], tuple[int, int]]
QUAD_PAIR_LAYOUTS: dict[str, Layout] = {
    "a.row": lambda lane, i: (lane % 4 + lane // 16 * 4, i),
    "a.col": lambda lane, i: (i + lane // 16 * 4, lane % 4),
    "b.row": lambda lane, i: (lane % 4, i + lane // 16 * 4),
    "b.col": lambda lane, i: (i, lane % 4 + lane // 16 * 4),
    "c.f16": lambda lane, i: (lane % 4 + lane // 16 * 4, i),
    "c.f32": lambda lane, i: ((lane & 1) + (i & 2) + lane // 16 * 4, (i & 5) + (lane & 2)),
}


def quad_pair_product(
    matrices: Sequence[Sequence[Vector]], layouts: Sequence[Layout], result: Layout
) -> list[Vector]:
    """`matrices` are the elements of A, B and C."""

    def gather(operand: int, places: list[tuple[int, int]]) -> Vector:
        elements, layout = matrices[operand], layouts[operand]
        where = {
            (lane % 16 // QUAD, layout(lane, i)): i * LANES + lane
            for i in range(len(elements))
            for lane in range(LANES)
        }
        wanted = [where[lane % 16 // QUAD, place] for lane, place in enumerate(places)]
        return concatenate(elements).pick(wanted)

    totals = []
    for i in range(len(matrices[2])):
        places = [result(lane, i) for lane in range(LANES)]
        total = gather(2, places)
        for k in range(4):
            rows, columns = [(row, k) for row, _ in places], [(k, col) for _, col in places]
            total = fma(gather(0, rows), gather(1, columns), total)
        totals.append(total)
    return totals
