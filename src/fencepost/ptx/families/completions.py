"""How asynchronous operations finish: on an mbarrier, or in a queue of their thread."""

from fencepost.machine.groups import commit, covered
from fencepost.machine.op import LANES, NEXT, Op
from fencepost.machine.state import Warp
from fencepost.native.arena import allocate
from fencepost.native.function import inline, native
from fencepost.native.memory import Array, sizeof, view
from fencepost.ordering.access import begin
from fencepost.ordering.actor import log, remember, retire, signal, tick
from fencepost.ordering.clocks import HALFWAY, RELAXED, advance, new_slot
from fencepost.ordering.records import IN_FLIGHT, Record
from fencepost.ordering.trail import COMPLETION
from fencepost.ptx.decoding import Decoding, decodes
from fencepost.ptx.families.cp_async import take_newest
from fencepost.ptx.families.lifetimes import visit
from fencepost.ptx.families.mbarrier import (
    EARLY_BYTES,
    EARLY_SIGNAL,
    add_signal,
    end_of,
    end_phase_if_complete,
)
from fencepost.ptx.state import Mbarrier, PtxWarp, Queues, block_of

QueuesByLane = Array[Queues]


class BulkWait(Op):
    newest: int
    only_reads: bool


@native
def queues_of(warp: PtxWarp, lane: int) -> Queues:
    if not warp.queues:
        warp.queues = view(QueuesByLane, allocate(warp.cluster.arena, LANES * sizeof(Queues)))
    return warp.queues[lane]


@inline
def slot_or_new(warp: Warp, slot: int) -> int:
    return slot or new_slot(warp.cluster.timeline)


@native
def begin_async(warp: Warp, site: int, lane: int, kind: int, slot: int, time: int) -> Record:
    """Starts an access by an operation that is over at `time` of `slot`."""
    record = begin(
        warp.run.access, warp.actor, warp.cluster.mail, site, kind | IN_FLIGHT, 1 << lane
    )
    record.slot, record.time = slot, time
    return record


@native
def begin_delivery(
    warp: Warp, site: int, lane: int, kind: int, barrier: Mbarrier, rank: int
) -> None:
    """Starts an access to the shared memory of CTA `rank` that ends with the barrier's phase."""
    time = end_of(barrier, barrier.phase)
    if rank == warp.cta.rank:
        cta = block_of(warp)
        cta.loads = remember(cta.loads, warp.actor, site, barrier.slot, time)
    else:
        visit(warp, site, rank, barrier.slot, time)
    begin_async(warp, site, lane, kind, barrier.slot, time)


@native
def deliver(warp: Warp, site: int, lane: int, barrier: Mbarrier, size: int) -> None:
    """The complete-tx of a copy. It publishes that copy, and nothing else of its thread."""
    code = EARLY_BYTES if barrier.rank == warp.cta.rank else EARLY_SIGNAL
    add_signal(warp, site, barrier, barrier.slot, end_of(barrier, barrier.phase), code)
    signal(warp.actor, 1 << lane, barrier.near, RELAXED)
    log(warp.actor, COMPLETION, site, barrier.place, barrier.phase, barrier.slot)
    barrier.bytes_due -= size
    end_phase_if_complete(warp, site, barrier)


@native
def _commit(warp: PtxWarp, op: Op, lanes: int) -> int:
    warp.bulk_groups = commit(warp.bulk_groups, warp.cluster.arena, lanes, warp.actor.time)
    tick(warp.actor)
    return NEXT


@native
def _wait(warp: PtxWarp, op: BulkWait, lanes: int) -> int:
    actor = warp.actor
    for lane in range(LANES if warp.queues else 0):
        time = covered(warp.bulk_groups, lane, op.newest) if lanes >> lane & 1 else 0
        queues = warp.queues[lane]
        time = 0 if queues.twins & ~lanes else time
        written = 0 if op.only_reads else queues.bulk_writes
        for slot in (queues.bulk_reads, queues.map_fetches, written):
            if slot and time:
                retire(actor, lanes, op.site, slot, time)
        if queues.bulk_writes:
            advance(actor.clock, HALFWAY, queues.bulk_writes, time)
    return NEXT


@decodes("cp.async.bulk.commit_group")
def _decode_commit(decoding: Decoding) -> None:
    decoding.emit(_commit, Op())


@decodes("cp.async.bulk.wait_group")
def _decode_wait(decoding: Decoding) -> None:
    only_reads = bool(decoding.take("read"))
    decoding.emit(_wait, BulkWait(newest=take_newest(decoding), only_reads=only_reads))
