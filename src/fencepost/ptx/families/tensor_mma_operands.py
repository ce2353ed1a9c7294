"""Reads the operands of a tcgen05.mma into panels, and applies their block scales."""

from fencepost.machine.matrix import ROW_BYTES, STRIP
from fencepost.machine.op import LANES
from fencepost.machine.state import wide
from fencepost.native.function import inline, native
from fencepost.native.memory import F64s, I64s, U8s, U32s, view
from fencepost.native.primitives import call
from fencepost.ordering.records import READS
from fencepost.ptx.families.boxes import pack_fields
from fencepost.ptx.families.shared_matrix import Tile
from fencepost.ptx.families.tensor_memory import (
    COPIES,
    FEEDS,
    SHIFTS,
    TENSOR_LANES,
    cell_address,
    is_allocated,
    pipe_kind,
    touch_columns,
)
from fencepost.ptx.families.tensor_mma_shape import (
    A_BYTES,
    A_PANEL,
    B_PANEL,
    SHAPE,
    STRIPS,
    Multiply,
    Shape,
    column_of,
)
from fencepost.ptx.families.tensor_product import BLOCK
from fencepost.ptx.families.tensor_queue import (
    CONTAINER_SHIFTS,
    ROWS,
    TILE,
    begin_queued,
    read_operand,
)
from fencepost.ptx.state import PtxCta, PtxWarp

A_COLUMNS = 8
_NARROW_BITS = (8, 8, 8, 6, 6, 4, 8, 8)  # by type code


@native
def load_shared(
    warp: PtxWarp, op: Multiply, lane: int, cta: PtxCta, is_a: bool, panel: int
) -> bool:
    workspace = warp.run.workspace
    shape, tile = view(Shape, workspace + SHAPE), view(Tile, workspace + TILE)
    tile.depth, tile.per_row = op.a_depth if is_a else op.depth, op.per_row
    tile.is_k_major = not shape.bits >> (15 if is_a else 16) & 1
    count = shape.rows if is_a else shape.b_blocks * BLOCK
    descriptor = wide(warp, op.a_descriptor if is_a else op.b_descriptor, lane)
    rows = read_operand(warp, op.site, lane, cta, descriptor, count)
    if rows:
        call(shape.load_a if is_a else shape.load_b, rows, (count + STRIP - 1) // STRIP, panel)
    return bool(rows)


@native
def touch_lanes_of(
    warp: PtxWarp, cta: PtxCta, shape: Shape, first: int, column: int, count: int
) -> None:
    if shape.stride == 1:
        touch_columns(warp, cta, 0, TENSOR_LANES, column, count)
    else:
        for start in range(first, TENSOR_LANES, LANES):
            touch_columns(warp, cta, start, STRIP, column, count)


@native
def feed(
    warp: PtxWarp, op: Multiply, lane: int, cta: PtxCta, column: int, first: int, count: int
) -> int:
    """Checks the reading of an operand in tensor memory. Returns its column, or -1."""
    if not is_allocated(warp, op.site, cta, column, count):
        return -1
    begin_queued(warp, op.site, lane, cta, READS | pipe_kind(FEEDS), COPIES | SHIFTS)
    touch_lanes_of(warp, cta, view(Shape, warp.run.workspace + SHAPE), first, column, count)
    return column


@native
def load_tensor(warp: PtxWarp, op: Multiply, lane: int, cta: PtxCta, first: int) -> None:
    """Gives each strip of lanes a panel of the A that lies in those lanes."""
    workspace = warp.run.workspace
    shape, rows = view(Shape, workspace + SHAPE), view(I64s, workspace + ROWS)
    column, words = (
        feed(warp, op, lane, cta, column_of(warp, op.a, lane), first, A_COLUMNS),
        view(U32s, workspace + A_BYTES),
    )
    for index in range(A_COLUMNS if column >= 0 else 0):
        cells = view(U32s, cell_address(cta, 0, column + index))
        for row in range(TENSOR_LANES):
            words[row * A_COLUMNS + index] = cells[row]
    bits = _NARROW_BITS[shape.bits >> 7 & 7] if op.per_row == STRIP else 8
    for index in range(2 * TENSOR_LANES):
        rows[index] = words.address + index * ROW_BYTES
        if bits < 8:
            pack_fields(rows[index], rows[index], STRIP, bits, CONTAINER_SHIFTS[bits])
    call(shape.load_a, rows, STRIPS, workspace + A_PANEL)


@native
def _scale_row(op: Multiply, shape: Shape, panel: F64s, depth: int, factors: U8s) -> None:
    """Scales the row that is in the first lane of `panel`."""
    values, size = op.scale_values + (shape.bits >> 23 & 1) * 256, depth // op.scales
    for block in range(op.scales):
        for k in range(block * size, (block + 1) * size):
            panel[k * STRIP] *= values[factors[block]]


@inline
def b_row(shape: Shape, workspace: int, column: int) -> int:
    """Where a column of B starts in the panel. Each CTA's share starts a new strip."""
    share = shape.b_blocks * BLOCK
    index = column // share * ((share + STRIP - 1) & -STRIP) + column % share
    return workspace + B_PANEL + index // STRIP * shape.b_bytes + index % STRIP * 8


@native
def scale_operands(warp: PtxWarp, op: Multiply, lane: int, cta: PtxCta) -> None:
    """A factor lies at lane row % 32 and column row / 32, repeated for each 32 lanes."""
    workspace = warp.run.workspace
    shape = view(Shape, workspace + SHAPE)
    share = shape.columns // shape.parts
    a_column = feed(warp, op, lane, cta, column_of(warp, op.a_scales, lane), 0, shape.rows // LANES)
    b_column = feed(
        warp, op, lane, cta, column_of(warp, op.b_scales, lane), 0, (share + LANES - 1) // LANES
    )
    a_byte, b_byte = shape.bits >> 29 & 3 & -op.scales, shape.bits >> 4 & 3 & -op.scales
    for index in range((TENSOR_LANES if op.a else shape.rows) if a_column >= 0 else 0):
        factors = cell_address(cta, index, a_column + index % shape.rows // LANES) + a_byte
        panel = workspace + A_PANEL + index // STRIP * shape.a_bytes + index % STRIP * 8
        _scale_row(op, shape, view(F64s, panel), op.a_depth, view(U8s, factors))
    for index in range(shape.columns if b_column >= 0 else 0):
        at = index // share * shape.rows + index % share % LANES
        factors = cell_address(cta, at, b_column + index % share // LANES) + b_byte
        panel = b_row(shape, workspace, index)
        _scale_row(op, shape, view(F64s, panel), op.depth, view(U8s, factors))
