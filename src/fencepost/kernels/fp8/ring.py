"""The ring of K-tiles in LDS: who loads what, for whom, and when a slot may be filled again."""

from contextlib import nullcontext
from functools import reduce

import flydsl.expr as fx
from flydsl.expr import rocdl

from fencepost.kernels.fp8 import isa
from fencepost.kernels.fp8.config import BLOCK, FRAGMENT
from fencepost.kernels.fp8.isa import Value, overlap
from fencepost.kernels.fp8.tdm import EARLY_TIMEOUT, Copy, address_of, pad_rows
from fencepost.kernels.fp8.tile import Tile, divide, remainder

COPIES = 4
"""For each K-tile: A, B and their block scales, or else the halves of A and B."""


def _multicast_flags(tile: Tile) -> tuple[Value, Value]:
    """A is shared along a row of the cluster and B down a column, within one slice of K."""
    height, width, _ = tile.config.cluster
    plane = tile.z * (height * width)
    row = sum(1 << column * height for column in range(width))
    a_mask = fx.Int32(row) << plane + remainder(tile.x, height)
    b_mask = fx.Int32((1 << height) - 1) << plane + remainder(tile.y, width) * height
    return (
        a_mask | EARLY_TIMEOUT if width > 1 else 0,
        b_mask | EARLY_TIMEOUT if height > 1 else 0,
    )


def _a_rows(tile: Tile, first: int, rows: int, flags: Value) -> Copy:
    problem, width, top = tile.problem, tile.config.tile_k, tile.top + first
    return Copy(
        address_of(problem.a, fx.Int64(top) * fx.Int64(problem.lda)),
        first * tile.layout.a_pitch,
        width,
        width,
        rows,
        overlap(top, rows, problem.m),
        problem.lda,
        flags | pad_rows(width),
        advance=width,
    )


def _b_strips(tile: Tile, first: int, strips: int, flags: Value) -> Copy:
    """A strip is 16 rows of B, which the shuffle has made contiguous along K."""
    problem, width = tile.problem, tile.layout.b_pitch
    top, stride = divide(tile.left, FRAGMENT) + first, problem.k * FRAGMENT
    return Copy(
        address_of(problem.b, fx.Int64(top) * fx.Int64(stride)),
        tile.layout.b + first * width,
        width,
        width,
        strips,
        overlap(top, strips, divide(problem.n, FRAGMENT)),
        stride,
        flags,
        advance=width,
    )


def _a_scales(tile: Tile, flags: Value) -> Copy:
    problem, width, steps = tile.problem, tile.config.tile_m, tile.config.k_steps
    return Copy(
        address_of(problem.scale_a, tile.top),
        tile.layout.a_scales,
        width,
        overlap(tile.top, width, problem.m),
        steps,
        steps,
        problem.scale_a_stride,
        flags,
        advance=problem.scale_a_stride * steps,
    )


def _b_scales(tile: Tile, flags: Value) -> Copy:
    problem, blocks, steps = tile.problem, tile.layout.b_blocks, tile.config.k_steps
    top, stride = divide(tile.left, BLOCK), divide(problem.k, BLOCK)
    return Copy(
        address_of(problem.scale_b, fx.Int64(top) * fx.Int64(stride)),
        tile.layout.b_scales,
        steps,
        steps,
        blocks,
        overlap(top, blocks, divide(problem.n + BLOCK - 1, BLOCK)),
        stride,
        flags,
        advance=steps,
    )


def _copies(tile: Tile) -> list[Copy]:
    a_flags, b_flags = _multicast_flags(tile)
    parts = 1 if tile.layout.block_scales else 2
    rows, strips = tile.config.tile_m // parts, tile.config.tile_n // FRAGMENT // parts
    return [
        *(_a_rows(tile, part * rows, rows, a_flags) for part in range(parts)),
        *(_b_strips(tile, part * strips, strips, b_flags) for part in range(parts)),
        *([_a_scales(tile, a_flags), _b_scales(tile, b_flags)] if parts == 1 else []),
    ]


class Ring:
    """One barrier a K-tile says both that its slot has been read and that the next one is full."""

    def __init__(self, tile: Tile) -> None:
        self.tile = tile
        self.loaders = max(each for each in (1, 2, COPIES) if each <= tile.config.waves)
        # Each wave picks its copies once, so that the loop has no branch for them.
        copies = _copies(tile)
        self.own_copies = [
            reduce(
                lambda own, wave: own.unless(tile.wave == wave, copies[first + wave]),
                range(1, self.loaders),
                copies[first],
            )
            for first in range(0, COPIES, self.loaders)
        ]

    def fill(self, k_tile: Value, slot: Value) -> None:
        """Past the last K-tile this issues empty copies, so that every wait counts the same."""
        tile = self.tile
        all_waves_load = self.loaders == tile.config.waves
        with nullcontext() if all_waves_load else isa.when(tile.wave < self.loaders):
            for copy in self.own_copies:
                copy.load(tile.first_k_tile + k_tile, slot, enabled=k_tile < tile.k_tiles)

    def start(self) -> None:
        """Asks for a K-tile in every slot, and returns once the first has arrived."""
        slots = self.tile.config.num_buffers
        for k_tile in range(slots):
            self.fill(k_tile, k_tile * self.tile.layout.slot)
        self._wait_for_all_but(slots - 1)
        isa.signal()
        isa.wait()

    def release(self) -> None:
        """The first half of the barrier. It hands over only what has completed before it."""
        isa.pin()
        self._wait_for_all_but(self.tile.config.num_buffers - 2)
        rocdl.s_wait_dscnt(0)
        isa.signal()

    def after(self, slot: Value) -> Value:
        size = self.tile.layout.slot
        return (slot == self.tile.layout.ring - size).select(0, slot + size)

    def _wait_for_all_but(self, k_tiles: int) -> None:
        rocdl.s_wait_tensorcnt(k_tiles * len(self.own_copies))
