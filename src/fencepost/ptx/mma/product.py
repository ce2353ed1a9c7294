"""`D = A * B + C` on a warp's fragments.

The ISA leaves the order of the sum open. Ours depends only on the instruction: one chain of fused
multiply-adds from C in order of k, in f32 for 16- and 32-bit floats, else in f64 and rounded once.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fencepost.machine.matrix import MultiplyAdd, sum_products
from fencepost.machine.op import LANES
from fencepost.native.vector import Vector, concatenate, fma, load, select, spill
from fencepost.ptx.mma.fragments import BAND_ROWS, QUAD, Element

COLUMNS = 2 * QUAD


class Multiplicand(NamedTuple):
    element: Element
    registers: Sequence[Vector]
    scales: Sequence[Vector] = ()
    """One for each register, if it is block-scaled."""

    def tiles(self, arrange: Callable[[Vector], Vector]) -> list[Vector]:
        """Each register's values, row by row and then as `arrange` has them."""
        element = self.element
        tiles = [element.values(arrange(element.fields(register))) for register in self.registers]
        for n, scale in enumerate(self.scales):
            tiles[n] *= arrange(
                scale.pick([i // element.per_register for i in range(len(tiles[n]))])
            )
        return tiles


def _by_k(tile: Vector) -> Vector:
    """For each k of a tile of B, its even columns and then its odd ones, as a quad holds them."""
    span, columns = len(tile) // COLUMNS, (*range(0, COLUMNS, 2), *range(1, COLUMNS, 2))
    return tile.pick([column * span + k for k in range(span) for column in columns])


def _reader(tiles: Sequence[Vector], bands: int) -> Callable[[Vector, int], Vector]:
    """A function of k and a row that gives that element of A, once for each column."""
    start, kind, span = spill(tiles), tiles[0].kind, len(tiles[0]) // BAND_ROWS

    def read(k: Vector, row: int) -> Vector:
        place = (k & -span) * bands * BAND_ROWS + (k & span - 1) + row * span
        return load(start + place * (kind.bits // 8), kind).repeat(COLUMNS)

    return read


def accumulate(
    a: Multiplicand,
    b: Multiplicand,
    c: Sequence[Vector],
    multiply_add: MultiplyAdd,
    stored: Multiplicand | None = None,
) -> list[Vector]:
    """`stored` is zero where a sparse A has no element, so that an infinity in B is passed over."""
    bands, kind, b_tiles = len(c) // 2, c[0].kind, b.tiles(_by_k)
    readers = [_reader(each.tiles(lambda tile: tile), bands) for each in (a, stored) if each]
    b_panel = spill(b_tiles)

    def factors(k: Vector, row: int) -> tuple[Vector, Vector]:
        left, *is_stored = (read(k, row) for read in readers)
        right = load(b_panel + k * COLUMNS * (kind.bits // 8), kind, COLUMNS)
        return left, select(is_stored[0] == 0, 0, right) if is_stored else right

    rows = [
        even.pick([odd * LANES + row * QUAD + t for odd in (0, 1) for t in range(QUAD)], odds)
        for even, odds in zip(c[::2], c[1::2], strict=True)
        for row in range(BAND_ROWS)
    ]
    rows = sum_products(len(b_tiles) * len(b_tiles[0]) // COLUMNS, rows, factors, multiply_add)
    return [
        concatenate(rows[first : first + BAND_ROWS]).pick(
            [lane // QUAD * COLUMNS + odd * QUAD + lane % QUAD for lane in range(LANES)]
        )
        for first in range(0, len(rows), BAND_ROWS)
        for odd in (0, 1)
    ]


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
