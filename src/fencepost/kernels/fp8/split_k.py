"""Adds up the slices of a split K within the launch that computed them.

A tile's slices run in one cluster. Each writes its f32 sums to the workspace and, after the
cluster's barrier, adds up an equal share of the tile, always from the first slice to the last.
No workgroup waits for one outside its cluster, and the workspace needs no initial value.
"""

from functools import reduce
from operator import add

import flydsl.expr as fx

from fencepost.kernels.fp8 import isa
from fencepost.kernels.fp8.config import FRAGMENT, LANES, ceil_div
from fencepost.kernels.fp8.epilogue import finish
from fencepost.kernels.fp8.isa import CLUSTER_BARRIER, Value
from fencepost.kernels.fp8.operands import Sums
from fencepost.kernels.fp8.tile import Tile, divide, remainder

# A fragment is kept as two runs of 16 bytes a lane, so that every access is contiguous.
RUN_BYTES = 16 * LANES
FRAGMENT_BYTES = 2 * RUN_BYTES


def _write_fragment(pointer: Value, total: Value) -> None:
    for run in range(2):
        isa.store(pointer + run * RUN_BYTES, total.shuffle(total, [4 * run + i for i in range(4)]))


def _read_fragment(pointer: Value) -> Value:
    return isa.join(*(isa.load(pointer + run * RUN_BYTES, fx.Float32, 4) for run in range(2)))


def _cluster_barrier(tile: Tile) -> None:
    fx.memory_fence(syncscope="cluster", ordering=fx.AtomicOrdering.Release)
    # One wave signals for its workgroup, so all of them must have got here.
    isa.signal()
    isa.wait()
    with isa.when(tile.wave == 0):
        isa.signal(CLUSTER_BARRIER)
    isa.wait(CLUSTER_BARRIER)
    fx.memory_fence(syncscope="cluster", ordering=fx.AtomicOrdering.Acquire)


def reduce_and_store(tile: Tile, sums: Sums) -> None:
    problem, config = tile.problem, tile.config
    across = config.tile_n // FRAGMENT
    fragments = config.tile_m // FRAGMENT * across
    slice_bytes = fragments * FRAGMENT_BYTES
    grid_x = divide(problem.m - 1, config.tile_m * config.cluster_m) + 1
    index = fx.Int64(tile.y) * fx.Int64(grid_x * config.cluster_m) + fx.Int64(tile.x)
    slices = problem.workspace + index * (config.split_k * slice_bytes) + 16 * tile.lane

    # Publish this slice.
    corner = divide(tile.wave_top * across + tile.wave_left, FRAGMENT)
    mine = slices + (tile.z * slice_bytes + corner * FRAGMENT_BYTES)
    for i, line in enumerate(sums):
        for j, total in enumerate(line):
            _write_fragment(mine + (i * across + j) * FRAGMENT_BYTES, total)
    _cluster_barrier(tile)

    # Read all of this wave's share before storing any, so that the reads overlap.
    share = ceil_div(fragments, config.split_k * config.waves)
    first = (tile.z * config.waves + tile.wave) * share
    results = []
    for fragment in (first + each for each in range(share)):
        existing = isa.minimum(fragment, fragments - 1)
        parts = slices + existing * FRAGMENT_BYTES
        total = reduce(
            add, (_read_fragment(parts + z * slice_bytes) for z in range(config.split_k))
        )
        row = divide(existing, across) * FRAGMENT + tile.lane_row
        column = remainder(existing, across) * FRAGMENT + tile.lane_column
        values = finish(tile, total, row, column)
        results.append((fragment < fragments, tile.top + row, tile.left + column, values))

    for exists, row, column, values in results:
        with isa.when(exists & (row < problem.m) & (column < problem.n)):
            offset = fx.Int64(row) * fx.Int64(problem.ldc) + fx.Int64(column)
            isa.store(problem.c + 2 * offset, values, alignment=2)
