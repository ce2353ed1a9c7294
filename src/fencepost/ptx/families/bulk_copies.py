"""cp.async.bulk and cp.reduce.async.bulk, plain and through a tensor map."""

import functools

from fencepost.launch.tensor_map import MAX_RANK
from fencepost.machine.faults import complain, fault, unsupported
from fencepost.machine.memory import (
    GENERIC,
    GLOBAL,
    OWN_SHARED,
    Place,
    address_of,
    find_range,
    generic_start,
)
from fencepost.machine.op import LANES, NEXT, STOP, Op
from fencepost.machine.reductions import OPERATIONS, reduction
from fencepost.machine.state import Warp, word
from fencepost.machine.variants import variant, variants
from fencepost.native.function import inline, native
from fencepost.native.memory import I32s, I64s, view
from fencepost.native.primitives import call, count_bits, lowest_bit
from fencepost.native.vector import Traced
from fencepost.ordering.access import Region
from fencepost.ordering.actor import remember, tick
from fencepost.ordering.clocks import GPU, complete
from fencepost.ordering.records import ASYNC_PROXY, READS, SCOPE_SHIFT, STRONG, WRITES
from fencepost.ordering.shadow import touch
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes
from fencepost.ptx.decoding import address_of as address_operand
from fencepost.ptx.families.atomics import element_of
from fencepost.ptx.families.box_shapes import (
    BITS,
    IM2COL,
    PADDED_4,
    TILED,
    TYPE_NAMES,
    WIDE,
    WIDE_128,
    Box,
    Walks,
    measure,
)
from fencepost.ptx.families.boxes import LOAD, STORE, move_box, pack_fields, spread_out, swizzle
from fencepost.ptx.families.completions import (
    begin_async,
    begin_delivery,
    deliver,
    queues_of,
    slot_or_new,
)
from fencepost.ptx.families.mbarrier import check_use, end_of, find_mbarrier, in_cta, rank_of
from fencepost.ptx.families.tensor_maps import fetch_map
from fencepost.ptx.qualifiers import SPACES, place, take_cache_hints
from fencepost.ptx.state import Mbarrier, PtxWarp, block_of
from fencepost.ptx.syntax import Group, Operand

REDUCES = READS | STRONG | GPU << SCOPE_SHIFT
# PTX's name for each type of a tensor map.
_TYPES = ("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16", "f32", "f32", "f32")
# How `run.workspace` is divided.
_BOX, _COORDINATES, _OFFSETS, _WALKS, _TILE = 0, 256, 320, 384, 1024
LOAD_MODES = {
    "tile": TILED,
    "tile::gather4": TILED,
    "im2col": IM2COL,
    "im2col::w": WIDE,
    "im2col::w::128": WIDE_128,
}
_STORE_MODES = {"tile": TILED, "tile::scatter4": TILED, "im2col_no_offs": IM2COL}

BAD_SIZE = fault(
    "out-of-bounds",
    "a bulk copy moves {a} bytes, which is not a multiple of 16",
    fix="round the size to 16 bytes",
    here="starts the copy",
)
SAME_STORE = fault(
    "async-dest-not-ready",
    "{a} lanes start the same bulk store, so their equal writes are not ordered",
    fix="let one lane start it",
    here="starts them",
    level="strict",
)
CANNOT_REDUCE = unsupported("on the type that this tensor map has")


class Bulk(Op):
    shared: Place  # the destination of a load, the source of a store
    other: Place  # global memory, a tensor map, or the shared source of a copy between CTAs
    barrier: Place
    size: int
    coordinates: I32s  # null without a tensor map
    offsets: I32s  # of an im2col load
    offset_count: int
    dimensions: int
    mode: int
    is_scattered: bool
    is_store: bool
    multicast: int
    signals_pair: bool
    reductions: I64s  # by type
    type: int


@native
def _describe(warp: PtxWarp, op: Bulk, lane: int) -> Box:
    """Null if the copy cannot be made."""
    run = warp.run
    box = view(Box, run.workspace + _BOX)
    box.map, box.start, box.type = 0, address_of(warp, op.other, lane), op.type
    if not op.coordinates:
        box.rows, box.span, box.atom, box.flips = 1, 16, 16, False
        box.pitch = box.row_bytes = word(warp, op.size, lane) & -16
        if word(warp, op.size, lane) & 15:
            complain(warp, BAD_SIZE, op.site, word(warp, op.size, lane), 0)
        return box
    box.rank, box.is_scattered = op.dimensions, op.is_scattered
    box.mode, box.is_store = op.mode, op.is_store
    box.coordinates = view(I64s, run.workspace + _COORDINATES)
    box.offsets = view(I64s, run.workspace + _OFFSETS)
    box.walks = view(Walks, run.workspace + _WALKS)
    for axis in range(MAX_RANK if op.is_scattered else op.dimensions):
        box.coordinates[axis] = view(I32s, warp.registers.address)[op.coordinates[axis] + lane]
    for index in range(MAX_RANK - 2 if op.mode != TILED else 0):
        is_given = index < op.offset_count
        box.offsets[index] = word(warp, op.offsets[index], lane) & 0xFFFF if is_given else 0
    box.map = fetch_map(warp, op.site, lane, box.start)
    run.unsupported = measure(warp, op.site, box) if box.map else 0
    return box if box.map and not run.unsupported else view(Box, 0)


@native
def _find_tile(warp: Warp, op: Bulk, lane: int, box: Box, address: int, space: int) -> Region:
    size = box.rows * box.pitch
    size += -size % box.span if box.span > 16 else 0
    return find_range(warp, op.site, lane, address, size, 128 if box.map else 16, space)


@native
def _touch_tile(warp: Warp, lane: int, box: Box, region: Region, offset: int) -> None:
    """A swizzle permutes each 128 bytes, so only a last, partial line is not a plain range."""
    size, access = box.rows * box.pitch, warp.run.access
    whole = size if box.span == 16 else size & -128
    touch(access, region, offset, whole, lane)
    for at in range(offset + whole, offset + size, 16):
        touch(access, region, at ^ (at >> 7) * box.atom & (box.span - 1) & -box.atom, 16, lane)


@native
def _read_tile(warp: Warp, lane: int, box: Box, region: Region, address: int) -> None:
    offset = address - generic_start(region)
    _touch_tile(warp, lane, box, region, offset)
    swizzle(box, region.data, offset, warp.run.workspace + _TILE, False)


@inline
def _targets(warp: Warp, op: Bulk, lane: int) -> int:
    """A bit for each CTA that receives the data."""
    if op.multicast:
        return word(warp, op.multicast, lane) & 0xFFFF
    return 1 << (rank_of(address_of(warp, op.shared, lane)) & 31)


@inline
def _barrier_for(warp: Warp, op: Bulk, lane: int, rank: int) -> int:
    address = address_of(warp, op.barrier, lane)
    if not op.multicast:
        return address
    return in_cta(address, rank & -2 | rank_of(address) & 1 if op.signals_pair else rank)


@native
def _check_barriers(warp: Warp, op: Bulk, lanes: int) -> int:
    for lane in range(LANES):
        targets = _targets(warp, op, lane) if lanes >> lane & 1 else 0
        while targets:
            rank = lowest_bit(targets)
            targets &= targets - 1
            address = _barrier_for(warp, op, lane, rank)
            owner = rank & -2 | rank_of(address) & 1 if op.signals_pair else rank
            status = check_use(warp, op.site, address, owner, 1 << lane)
            if status != NEXT:
                return status
    return NEXT


@native
def _fetch(warp: PtxWarp, op: Bulk, lane: int, box: Box, barrier: Mbarrier) -> None:
    """Reads the source of a load into the workspace."""
    kind, tile = READS | ASYNC_PROXY, warp.run.workspace + _TILE
    if op.other.space == OWN_SHARED:
        source = _find_tile(warp, op, lane, box, box.start, OWN_SHARED)
        if source:
            cta, time = block_of(warp), end_of(barrier, barrier.phase)
            cta.stores = remember(cta.stores, warp.actor, op.site, barrier.slot, time)
            begin_async(warp, op.site, lane, kind, barrier.slot, time)
            _read_tile(warp, lane, box, source, box.start)
        return
    if op.multicast:  # any receiver's wait shows that the source has been read
        queues = queues_of(warp, lane)
        queues.multicasts = slot_or_new(warp, queues.multicasts)
        begin_async(warp, op.site, lane, kind, queues.multicasts, warp.actor.time)
    else:
        begin_async(warp, op.site, lane, kind, barrier.slot, end_of(barrier, barrier.phase))
    move_box(warp, op.site, lane, box, tile, LOAD)
    if box.type >= PADDED_4:
        spread_out(box, tile)


@native
def _load_lane(warp: PtxWarp, op: Bulk, lane: int, box: Box) -> None:
    run, targets, has_fetched = warp.run, _targets(warp, op, lane), False
    tile, size = run.workspace + _TILE, box.rows * box.pitch
    while targets:
        rank = lowest_bit(targets)
        targets &= targets - 1
        address = in_cta(address_of(warp, op.shared, lane), rank)
        barrier = find_mbarrier(warp.cluster, _barrier_for(warp, op, lane, rank))
        region = _find_tile(warp, op, lane, box, address, op.shared.space)
        if region:
            if not has_fetched:
                _fetch(warp, op, lane, box, barrier)
            offset, has_fetched = address - generic_start(region), True
            kind = WRITES | ASYNC_PROXY | (REDUCES if op.reductions else 0)
            begin_delivery(warp, op.site, lane, kind, barrier, rank)
            _touch_tile(warp, lane, box, region, offset)
            if op.reductions:
                combine = variant(run, op.reductions, op.type)
                for at in range(0, size if combine else 0, BITS[op.type] // 8):
                    call(combine, region.data + offset + at, tile + at, 0)
            else:
                swizzle(box, region.data, offset, tile, True)
        if warp.queues:
            for slot in (
                warp.queues[lane].map_fetches,
                warp.queues[lane].multicasts * (op.multicast != 0),
            ):
                complete(barrier.near, slot, warp.actor.time if slot else 0)
        deliver(warp, op.site, lane, barrier, box.rows * box.row_bytes)
    run.steps_at_progress -= size >> 6


@native
def _load(warp: PtxWarp, op: Bulk, lanes: int) -> int:
    status = _check_barriers(warp, op, lanes)
    if status != NEXT:
        return status
    while lanes:
        box = _describe(warp, op, lowest_bit(lanes))
        if not box:
            return STOP
        _load_lane(warp, op, lowest_bit(lanes), box)
        lanes &= lanes - 1
    tick(warp.actor)
    return NEXT


@native
def _twins(warp: Warp, op: Bulk, lanes: int) -> int:
    """Those of `lanes` that start the same store as the first. CUTLASS lets a whole warp do so."""
    first, twins = lowest_bit(lanes), 0
    if op.reductions or lanes == 1 << first:
        return 1 << first
    for lane in range(first, LANES):
        is_same = word(warp, op.size, lane) == word(warp, op.size, first) or not op.size
        for where in (op.shared, op.other):
            is_same &= address_of(warp, where, lane) == address_of(warp, where, first)
        for axis in range(MAX_RANK if op.is_scattered else op.dimensions):
            is_same &= word(warp, op.coordinates[axis], lane) == word(
                warp, op.coordinates[axis], first
            )
        twins |= is_same << lane
    return twins & lanes


@native
def _store(warp: PtxWarp, op: Bulk, lanes: int) -> int:
    run, cta, time = warp.run, block_of(warp), warp.actor.time
    while lanes:
        lane, twins = lowest_bit(lanes), _twins(warp, op, lanes)
        lanes &= ~twins
        if twins != 1 << lane:
            complain(warp, SAME_STORE, op.site, count_bits(twins), 0)
        queues_of(warp, lane).twins = twins
        box = _describe(warp, op, lane)
        if not box:
            return STOP
        how = variant(run, op.reductions, box.type) if op.reductions else STORE
        if not how:
            run.unsupported = CANNOT_REDUCE
            return STOP
        address, queues = address_of(warp, op.shared, lane), queues_of(warp, lane)
        region = _find_tile(warp, op, lane, box, address, OWN_SHARED)
        if region:
            queues.bulk_reads = slot_or_new(warp, queues.bulk_reads)
            queues.bulk_writes = slot_or_new(warp, queues.bulk_writes)
            cta.stores = remember(cta.stores, warp.actor, op.site, queues.bulk_reads, time)
            begin_async(warp, op.site, lane, READS | ASYNC_PROXY, queues.bulk_reads, time)
            _read_tile(warp, lane, box, region, address)
            tile = run.workspace + _TILE
            if box.type >= PADDED_4:
                pack_fields(tile, tile, box.rows * box.pitch, BITS[box.type], 0)
            kind = WRITES | ASYNC_PROXY | (REDUCES if op.reductions else 0)
            begin_async(warp, op.site, lane, kind, queues.bulk_writes, time)
            move_box(warp, op.site, lane, box, tile, how)
    return NEXT


@functools.cache
def _reductions(operation: str) -> I64s:
    def choose(number: int) -> Traced | None:
        type = _TYPES[number] if number < len(_TYPES) else None
        if not type or ("f" in type and operation not in ("add", "min", "max")):
            return None
        return reduction(operation, element_of(type), BITS[number] // 8, type == "f32")

    return variants(len(TYPE_NAMES), choose)


def _describe_tensor(decoding: Decoding, op: Bulk, map: Operand) -> None:
    op.dimensions = int(decoding.need(*(f"{rank + 1}d" for rank in range(MAX_RANK)))[0])
    modes = _STORE_MODES if op.is_store else LOAD_MODES
    mode = decoding.take(*modes) or "tile"
    op.mode, op.is_scattered = modes[mode], mode.startswith("tile::")
    op.signals_pair = decoding.take("cta_group::1", "cta_group::2") == "cta_group::2"
    if op.mode != TILED and op.dimensions < 3:
        raise UnsupportedError(f"an im2col tensor cannot have {op.dimensions} dimensions")
    coordinates = address_operand(map).coordinates
    if len(coordinates) != (MAX_RANK if op.is_scattered else op.dimensions) or op.is_scattered > (
        op.dimensions == 2
    ):
        raise UnsupportedError(f"it has {len(coordinates)} coordinates")
    op.coordinates = I32s(decoding.word(coordinate) for coordinate in coordinates)
    op.other = place(decoding, map, GENERIC)


def _take_offsets(decoding: Decoding, op: Bulk, operands: list[Operand]) -> None:
    op.offset_count = op.dimensions - 2 if op.mode == IM2COL else 2
    offsets = operands.pop(3) if len(operands) > 3 else None
    if not isinstance(offsets, Group) or len(offsets.items) != op.offset_count:
        raise UnsupportedError(f"it needs a vector of {op.offset_count} after its mbarrier")
    op.offsets = I32s(map(decoding.word, offsets.items))


@decodes("cp.async.bulk", "cp.reduce.async.bulk")
def _decode(decoding: Decoding) -> None:
    decoding.features.add("agents")
    operands, is_tensor = take_cache_hints(decoding), decoding.take("tensor")
    to, source = (SPACES[decoding.need(*SPACES)] for _ in range(2))
    is_store, is_multicast = to == GLOBAL, bool(decoding.take("multicast::cluster"))
    decoding.need("bulk_group" if is_store else "mbarrier::complete_tx::bytes")
    decoding.take("weak")
    op = Bulk(is_store=is_store)
    if is_tensor and len(operands) >= 2:
        _describe_tensor(decoding, op, operands[1 - is_store])
    if op.mode != TILED and not is_store:
        _take_offsets(decoding, op, operands)
    if len(operands) != 2 + (not is_tensor) + (not is_store) + is_multicast:
        raise UnsupportedError(f"it has {len(operands)} operands")
    op.shared = place(decoding, operands[is_store], OWN_SHARED if is_store else to)
    if not is_tensor:
        op.other = place(decoding, operands[1 - is_store], GLOBAL if is_store else source)
        op.size = decoding.word(operands.pop(2))
    if not is_store:
        op.barrier = place(decoding, operands[2], to)
        op.multicast = decoding.word(operands[3]) if is_multicast else 0
    if "reduce" in decoding.instruction.modifiers:
        op.reductions = _reductions(decoding.need(*OPERATIONS))
        decoding.take("noftz")
        if not is_tensor:
            op.type = _TYPES.index(
                decoding.need(*_TYPES, "b32", "b64").replace("b3", "u3").replace("b6", "u6")
            )
    decoding.emit(_store if is_store else _load, op)


@decodes("cp.async.bulk.prefetch")
def _decode_prefetch(decoding: Decoding) -> None:
    """A hint: it changes no result."""
    take_cache_hints(decoding)
    forms = ("tensor", "L2", "global", *LOAD_MODES)
    while decoding.take(*forms, *(f"{rank + 1}d" for rank in range(MAX_RANK))):
        pass
