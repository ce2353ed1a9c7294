"""An observer under which every copy lands as late as it may: when a warp first learns of it.

The executor moves a copy's data at issue. This takes the written bytes back until then. A copy out
of shared memory reads as late as it may too: if its source has changed by then, it counts as stale.
"""

from fencepost.analysis.profile.vendor import COPIES_IN, COPIES_OUT, PLAIN, vendor_of
from fencepost.machine.memory import host_address
from fencepost.machine.op import LANES, NEXT, Op
from fencepost.machine.state import Warp
from fencepost.native.arena import Arena, allocate
from fencepost.native.function import native
from fencepost.native.memory import Struct, U8s, sizeof, view
from fencepost.native.primitives import call, copy_bytes
from fencepost.ordering.access import Access, Region
from fencepost.ordering.clocks import EXECUTED, LANE_EXECUTED, knows, lane_times
from fencepost.ordering.observer import Observer
from fencepost.ordering.records import LANE_BITS, LANE_BY_LANE, LANE_MASK, STRONG, WRITES, Record


class Piece(Struct):
    next: "Piece"
    place: int
    size: int
    kept: U8s  # what is to be written, or what was read
    lane: int
    kind: int  # 0 until its access has begun
    cluster: int
    slot: int
    time: int


class Delay(Observer):
    uses: U8s  # by site
    use: int  # of the op being run
    arena: Arena
    started: Piece  # by that op
    in_flight: Piece  # the newest first
    delayed: int
    stale: int


@native
def _start(delay: Delay, address: int, size: int, lane: int) -> Piece:
    piece = view(Piece, allocate(delay.arena, sizeof(Piece)))
    piece.place, piece.size, piece.lane = address, size, lane
    piece.kept = view(U8s, allocate(delay.arena, size))
    copy_bytes(piece.kept.address, address, size)
    piece.next, delay.started = delay.started, piece
    return piece


@native
def _stamp(piece: Piece, record: Record) -> None:
    piece.kind, piece.cluster = record.kind, record.cluster
    piece.slot, piece.time = record.slot, record.time


@native
def _on_lanes(warp: Warp, size: int, lanes: int) -> int:
    run, delay = warp.run, view(Delay, warp.run.access.observer.address)
    for lane in range(LANES if delay.use == COPIES_IN and run.region.cta >= 0 else 0):
        if lanes >> lane & 1:
            _start(delay, host_address(run.region, run.addresses[lane], lane), size, lane)
    return 0


@native
def _on_bytes(access: Access, region: Region, size_and_lane: int) -> int:
    delay, kind, lane = view(Delay, access.observer.address), access.record.kind, size_and_lane
    is_noted = bool(delay.started) and not delay.started.kind
    is_copy = delay.use == COPIES_OUT or (delay.use == COPIES_IN and not is_noted)
    if is_copy and (kind & WRITES or region.cta >= 0) and not kind & STRONG:
        piece = _start(delay, region.data + access.start, lane >> LANE_BITS, lane & LANE_MASK)
        _stamp(piece, access.record)
    return 0


@native
def _take_back(delay: Delay, record: Record) -> None:
    while delay.started:
        piece = delay.started
        if not piece.kind:
            _stamp(piece, record)
        for byte in range(piece.size if piece.kind & WRITES else 0):
            memory = view(U8s, piece.place)
            memory[byte], piece.kept[byte] = piece.kept[byte], memory[byte]
        delay.started, piece.next = piece.next, delay.in_flight
        delay.in_flight = piece
        delay.delayed += 1


@native
def _is_due(piece: Piece, warp: Warp) -> bool:
    clock = warp.actor.clock
    if piece.cluster != warp.cluster.timeline.serial:
        return False
    if piece.kind & LANE_BY_LANE and warp.cluster.live_warps:
        return lane_times(clock, piece.slot, LANE_EXECUTED)[piece.lane] >= piece.time
    return not warp.cluster.live_warps or knows(clock, EXECUTED, piece.slot, piece.time)


@native
def _land(delay: Delay, warp: Warp) -> None:
    due, newer, piece = view(Piece, 0), view(Piece, 0), delay.in_flight
    while piece:
        older = piece.next
        if not _is_due(piece, warp):
            newer = piece
        else:
            if newer:
                newer.next = older
            else:
                delay.in_flight = older
            piece.next, due = due, piece
        piece = older
    while due:
        memory = view(U8s, due.place)
        for byte in range(due.size):
            if due.kind & WRITES:
                memory[byte] = due.kept[byte]
            delay.stale += memory[byte] != due.kept[byte]
        due = due.next


@native
def _on_op(warp: Warp, op: Op, lanes: int) -> int:
    delay, version = view(Delay, warp.run.access.observer.address), warp.actor.version
    delay.use, delay.arena = delay.uses[op.site], warp.run.arena
    status = call(op.run, warp, op, lanes) if lanes else NEXT
    _take_back(delay, warp.run.access.record)
    if warp.actor.version != version or not warp.cluster.live_warps:
        _land(delay, warp)
    return status


def new_delay(kernel, launch):
    vendor = vendor_of(launch.assembly)
    uses = [vendor.classify(each.mnemonic)[1] for each in kernel.instructions]
    hooks = {"on_op": _on_op, "on_lanes": _on_lanes, "on_bytes": _on_bytes}
    return Delay(uses=U8s([*uses, PLAIN]), **{name: f.address for name, f in hooks.items()})
