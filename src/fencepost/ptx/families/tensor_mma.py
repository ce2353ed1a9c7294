"""tcgen05.mma: one thread starts a product into the tensor memory of its CTA, or of a pair."""

from fencepost.machine.faults import complain
from fencepost.machine.matrix import STRIP
from fencepost.machine.op import LANES, NEXT, STOP
from fencepost.machine.state import word
from fencepost.native.function import native
from fencepost.native.memory import I32s, U32s, view
from fencepost.native.primitives import call, lowest_bit
from fencepost.ordering.records import READS, WRITES
from fencepost.ordering.shadow import last_write
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, integer_of
from fencepost.ptx.families.completions import queues_of
from fencepost.ptx.families.tensor_memory import (
    ACCUMULATES,
    COLUMN_BYTES,
    FEEDS,
    TENSOR_LANES,
    WRONG_LANES,
    cell_address,
    group_size,
    is_allocated,
    pipe_kind,
    take_group,
    tensor_address,
    tensor_place,
)
from fencepost.ptx.families.tensor_mma_operands import (
    b_row,
    feed,
    load_shared,
    load_tensor,
    scale_operands,
    touch_lanes_of,
)
from fencepost.ptx.families.tensor_mma_shape import (
    A_PANEL,
    B_PANEL,
    DENSE_STRIP,
    SHAPE,
    STRIPS,
    UPDATE,
    Multiply,
    Shape,
    read_shape,
)
from fencepost.ptx.families.tensor_product import (
    BLOCK,
    KINDS,
    Update,
    loaders,
    products,
    scale_values,
)
from fencepost.ptx.families.tensor_queue import begin_queued
from fencepost.ptx.families.tensor_sparsity import expand_strip, metadata_columns
from fencepost.ptx.state import PtxCta, PtxWarp, block_at
from fencepost.ptx.syntax import Address, Group

_SCALES_PER_ROW = {"scale_vec::1X": 1, "scale_vec::2X": 2, "scale_vec::4X": 4, "block16": 4}
_COLLECTORS = [
    f"collector::{buffer}::{use}"
    for buffer in ("a", "b0", "b1", "b2", "b3")
    for use in ("fill", "use", "lastuse", "discard")
]


@native
def _check_accumulator(
    warp: PtxWarp, op: Multiply, lane: int, cta: PtxCta, tag: int, keeps: bool
) -> None:
    shape, address = view(Shape, warp.run.workspace + SHAPE), tensor_address(warp, op.d, lane)
    first, column, count = address >> 16, address & 0xFFFF, shape.columns // shape.parts
    start = column * COLUMN_BYTES + 4 * first
    end = start + (count - 1) * COLUMN_BYTES + 4 * (TENSOR_LANES - LANES)
    if keeps and not (last_write(cta.tensor, start) and last_write(cta.tensor, end)):
        begin_queued(
            warp, op.site, lane, cta, READS | pipe_kind(ACCUMULATES), ACCUMULATES
        ).tag = tag
        touch_lanes_of(warp, cta, shape, first, column, count)
    begin_queued(
        warp, op.site, lane, cta, WRITES | pipe_kind(ACCUMULATES), ACCUMULATES | FEEDS
    ).tag = tag
    touch_lanes_of(warp, cta, shape, first, column, count)


@native
def _accumulate(warp: PtxWarp, op: Multiply, lane: int, cta: PtxCta, keeps: bool) -> None:
    workspace, address = warp.run.workspace, tensor_address(warp, op.d, lane)
    shape, update = view(Shape, workspace + SHAPE), view(Update, workspace + UPDATE)
    update.keeps, update.shrink, update.b_panel = keeps, op.shrink, workspace + B_PANEL
    per_part, strips = shape.columns // (shape.parts * BLOCK), shape.rows // STRIP
    for strip in range((address >> 16) // STRIP, STRIPS, shape.stride):
        part, row_strip = divmod(strip // shape.stride, strips)
        a_panel = workspace + A_PANEL + (strip if op.a else row_strip) * shape.a_bytes
        if op.metadata:
            indices = view(U32s, cell_address(cta, strip * STRIP, shape.metadata))
            expand_strip(indices, op.a_depth, op.is_wide, a_panel, workspace + DENSE_STRIP)
            a_panel = workspace + DENSE_STRIP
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
            panel = b_row(shape, run.workspace, share * shape.b_blocks * BLOCK)
            if not load_shared(
                warp, op, lane, block_at(warp.cluster, leader + share), False, panel
            ):
                return STOP
        if op.a:
            load_tensor(warp, op, lane, cta, first)
        elif not load_shared(warp, op, lane, cta, True, run.workspace + A_PANEL):
            return STOP
        if op.scales:
            scale_operands(warp, op, lane, cta)
        columns = metadata_columns(op.a_depth)
        if op.metadata and feed(warp, op, lane, cta, shape.metadata, first, columns) < 0:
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
        shape = read_shape(warp, op, lowest_bit(lanes), group)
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
