"""A CTA's shared memory exists from its start until its last thread exits, and no longer."""

from fencepost.machine.faults import complain, complain_of, fault
from fencepost.machine.state import Cluster, Warp, warp_at
from fencepost.native.function import native
from fencepost.native.memory import view
from fencepost.ordering.actor import Event, remember
from fencepost.ordering.clocks import EXECUTED, join_planes, knows, new_clock
from fencepost.ptx.state import PtxCta, PtxWarp, block_at, block_of

NOT_STARTED = fault(
    "dsmem-lifetime",
    "shared memory of CTA {a} of the cluster is accessed before that CTA is known to have started",
    fix="put a cluster barrier before the first access to another CTA",
    here="accesses CTA {a}",
)
MAY_HAVE_EXITED = fault(
    "dsmem-lifetime",
    "CTA {a} of the cluster can exit while another CTA still accesses its shared memory",
    fix="put a cluster barrier before the exit, or drain the pipeline first",
    here="exits",
    earlier="accesses CTA {a}",
)
EXITS_WHILE_LOADING = fault(
    "async-dest-not-ready",
    "the CTA can exit while a copy is still writing its shared memory",
    fix="wait for the copy's mbarrier before exiting",
    here="exits",
    earlier="starts the copy",
    level="warning",
)
EXITS_WHILE_COPYING = fault(
    "async-dest-not-ready",
    "the CTA can exit while a cp.async is still writing its shared memory",
    fix="add cp.async.wait_all before exiting",
    here="exits",
    earlier="starts the copy",
    level="strict",
)
EXITS_WHILE_STORING = fault(
    "async-source-overwritten",
    "the CTA can exit while a bulk copy is still reading its shared memory",
    fix="add cp.async.bulk.wait_group.read 0 before exiting",
    here="exits",
    earlier="starts the copy",
    level="strict",
)


@native
def has_started(warp: Warp, rank: int) -> bool:
    """Whether the warp knows that another CTA is running."""
    visitor, per_cta = view(PtxWarp, warp.address), warp.run.warps_per_cta
    if not visitor.started_ctas >> rank & 1:
        for other in range(rank * per_cta, (rank + 1) * per_cta):
            visitor.started_ctas |= knows(warp.actor.clock, EXECUTED, other, 1) << rank
    return visitor.started_ctas >> rank & 1 != 0


@native
def visit(warp: Warp, site: int, rank: int, slot: int, time: int) -> None:
    """Notes an access to another CTA's shared memory, which is over at `time` of `slot`."""
    if not has_started(warp, rank):
        complain(warp, NOT_STARTED, site, rank, 0)
    cta = block_at(warp.cluster, rank)
    cta.visits = remember(cta.visits, warp.actor, site, slot, time)


@native
def note_exit(warp: PtxWarp, site: int) -> None:
    cta, timeline = block_of(warp), warp.cluster.timeline
    cta.exit_site, cta.exit_warp = site, warp.actor.warp
    if warp.copy_time:
        actor = warp.actor
        cta.copies = remember(cta.copies, actor, warp.copy_site, actor.copies, warp.copy_time)
    if cta.visits or cta.loads or cta.stores or warp.run.program.has_copies:
        if not cta.exit_clock:
            cta.exit_clock = new_clock(timeline)
        join_planes(cta.exit_clock, warp.actor.clock, timeline.slots, 1 << EXECUTED)


@native
def _check_before_exit(cluster: Cluster, cta: PtxCta, events: Event, code: int) -> None:
    while events:
        if not cta.exit_clock or not knows(cta.exit_clock, EXECUTED, events.slot, events.time):
            last = warp_at(cluster, cta.exit_warp)
            complain_of(last, code, cta.exit_site, events.site, events.warp, cta.rank, 0)
        events = events.next


@native
def check_lifetime(cluster: Cluster, cta: PtxCta) -> None:
    _check_before_exit(cluster, cta, cta.visits, MAY_HAVE_EXITED)
    _check_before_exit(cluster, cta, cta.loads, EXITS_WHILE_LOADING)
    _check_before_exit(cluster, cta, cta.copies, EXITS_WHILE_COPYING)
    _check_before_exit(cluster, cta, cta.stores, EXITS_WHILE_STORING)
