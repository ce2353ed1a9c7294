# mypy: allow-untyped-decorators
"""How attention's results reach global memory. Rows before the start of a sequence are dropped."""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from fencepost.kernels.attention_tiles import HEAD_DIM, TILE_ROWS, Problem, Tile

# The columns of O that are handled at a time. Rounded, they make one cache line.
STRIP = gl.constexpr(64)


class Output(NamedTuple):
    o: gl.tensor
    """Contiguous, with the shape of the queries."""
    lse: gl.tensor
    """[batch, heads, length], or for packed sequences [heads, rows]."""
    staging: gl.shared_memory_descriptor


@gluon.constexpr_function
def line_layout() -> gl.BlockedLayout:
    """Eight neighbouring lanes store a line, and each CTA stores its own rows."""
    return gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0], cga_layout=[[1, 0]])


@gluon.jit
def allocate_staging(DTYPE: gl.constexpr) -> gl.shared_memory_descriptor:
    LAYOUT: gl.constexpr = gl.NVMMASharedLayout(128, 16, cga_layout=line_layout().cga_layout)
    return gl.allocate_shared_memory(DTYPE, [TILE_ROWS, STRIP], LAYOUT)


@gluon.jit
def store_strip(
    output: Output, problem: Problem, tile: Tile, first: gl.tensor, strip: gl.tensor
) -> None:
    """A thread has a row, so the strip passes through shared memory to be stored in whole lines."""
    LINES: gl.constexpr = line_layout()
    output.staging.store(strip)
    origin = tile.query_origin.to(gl.int64)
    if problem.queries.offsets is None:
        origin *= problem.queries.rows
    queries = tile.first_query + gl.arange(0, TILE_ROWS, gl.SliceLayout(1, LINES))[:, None]
    columns = first + gl.arange(0, STRIP, gl.SliceLayout(0, LINES))[None, :]
    pointers = output.o + ((origin + queries) * problem.heads + tile.head) * HEAD_DIM + columns
    gl.store(pointers, output.staging.load(LINES), queries >= 0)


@gluon.jit
def store_zeros(output: Output, problem: Problem, tile: Tile) -> None:
    zeros = gl.zeros([TILE_ROWS, STRIP], output.o.dtype.element_ty, line_layout())
    for first in range(0, HEAD_DIM, STRIP):
        store_strip(output, problem, tile, first, zeros)


@gluon.jit
def store_lse(output: Output, problem: Problem, tile: Tile, lse: gl.tensor) -> None:
    origin = tile.query_origin.to(gl.int64)
    if problem.queries.offsets is None:
        origin = origin * problem.heads * problem.queries.rows
    start = origin + tile.head.to(gl.int64) * problem.queries.rows
    queries = tile.first_query + gl.arange(0, TILE_ROWS, lse.type.layout)
    gl.store(output.lse + start + queries, lse, queries >= 0)
