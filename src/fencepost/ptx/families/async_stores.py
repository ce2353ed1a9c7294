"""st.async and red.async, which write another CTA's shared memory and signal there; and st.bulk."""

from fencepost.machine.memory import (
    CLUSTER_SHARED,
    OWN_SHARED,
    Place,
    address_of,
    find_range,
    generic_start,
    load_addresses,
    next_group,
    store_lanes,
)
from fencepost.machine.op import LANES, NEXT, Op
from fencepost.machine.reductions import OPERATIONS
from fencepost.machine.state import Warp, word
from fencepost.machine.transfer import pack
from fencepost.native.function import native
from fencepost.native.primitives import fill_bytes
from fencepost.native.vector import U32
from fencepost.ordering.access import begin
from fencepost.ordering.actor import tick
from fencepost.ordering.records import WRITES
from fencepost.ordering.shadow import touch
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes
from fencepost.ptx.families.atomics import Atomic, atomic, update_lane
from fencepost.ptx.families.completions import begin_delivery, deliver
from fencepost.ptx.families.loads import transfer
from fencepost.ptx.families.mbarrier import check_use, find_mbarrier, rank_of
from fencepost.ptx.families.mbarrier_instructions import barrier_place
from fencepost.ptx.qualifiers import place, take_space


class AsyncUpdate(Op):
    update: Atomic  # a plain store if it has no reduction
    barrier: Place


class Zero(Op):
    place: Place
    size: int
    size_stride: int  # words per lane of the size's register


@native
def _update(warp: Warp, op: AsyncUpdate, lanes: int) -> int:
    run, update = warp.run, op.update
    for lane in range(LANES):
        if lanes >> lane & 1:
            owner = rank_of(address_of(warp, update.place, lane))
            status = check_use(warp, op.site, address_of(warp, op.barrier, lane), owner, 1 << lane)
            if status != NEXT:
                return status
    load_addresses(warp, update.place)
    pack(warp, update.elements, run.staging.address)
    for lane in range(LANES):
        if lanes >> lane & 1:
            barrier = find_mbarrier(warp.cluster, address_of(warp, op.barrier, lane))
            next_group(warp, op.site, CLUSTER_SHARED, update.size, update.size, 1 << lane)
            if run.region:
                begin_delivery(warp, op.site, lane, update.kind, barrier, run.region.cta)
                if update.in_shared:
                    update_lane(warp, update, run.region, lane)
                else:
                    store_lanes(run, run.region, update.size, 1 << lane)
            deliver(warp, op.site, lane, barrier, update.size)
    tick(warp.actor)
    return NEXT


@native
def _zero(warp: Warp, op: Zero, lanes: int) -> int:
    for lane in range(LANES):
        if lanes >> lane & 1:
            address, size = (
                address_of(warp, op.place, lane),
                word(warp, op.size, lane * op.size_stride),
            )
            region = find_range(warp, op.site, lane, address, size, 8, OWN_SHARED)
            if region:
                offset = address - generic_start(region)
                begin(warp.run.access, warp.actor, warp.cluster.mail, op.site, WRITES, 1 << lane)
                touch(warp.run.access, region, offset, size, lane)
                fill_bytes(region.data + offset, 0, size)
    return NEXT


@decodes("st.async", "red.async")
def _decode_update(decoding: Decoding) -> None:
    if len(decoding.operands) != 3:
        raise UnsupportedError("we know only the form that signals an mbarrier")
    decoding.take("mbarrier::complete_tx::bytes")
    address, value, barrier = decoding.operands
    if decoding.opcode == "red":
        update = atomic(decoding, address, value, decoding.need(*OPERATIONS))
    else:
        decoding.take("weak", "cluster")
        plain = transfer(decoding, address, value, WRITES)
        update = Atomic(place=plain.place, elements=plain.elements, size=plain.size, kind=WRITES)
    where = barrier_place(decoding, barrier, update.place.space)
    decoding.emit(_update, AsyncUpdate(update=update, barrier=where))


@decodes("st.bulk")
def _decode_zero(decoding: Decoding) -> None:
    decoding.take("weak")
    decoding.expect_operands(3)
    size = decoding.slot(decoding.operands[1], U32)
    where = place(decoding, decoding.operands[0], take_space(decoding))
    decoding.emit(_zero, Zero(place=where, size=size.register, size_stride=size.stored_bits // 32))
