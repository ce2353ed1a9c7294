"""Watches an execution. It counts for every cluster, and keeps a bounded trace of the first."""

from fencepost.analysis.profile.patterns import extra_passes, sort_addresses, units_touched
from fencepost.analysis.profile.vendor import (
    COPIES_IN,
    COPIES_OUT,
    FEEDS_TENSOR_CORE,
    LOADS,
    MAY_SUSPEND,
    PLAIN,
    STORES,
)
from fencepost.machine.memory import MODULE_VARIABLES, PARAMETERS, SHARED_REGION, generic_start
from fencepost.machine.op import LANES, NEXT, Op
from fencepost.machine.state import Warp
from fencepost.machine.warps import completes
from fencepost.native.function import inline, native
from fencepost.native.memory import Array, I32s, I64s, Struct, U8s, view
from fencepost.native.primitives import call, lowest_bit
from fencepost.ordering.access import NO_CTA, Access, Region
from fencepost.ordering.facts import Fact
from fencepost.ordering.observer import Observer
from fencepost.ordering.records import LANE_BITS, LANE_MASK, MAP, WRITES
from fencepost.ordering.trail import LENGTH, RETIRE, Trail

SITE_BITS = 32
CHUNK_SHIFT = 4
RECENT_READS = 1 << 15
# Besides the kinds of the trail's steps: asynchronous work starts, a copy is read, a fact is new.
WORK, READ, FACT = range(RETIRE + 1, RETIRE + 4)


class Counters(Struct):
    """The fields of `Counts`, in order."""

    instructions: int
    copied_in: int
    multicast_saved: int
    copied_out: int
    loaded: int
    stored: int
    shared_requests: int
    bank_conflicts: int
    global_requests: int
    uncoalesced: int
    sectors: int
    excess_sectors: int


class Entry(Struct):
    """The fields of `Event`, in order."""

    kind: int
    warp: int
    position: int
    site: int
    slot: int
    time: int
    a: int
    b: int
    size: int


class Watch(Observer):
    sites: int
    uses: U8s  # by site
    counters: Array[Counters]
    banks: int
    splits_wide_requests: bool
    sector_shift: int
    ordered: I64s
    depths: I64s

    cluster: int  # the number of the traced one, or -1
    is_full: bool
    stream: I64s  # a warp above a site, for each instruction
    stream_length: int
    stream_capacity: int
    entries: Array[Entry]  # entry 0 takes what does not fit
    entry_count: int
    entry_capacity: int
    positions: I64s  # by warp: the instructions that it has completed
    held_at: I64s  # by warp: the site that it is blocked at, plus 1
    steps_taken: I64s  # by warp: its signals and waits
    fillers: I32s  # by chunk of the first CTA's shared memory: the entry of the copy that is there
    recent_reads: I64s

    # Of the op being run.
    site: int
    warp: int
    is_traced: bool
    grouped: int  # lanes that `on_lanes` has seen
    fill: Entry
    moved: int  # bytes of global memory
    fetched: int  # bytes of the latest source
    deliveries: int  # of that source
    delivery_serial: int


@native
def _add(watch: Watch, kind: int, warp: int, site: int, slot: int, time: int) -> Entry:
    watch.is_full |= watch.entry_count == watch.entry_capacity
    entry = watch.entries[0 if watch.is_full else watch.entry_count]
    watch.entry_count += not watch.is_full
    entry.kind, entry.warp, entry.position = kind, warp, watch.positions[warp]
    entry.site, entry.slot, entry.time = site, slot, time
    return entry


@native
def _note_read(watch: Watch, offset: int) -> None:
    """Once for each copy, between two of the warp's signals or waits."""
    warp, filler = watch.warp, watch.fillers[offset >> CHUNK_SHIFT]
    key = (watch.steps_taken[warp] * watch.entry_capacity + filler) << 10 | warp
    index = (filler * LANES + warp) & (RECENT_READS - 1)
    if filler and watch.recent_reads[index] != key:
        watch.recent_reads[index] = key
        _add(watch, READ, warp, watch.site, 0, 0).a = filler


@native
def _note_write(watch: Watch, offset: int, size: int) -> None:
    filler = 0
    if watch.uses[watch.site] == COPIES_IN:
        if not watch.fill:
            watch.fill = _add(watch, WORK, watch.warp, watch.site, -1, 0)
            watch.fill.a = offset
        fill, filler = watch.fill, watch.entry_count - 1
        fill.a, fill.b, fill.size = (
            min(fill.a, offset),
            max(fill.b, offset + size),
            fill.size + size,
        )
    for chunk in range(offset >> CHUNK_SHIFT, (offset + size - 1 >> CHUNK_SHIFT) + 1):
        watch.fillers[chunk] = filler


@inline
def _is_traced(watch: Watch, region: Region) -> bool:
    return watch.is_traced != 0 and region.number == SHARED_REGION and region.cta == 0


@native
def _count_bytes(watch: Watch, size: int) -> None:
    """Of global memory."""
    counters, use = watch.counters[watch.site], watch.uses[watch.site]
    counters.copied_in += size * (use == COPIES_IN)
    counters.copied_out += size * (use == COPIES_OUT)
    counters.loaded += size * (use == LOADS)
    counters.stored += size * (use == STORES)
    watch.moved += size
    watch.fetched = size if watch.deliveries else watch.fetched + size
    watch.deliveries = 0


@native
def _count_sectors(watch: Watch, addresses: I64s, size: int, lanes: int) -> None:
    counters, ordered, shift = watch.counters[watch.site], watch.ordered, watch.sector_shift
    count = sort_addresses(ordered, addresses, lanes)
    wanted, sectors = (
        units_touched(ordered, count, size, 0),
        units_touched(ordered, count, size, shift),
    )
    excess = sectors - (wanted - 1 >> shift) - 1
    counters.global_requests += 1
    counters.uncoalesced += excess > 0
    counters.sectors += sectors
    counters.excess_sectors += excess
    _count_bytes(watch, wanted)


@native
def _count_conflicts(watch: Watch, addresses: I64s, size: int, lanes: int) -> None:
    counters, ordered = watch.counters[watch.site], watch.ordered
    together = min(LANES, 4 * watch.banks // size) if watch.splits_wide_requests else LANES
    counters.shared_requests += 1
    for first in range(0, LANES, together):
        count = sort_addresses(ordered, addresses, lanes & ((1 << together) - 1) << first)
        counters.bank_conflicts += extra_passes(ordered, count, size, watch.depths, watch.banks)


@native
def on_lanes(warp: Warp, size: int, lanes: int) -> int:
    watch, region = view(Watch, warp.run.access.observer.address), warp.run.region
    use, addresses = watch.uses[watch.site], warp.run.addresses
    watch.grouped |= lanes
    if use == PLAIN or PARAMETERS <= region.start < MODULE_VARIABLES:
        return 0
    if region.cta == NO_CTA:
        _count_sectors(watch, addresses, size, lanes)
    elif region.cta >= 0:
        _count_conflicts(watch, addresses, size, lanes)
    while lanes and _is_traced(watch, region):
        offset = addresses[lowest_bit(lanes)] - generic_start(region)
        lanes &= lanes - 1
        if use in (LOADS, COPIES_OUT):
            _note_read(watch, offset)
        else:
            _note_write(watch, offset, size)
    return 0


@native
def on_bytes(access: Access, region: Region, size_and_lane: int) -> int:
    watch, record, size = (
        view(Watch, access.observer.address),
        access.record,
        size_and_lane >> LANE_BITS,
    )
    is_seen = watch.grouped >> (size_and_lane & LANE_MASK) & 1
    if is_seen or not size or record.kind & MAP or watch.uses[watch.site] in (PLAIN, MAY_SUSPEND):
        return 0
    if region.cta == NO_CTA:
        _count_bytes(watch, size)
    elif not record.kind & WRITES:
        if _is_traced(watch, region):
            _note_read(watch, access.start)
    elif region.number == SHARED_REGION:
        if access.serial != watch.delivery_serial:
            watch.counters[watch.site].multicast_saved += watch.fetched * (watch.deliveries > 0)
            watch.deliveries += 1
            watch.delivery_serial, watch.fill = access.serial, view(Entry, 0)
        if _is_traced(watch, region):
            _note_write(watch, access.start, size)
            if watch.fill:
                watch.fill.slot, watch.fill.time = record.slot, record.time
    return 0


@native
def _note_work(watch: Watch, warp: Warp) -> None:
    """Follows an op that made accesses. The last of them says how its work will end."""
    record, use = warp.run.access.record, watch.uses[watch.site]
    if watch.fill and watch.fill.slot < 0:
        watch.fill.slot, watch.fill.time = record.slot, record.time
    elif use in (COPIES_OUT, FEEDS_TENSOR_CORE) and warp.cta.rank == 0:
        _add(watch, WORK, warp.actor.warp, watch.site, record.slot, record.time)


@native
def _note_steps(watch: Watch, trail: Trail, first: int) -> None:
    for index in range(max(first, trail.count - LENGTH), trail.count):
        step = trail.steps[index % LENGTH]
        entry = _add(watch, step.kind, step.warp, step.site, step.slot, step.time)
        entry.a, entry.b = step.channel, step.generation
        watch.steps_taken[step.warp] += 1


@native
def _note_facts(watch: Watch, fact: Fact, known: Fact) -> None:
    while fact.address != known.address:
        entry = _add(watch, FACT, fact.warp, fact.site, fact.earlier_slot, fact.earlier_time)
        entry.size = fact.earlier_site
        if fact.earlier_cluster == fact.cluster and fact.earlier_warp >= 0:
            entry.a, entry.b = fact.earlier_warp, watch.positions[fact.earlier_warp]
        else:
            entry.a = -1
        fact = fact.before


@native
def _run_op(watch: Watch, warp: Warp, op: Op, lanes: int) -> int:
    run, trail = warp.run, warp.cluster.trail
    watch.site, watch.warp, watch.fill = op.site, warp.actor.warp, view(Entry, 0)
    watch.merged = watch.grouped = watch.moved = watch.fetched = watch.deliveries = 0
    serial, steps, fact, polls = run.access.serial, trail.count, run.facts.latest, warp.polls
    status = call(op.run, warp, op, lanes)
    if watch.uses[op.site] == MAY_SUSPEND and warp.polls != polls and warp.polls:
        # A second poll blocks, so the counts do not depend on how long the wait was.
        status = call(op.run, warp, op, lanes)
    if watch.merged & (1 << warp.cta.rank) - 1:  # the first CTA in the mask pays for all
        counters = watch.counters[op.site]
        counters.multicast_saved += watch.moved
        _count_bytes(watch, -watch.moved)
    if watch.is_traced:
        if run.access.serial != serial:
            _note_work(watch, warp)
        _note_steps(watch, trail, steps)
        _note_facts(watch, run.facts.latest, fact)
    return status


@native
def on_op(warp: Warp, op: Op, lanes: int) -> int:
    watch, index = view(Watch, warp.run.access.observer.address), warp.actor.warp
    if watch.cluster < 0:
        watch.cluster = warp.cluster.number
    watch.is_traced = watch.cluster == warp.cluster.number and not watch.is_full
    status = _run_op(watch, warp, op, lanes) if lanes else NEXT
    is_done = completes(op, status) and op.site < watch.sites
    watch.counters[op.site].instructions += is_done
    if watch.is_traced:
        watch.held_at[index] = 0 if is_done else op.site + 1
        if is_done:
            watch.stream[watch.stream_length] = index << SITE_BITS | op.site
            watch.stream_length += 1
            watch.positions[index] += 1
            watch.is_full |= watch.stream_length == watch.stream_capacity
    return status
