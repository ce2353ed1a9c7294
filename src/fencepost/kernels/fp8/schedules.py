"""The order of reads, WMMAs and the barrier within one K-step.

A step starts with its first operands already in registers, and leaves the next step's there. In
a K-tile's last step the ring turns: WMMAs that need no further read run between the two halves
of its barrier, where they hide the skew between waves.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from flydsl.expr import rocdl

from fencepost.kernels.fp8.config import FRAGMENT, ceil_div
from fencepost.kernels.fp8.isa import Value, pin
from fencepost.kernels.fp8.operands import Operands, Panel, Sums, broadcast_scales, count_reads

Place = tuple[list[Value], int]
"""A lane's addresses in a slot, and a K-step of that slot."""
Handover = Callable[[], AbstractContextManager[Place | None]]
"""Entered once a step has made its last read. Gives the next step's place, if there is one."""

MIN_QUADRANT_SUMS = 8
WMMAS_PER_GROUP = 2
"""Each switch between WMMAs and reads costs an s_set_vgpr_msb, so they alternate in groups."""


class Schedule(Protocol):
    def first_operands(self, place: Place) -> list[Panel]: ...

    def step(self, sums: Sums, first: list[Panel], place: Place, turn: Handover) -> list[Panel]: ...


def _interleave(wmmas: int, reads: int, *, lead: int) -> None:
    """Orders what was traced since the last pin: `lead` WMMAs, then reads and WMMAs in turn.

    Reads never lead a K-tile, whose first WMMA must not wait. The scales are broadcast near the
    end, by when they have arrived.
    """
    groups = max(1, wmmas // WMMAS_PER_GROUP - 1)
    if lead:
        rocdl.sched_mfma(lead)
    for group in range(groups):
        if share := ceil_div(reads * (group + 1), groups) - ceil_div(reads * group, groups):
            rocdl.sched_dsrd(share)
        rocdl.sched_mfma(WMMAS_PER_GROUP)
    rocdl.sched_group_barrier("valu", wmmas, 0)
    rocdl.sched_mfma(wmmas)
    pin()


class Quadrants:
    """Each half of A or B is read into the registers that its predecessor has just left."""

    def __init__(self, operands: Operands, rows: range, columns: range) -> None:
        self.operands = operands
        self.top, self.bottom = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        self.left, self.right = columns[: len(columns) // 2], columns[len(columns) // 2 :]
        self.wmmas = len(self.top) * len(self.left)

    def first_operands(self, place: Place) -> list[Panel]:
        top, left = self.operands.read_a(*place, self.top), self.operands.read_b(*place, self.left)
        return [broadcast_scales(top), broadcast_scales(left)]

    def step(self, sums: Sums, first: list[Panel], place: Place, turn: Handover) -> list[Panel]:
        operands = self.operands
        top, left = first

        # Top left, while the right of B is read.
        right = broadcast_scales(operands.read_b(*place, self.right))
        operands.multiply(sums, top, self.top, left, self.left)
        _interleave(self.wmmas, count_reads(right), lead=1)

        # Top right, while the bottom of A is read.
        bottom = broadcast_scales(operands.read_a(*place, self.bottom))
        operands.multiply(sums, top, self.top, right, self.right)
        _interleave(self.wmmas, count_reads(bottom), lead=0)

        # Bottom left, inside the barrier.
        with turn() as next_place:
            operands.multiply(sums, bottom, self.bottom, left, self.left)

        # Bottom right, while the next top of A and left of B are read.
        following = self.first_operands(next_place) if next_place else []
        operands.multiply(sums, bottom, self.bottom, right, self.right)
        _interleave(self.wmmas, count_reads(*following), lead=0)
        return following


class Rows:
    """For a wave with too few WMMAs to hide reads behind: a whole step is read at once."""

    def __init__(self, operands: Operands, rows: range, columns: range) -> None:
        self.operands = operands
        self.rows, self.columns = rows, columns

    def first_operands(self, place: Place) -> list[Panel]:
        return [self.operands.read_a(*place, self.rows), self.operands.read_b(*place, self.columns)]

    def step(self, sums: Sums, first: list[Panel], place: Place, turn: Handover) -> list[Panel]:
        with turn() as next_place:
            a, b = map(broadcast_scales, first)
            self.operands.multiply(sums, a, self.rows, b, self.columns)
        return self.first_operands(next_place) if next_place else []


def choose_schedule(operands: Operands) -> Schedule:
    rows = operands.config.wave_rows // FRAGMENT
    columns = operands.config.wave_columns // FRAGMENT
    has_quadrants = rows % 2 == columns % 2 == 0 and rows * columns >= MIN_QUADRANT_SUMS
    return (Quadrants if has_quadrants else Rows)(operands, range(rows), range(columns))
