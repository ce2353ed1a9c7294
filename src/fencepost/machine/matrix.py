"""Operands of large matrix products.

An operand is gathered as 16-byte rows, sixteen matrix rows (a *strip*) at a time, and widened into
a *panel*: for each strip and each k, sixteen numbers. Sums run over k in order, so a result depends
only on the instruction. Products of floats of 8 bits or fewer are summed in f64 and rounded once.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fencepost.machine.formats import FORMATS, widen
from fencepost.native.vector import (
    F32,
    F64,
    REGISTER_FILE_BITS,
    S8,
    S64,
    U8,
    U16,
    Kind,
    Traced,
    Vector,
    concatenate,
    constant,
    fma,
    load,
    repeat,
    store,
)

ROW_BYTES = 16
STRIP = 16
IN_ORDER = tuple(range(STRIP))

MultiplyAdd = Callable[[Vector, Vector, Vector], Vector]


class Element(NamedTuple):
    name: str
    """A float format, `s8` or `u8`."""
    per_row: int
    """How many share 16 bytes. Sixteen narrow ones are packed at the start of theirs."""

    @property
    def bits(self) -> int:
        return FORMATS[self.name].bits if self.name in FORMATS else 8

    @property
    def sum_kind(self) -> Kind:
        return F64 if self.name in FORMATS and self.bits <= 8 else F32


def split_row(row: Vector, bits: int, count: int = 16) -> Vector:
    """The first `count` fields of `bits` each in a vector of bytes, one to a lane."""
    if bits >= 8:
        return row.view(Kind("unsigned", bits))
    starts = [index * bits for index in range(count)]
    pairs = row.pick([min(s // 8 + n, len(row) - 1) for s in starts for n in (0, 1)]).view(U16)
    return (pairs >> constant([s % 8 for s in starts], U16) & (1 << bits) - 1).to(U8)


@functools.cache
def panel_loader(
    element: Element, depth: int, is_k_major: bool, order: Sequence[int] = IN_ORDER
) -> Traced:
    """A function (row addresses, strips, panel).

    A strip's rows come matrix row by matrix row if `is_k_major`, else k by k. `order` says which
    matrix row each lane of the panel holds.
    """
    rows, kind = STRIP * depth // element.per_row, element.sum_kind
    step = STRIP * kind.bits // 8

    def load_panel(addresses: Vector, strips: Vector, panel: Vector) -> None:
        def load_strip(strip: Vector, _: list[Vector]) -> list[Vector]:
            places = [load(addresses + 8 * (strip * rows + row), S64) for row in range(rows)]
            fields = concatenate(
                [split_row(load(p, U8, ROW_BYTES), element.bits, element.per_row) for p in places]
            )
            source = [
                m * depth + k if is_k_major else k * STRIP + m for k in range(depth) for m in order
            ]
            store(panel + strip * depth * step, _value(fields.pick(source), element).to(kind))
            return []

        repeat(strips, load_strip)

    name = f"panel.{element.name}.{element.per_row}.{depth}.{is_k_major}.{order == IN_ORDER}"
    return Traced(name, __name__, [int] * 3, load_panel)


def sum_products(
    depth: int,
    starts: Sequence[Vector],
    factors: Callable[[Vector, int], tuple[Vector, Vector]],
    multiply_add: MultiplyAdd = fma,
) -> list[Vector]:
    """Adds to the `n`th start the product of `factors(k, n)`, for each k in order.

    It takes as many sums at a time as fill half of the host's registers, so that none spills.
    """
    together = max(1, REGISTER_FILE_BITS // 2 // (len(starts[0]) * starts[0].kind.bits))

    def sum_from(first: int) -> list[Vector]:
        def add_k(k: Vector, sums: list[Vector]) -> list[Vector]:
            return [multiply_add(*factors(k, n), total) for n, total in enumerate(sums, first)]

        return repeat(constant([depth], S64), add_k, starts[first : first + together])

    return [total for first in range(0, len(starts), together) for total in sum_from(first)]


def _value(fields: Vector, element: Element) -> Vector:
    if element.name in FORMATS:
        return widen(fields, FORMATS[element.name])
    return fields.view(S8 if element.name == "s8" else U8).to(F32)
