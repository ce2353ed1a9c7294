"""ld and st, in every state space."""

from fencepost.machine.memory import (
    Place,
    load_addresses,
    next_group,
    same_address,
    store_lanes,
    touch_lanes,
)
from fencepost.machine.op import LANES, NEXT, Op
from fencepost.machine.state import Run, Warp
from fencepost.machine.strong import flag_changed, read_strong, write_strong
from fencepost.machine.transfer import Elements, pack, read_lanes
from fencepost.native.function import inline, native
from fencepost.native.memory import view
from fencepost.native.primitives import copy_bytes, lowest_bit
from fencepost.ordering.access import PRIVATE, Region, begin
from fencepost.ordering.actor import tick
from fencepost.ordering.aligned import STAGING_STRIDE
from fencepost.ordering.clocks import GPU
from fencepost.ordering.flags import Message
from fencepost.ordering.records import (
    READ_ONLY,
    READS,
    SCOPE_SHIFT,
    SIZE_SHIFT,
    STRONG,
    UNUSED,
    VOLATILE,
    WRITES,
)
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, flatten
from fencepost.ptx.families.dependent_launch import check_dependency
from fencepost.ptx.families.lifetimes import visit
from fencepost.ptx.operands import registers_in
from fencepost.ptx.qualifiers import (
    ORDERS,
    elements,
    place,
    take_cache_hints,
    take_scope,
    take_space,
    take_vector,
)
from fencepost.ptx.syntax import Operand
from fencepost.ptx.types import TYPE_BITS

_TYPES = [name for name in TYPE_BITS if name != "pred"]


class Transfer(Op):
    place: Place
    elements: Elements
    size: int
    kind: int
    scope: int
    order: int
    is_fused_sum: bool


@inline
def enter(warp: Warp, site: int, region: Region) -> None:
    """What a thread's own access to a region must check, besides races."""
    if region.is_dependent:
        check_dependency(warp, site, region)
    elif region.cta >= 0 and region.cta != warp.cta.rank:
        visit(warp, site, region.cta, warp.actor.warp, warp.actor.time)


@native
def check_reads(warp: Warp, site: int, kind: int, size: int, lanes: int) -> None:
    """Checks `lanes` against `run.region`, setting apart those whose values go nowhere."""
    run, region = warp.run, warp.run.region
    enter(warp, site, region)
    if region.tracks_reads:
        unused = run.unused_lanes[site * LANES + warp.index] & lanes if run.unused_lanes else 0
        for part, flag in ((unused, UNUSED), (lanes & ~unused, 0)):
            if part:
                begin(run.access, warp.actor, warp.cluster.mail, site, kind | flag, part)
                touch_lanes(run, region, size, part)
    else:
        region.has_untracked_reads = True


@native
def load_weak(warp: Warp, op: Transfer, lanes: int) -> int:
    run = warp.run
    load_addresses(warp, op.place)
    while lanes:
        group = next_group(warp, op.site, op.place.space, op.size, op.size, lanes)
        lanes &= ~group
        if run.region:
            check_reads(warp, op.site, op.kind, op.size, group)
        read_lanes(warp, op.elements, run.region, group)
    return NEXT


@native
def _load_strong(warp: Warp, op: Transfer, lanes: int) -> int:
    run = warp.run
    load_addresses(warp, op.place)
    while lanes:
        group = next_group(warp, op.site, op.place.space, op.size, op.size, lanes)
        lanes &= ~group
        region = run.region
        if region and region.cta != PRIVATE:
            check_reads(warp, op.site, op.kind, op.size, group)
            for lane in range(LANES):
                if group >> lane & 1:
                    read_strong(warp, op.site, region, lane, op.size, op.scope, op.order)
        read_lanes(warp, op.elements, region, group)
    return NEXT


@native
def write_group(warp: Warp, op: Transfer, lanes: int) -> int:
    """Stores from `run.staging` for the lanes that share the first one's region; returns them."""
    run = warp.run
    group = next_group(warp, op.site, op.place.space, op.size, op.size, lanes)
    if run.region:
        enter(warp, op.site, run.region)
        begin(run.access, warp.actor, warp.cluster.mail, op.site, op.kind, group)
        store_lanes(run, run.region, op.size, group)
    return group


@native
def _let_first_lane_win(run: Run, lanes: int) -> None:
    while lanes:
        first = lowest_bit(lanes)
        same = same_address(run, lanes)
        lanes &= ~same
        for lane in range(first + 1, LANES):
            if same >> lane & 1:
                target, source = (
                    run.staging + lane * STAGING_STRIDE,
                    run.staging + first * STAGING_STRIDE,
                )
                copy_bytes(target.address, source.address, STAGING_STRIDE)


@native
def store_weak(warp: Warp, op: Transfer, lanes: int) -> int:
    load_addresses(warp, op.place)
    pack(warp, op.elements, warp.run.staging.address)
    if op.is_fused_sum:
        _let_first_lane_win(warp.run, lanes)
    while lanes:
        lanes &= ~write_group(warp, op, lanes)
    return NEXT


@native
def _store_strong(warp: Warp, op: Transfer, lanes: int) -> int:
    load_addresses(warp, op.place)
    pack(warp, op.elements, warp.run.staging.address)
    while lanes:
        group = write_group(warp, op, lanes)
        lanes &= ~group
        region, message = warp.run.region, view(Message, 0)
        if region and region.cta != PRIVATE:
            flag_changed(warp, region)
            for lane in range(LANES):
                if group >> lane & 1:
                    message = write_strong(
                        warp, op.site, region, lane, message, op.scope, op.order, False
                    )
    tick(warp.actor)
    return NEXT


def strong_kind(scope: int, size: int) -> int:
    return STRONG | scope << SCOPE_SHIFT | size.bit_length() - 1 << SIZE_SHIFT


def transfer(decoding: Decoding, address: Operand, values: Operand, kind: int) -> Transfer:
    count, type = take_vector(decoding), decoding.need(*_TYPES)
    moved = elements(decoding, flatten([values]), type, count)
    where = place(decoding, address, take_space(decoding))
    return Transfer(place=where, elements=moved, size=count * moved.size, kind=kind)


def _decode(decoding: Decoding, address_index: int, kind: int, *orders: str) -> Transfer:
    operands = take_cache_hints(decoding)
    if len(operands) != 2:
        raise UnsupportedError(f"it has {len(operands)} operands")
    decoding.take("weak", "mmio")
    op = transfer(decoding, operands[address_index], operands[1 - address_index], kind)
    if order := decoding.take("volatile", "relaxed", *orders):
        op.scope = GPU if order == "volatile" else take_scope(decoding, "gpu")
        op.order = ORDERS.get(order, 0)
        op.kind |= strong_kind(VOLATILE if order == "volatile" else op.scope, op.elements.size)
    return op


@decodes("ld", "ldu")
def _decode_load(decoding: Decoding) -> None:
    is_read_only = decoding.take("nc") or decoding.opcode == "ldu"
    op = _decode(decoding, 1, READS | (READ_ONLY if is_read_only else 0), "acquire")
    if op.kind & STRONG:
        decoding.features.add("flags")
    decoding.emit(_load_strong if op.kind & STRONG else load_weak, op)


@decodes("st")
def _decode_store(decoding: Decoding) -> None:
    op = _decode(decoding, 0, WRITES, "release")
    stored = registers_in(decoding.operands[1:])
    op.is_fused_sum = any(register.name in decoding.storage.fused_sums for register in stored)
    decoding.emit(_store_strong if op.kind & STRONG else store_weak, op)
