# mypy: allow-untyped-decorators
"""Attention's softmax role: turns each block of scores into probabilities, one row to a thread."""

import math
from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell

from fencepost.kernels.attention_output import Output, store_lse
from fencepost.kernels.attention_pipeline import (
    DECAY,
    NORMALIZER,
    Pipeline,
    at,
    probabilities,
    signal,
    store_statistic,
    wait_for,
)
from fencepost.kernels.attention_tiles import (
    BLOCK_KEYS,
    TILE_ROWS,
    Problem,
    first_tile,
    next_tile,
    visible_columns,
)

# A row's reference stays put until a score exceeds it by this power of two, so that O is seldom
# rescaled. P then reaches 256 at most, which fp16 holds.
HEADROOM = gl.constexpr(8.0)
# Finite, so that a row with every key masked never subtracts one infinity from another.
LOWEST_REFERENCE = gl.constexpr(-3e38)
MASKED = gl.constexpr(-math.inf)
LN_2 = gl.constexpr(math.log(2))


class Rows(NamedTuple):
    """The online softmax's state. A key's weight is 2 ** (its scaled score - reference)."""

    reference: gl.tensor
    total: gl.tensor
    """Of the weights so far."""


@gluon.jit
def bits_from(first: gl.tensor) -> gl.tensor:
    """A word whose bits are set from `first` upwards."""
    return gl.where(first < 32, -1 << gl.maximum(first, 0), 0)


@gluon.jit
def mask(scores: gl.tensor, start: gl.tensor, diagonal: gl.tensor) -> gl.tensor:
    """Row r keeps the columns from `start` to `diagonal + r`."""
    LAYOUT: gl.constexpr = scores.type.layout
    rows = gl.arange(0, TILE_ROWS, gl.SliceLayout(1, LAYOUT))[:, None]
    columns = gl.arange(0, BLOCK_KEYS, gl.SliceLayout(0, LAYOUT))[None, :]
    # The bounds are compared once for 32 columns, which leaves one bit to test for each.
    word, bit = columns & ~31, columns & 31
    visible = bits_from(start - word) & ~bits_from(diagonal + rows + 1 - word)
    return gl.where(visible & (1 << bit) != 0, scores, MASKED)


@gluon.jit
def absorb(
    pipeline: Pipeline, item: gl.tensor, scores: gl.tensor, scale: gl.tensor, rows: Rows
) -> Rows:
    # Send the decay first, so that O is rescaled while the exponentials are computed.
    peak = gl.max(scores, 1) * scale
    reference = gl.where(peak > rows.reference + HEADROOM, peak, rows.reference)
    decay = gl.exp2(rows.reference - reference)
    store_statistic(pipeline, item, DECAY, decay)
    signal(pipeline.statistics.full, item)

    # Write P over S, and release the S tile to the MMA.
    weights = gl.exp2(blackwell.fma2(scores, scale, -reference[:, None]))
    p = probabilities(pipeline, item)
    p.store(gl.convert_layout(weights.to(p.dtype), p.get_reg_layout(), assert_trivial=True))
    total = rows.total * decay + gl.sum(weights, 1)
    signal(pipeline.s.empty, item)
    return Rows(reference, total)


@gluon.jit
def softmax(problem: Problem, pipeline: Pipeline, output: Output, scale: gl.tensor) -> None:
    """`scale` includes log2(e), so every exponential is a power of two."""
    LAYOUT: gl.constexpr = gl.SliceLayout(1, pipeline.s.slots.index(0).get_reg_layout())
    zeros = gl.zeros([TILE_ROWS], gl.float32, LAYOUT)
    item, tiles_done = 0, 0
    tile = first_tile(problem)
    while tile.sequence < problem.batch:
        rows = Rows(zeros + LOWEST_REFERENCE, zeros)
        for step in range(tile.steps):
            # Only a ragged first block and the two blocks on the diagonal pay for a mask.
            start, diagonal = visible_columns(problem, tile, step)
            s = at(pipeline.s.slots, item)
            wait_for(pipeline.s.full, item)
            if (start <= 0) & (diagonal >= BLOCK_KEYS):
                rows = absorb(pipeline, item, s.load(), scale, rows)
            else:
                rows = absorb(pipeline, item, mask(s.load(), start, diagonal), scale, rows)
            item += 1

        # Send what O must be multiplied by in the end. A row that saw no key gives zero.
        if tile.steps > 0:
            normalizer = gl.where(rows.total == 0, 0.0, 1 / rows.total)
            store_statistic(pipeline, item - 1, NORMALIZER, normalizer)
            signal(pipeline.normalizer_full, tiles_done)
            tiles_done += 1
        store_lse(output, problem, tile, (rows.reference + gl.log2(rows.total)) * LN_2)
        tile = next_tile(problem, tile)
