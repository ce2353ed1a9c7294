# mypy: allow-untyped-decorators
"""How the GEMM's threads move blocks to and from global memory, at any alignment."""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy

# Renamed since Triton 3.6.
async_load = getattr(async_copy, "async_load", None) or async_copy.async_copy_global_to_shared

# Elements in 128 bytes: one cache line, and one row of the swizzle pattern.
LINE = gl.constexpr(64)


class Matrix(NamedTuple):
    """Rows as they lie in memory: for a column-major matrix, its columns."""

    base: gl.tensor
    stride: gl.tensor
    rows: gl.tensor
    columns: gl.tensor
    vector: gl.constexpr
    """The elements in one access. It divides the address, the stride and the columns."""
    k_major: gl.constexpr
    """Whether an operand's rows run along K."""


@gluon.constexpr_function
def line_layout(vector: int, warps: int) -> gl.BlockedLayout:
    """Neighbouring lanes cover a line, which coalesces and has no bank conflict."""
    lanes = min(LINE.value // vector, 32)
    return gl.BlockedLayout([1, vector], [32 // lanes, lanes], [warps, 1], [1, 0])


@gluon.constexpr_function
def strip_rows(vector: int, columns: int, warps: int) -> int:
    """Enough for 8 copies from each thread, and no less than the swizzle pattern's 8 rows."""
    return max(8 * 32 * warps * vector // columns, 8)


@gluon.jit
def block_of(
    matrix: Matrix, row: gl.tensor, column: gl.tensor, ROWS: gl.constexpr, COLUMNS: gl.constexpr
) -> tuple[gl.tensor, gl.tensor]:
    """The pointers to a block, and how many rows the matrix has from each of them downwards."""
    VECTOR: gl.constexpr = matrix.vector
    LAYOUT: gl.constexpr = line_layout(VECTOR, gl.num_warps())
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, LAYOUT))[:, None]
    columns = gl.arange(0, COLUMNS, gl.SliceLayout(0, LAYOUT))[None, :]
    # Written as a thread's first row plus constants, its other rows need no registers.
    first = rows & (LAYOUT.threads_per_warp[0] * gl.num_warps() - 1)
    further = rows ^ first
    pointers = matrix.base + ((row + first).to(gl.int64) * matrix.stride + column) + columns
    pointers += further.to(gl.int64) * matrix.stride
    rows_left = gl.where(column + columns < matrix.columns, matrix.rows - row - first, 0) - further
    return gl.multiple_of(pointers, [2, 2 * VECTOR]), gl.max_constancy(rows_left, [1, VECTOR])


@gluon.jit
def copy_strips(
    slot: gl.shared_memory_descriptor,
    matrix: Matrix,
    row: gl.tensor,
    column: gl.tensor,
    MASKED: gl.constexpr,
) -> None:
    """A few pointers walk down the block. Those of the whole block would not fit in registers."""
    ROWS: gl.constexpr = slot.shape[0]
    STRIP: gl.constexpr = strip_rows(matrix.vector, slot.shape[1], gl.num_warps())
    pointers, rows_left = block_of(matrix, row, column, STRIP, slot.shape[1])
    for top in gl.static_range(0, ROWS, STRIP):
        async_load(slot.slice(top, STRIP), pointers, rows_left > top if MASKED else None)
        pointers += matrix.stride.to(gl.int64) * STRIP


@gluon.jit
def copy_block(
    slot: gl.shared_memory_descriptor, matrix: Matrix, mn: gl.tensor, k: gl.tensor
) -> None:
    """Fills a slot, with zeros where it reaches past the matrix."""
    row, column = (mn, k) if matrix.k_major else (k, mn)
    if (matrix.rows - row >= slot.shape[0]) & (matrix.columns - column >= slot.shape[1]):
        copy_strips(slot, matrix, row, column, MASKED=False)
    else:
        copy_strips(slot, matrix, row, column, MASKED=True)


@gluon.jit
def store_tile(c: Matrix, m: gl.tensor, n: gl.tensor, tile: gl.tensor) -> None:
    """Stages the tile through shared memory, a line's width at a time, to store whole lines."""
    ROWS: gl.constexpr = tile.shape[0]
    COLUMNS: gl.constexpr = tile.shape[1]
    if COLUMNS > LINE:
        left, right = tile.reshape([ROWS, 2, COLUMNS // 2]).permute([0, 2, 1]).split()
        store_tile(c, m, n, left)
        store_tile(c, m, n + COLUMNS // 2, right)
    else:
        pointers, rows_left = block_of(c, m, n, ROWS, COLUMNS)
        gl.store(pointers, gl.convert_layout(tile, pointers.type.layout), rows_left > 0)
