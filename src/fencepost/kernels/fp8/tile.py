"""The kernel's arguments, and which part of the problem a workgroup and a wave have."""

from types import SimpleNamespace

import flydsl.expr as fx
from flydsl.expr import rocdl

from fencepost.kernels.fp8.config import FRAGMENT, LANES, Layout
from fencepost.kernels.fp8.isa import Value


class Problem(SimpleNamespace):
    """FlyDSL passes each field as a kernel argument."""

    c: Value
    a: Value
    b: Value
    scale_a: Value
    scale_b: Value
    workspace: Value
    m: Value
    n: Value
    k: Value
    scale_a_stride: Value
    lda: Value
    ldc: Value


class Tile:
    def __init__(self, problem: Problem, layout: Layout, out_is_f16: bool) -> None:
        self.problem = problem
        self.layout = layout
        self.config = config = layout.config
        self.out_dtype = fx.Float16 if out_is_f16 else fx.BFloat16

        # The workgroup: its corner of C, and its slice of K in K-tiles.
        self.x, self.y = fx.Int32(fx.block_idx.x), fx.Int32(fx.block_idx.y)
        self.z = fx.Int32(fx.block_idx.z if config.split_k > 1 else 0)
        self.top, self.left = self.x * config.tile_m, self.y * config.tile_n
        all_k_tiles = divide(problem.k, config.tile_k)
        self.first_k_tile = divide(all_k_tiles * self.z, config.split_k)
        self.k_tiles = divide(all_k_tiles * (self.z + 1), config.split_k) - self.first_k_tile

        # The wave: its corner within the tile.
        self.wave = fx.Int32(rocdl.wave_id())
        self.wave_top = divide(self.wave, config.n_warp) * config.wave_rows
        self.wave_left = remainder(self.wave, config.n_warp) * config.wave_columns

        # The lane: it holds half of one row of each operand, and of each fragment of C.
        self.lane = remainder(fx.Int32(fx.thread_idx.x), LANES)
        self.lane_row = remainder(self.lane, FRAGMENT)
        self.lane_half = divide(self.lane, FRAGMENT)
        self.lane_column = self.lane_half * (FRAGMENT // 2)


def divide(value: Value, divisor: int) -> Value:
    """Unsigned, which spares the code that rounds a negative quotient down."""
    return fx.Int32(fx.Uint32(value) // fx.Uint32(divisor))


def remainder(value: Value, divisor: int) -> Value:
    return fx.Int32(fx.Uint32(value) % fx.Uint32(divisor))
