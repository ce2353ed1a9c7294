"""From f32 sums to C: per-token and per-channel scales, rounding, and the store."""

import flydsl.expr as fx
from flydsl.expr import rocdl

from fencepost.kernels.fp8 import isa
from fencepost.kernels.fp8.config import FRAGMENT
from fencepost.kernels.fp8.isa import Value, lds, load, load_scalar, overlap
from fencepost.kernels.fp8.operands import Sums
from fencepost.kernels.fp8.tdm import Copy, address_of
from fencepost.kernels.fp8.tile import Tile


def fetch_output_scales(tile: Tile) -> None:
    """Call before the ring starts: copies complete in order, so its first barrier covers these."""
    problem, layout, config = tile.problem, tile.layout, tile.config
    with isa.when(tile.wave == 0):
        for scales, first, total, count, offset in (
            (problem.scale_a, tile.top, problem.m, config.tile_m, layout.token_scales),
            (problem.scale_b, tile.left, problem.n, config.tile_n, layout.channel_scales),
        ):
            valid = overlap(first, count, total)
            Copy(address_of(scales, 4 * first), offset, 4 * count, 4 * valid).load()


def output_scales(tile: Tile, row: Value, column: Value) -> tuple[Value, Value]:
    """For a lane's 8 sums that start at this row and column of the tile."""
    return (
        load(lds(tile.layout.channel_scales + 4 * column), fx.Float32, 8),
        load_scalar(lds(tile.layout.token_scales + 4 * row), fx.Float32),
    )


def finish(tile: Tile, total: Value, row: Value, column: Value) -> Value:
    if not tile.layout.block_scales:
        channels, token = output_scales(tile, row, column)
        total = total * channels * token
    return total.to(tile.out_dtype)


def store_sums(tile: Tile, sums: Sums) -> None:
    """Each wave stages its own part of C in LDS and stores it, so no barrier is needed."""
    problem, config, pitch = tile.problem, tile.config, tile.layout.c_pitch
    row, column = tile.wave_top + tile.lane_row, tile.wave_left + tile.lane_column
    rounded = [
        [
            finish(tile, total, row + FRAGMENT * i, column + FRAGMENT * j)
            for j, total in enumerate(line)
        ]
        for i, line in enumerate(sums)
    ]
    stage = tile.wave * (config.wave_rows * pitch)
    mine = lds(stage + tile.lane_row * pitch + 2 * tile.lane_column)
    for i, line in enumerate(rounded):
        for j, values in enumerate(line):
            isa.store(mine + FRAGMENT * (i * pitch + 2 * j), values)
    isa.pin()
    rocdl.s_wait_dscnt(0)

    # A store cannot skip padding, so its rows include it and the valid width clips it.
    top, left = tile.top + tile.wave_top, tile.left + tile.wave_left
    Copy(
        address_of(problem.c, 2 * (fx.Int64(top) * fx.Int64(problem.ldc) + fx.Int64(left))),
        stage,
        pitch,
        2 * overlap(left, config.wave_columns, problem.n),
        config.wave_rows,
        overlap(top, config.wave_rows, problem.m),
        2 * problem.ldc,
    ).store()
    rocdl.s_wait_tensorcnt(0)
