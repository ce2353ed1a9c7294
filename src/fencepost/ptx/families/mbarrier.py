"""The mbarrier object, and the conditions under which one run speaks for every schedule.

M1: no signal could have landed in the phase before. M2: no phase could have ended early.
M3: no wait could have passed on the phase before last. M4: no waiter could be lapped.
"""

from fencepost.machine.faults import complain, complain_after, complain_of, fault
from fencepost.machine.memory import (
    CLUSTER_SHARED,
    SHARED_STRIDE,
    SHARED_WINDOW,
    find_range,
    generic_start,
)
from fencepost.machine.op import BLOCKED, NEXT, STOP
from fencepost.machine.state import Cluster, Warp, warp_at
from fencepost.native.function import inline, native
from fencepost.native.memory import view
from fencepost.ordering.actor import Event, first_unknown, forget, remember
from fencepost.ordering.clocks import (
    EXECUTED,
    HALFWAY,
    LANE_VISIBLE,
    SHARED_RELEASED,
    VISIBLE,
    complete,
    copy,
    knows,
    lane_times,
)
from fencepost.ordering.records import BARRIER, LANE_BITS
from fencepost.ordering.shadow import last_write
from fencepost.ptx.families.lifetimes import visit
from fencepost.ptx.state import Mbarrier, PtxCta, PtxWarp, block_at

BUCKETS = 64
MAX_COUNT = (1 << 20) - 1
# Bits of `Mbarrier.by_warp`.
KNOWS_INIT, HAS_POLLED, PASSED_TWICE = 1, 2, 4

INIT_UNORDERED = fault(
    "mbarrier-uninitialized",
    "an mbarrier can be used before it is initialized",
    fix="put a CTA or cluster barrier between mbarrier.init and the first use",
    here="uses {shared}",
    earlier="initializes it",
)
REINIT_UNORDERED = fault(
    "mbarrier-uninitialized",
    "an mbarrier can be used while it is being invalidated and initialized again",
    fix="put a barrier between its last use and mbarrier.inval, and another after mbarrier.init",
    here="uses {shared}",
    earlier="initializes it again",
)
INIT_UNFENCED = fault(
    "mbarrier-uninitialized",
    "an mbarrier's initialization reaches its user only through relaxed synchronization",
    fix="add fence.mbarrier_init.release.cluster after mbarrier.init",
    here="uses {shared}",
    earlier="initializes it",
    level="warning",
)
INIT_BY_OTHER_LANE = fault(
    "lane-race",
    "one lane initializes an mbarrier and another uses it, with no warp barrier between",
    fix="add bar.warp.sync (__syncwarp) after mbarrier.init",
    here="uses {shared}",
    earlier="initializes it",
    level="warning",
)
CLOBBERED = fault(
    "mbarrier-clobbered",
    "an mbarrier is used after its bytes were overwritten, with no mbarrier.inval before that",
    fix="invalidate the mbarrier before reusing its bytes, or move one of the two",
    here="uses {shared}",
    earlier="overwrites it",
)
WRONG_CTA = fault(
    "mbarrier-wrong-cta",
    "this needs an mbarrier of CTA {b} of the cluster, but names one of another CTA",
    fix="wait on, and initialize, only the CTA's own mbarriers; a copy signals its receiver's",
    here="names {shared}",
)
NONE_PENDING = fault(
    "mbarrier-count",
    "an mbarrier gets more arrivals than its phase expects",
    fix="make the count of mbarrier.init equal the arrivals of one phase",
    here="arrives on {shared}, where {b} arrivals are pending",
    earlier="sets the count",
)
EARLY_SIGNAL = fault(
    "mbarrier-arrival-phase",
    "a signal meant for one phase of an mbarrier could land in the phase before",
    fix="wait until the earlier phase is over before signalling again, or raise the count",
    here="signals phase {b} of {shared}",
    earlier="signals the phase before",
)
EARLY_BYTES = fault(
    "mbarrier-tx-mismatch",
    "a copy's bytes could count toward the phase before: that phase ends without them",
    fix="expect the bytes of every copy of a phase, and wait for a phase before refilling",
    here="delivers bytes to phase {b} of {shared}",
    earlier="signals the phase before",
)
EARLY_END = fault(
    "mbarrier-tx-mismatch",
    "an mbarrier phase can end before it has been told to expect this",
    fix="make an arrival of the same phase follow it",
    here="ends phase {b} of {shared}",
    earlier="adds to what the phase expects",
)
BYTES_LEFT = fault(
    "mbarrier-tx-mismatch",
    "an mbarrier phase is left with all its arrivals but {b} bytes outstanding",
    fix="expect exactly the bytes that the copies deliver",
    here="expects bytes on {shared}",
    level="warning",
)
LAPPED = fault(
    "mbarrier-parity-alias",
    "the next phase of an mbarrier can end before a waiter has looked, which flips the parity back",
    fix="make every waiter hold up the next phase, directly or through another barrier",
    here="ends phase {b} of {shared}",
    earlier="waits for the phase before",
)
SAME_PARITY = fault(
    "mbarrier-parity-alias",
    "a wait passes again on a phase of an mbarrier that its warp had already waited for",
    fix="flip the parity for each phase; if the older one is meant, hold up the next until then",
    here="ends phase {b} of {shared}",
    earlier="waits a second time with the parity of the phase before",
)
UNOBSERVED = fault(
    "mbarrier-phase-unobserved",
    "an mbarrier gets an arrival although nobody waited for the phase before",
    fix="have some thread wait once for each phase",
    here="arrives in phase {b} of {shared}",
    level="warning",
)


@inline
def rank_of(address: int) -> int:
    return (address - SHARED_WINDOW) // SHARED_STRIDE


@inline
def in_cta(address: int, rank: int) -> int:
    return SHARED_WINDOW + rank * SHARED_STRIDE + (address & (SHARED_STRIDE - 1))


@native
def find_mbarrier(cluster: Cluster, address: int) -> Mbarrier:
    """`address` must lie in the cluster's shared memory. Null if it was never initialized."""
    buckets = block_at(cluster, rank_of(address)).mbarriers
    barrier = view(Mbarrier, buckets[address >> 3 & (BUCKETS - 1)] if buckets else 0)
    while barrier and barrier.place != address:
        barrier = barrier.in_bucket
    return barrier


@native
def _check_init(warp: Warp, site: int, barrier: Mbarrier, lanes: int) -> None:
    clock, init = warp.actor.clock, barrier.init
    code = 0
    if not knows(clock, EXECUTED, init.slot, init.time):
        code = REINIT_UNORDERED if barrier.phase_zero > 1 else INIT_UNORDERED
    elif knows(clock, SHARED_RELEASED, init.slot, init.time):
        code = 0
    elif not knows(clock, HALFWAY, init.slot, init.time) or init.warp == warp.actor.warp:
        is_own = init.warp == warp.actor.warp and lanes == 1 << barrier.init_lane
        if not knows(clock, VISIBLE, init.slot, init.time):
            code = INIT_UNFENCED
        elif is_own:
            return
        elif lane_times(clock, init.slot, LANE_VISIBLE)[barrier.init_lane] < init.time:
            is_fenced = knows(clock, HALFWAY, init.slot, init.time)
            code = 0 if is_fenced else INIT_BY_OTHER_LANE
    if code:
        complain_after(warp, code, site, init, barrier.place, 0)
    barrier.by_warp[warp.actor.warp] |= KNOWS_INIT


@native
def check_use(warp: Warp, site: int, address: int, owner: int, lanes: int) -> int:
    """NEXT if an mbarrier can be used. `owner` is the CTA that must hold it, or negative.

    A use that comes before the init in this run blocks, so that the rest can still be checked.
    """
    region = find_range(warp, site, -1, address, 8, 8, CLUSTER_SHARED)
    if not region:
        return STOP
    barrier, visitor = find_mbarrier(warp.cluster, address), view(PtxWarp, warp.address)
    if not barrier or not barrier.is_valid:
        visitor.polled_address = -address
        return BLOCKED
    visitor.polled_address = max(visitor.polled_address, 0)
    if 0 <= owner != barrier.rank:
        complain(warp, WRONG_CTA, site, address, owner)
    if not barrier.by_warp[warp.actor.warp] & KNOWS_INIT:
        _check_init(warp, site, barrier, lanes)
    for half in (0, 4):
        written = last_write(region, address - generic_start(region) + half)
        writer = warp.run.access.records.all[written >> LANE_BITS]
        if not writer.kind & BARRIER:
            complain_of(warp, CLOBBERED, site, writer.site, writer.warp, address, 0)
    if barrier.replaced_live:
        complain_after(warp, CLOBBERED, site, barrier.init, address, 0)
    return NEXT


@inline
def end_of(barrier: Mbarrier, phase: int) -> int:
    """The time, in the barrier's slot, at which a phase ends."""
    return barrier.phase_zero + phase


@native
def unseen_signal(warp: Warp, barrier: Mbarrier, phase: int, signals: Event) -> Event:
    """One of a phase's `signals` that does not execute before the warp, or null."""
    actor = warp.actor
    if phase < 0 or knows(actor.clock, EXECUTED, barrier.slot, end_of(barrier, phase)):
        return view(Event, 0)
    event = signals
    while event:
        if event.slot == actor.warp and event.time == actor.time:
            return event  # another lane of this very instruction
        event = event.next
    return first_unknown(signals, actor.clock)


@native
def add_signal(warp: Warp, site: int, barrier: Mbarrier, slot: int, time: int, code: int) -> None:
    """Counts a signal, which is over at `time` of `slot`, in the current phase."""
    earlier = unseen_signal(warp, barrier, barrier.phase - 1, barrier.last_signals)
    if earlier and (earlier.slot != slot or slot in (warp.actor.warp, barrier.slot)):
        complain_after(warp, code, site, earlier, barrier.place, barrier.phase)
    elif code == EARLY_SIGNAL and barrier.phase and not barrier.is_observed:
        complain(warp, UNOBSERVED, site, barrier.place, barrier.phase)
    barrier.signals = remember(barrier.signals, warp.actor, site, slot, time)
    if barrier.rank != warp.cta.rank:
        visit(warp, site, barrier.rank, slot, time)
    warp.cluster.changes += 1


@native
def hold(warp: Warp, site: int, barrier: Mbarrier) -> None:
    actor = warp.actor
    barrier.holds = remember(barrier.holds, actor, site, actor.warp, actor.time)


@native
def end_phase_if_complete(warp: Warp, site: int, barrier: Mbarrier) -> None:
    if barrier.pending or barrier.bytes_due:
        return
    timeline, event = warp.cluster.timeline, barrier.holds
    while event:
        if event.time:
            complain_after(warp, EARLY_END, site, event, barrier.place, barrier.phase)
        event = event.next
    waiter = first_unknown(barrier.waiters, barrier.near)
    if waiter:
        code = SAME_PARITY if barrier.by_warp[waiter.warp] & PASSED_TWICE else LAPPED
        complain_after(warp, code, site, waiter, barrier.place, barrier.phase)
    complete(barrier.near, barrier.slot, end_of(barrier, barrier.phase))
    copy(timeline, barrier.near_done, barrier.near)
    if barrier.far:
        copy(timeline, barrier.far_done, barrier.far)
    forget(barrier.holds)
    forget(barrier.waiters)
    forget(barrier.earlier_signals)
    spare, barrier.earlier_signals = barrier.earlier_signals, barrier.last_signals
    barrier.signals, barrier.last_signals = spare, barrier.signals
    barrier.phase += 1
    barrier.bytes_expected = 0
    barrier.pending, barrier.is_observed = barrier.expected, False


@native
def count_arrivals(warp: Warp, site: int, barrier: Mbarrier, count: int) -> None:
    """Follows `add_signal`, and the edge that the arrival makes."""
    if count > barrier.pending:
        complain_after(warp, NONE_PENDING, site, barrier.init, barrier.place, barrier.pending)
    barrier.pending = max(barrier.pending - count, 0)
    event = barrier.holds
    while event:
        if knows(warp.actor.clock, EXECUTED, event.slot, event.time):
            event.time = 0
        event = event.next
    end_phase_if_complete(warp, site, barrier)


@native
def check_unfinished_phases(cluster: Cluster, cta: PtxCta) -> None:
    for bucket in range(BUCKETS if cta.mbarriers else 0):
        barrier = view(Mbarrier, cta.mbarriers[bucket])
        while barrier:
            if barrier.bytes_due and not barrier.pending:
                warp = warp_at(cluster, barrier.expect_warp)
                complain(warp, BYTES_LEFT, barrier.expect_site, barrier.place, barrier.bytes_due)
            barrier = barrier.in_bucket
