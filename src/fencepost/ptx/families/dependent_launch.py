"""griddepcontrol.wait, which orders a kernel after one that it was allowed to overlap."""

from fencepost.machine.faults import complain, fault
from fencepost.machine.op import NEXT, Op
from fencepost.machine.state import Warp
from fencepost.native.function import native
from fencepost.native.memory import view
from fencepost.ordering.access import Region
from fencepost.ordering.actor import retire
from fencepost.ordering.clocks import EXECUTED, knows, new_slot
from fencepost.ptx.decoding import Decoding, decodes
from fencepost.ptx.state import PtxCluster

TOO_EARLY = fault(
    "griddep-wait-missing",
    "{buffer} is accessed while the previous launch may still be writing it",
    fix="run griddepcontrol.wait first, in every role that touches it",
    here="accesses it",
)


@native
def _wait(warp: Warp, op: Op, lanes: int) -> int:
    cluster = view(PtxCluster, warp.cluster.address)
    cluster.dependency_slot = cluster.dependency_slot or new_slot(cluster.timeline)
    retire(warp.actor, lanes, op.site, cluster.dependency_slot, 1)
    return NEXT


@native
def check_dependency(warp: Warp, site: int, region: Region) -> None:
    slot = view(PtxCluster, warp.cluster.address).dependency_slot
    if not slot or not knows(warp.actor.clock, EXECUTED, slot, 1):
        complain(warp, TOO_EARLY, site, region.start, 0)


@decodes("griddepcontrol.wait")
def _decode(decoding: Decoding) -> None:
    decoding.features.add("agents")
    decoding.emit(_wait, Op())
