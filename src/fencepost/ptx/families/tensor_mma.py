"""tcgen05.mma: one thread starts a product into the tensor memory of its CTA, or of a pair."""

from fencepost.machine.faults import complain, unsupported
from fencepost.machine.matrix import ROW_BYTES, STRIP
from fencepost.machine.memory import Place
from fencepost.machine.op import LANES, NEXT, STOP
from fencepost.machine.state import wide, word
from fencepost.machine.variants import variant
from fencepost.native.function import inline, native
from fencepost.native.memory import F64s, I32s, I64s, Struct, U8s, U32s, view
from fencepost.native.primitives import call, lowest_bit
from fencepost.ordering.records import READS, WRITES
from fencepost.ordering.shadow import last_write
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, integer_of
from fencepost.ptx.families.boxes import pack_fields
from fencepost.ptx.families.completions import queues_of
from fencepost.ptx.families.shared_matrix import Tile
from fencepost.ptx.families.tensor_memory import (
    ACCUMULATES,
    COLUMN_BYTES,
    COPIES,
    FEEDS,
    SHIFTS,
    TENSOR_LANES,
    WRONG_LANES,
    TensorOp,
    cell_address,
    group_size,
    is_allocated,
    pipe_kind,
    take_group,
    tensor_address,
    tensor_place,
    touch_columns,
)
from fencepost.ptx.families.tensor_product import (
    BLOCK,
    F32_RESULT,
    KINDS,
    NEGATED,
    SATURATED,
    TRANSPOSED,
    Update,
    loaders,
    products,
    scale_values,
)
from fencepost.ptx.families.tensor_queue import (
    CONTAINER_SHIFTS,
    ROWS,
    TILE,
    begin_queued,
    read_operand,
)
from fencepost.ptx.families.tensor_sparsity import expand_strip, metadata_columns
from fencepost.ptx.state import PtxCta, PtxWarp, block_at
from fencepost.ptx.syntax import Address, Group

STRIPS = TENSOR_LANES // STRIP
A_COLUMNS = 8
_NARROW_BITS = (8, 8, 8, 6, 6, 4, 8, 8)  # by type code
# In `run.workspace`, after the tile and its rows.
_SHAPE, _UPDATE, _A_BYTES = 3 << 12, (3 << 12) + 256, 1 << 14
_A_PANEL, _DENSE_STRIP, _B_PANEL = 1 << 15, 3 << 15, 1 << 17
_SCALES_PER_ROW = {"scale_vec::1X": 1, "scale_vec::2X": 2, "scale_vec::4X": 4, "block16": 4}
_COLLECTORS = [
    f"collector::{buffer}::{use}"
    for buffer in ("a", "b0", "b1", "b2", "b3")
    for use in ("fill", "use", "lastuse", "discard")
]

BAD_INSTRUCTION = unsupported(
    "with this instruction descriptor: its sparsity, shape or types are unknown"
)
BAD_METADATA = unsupported("with metadata at an odd column, or with this sparsity selector")


class Multiply(TensorOp):
    d: Place
    a: Place  # null if A is in shared memory
    a_descriptor: int
    b_descriptor: int
    metadata: Place  # null if A is dense
    descriptor: int
    disabled: I32s  # null, or four registers of lanes for each CTA
    keeps: int  # a predicate
    keeps_flip: int
    shrink: int
    is_stationary: bool
    per_row: int
    is_wide: bool  # its panels hold f64
    a_depth: int  # the elements that are stored for each row
    depth: int
    a_loaders: I64s
    b_loaders: I64s
    products: I64s
    scales: int  # for each row; 0 without block scaling
    a_scales: Place
    b_scales: Place
    scale_values: F64s


class Shape(Struct):
    """What the instruction descriptor says, and where that puts the accumulator."""

    bits: int
    rows: int  # in each CTA
    columns: int
    parts: int  # the columns are dealt out over this many groups of lanes
    stride: int  # 2 if only every other strip of lanes is used
    load_a: int
    load_b: int
    multiply: int
    b_blocks: int  # of each CTA's share of B
    a_bytes: int  # of a strip of its panel
    b_bytes: int
    metadata: int  # its first column


@inline
def _column(warp: PtxWarp, where: Place, lane: int) -> int:
    return tensor_address(warp, where, lane) & 0xFFFF


@native
def _read_shape(warp: PtxWarp, op: Multiply, lane: int, group: int) -> Shape:
    """Null if it is not supported."""
    run, shape, bits = (
        warp.run,
        view(Shape, warp.run.workspace + _SHAPE),
        word(warp, op.descriptor, lane),
    )
    total_rows = (bits >> 27 & 3) << 7 if op.scales else (bits >> 24 & 31) << 4
    rows = shape.rows = total_rows // op.group
    shape.bits, shape.columns = bits, (bits >> 17 & 63) << 3
    is_sparse = bool(op.metadata)
    is_halved = rows == 64 and (op.group == 1 or is_sparse) and not op.is_stationary
    shape.stride, shape.parts = 1 + is_halved, 1 if is_halved or not rows else TENSOR_LANES // rows
    shape.b_blocks = shape.columns // (BLOCK * op.group)
    k_bytes = STRIP * (8 if op.is_wide else 4)
    shape.a_bytes, shape.b_bytes = op.a_depth * k_bytes, op.depth * k_bytes
    result = F32_RESULT if op.scales else bits >> 4 & 3 | (bits >> 3 & 1) * SATURATED
    shape.multiply = variant(run, op.products, result | ((bits >> 13 ^ bits >> 14) & 1) * NEGATED)
    shape.load_a = variant(
        run, op.a_loaders, bits >> 7 & 7 | (bits >> 15 & 1 and not op.a) * TRANSPOSED
    )
    shape.load_b = variant(run, op.b_loaders, bits >> 10 & 7 | (bits >> 16 & 1) * TRANSPOSED)
    is_shaped = rows in (32, 64, 128) and 0 < shape.columns <= 256 and group == op.group
    is_plain = bool(bits & 4) == is_sparse and not (op.scales and (bits >> 31 or is_halved))
    is_known = shape.multiply != 0 and shape.load_a != 0 and shape.load_b != 0
    is_whole = shape.columns % (BLOCK * max(shape.parts, group)) == 0
    if not (is_shaped and is_plain and is_known and is_whole):
        run.unsupported = BAD_INSTRUCTION
        return view(Shape, 0)
    if is_sparse:
        column, selector = _column(warp, op.metadata, lane), 0 if op.scales else bits & 3
        if column % 2 or selector + metadata_columns(op.a_depth) > 2:
            run.unsupported = BAD_METADATA
            return view(Shape, 0)
        shape.metadata = column + selector
    return shape


@native
def _load_shared(
    warp: PtxWarp, op: Multiply, lane: int, cta: PtxCta, is_a: bool, panel: int
) -> bool:
    workspace = warp.run.workspace
    shape, tile = view(Shape, workspace + _SHAPE), view(Tile, workspace + TILE)
    tile.depth, tile.per_row = op.a_depth if is_a else op.depth, op.per_row
    tile.is_k_major = not shape.bits >> (15 if is_a else 16) & 1
    count = shape.rows if is_a else shape.b_blocks * BLOCK
    descriptor = wide(warp, op.a_descriptor if is_a else op.b_descriptor, lane)
    rows = read_operand(warp, op.site, lane, cta, descriptor, count)
    if rows:
        call(shape.load_a if is_a else shape.load_b, rows, (count + STRIP - 1) // STRIP, panel)
    return bool(rows)


@native
def _touch(warp: PtxWarp, cta: PtxCta, shape: Shape, first: int, column: int, count: int) -> None:
    if shape.stride == 1:
        touch_columns(warp, cta, 0, TENSOR_LANES, column, count)
    else:
        for start in range(first, TENSOR_LANES, LANES):
            touch_columns(warp, cta, start, STRIP, column, count)


@native
def _feed(
    warp: PtxWarp, op: Multiply, lane: int, cta: PtxCta, column: int, first: int, count: int
) -> int:
    """Checks the reading of an operand in tensor memory. Returns its column, or -1."""
    if not is_allocated(warp, op.site, cta, column, count):
        return -1
    begin_queued(warp, op.site, lane, cta, READS | pipe_kind(FEEDS), COPIES | SHIFTS)
    _touch(warp, cta, view(Shape, warp.run.workspace + _SHAPE), first, column, count)
    return column


@native
def _load_tensor(warp: PtxWarp, op: Multiply, lane: int, cta: PtxCta, first: int) -> None:
    """Gives each strip of lanes a panel of the A that lies in those lanes."""
    workspace = warp.run.workspace
    shape, rows = view(Shape, workspace + _SHAPE), view(I64s, workspace + ROWS)
    column, words = (
        _feed(warp, op, lane, cta, _column(warp, op.a, lane), first, A_COLUMNS),
        view(U32s, workspace + _A_BYTES),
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
    call(shape.load_a, rows, STRIPS, workspace + _A_PANEL)


@native
def _scale_row(op: Multiply, shape: Shape, panel: F64s, depth: int, factors: U8s) -> None:
    """Scales the row that is in the first lane of `panel`."""
    values, size = op.scale_values + (shape.bits >> 23 & 1) * 256, depth // op.scales
    for block in range(op.scales):
        for k in range(block * size, (block + 1) * size):
            panel[k * STRIP] *= values[factors[block]]


@inline
def _b_row(shape: Shape, workspace: int, column: int) -> int:
    """Where a column of B starts in the panel. Each CTA's share starts a new strip."""
    share = shape.b_blocks * BLOCK
    index = column // share * ((share + STRIP - 1) & -STRIP) + column % share
    return workspace + _B_PANEL + index // STRIP * shape.b_bytes + index % STRIP * 8


@native
def _scale(warp: PtxWarp, op: Multiply, lane: int, cta: PtxCta) -> None:
    """A factor lies at lane row % 32 and column row / 32, repeated for each 32 lanes."""
    workspace = warp.run.workspace
    shape = view(Shape, workspace + _SHAPE)
    share = shape.columns // shape.parts
    a_column = _feed(warp, op, lane, cta, _column(warp, op.a_scales, lane), 0, shape.rows // LANES)
    b_column = _feed(
        warp, op, lane, cta, _column(warp, op.b_scales, lane), 0, (share + LANES - 1) // LANES
    )
    a_byte, b_byte = shape.bits >> 29 & 3 & -op.scales, shape.bits >> 4 & 3 & -op.scales
    for index in range((TENSOR_LANES if op.a else shape.rows) if a_column >= 0 else 0):
        factors = cell_address(cta, index, a_column + index % shape.rows // LANES) + a_byte
        panel = workspace + _A_PANEL + index // STRIP * shape.a_bytes + index % STRIP * 8
        _scale_row(op, shape, view(F64s, panel), op.a_depth, view(U8s, factors))
    for index in range(shape.columns if b_column >= 0 else 0):
        at = index // share * shape.rows + index % share % LANES
        factors = cell_address(cta, at, b_column + index % share // LANES) + b_byte
        panel = _b_row(shape, workspace, index)
        _scale_row(op, shape, view(F64s, panel), op.depth, view(U8s, factors))


@native
def _check_accumulator(
    warp: PtxWarp, op: Multiply, lane: int, cta: PtxCta, tag: int, keeps: bool
) -> None:
    shape, address = view(Shape, warp.run.workspace + _SHAPE), tensor_address(warp, op.d, lane)
    first, column, count = address >> 16, address & 0xFFFF, shape.columns // shape.parts
    start = column * COLUMN_BYTES + 4 * first
    end = start + (count - 1) * COLUMN_BYTES + 4 * (TENSOR_LANES - LANES)
    if keeps and not (last_write(cta.tensor, start) and last_write(cta.tensor, end)):
        begin_queued(
            warp, op.site, lane, cta, READS | pipe_kind(ACCUMULATES), ACCUMULATES
        ).tag = tag
        _touch(warp, cta, shape, first, column, count)
    begin_queued(
        warp, op.site, lane, cta, WRITES | pipe_kind(ACCUMULATES), ACCUMULATES | FEEDS
    ).tag = tag
    _touch(warp, cta, shape, first, column, count)


@native
def _accumulate(warp: PtxWarp, op: Multiply, lane: int, cta: PtxCta, keeps: bool) -> None:
    workspace, address = warp.run.workspace, tensor_address(warp, op.d, lane)
    shape, update = view(Shape, workspace + _SHAPE), view(Update, workspace + _UPDATE)
    update.keeps, update.shrink, update.b_panel = keeps, op.shrink, workspace + _B_PANEL
    per_part, strips = shape.columns // (shape.parts * BLOCK), shape.rows // STRIP
    for strip in range((address >> 16) // STRIP, STRIPS, shape.stride):
        part, row_strip = divmod(strip // shape.stride, strips)
        a_panel = workspace + _A_PANEL + (strip if op.a else row_strip) * shape.a_bytes
        if op.metadata:
            indices = view(U32s, cell_address(cta, strip * STRIP, shape.metadata))
            expand_strip(indices, op.a_depth, op.is_wide, a_panel, workspace + _DENSE_STRIP)
            a_panel = workspace + _DENSE_STRIP
        mask = (
            word(warp, op.disabled[cta.rank % op.group * 4 + strip // 2], lane)
            if op.disabled
            else 0
        )
        update.disabled = mask >> strip % 2 * STRIP
        update.blocks = min(per_part, shape.b_blocks)
        for done in range(0, per_part, update.blocks):
            share, block = divmod(part * per_part + done, shape.b_blocks)
            update.first_block = share * (shape.b_blocks + shape.b_blocks % 2) + block
            cells = cell_address(cta, strip * STRIP, (address & 0xFFFF) + done * BLOCK)
            call(shape.multiply, update, cells, a_panel)


@native
def _multiply_lane(warp: PtxWarp, op: Multiply, lane: int, group: int, shape: Shape) -> int:
    run, address, queues = warp.run, tensor_address(warp, op.d, lane), queues_of(warp, lane)
    first, leader = address >> 16, warp.cta.rank & -group
    if first and not (first == STRIP and shape.stride == 2):
        complain(warp, WRONG_LANES, op.site, first, 0)
        return NEXT
    if op.metadata and tensor_address(warp, op.metadata, lane) >> 16 != first:
        complain(warp, WRONG_LANES, op.site, tensor_address(warp, op.metadata, lane) >> 16, first)
        return NEXT
    keeps = (warp.registers[op.keeps] ^ op.keeps_flip) >> lane & 1 != 0
    tag = (first << 9 | address & 511) << 14 | shape.rows << 6 | shape.columns // BLOCK
    tag |= 1 << 6 if op.metadata else 0  # a sparse product has another K
    # A chain of products into one accumulator, with no commit between, is checked once.
    is_chained = queues.last_product == warp.actor.time << 32 | tag
    queues.last_product = warp.actor.time << 32 | tag
    for rank in range(leader, leader + group):
        cta = block_at(warp.cluster, rank)
        for share in range(group if rank == leader or op.scales else 0):
            panel = _b_row(shape, run.workspace, share * shape.b_blocks * BLOCK)
            if not _load_shared(
                warp, op, lane, block_at(warp.cluster, leader + share), False, panel
            ):
                return STOP
        if op.a:
            _load_tensor(warp, op, lane, cta, first)
        elif not _load_shared(warp, op, lane, cta, True, run.workspace + _A_PANEL):
            return STOP
        if op.scales:
            _scale(warp, op, lane, cta)
        columns = metadata_columns(op.a_depth)
        if op.metadata and _feed(warp, op, lane, cta, shape.metadata, first, columns) < 0:
            continue
        if is_allocated(warp, op.site, cta, address & 0xFFFF, shape.columns // shape.parts):
            if not is_chained:
                _check_accumulator(warp, op, lane, cta, tag, keeps)
            _accumulate(warp, op, lane, cta, keeps)
    run.steps_at_progress -= 4 * shape.columns
    return NEXT


@native
def _multiply(warp: PtxWarp, op: Multiply, lanes: int) -> int:
    group, status = group_size(warp, op), NEXT
    while lanes and status == NEXT:
        shape = _read_shape(warp, op, lowest_bit(lanes), group)
        status = _multiply_lane(warp, op, lowest_bit(lanes), group, shape) if shape else STOP
        lanes &= lanes - 1
    return status


@decodes("tcgen05.mma")
def _decode(decoding: Decoding) -> None:
    is_sparse, kind = bool(decoding.take("sp")), decoding.need(*KINDS)
    a_depth = 2 * KINDS[kind][0]
    decoding.take(*_COLLECTORS)
    op = Multiply(
        group=take_group(decoding),
        is_stationary=bool(decoding.take("ws")),
        per_row=KINDS[kind][0],
        is_wide="f4" in kind,
        a_depth=a_depth,
        depth=a_depth << is_sparse,
        a_loaders=loaders(kind, a_depth),
        b_loaders=loaders(kind, a_depth << is_sparse),
        products=products(kind, is_sparse),
    )
    is_scaled = bool(decoding.take("block_scale"))
    if len(decoding.operands) < 5 + is_sparse + 2 * is_scaled or is_scaled != ("mx" in kind):
        raise UnsupportedError("its operands do not fit its kind")
    d, a, b, *rest = decoding.operands
    if is_sparse:
        op.metadata = tensor_place(decoding, rest.pop(0))
    op.d, op.b_descriptor, op.descriptor = (
        tensor_place(decoding, d),
        decoding.wide(b),
        decoding.word(rest.pop(0)),
    )
    if isinstance(a, Address):
        op.a = tensor_place(decoding, a)
    else:
        op.a_descriptor = decoding.wide(a)
    if is_scaled:
        op.scales = _SCALES_PER_ROW.get(
            decoding.take(*_SCALES_PER_ROW, "block32") or "", op.per_row // 16
        )
        op.a_scales, op.b_scales = (tensor_place(decoding, rest.pop(0)) for _ in "ab")
        op.scale_values = scale_values()
    elif isinstance(lanes := rest[0], Group) and len(lanes.items) == 4 * op.group and len(rest) > 1:
        op.disabled = I32s(map(decoding.word, lanes.items))
        del rest[0]
    op.keeps, op.keeps_flip = decoding.predicate(rest.pop(0))
    if rest and not op.is_stationary:
        op.shrink = integer_of(rest.pop(0)) & 15
    if rest:
        raise UnsupportedError("we do not know zero-column masks")
    decoding.emit(_multiply, op)
