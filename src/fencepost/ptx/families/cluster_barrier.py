"""barrier.cluster."""

from fencepost.machine.faults import complain, fault
from fencepost.machine.op import ALL_LANES, BLOCKED, GATHER, NEXT
from fencepost.native.function import native
from fencepost.native.memory import view
from fencepost.ordering.actor import log, receive, signal, signal_fenced, tick
from fencepost.ordering.clocks import CLUSTER, FULL, RELAXED, copy, new_clock
from fencepost.ordering.trail import SIGNAL, WAIT
from fencepost.ptx.decoding import Decoding, decodes
from fencepost.ptx.families.convergence import Gather, meet
from fencepost.ptx.state import PtxCluster, PtxWarp

OUT_OF_TURN = fault(
    "barrier-misuse",
    "a thread does not alternate barrier.cluster.arrive and barrier.cluster.wait",
    fix="wait once after each arrival",
    here="is out of turn",
)


class Arrive(Gather):
    is_relaxed: bool


@native
def open_cluster_barrier_if_complete(cluster: PtxCluster) -> None:
    if cluster.arrived and cluster.arrived == cluster.live_warps:
        copy(cluster.timeline, cluster.done, cluster.clock)
        cluster.generation += 1
        cluster.arrived = 0


@native
def _arrive(warp: PtxWarp, op: Arrive, lanes: int) -> int:
    if not meet(warp, op, lanes):
        return GATHER
    cluster, actor = view(PtxCluster, warp.cluster.address), warp.actor
    if warp.cluster_arrivals != warp.cluster_waits:
        complain(warp, OUT_OF_TURN, op.site, 0, 0)
        return NEXT
    if not cluster.clock:
        cluster.clock, cluster.done = new_clock(actor.timeline), new_clock(actor.timeline)
    signal(actor, warp.live, cluster.clock, RELAXED if op.is_relaxed else FULL)
    signal_fenced(actor, cluster.clock, CLUSTER)
    log(actor, SIGNAL, op.site, cluster.address, cluster.generation, actor.warp)
    tick(actor)
    warp.cluster_arrivals += 1
    cluster.arrived += 1
    open_cluster_barrier_if_complete(cluster)
    return NEXT


@native
def cluster_wait(warp: PtxWarp, op: Gather, lanes: int) -> int:
    cluster = view(PtxCluster, warp.cluster.address)
    if warp.cluster_arrivals > cluster.generation:
        return BLOCKED
    if not meet(warp, op, lanes):
        return GATHER
    if warp.cluster_arrivals == warp.cluster_waits:
        complain(warp, OUT_OF_TURN, op.site, 0, 0)
    else:
        warp.cluster_waits += 1
        receive(warp.actor, ALL_LANES, cluster.done, FULL, CLUSTER)
        log(warp.actor, WAIT, op.site, cluster.address, cluster.generation - 1, -1)
    return NEXT


@decodes("barrier.cluster")
def _decode(decoding: Decoding) -> None:
    decoding.take("aligned")
    if decoding.need("arrive", "wait") == "arrive":
        is_relaxed = decoding.take("release", "relaxed") == "relaxed"
        decoding.emit(_arrive, Arrive(is_relaxed=is_relaxed))
    else:
        decoding.take("acquire")
        decoding.emit(cluster_wait, Gather())
