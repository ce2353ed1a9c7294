"""clusterlaunchcontrol: a cluster takes over the work of one that has not started."""

from fencepost.machine.clusters import cancel_one, cta_coordinate
from fencepost.machine.faults import complain_after, fault
from fencepost.machine.memory import CLUSTER_SHARED, Place, address_of, find_range, generic_start
from fencepost.machine.op import LANES, NEXT, Op
from fencepost.machine.state import Warp
from fencepost.native.function import native
from fencepost.native.memory import U32s, view
from fencepost.native.vector import BOOL, U32, U128, Vector
from fencepost.ordering.actor import remember, tick
from fencepost.ordering.clocks import EXECUTED, knows
from fencepost.ordering.records import ASYNC_PROXY, WRITES
from fencepost.ordering.shadow import touch
from fencepost.ptx.decoding import Decoding, decodes
from fencepost.ptx.families.completions import begin_delivery, deliver
from fencepost.ptx.families.mbarrier import check_use, end_of, find_mbarrier, in_cta
from fencepost.ptx.families.mbarrier_instructions import barrier_place
from fencepost.ptx.qualifiers import place, take_space
from fencepost.ptx.state import block_at, block_of

# A response is opaque. Ours is x, y and z, then whether it succeeded.
RESPONSE_BYTES = 16
AXES = ("x", "y", "z")

AFTER_FAILURE = fault(
    "clc-misuse",
    "a CTA asks to cancel another cluster after it has seen a request fail",
    fix="stop asking at the first failure",
    here="asks again",
    earlier="makes the request that fails",
)


class Cancel(Op):
    response: Place
    barrier: Place
    is_multicast: bool


@native
def _respond(warp: Warp, op: Cancel, lane: int, rank: int, number: int) -> None:
    address = in_cta(address_of(warp, op.response, lane), rank)
    barrier = find_mbarrier(warp.cluster, in_cta(address_of(warp, op.barrier, lane), rank))
    region = find_range(
        warp, op.site, lane, address, RESPONSE_BYTES, RESPONSE_BYTES, CLUSTER_SHARED
    )
    if region:
        offset = address - generic_start(region)
        begin_delivery(warp, op.site, lane, WRITES | ASYNC_PROXY, barrier, rank)
        touch(warp.run.access, region, offset, RESPONSE_BYTES, lane)
        response = view(U32s, region.data + offset)
        for axis in range(3):
            response[axis] = cta_coordinate(warp.run, number, 0, axis) if number >= 0 else 0
        response[3] = number >= 0
    cta = block_at(warp.cluster, rank)
    if number < 0 and not cta.cancel_failure:
        time = end_of(barrier, barrier.phase)
        cta.cancel_failure = remember(cta.cancel_failure, warp.actor, op.site, barrier.slot, time)
    deliver(warp, op.site, lane, barrier, RESPONSE_BYTES)


@native
def _try_cancel(warp: Warp, op: Cancel, lanes: int) -> int:
    first = 0 if op.is_multicast else warp.cta.rank
    end = warp.run.ctas_per_cluster if op.is_multicast else first + 1
    for lane in range(LANES):
        for rank in range(first, end if lanes >> lane & 1 else first):
            address = in_cta(address_of(warp, op.barrier, lane), rank)
            status = check_use(warp, op.site, address, rank, 1 << lane)
            if status != NEXT:
                return status
    failure = block_of(warp).cancel_failure
    if failure and knows(warp.actor.clock, EXECUTED, failure.slot, failure.time):
        complain_after(warp, AFTER_FAILURE, op.site, failure, 0, 0)
    for lane in range(LANES):
        if lanes >> lane & 1:
            number = cancel_one(warp.run)
            for rank in range(first, end):
                _respond(warp, op, lane, rank, number)
    tick(warp.actor)
    return NEXT


@decodes("clusterlaunchcontrol.try_cancel")
def _decode_cancel(decoding: Decoding) -> None:
    for modifier in ("async", "mbarrier::complete_tx::bytes", "b128"):
        decoding.need(modifier)
    decoding.expect_operands(2)
    space, (response, barrier) = take_space(decoding), decoding.operands
    op = Cancel(
        response=place(decoding, response, space),
        barrier=barrier_place(decoding, barrier, space),
        is_multicast=bool(decoding.take("multicast::cluster::all")),
    )
    decoding.emit(_try_cancel, op)


@decodes("clusterlaunchcontrol.query_cancel")
def _decode_query(decoding: Decoding) -> None:
    def fields(response: Vector) -> list[Vector]:
        return [response.view(U32).pick(range(field, 4 * LANES, 4)) for field in range(4)]

    query = decoding.need(
        "is_canceled", "get_first_ctaid", *(f"get_first_ctaid::{a}" for a in AXES)
    )
    decoding.need("b128")
    decoding.need("pred" if query == "is_canceled" else "b32")
    if query == "is_canceled":
        decoding.lanewise(lambda response: fields(response)[3] != 0, [BOOL], [U128])
    elif decoding.take("v4"):
        decoding.lanewise(fields, [U32] * 4, [U128])
    else:
        axis = AXES.index(query[-1]) if "::" in query else 0
        decoding.lanewise(lambda response: fields(response)[axis], [U32], [U128])
