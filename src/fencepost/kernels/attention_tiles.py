# mypy: allow-untyped-decorators, no-warn-return-any
"""How attention is cut into tiles, and which cluster takes which.

Queries and keys are both cut from the end of their sequence. A causal mask's diagonal then runs
through the corners of blocks, the ragged tile is the one with the least work, and ragged blocks
reach only before the start of a sequence, where TMA supplies zeros.
"""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

HEAD_DIM = gl.constexpr(256)
# A tile's queries, half of them in each CTA of the cluster.
TILE_ROWS = gl.constexpr(256)
# The keys of one step.
BLOCK_KEYS = gl.constexpr(128)


class Sequences(NamedTuple):
    """The queries, or the keys, of a whole batch."""

    offsets: gl.tensor | None
    """Where packed sequences start and end. None if they all have one length."""
    rows: gl.tensor
    """That length, or the rows of the packed tensor."""


class Problem(NamedTuple):
    queries: Sequences
    keys: Sequences
    batch: gl.tensor
    heads: gl.tensor
    heads_per_key: gl.tensor
    causal: gl.tensor
    """0 or 1."""
    run: gl.tensor
    """How many consecutive tiles a cluster takes at a time: 1 or 2."""


class Tile(NamedTuple):
    sequence: gl.tensor
    index: gl.tensor
    """Among the tiles of this sequence."""
    turn: gl.tensor
    """How many tiles this cluster has had before."""
    head: gl.tensor
    query_origin: gl.tensor
    key_origin: gl.tensor
    first_query: gl.tensor
    first_key: gl.tensor
    """Like `first_query`, it counts from the sequence's origin, and may be negative."""
    steps: gl.tensor
    """The blocks of keys that any of its queries can see."""


@gluon.jit
def span(sequences: Sequences, sequence: gl.tensor) -> tuple[gl.tensor, gl.tensor]:
    """A sequence's origin, which is its index or else its first packed row, and its length."""
    if sequences.offsets is None:
        return sequence, sequences.rows
    else:
        # Wrong offsets must not lead outside the tensors.
        end = gl.minimum(gl.maximum(gl.load(sequences.offsets + sequence + 1), 0), sequences.rows)
        start = gl.minimum(gl.maximum(gl.load(sequences.offsets + sequence), 0), end)
        return start, end - start


@gluon.jit
def tiles_per_head(problem: Problem, sequence: gl.tensor) -> gl.tensor:
    return gl.cdiv(span(problem.queries, sequence)[1], TILE_ROWS)


@gluon.jit
def find_tile(problem: Problem, sequence: gl.tensor, index: gl.tensor, turn: gl.tensor) -> Tile:
    """Counts `index` tiles on from the start of `sequence`. Past the last, that becomes `batch`."""
    last = problem.batch - 1
    tiles = tiles_per_head(problem, sequence)
    while (sequence <= last) & (index >= tiles * problem.heads):
        index -= tiles * problem.heads
        sequence += 1
        tiles = tiles_per_head(problem, gl.minimum(sequence, last))
    query_origin, queries = span(problem.queries, gl.minimum(sequence, last))
    key_origin, keys = span(problem.keys, gl.minimum(sequence, last))

    # A head's tiles run together, to share its keys in L2. They go last, first, last but one,
    # second, and so on, so that under a causal mask every run of two has the same work.
    tiles = gl.maximum(tiles, 1)
    head, place = index // tiles, index % tiles
    tiles_after = gl.where(place % 2 == 0, place // 2, tiles - 1 - place // 2)
    first_query = queries - (tiles_after + 1) * TILE_ROWS
    blocks = gl.cdiv(keys, BLOCK_KEYS)
    first_key = keys - blocks * BLOCK_KEYS
    steps = gl.maximum(blocks - problem.causal * tiles_after * (TILE_ROWS // BLOCK_KEYS), 0)
    return Tile(
        sequence, index, turn, head, query_origin, key_origin, first_query, first_key, steps
    )


@gluon.jit
def first_tile(problem: Problem) -> Tile:
    zero = gl.to_tensor(0)
    return find_tile(problem, zero, gl.program_id(0) * problem.run, zero)


@gluon.jit
def next_tile(problem: Problem, tile: Tile) -> Tile:
    """After the last of its run, a cluster passes over the runs of all the others."""
    ends_run = (problem.run == 1) | (tile.turn % 2 == 1)
    stride = 1 + gl.where(ends_run, (gl.num_programs(0) - 1) * problem.run, 0)
    return find_tile(problem, tile.sequence, tile.index + stride, tile.turn + 1)


@gluon.jit
def visible_columns(problem: Problem, tile: Tile, step: gl.tensor) -> tuple[gl.tensor, gl.tensor]:
    """The first and last that the tile's first row sees of a block. Each next row sees one more."""
    diagonal = (tile.steps - step) * BLOCK_KEYS - TILE_ROWS
    return -tile.first_key - step * BLOCK_KEYS, gl.where(problem.causal == 1, diagonal, BLOCK_KEYS)
