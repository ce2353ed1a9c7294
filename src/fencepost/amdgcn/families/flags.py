"""Flags of workgroup scope: in a kernel with polls, what may be an atomic access acts as one."""

from collections.abc import Sequence

from fencepost.amdgcn.counters import ISSUED, RETIRED
from fencepost.amdgcn.decoding import Effects
from fencepost.amdgcn.families.addresses import IN_FLAT, IN_LDS, locate, queue_for
from fencepost.amdgcn.families.loads import Transfer, see_flag
from fencepost.amdgcn.state import LDS, Wave, workgroup_of
from fencepost.machine.faults import complain_after, fault
from fencepost.machine.memory import generic_start, region_at, same_address
from fencepost.machine.op import LANES, Op
from fencepost.machine.strong import flag_changed, write_strong
from fencepost.native.arena import allocate
from fencepost.native.function import native
from fencepost.native.memory import Array, sizeof, view
from fencepost.native.primitives import call, lowest_bit
from fencepost.ordering.access import PRIVATE, Region
from fencepost.ordering.actor import Event, tick
from fencepost.ordering.clocks import CTA, PLANES, knows
from fencepost.ordering.flags import Message, find_flag
from fencepost.ordering.records import LANE_BITS, READS, STRONG, WRITES
from fencepost.ordering.shadow import last_write

Events = Array[Event]

NOT_INITIALIZED = fault(
    "data-race",
    "a wave reads a flag at LDS[{a}], with nothing to order it after the flag's first value",
    fix="initialize the flag, wait for that store, and put a barrier before the flag's first use",
    here="reads the flag, and may find what was there before",
    earlier="gives it its first value",
)


@native
def _region_of(wave: Wave, op: Transfer, lane: int) -> Region:
    """Null for private memory, or for an address that the access itself reports."""
    address = wave.run.addresses[lane]
    region = region_at(wave, address)
    fits = bool(region) and address - generic_start(region) <= region.size - op.size
    return region if fits and region.cta != PRIVATE else view(Region, 0)


@native
def _check_first_value(wave: Wave, op: Transfer, offset: int) -> None:
    """A flag's own edges cannot vouch for the store that initialized it."""
    group = workgroup_of(wave)
    if not group.first_values:
        size = sizeof(Event) * (group.shared.size // 4 + 1)
        group.first_values = view(Events, allocate(wave.cluster.arena, size))
    first, index = group.first_values[offset // 4], last_write(group.shared, offset) >> LANE_BITS
    if index and not first.time:
        record = wave.run.access.records.all[index]
        first.slot, first.time = record.slot, record.time
        first.site, first.warp = record.site, record.warp
    is_known = knows(wave.actor.clock, RETIRED, first.slot, first.time)
    if op.kind & READS and first.warp != wave.actor.warp and not is_known:
        complain_after(wave, NOT_INITIALIZED, op.site, first, offset, 0)


@native
def _publish(wave: Wave, op: Transfer, lanes: int) -> None:
    message, slot = view(Message, 0), wave.slots[2 * LDS]
    for lane in range(LANES):
        region = _region_of(wave, op, lane) if lanes >> lane & 1 else view(Region, 0)
        if region and not op.kind & STRONG:
            flag_changed(wave, region)
            message = write_strong(wave, op.site, region, lane, message, CTA, 0, False)
        if region and region.cta >= 0:
            # LDS runs a wave's accesses in order, so whoever sees the flag sees those before it.
            flag = find_flag(region.flags, wave.run.addresses[lane] - generic_start(region))
            if flag and flag.link.message.warp == wave.actor.warp:
                times = flag.link.message.planes + slot * PLANES
                times[RETIRED] = times[ISSUED]
    tick(wave.actor)


@native
def _as_atomic(wave: Wave, op: Transfer, lanes: int) -> int:
    inside = pending = locate(wave, op.site, op.where, op.size, lanes)
    if not op.kind & (READS | STRONG) and pending and same_address(wave.run, pending) != pending:
        # A flag for each lane must follow a wait. That spares most stores of data.
        region = _region_of(wave, op, lowest_bit(pending))
        queue = queue_for(op.where, op.queue, region) if region else op.queue
        inside = inside if wave.issued[queue] - wave.retired[queue] <= 1 else 0
    while pending:
        lane = lowest_bit(pending)
        pending &= ~same_address(wave.run, pending)
        region = _region_of(wave, op, lane)
        if region and region.cta >= 0:
            _check_first_value(wave, op, wave.run.addresses[lane] - generic_start(region))
        if region and not op.kind & WRITES:
            see_flag(wave, op, region, lane, CTA)
    status = call(op.as_plain, wave, op, lanes)
    if op.kind & WRITES and inside:
        _publish(wave, op, inside)
    return status


def mark_flags(polls: set[int], decoded: Sequence[tuple[list[Op], Effects]]) -> set[int]:
    """Returns the sites that may write a polled flag: those of a poll's size, in its memory."""
    transfers = {
        site: (op, effects)
        for site, (ops, effects) in enumerate(decoded)
        for op in ops
        if effects.may_be_atomic and isinstance(op, Transfer)
    }
    polled = {kind for site in polls for kind in _kinds(transfers[site][0])}
    writers = {s for s, (op, _) in transfers.items() if op.kind & WRITES and polled & _kinds(op)}
    for site in polls | writers:
        op, effects = transfers[site]
        op.as_plain, op.run = op.run, _as_atomic.address
        effects.depends_on_schedule |= site in polls
    return writers


def _kinds(op: Transfer) -> set[tuple[int, bool]]:
    """Its size, with whether it is in LDS."""
    memory = op.where.memory
    return {
        (op.size, in_lds)
        for in_lds in (False, True)
        if memory == IN_FLAT or in_lds == (memory == IN_LDS)
    }
