"""The operations that one thread queues on the tensor core: tcgen05.cp, shift, and their commit."""

from fencepost.machine.faults import complain, unsupported
from fencepost.machine.matrix import STRIP
from fencepost.machine.memory import Place, address_of
from fencepost.machine.op import LANES, NEXT, STOP
from fencepost.machine.state import Warp, wide, word
from fencepost.native.function import inline, native
from fencepost.native.memory import I32s, I64s, U16s, U32s, view
from fencepost.native.primitives import lowest_bit
from fencepost.ordering.actor import log, signal, tick
from fencepost.ordering.clocks import EXECUTED, NARROW, TENSOR_RELEASED, advance, complete, lift
from fencepost.ordering.records import ASYNC_PROXY, READS, WRITES, Record
from fencepost.ordering.trail import COMPLETION
from fencepost.ptx.decoding import Decoding, decodes
from fencepost.ptx.families.completions import begin_async, queues_of, slot_or_new
from fencepost.ptx.families.lifetimes import visit
from fencepost.ptx.families.mbarrier import (
    EARLY_SIGNAL,
    add_signal,
    check_use,
    count_arrivals,
    find_mbarrier,
    in_cta,
    rank_of,
)
from fencepost.ptx.families.mbarrier_instructions import barrier_place
from fencepost.ptx.families.shared_matrix import Tile, list_rows, read_descriptor, read_rows
from fencepost.ptx.families.tensor_memory import (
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
from fencepost.ptx.qualifiers import take_space
from fencepost.ptx.state import PtxCta, PtxWarp, block_at

SWIZZLES = (16, 128, 128, 0, 64, 0, 32, 0)
TILE, ROWS = 0, 256  # in `run.workspace`
SHIFT_COLUMNS = 8
# A 4-bit float sits in the middle of its byte, a 6-bit one at the bottom.
CONTAINER_SHIFTS = (0, 0, 0, 0, 2, 0, 0, 0, 0)
# For each shape and multicast: the row that each lane receives, if any.
_COPIES = {
    ("128x256b", None): range(128),
    ("128x128b", None): range(128),
    ("4x256b", None): [-1 if lane % 32 else lane // 32 for lane in range(128)],
    ("64x128b", "warpx2::02_13"): [lane % 64 for lane in range(128)],
    ("64x128b", "warpx2::01_23"): [lane % 32 + lane // 64 * 32 for lane in range(128)],
    ("32x128b", "warpx4"): [lane % 32 for lane in range(128)],
}

BAD_DESCRIPTOR = unsupported(
    "with this matrix descriptor: its swizzle or its stride mode is unknown"
)


class Copy(TensorOp):
    destination: Place
    descriptor: int
    rows: int
    parts: int  # of 16 bytes, in a row
    row_of_lane: I32s
    bits: int  # of an element in shared memory, where each is to get a byte


class Shift(TensorOp):
    destination: Place


class Commit(TensorOp):
    barrier: Place
    multicast: int


@native
def begin_queued(
    warp: PtxWarp, site: int, lane: int, cta: PtxCta, kind: int, follows: int
) -> Record:
    """Starts an access to a CTA's memory that the thread's next commit will cover."""
    queues = queues_of(warp, lane)
    queues.products = slot_or_new(warp, queues.products)
    if cta.rank != warp.cta.rank:
        visit(warp, site, cta.rank, queues.products, warp.actor.time)
    record = begin_async(warp, site, lane, kind, queues.products, warp.actor.time)
    warp.run.access.follows = follows
    return record


@native
def read_operand(
    warp: PtxWarp, site: int, lane: int, cta: PtxCta, descriptor: int, count: int
) -> I64s:
    """The host addresses of the rows of the workspace's tile. Null if that is not supported."""
    run = warp.run
    tile, rows = view(Tile, run.workspace + TILE), view(I64s, run.workspace + ROWS)
    read_descriptor(tile, descriptor)
    mode = descriptor >> 61 & 7
    tile.swizzle, tile.atom = SWIZZLES[mode], 32 if mode == 1 else 16
    if not tile.swizzle or descriptor >> 52 & 1:
        run.unsupported = BAD_DESCRIPTOR
        return view(I64s, 0)
    begin_queued(warp, site, lane, cta, READS | ASYNC_PROXY, 0)
    read_rows(warp, site, cta.shared, rows, list_rows(tile, 0, count, rows))
    return rows


@inline
def _unpacked_word(row: int, index: int, bits: int) -> int:
    value = 0
    for byte in range(4):
        start = (4 * index + byte) * bits
        field = view(U16s, row + start // 8)[0] >> start % 8 & (1 << bits) - 1
        value |= field << CONTAINER_SHIFTS[bits] + 8 * byte
    return value


@native
def _copy_into(warp: PtxWarp, op: Copy, lane: int, cta: PtxCta, rows: I64s) -> None:
    address = tensor_address(warp, op.destination, lane)
    first, column, is_sparse = address >> 16, address & 0xFFFF, op.row_of_lane[1] < 0
    if first >= (LANES if is_sparse else 1):
        complain(warp, WRONG_LANES, op.site, first, 0)
    elif is_allocated(warp, op.site, cta, column, 4 * op.parts):
        begin_queued(
            warp, op.site, lane, cta, WRITES | pipe_kind(COPIES), FEEDS | SHIFTS * is_sparse
        )
        for start in range(0, TENSOR_LANES, LANES if is_sparse else TENSOR_LANES):
            touch_columns(
                warp, cta, first + start, 1 if is_sparse else TENSOR_LANES, column, 4 * op.parts
            )
        for target in range(0, TENSOR_LANES, LANES if is_sparse else 1):
            cells = view(U32s, cell_address(cta, first + target, column))
            for index in range(4 * op.parts):
                row = rows[op.row_of_lane[target] * op.parts + (index >> 2)]
                is_plain = op.bits == 8
                value = (
                    view(U32s, row)[index & 3]
                    if is_plain
                    else _unpacked_word(row, index & 3, op.bits)
                )
                cells[index * TENSOR_LANES] = value


@native
def _copy(warp: PtxWarp, op: Copy, lanes: int) -> int:
    group, tile = group_size(warp, op), view(Tile, warp.run.workspace + TILE)
    tile.depth, tile.per_row, tile.is_k_major = STRIP * op.parts, STRIP, True
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        queues_of(warp, lane).last_product = 0
        for rank in range(warp.cta.rank & -group, (warp.cta.rank & -group) + group):
            cta = block_at(warp.cluster, rank)
            rows = read_operand(warp, op.site, lane, cta, wide(warp, op.descriptor, lane), op.rows)
            if not rows:
                return STOP
            _copy_into(warp, op, lane, cta, rows)
    return NEXT


@native
def _shift(warp: PtxWarp, op: Shift, lanes: int) -> int:
    group = group_size(warp, op)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        queues_of(warp, lane).last_product = 0
        address = tensor_address(warp, op.destination, lane)
        first, column = address >> 16, address & 0xFFFF
        for rank in range(warp.cta.rank & -group, (warp.cta.rank & -group) + group):
            cta = block_at(warp.cluster, rank)
            if first % LANES or first >= TENSOR_LANES:
                complain(warp, WRONG_LANES, op.site, first, first % TENSOR_LANES & -LANES)
            elif is_allocated(warp, op.site, cta, column, SHIFT_COLUMNS):
                begin_queued(warp, op.site, lane, cta, WRITES | pipe_kind(SHIFTS), FEEDS)
                touch_columns(warp, cta, first, LANES, column, SHIFT_COLUMNS)
                for index in range(SHIFT_COLUMNS):
                    cells = view(U32s, cell_address(cta, first, column + index))
                    for row in range(LANES - 1):
                        cells[row] = cells[row + 1]
    return NEXT


@inline
def _receivers(warp: Warp, op: Commit, lane: int) -> int:
    if op.multicast:
        return word(warp, op.multicast, lane) & 0xFFFF
    return 1 << (rank_of(address_of(warp, op.barrier, lane)) & 31)


@native
def _arrive(warp: PtxWarp, site: int, lane: int, address: int) -> None:
    """It orders the thread's queue. Of the thread's other work it vouches only for what is over."""
    actor, barrier, queues = warp.actor, find_mbarrier(warp.cluster, address), queues_of(warp, lane)
    slot = queues.products = slot_or_new(warp, queues.products)
    add_signal(warp, site, barrier, slot, actor.time, EARLY_SIGNAL)
    signal(actor, 1 << lane, barrier.near, NARROW)
    complete(barrier.near, slot, actor.time)
    advance(barrier.near, TENSOR_RELEASED, slot, actor.time)
    log(actor, COMPLETION, site, barrier.place, barrier.phase, slot)
    count_arrivals(warp, site, barrier, 1)


@native
def _commit(warp: PtxWarp, op: Commit, lanes: int) -> int:
    group_size(warp, op)
    clock = warp.actor.clock
    lift(warp.cluster.timeline.slots, clock, TENSOR_RELEASED, clock, EXECUTED)
    for arrives in (False, True):
        for lane in range(LANES):
            receivers = _receivers(warp, op, lane) if lanes >> lane & 1 else 0
            while receivers:
                address = in_cta(address_of(warp, op.barrier, lane), lowest_bit(receivers))
                receivers &= receivers - 1
                status = NEXT if arrives else check_use(warp, op.site, address, -1, 1 << lane)
                if status != NEXT:
                    return status
                if arrives:
                    _arrive(warp, op.site, lane, address)
    tick(warp.actor)
    return NEXT


@decodes("tcgen05.cp")
def _decode_copy(decoding: Decoding) -> None:
    decoding.expect_operands(2)
    shape = decoding.need(*(shape for shape, _ in _COPIES))
    multicasts = [multicast for other, multicast in _COPIES if other == shape and multicast]
    rows, bits = map(int, shape[:-1].split("x"))
    op = Copy(
        group=take_group(decoding),
        destination=tensor_place(decoding, decoding.operands[0]),
        descriptor=decoding.wide(decoding.operands[1]),
        rows=rows,
        parts=bits // 128,
        row_of_lane=I32s(_COPIES[shape, decoding.need(*multicasts) if multicasts else None]),
        bits=int(decoding.need("b6x16_p32", "b4x16_p64")[1]) if decoding.take("b8x16") else 8,
    )
    decoding.emit(_copy, op)


@decodes("tcgen05.shift")
def _decode_shift(decoding: Decoding) -> None:
    decoding.need("down")
    decoding.expect_operands(1)
    target = tensor_place(decoding, decoding.operands[0])
    decoding.emit(_shift, Shift(group=take_group(decoding), destination=target))


@decodes("tcgen05.commit")
def _decode_commit(decoding: Decoding) -> None:
    decoding.need("mbarrier::arrive::one")
    decoding.need("b64")
    is_multicast = bool(decoding.take("multicast::cluster"))
    decoding.expect_operands(1 + is_multicast)
    op = Commit(
        group=take_group(decoding),
        barrier=barrier_place(decoding, decoding.operands[0], take_space(decoding)),
        multicast=decoding.word(decoding.operands[1]) if is_multicast else 0,
    )
    decoding.emit(_commit, op)
