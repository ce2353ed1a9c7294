"""WMMA operands: reading them from a slot of the ring, and multiplying them."""

from math import gcd

import flydsl.expr as fx
from flydsl.expr import rocdl
from flydsl.expr.typing import as_ir_value

from fencepost.kernels.fp8.config import BLOCK, FRAGMENT
from fencepost.kernels.fp8.isa import Value, in_vgpr, join, lds, load, load_scalar
from fencepost.kernels.fp8.tile import Tile, divide, remainder

Panel = tuple[list[Value], list[Value]]
"""Adjacent fragments of A or of B for one K-step, and the registers with their block scales."""
Sums = list[list[Value]]
"""A wave's accumulators, by row and column."""

READS_PER_FRAGMENT = 4
SHUFFLED_SQUARE = FRAGMENT * FRAGMENT
E4M3 = 0
# What a lane has addresses of. Those for B's scales come last, one for each span of columns.
A, B, SCALES_OF_32_ROWS, SCALES_OF_16_ROWS, B_SCALES = range(5)


def _read_fragment(address: Value, offset: int, spacing: int) -> Value:
    """A lane holds every other run of 16 bytes of its row (CDNA5 ISA 7.12.6.1)."""
    first, second, third, fourth = (
        load(address + (offset + 2 * spacing * run), fx.Int32, 4)
        for run in range(READS_PER_FRAGMENT)
    )
    return join(join(first, second), join(third, fourth))


def _read_scale(address: Value, offset: int) -> Value:
    return fx.Int32(load_scalar(address + offset, fx.Uint8))


def broadcast_scales(panel: Panel) -> Panel:
    """WMMA takes a scale byte for every 32 of K. v_perm_b32 copies one to all four at full rate."""
    fragments, scales = panel
    return fragments, [fx.Int32(rocdl.perm_b32(each, each, fx.Int32(0))) for each in scales]


def count_reads(*panels: Panel) -> int:
    return sum(READS_PER_FRAGMENT * len(fragments) + len(scales) for fragments, scales in panels)


class Operands:
    """`addresses` are this lane's, in one slot. Every read adds only a constant to one of them."""

    def __init__(self, tile: Tile) -> None:
        self.layout = layout = tile.layout
        self.config = config = tile.config
        # So many of a wave's fragments of B always lie in one block of 128 columns.
        self.fragments_per_b_scale = gcd(config.wave_columns, BLOCK) // FRAGMENT
        row = tile.wave_top + tile.lane_row
        offsets = [
            row * layout.a_pitch + tile.lane_half * FRAGMENT,
            layout.b + tile.wave_left * config.tile_k + tile.lane * FRAGMENT,
        ]
        if layout.block_scales:
            column = remainder(tile.left, BLOCK) + tile.wave_left
            spans = range(0, config.wave_columns, self.fragments_per_b_scale * FRAGMENT)
            offsets += [
                layout.a_scales + tile.wave_top + tile.lane,
                layout.a_scales + row,
                *(layout.b_scales + divide(column + x, BLOCK) * config.k_steps for x in spans),
            ]
        self.first_slot = [in_vgpr(lds(offset)) for offset in offsets]

    def read_a(self, addresses: list[Value], step: int, rows: range) -> Panel:
        """One register holds the scales of two fragments, one in each half of the wave."""
        scales = [
            _read_scale(
                addresses[SCALES_OF_32_ROWS if row + 1 in rows else SCALES_OF_16_ROWS],
                step * self.config.tile_m + row * FRAGMENT,
            )
            for row in (rows[::2] if self.layout.block_scales else ())
        ]
        pitch = FRAGMENT * self.layout.a_pitch
        offsets = (row * pitch + step * BLOCK for row in rows)
        return [_read_fragment(addresses[A], each, FRAGMENT) for each in offsets], scales

    def read_b(self, addresses: list[Value], step: int, columns: range) -> Panel:
        spans = sorted({column // self.fragments_per_b_scale for column in columns})
        scales = [
            _read_scale(addresses[B_SCALES + span], step)
            for span in (spans if self.layout.block_scales else ())
        ]
        offsets = (column * self.layout.b_pitch + step * BLOCK * FRAGMENT for column in columns)
        return [_read_fragment(addresses[B], each, SHUFFLED_SQUARE) for each in offsets], scales

    def multiply(self, sums: Sums, a: Panel, rows: range, b: Panel, columns: range) -> None:
        """B goes first, which transposes each sum: a lane then holds 8 adjacent columns of C."""
        (a_fragments, a_scales), (b_fragments, b_scales) = a, b
        span = self.fragments_per_b_scale
        for j, column in enumerate(columns):
            for i, row in enumerate(rows):
                inputs = map(as_ir_value, (b_fragments[j], a_fragments[i], sums[row][column]))
                result_type = as_ir_value(sums[row][column]).type
                if self.layout.block_scales:
                    total = rocdl.wmma_scale_f32_16x16x128_f8f6f4(
                        result_type,
                        *inputs,
                        b_scales[column // span - columns[0] // span],
                        a_scales[i // 2],
                        fmtA=E4M3,
                        fmtB=E4M3,
                        scaleBType=i % 2,
                    )
                else:
                    total = rocdl.wmma_f32_16x16x128_fp8_fp8(result_type, *inputs)
                sums[row][column] = fx.Vector(total)
