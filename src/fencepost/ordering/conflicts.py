"""Checks an access against one shadow cell's history, and adds it to that history.

The guarantee: of two conflicting accesses that are not ordered, at least one pair is reported,
whichever ran first. An access leaves the history only when a later one stands in for it, except
that a cell remembers no more than OTHER_CLUSTERS accesses by other clusters.
"""

from fencepost.native.function import inline, native
from fencepost.native.memory import U8s, U32s, sizeof, view
from fencepost.native.primitives import copy_bytes, fill_bytes
from fencepost.ordering.access import (
    IS_CREDITED,
    IS_EXECUTED,
    IS_LANE_VISIBLE,
    IS_SELF_FENCED,
    IS_VISIBLE,
    PAGE_SHIFT,
    RELATION_BITS,
    SAME_INSTRUCTION,
    SAME_VALUE,
    SAME_WARP,
    Access,
    Region,
    is_plainly_before,
    relate,
    requirement,
)
from fencepost.ordering.clocks import EXECUTED, GPU, LANES, VISIBLE, knows
from fencepost.ordering.facts import CONFLICT, NO_SITE, UNWRITTEN, note
from fencepost.ordering.records import (
    ASYNC_PROXY,
    IN_FLIGHT,
    LANE_BITS,
    LANE_MASK,
    MANY_LANES,
    MAP,
    MIXED,
    PIPE_SHIFT,
    PIPED_LOAD,
    PIPED_OPERAND,
    READ_ONLY,
    READS,
    SCOPE_SHIFT,
    SIZE_SHIFT,
    SOME_LANE,
    STRONG,
    TENSOR,
    UNUSED,
    WRITES,
    Record,
    new_record,
)
from fencepost.ordering.trail import freeze

OTHER_CLUSTERS = 8
EVERY_SITE = -1
MAX_TRAILS = 256
KIND_BITS = SIZE_SHIFT  # of each access, in a conflict's detail


@native
def report(
    access: Access, earlier: Record, lane: int, viewer: int, relation: int, region: Region, at: int
) -> None:
    """A conflict's detail holds its relation, then the kinds of the two accesses."""
    kinds = earlier.kind % (1 << KIND_BITS) | access.record.kind % (1 << KIND_BITS) << KIND_BITS
    detail, facts = relation | kinds << RELATION_BITS, access.facts
    fact = note(facts, access.actor, CONFLICT, access.record.site, earlier.site, detail)
    if fact.counted == access.serial:
        fact.count -= 1
    elif not fact.counted:
        fact.lane, fact.earlier_lane = viewer, lane
        fact.earlier_cluster, fact.earlier_warp = earlier.cluster, earlier.warp
        fact.earlier_slot, fact.earlier_time = earlier.slot, earlier.time
        fact.region, fact.offset, fact.size = (
            region.number,
            at,
            1 << region.pages[at >> PAGE_SHIFT].shift,
        )
        is_async = (earlier.kind | access.record.kind) & IN_FLIGHT
        if (relation & IS_EXECUTED or is_async) and facts.trails < MAX_TRAILS:
            facts.trails += 1
            fact.trail = freeze(access.actor.trail, facts.arena)
    fact.counted = access.serial


@native
def _check_closely(
    access: Access,
    earlier: Record,
    lane: int,
    viewer: int,
    region: Region,
    at: int,
    given: int,
    needed: int,
) -> bool:
    for_all = relate(access, earlier, MANY_LANES, MANY_LANES, region, True)
    relation = for_all
    is_general = for_all & needed == needed or (
        for_all & IS_LANE_VISIBLE != 0 and for_all & needed | IS_SELF_FENCED == needed
    )
    if not is_general:
        needs_all = not earlier.kind & WRITES and not for_all & SAME_WARP
        relation = relate(access, earlier, lane, viewer, region, needs_all)
        is_general = earlier.slot >= access.actor.timeline.split and viewer >= LANES
    relation |= given if relation & IS_EXECUTED else given & SAME_VALUE
    if relation & needed != needed:
        report(access, earlier, lane, viewer, relation, region, at)
    return is_general and not given & SAME_VALUE


@inline
def _check(
    access: Access, earlier: Record, lane: int, viewer: int, region: Region, at: int, given: int
) -> bool:
    """Reports what is wrong with one pair. Returns whether other lanes would fare the same.

    `given` adds to the relation, if the pair is ordered at all.
    """
    needed = requirement(access, earlier, region)
    if not needed or (needed == IS_LANE_VISIBLE and is_plainly_before(access, earlier)):
        return True
    return _check_closely(access, earlier, lane, viewer, region, at, given, needed)


@inline
def _is_same_value(access: Access, region: Region, at: int, size: int) -> bool:
    if not access.incoming:
        return False
    old, new = view(U8s, region.data + at), view(U8s, access.incoming + at - access.start)
    differs = 0
    for index in range(size):
        differs |= old[index] ^ new[index]
    return differs == 0


@native
def _copy_onto(access: Access, original: Record, tail: int) -> int:
    index = new_record(access.records)
    record, rest = access.records.all[index], access.records.all[tail]
    copy_bytes(record.address, original.address, sizeof(Record))
    record.next, record.depth, record.met_by = tail, rest.depth + 1, 0
    is_mixed = tail != 0 and rest.kind != record.kind
    record.summary = rest.summary | record.kind & WRITES | MIXED * is_mixed
    return index


@native
def _stands_in_for(access: Access, earlier: Record) -> bool:
    """Whether anything that conflicts with `earlier` from now on would conflict with this too."""
    mine = access.record
    if earlier.cluster != mine.cluster:
        return False
    differs = earlier.kind ^ mine.kind
    if differs & (ASYNC_PROXY | READ_ONLY | UNUSED | MAP) or earlier.kind & differs & WRITES:
        return False
    if mine.kind & STRONG and differs & ~(WRITES | READS):
        return False
    if earlier.slot == mine.slot:
        return differs >> PIPE_SHIFT == 0
    plane = EXECUTED if mine.kind & TENSOR else VISIBLE
    return knows(access.clock, plane, earlier.slot, earlier.time)


@native
def _joined(access: Access, head: int) -> int:
    """A list with this access first, then those of `head` that still matter."""
    records, cluster = access.records.all, access.record.cluster
    index = tail = head
    while index and records[index].cluster == cluster:
        if _stands_in_for(access, records[index]):
            tail = records[index].next
        index = records[index].next
    if records[index].depth > OTHER_CLUSTERS:
        tail = index
        while records[tail].depth > OTHER_CLUSTERS:
            tail = records[tail].next
    else:
        index = tail
    stop, index = index, head
    while index != stop:
        if not _stands_in_for(access, records[index]):
            tail = _copy_onto(access, records[index], tail)
        index = records[index].next
    return _copy_onto(access, access.record, tail) if tail else access.index


@native
def _check_list(
    access: Access, first: int, viewer: int, region: Region, at: int, given: int
) -> bool:
    records = access.records.all
    index, lane, is_general = first >> LANE_BITS, first & LANE_MASK, True
    kind = access.record.kind
    is_atomic_everywhere = kind & STRONG and kind >> SCOPE_SHIFT & 3 == GPU
    if is_atomic_everywhere and records[index].kind == kind and not records[index].summary & MIXED:
        return True
    while index:
        is_general &= _check(access, records[index], lane, viewer, region, at, given)
        index, lane = records[index].next, SOME_LANE
    return is_general


@inline
def _check_writers(access: Access, cell: U32s, viewer: int, region: Region, at: int) -> None:
    """For a read, one of several writers of the same value will do."""
    records, lane = access.records.all, cell[0] & LANE_MASK
    head = chosen = records[cell[0] >> LANE_BITS]
    if head.next:
        while chosen.next and not relate(access, chosen, lane, viewer, region, False) & IS_VISIBLE:
            chosen, lane = records[chosen.next], SOME_LANE
    if _check(access, chosen, lane, viewer, region, at, 0) and chosen.address == head.address:
        head.met_by = access.serial


@native
def join_cell(access: Access, cell: U32s, viewer: int, region: Region, at: int, size: int) -> None:
    """A read or a strong write: it joins the accesses since the last plain write."""
    records, mine = access.records.all, access.record
    head = records[cell[1] >> LANE_BITS]
    if cell[0]:
        if records[cell[0] >> LANE_BITS].met_by != access.serial:
            _check_writers(access, cell, viewer, region, at)
    elif region.cta >= 0 and mine.kind & READS and not head.summary & WRITES:
        fact = note(access.facts, access.actor, UNWRITTEN, mine.site, NO_SITE, 0)
        if fact.count == 1:
            fact.lane, fact.region, fact.offset, fact.size = viewer, region.number, at, size
        if access.poisoned_site in (mine.site, EVERY_SITE):
            fill_bytes(region.data + at, access.poison, size)
    if head.met_by != access.serial:
        is_general = True
        if head.summary & WRITES or mine.kind & WRITES:
            is_general = _check_list(access, cell[1], viewer, region, at, 0)
        if head.met_by != -access.serial:
            head.successor = _joined(access, cell[1] >> LANE_BITS)
            head.merges_lanes = (
                head.slot == mine.slot
                and head.cluster == mine.cluster
                and not (head.kind ^ mine.kind) & (UNUSED | WRITES)
                and cell[1] != 0
                and not is_plainly_before(access, head)
            )
            successor = records[head.successor]
            successor.met_by = head.met_by = -access.serial
            successor.successor, successor.merges_lanes = head.successor, 1
            if head.merges_lanes:
                successor.lanes |= head.lanes
        if is_general:
            head.met_by = records[head.successor].met_by = access.serial
    if head.merges_lanes and cell[1] & LANE_MASK != viewer:
        viewer = MANY_LANES
    cell[1] = head.successor << LANE_BITS | viewer


@native
def write_cell(access: Access, cell: U32s, viewer: int, region: Region, at: int, size: int) -> None:
    """A plain write: it replaces the history, unless it is one of several of the same value."""
    records = access.records.all
    writer, others = records[cell[0] >> LANE_BITS], records[cell[1] >> LANE_BITS]
    is_twin = False
    if writer.met_by == -access.serial or writer.address == access.record.address:
        # Another lane of this very instruction.
        if cell[0] & LANE_MASK != viewer:
            is_same = _is_same_value(access, region, at, size)
            if not is_same or cell[0] & LANE_MASK != MANY_LANES:
                relation = SAME_WARP | SAME_INSTRUCTION | (SAME_VALUE if is_same else 0)
                report(access, writer, cell[0] & LANE_MASK, viewer, relation, region, at)
            cell[0] = cell[0] & ~LANE_MASK | MANY_LANES
        return
    if cell[0] and writer.met_by != access.serial and not others.kind & PIPED_OPERAND:
        # What was read since vouches for the write before it.
        given = IS_CREDITED | IS_VISIBLE | IS_LANE_VISIBLE if cell[1] else 0
        if access.incoming and _is_same_value(access, region, at, size):
            relation = relate(access, writer, cell[0] & LANE_MASK, viewer, region, False)
            is_twin = not (relation | (given if relation & IS_EXECUTED else 0)) & IS_LANE_VISIBLE
        given |= SAME_VALUE if is_twin else 0
        if _check_list(access, cell[0], viewer, region, at, given):
            writer.met_by = access.serial
    is_new = cell[1] != 0 and others.met_by != access.serial
    if is_new and _check_list(access, cell[1], viewer, region, at, SAME_VALUE if is_twin else 0):
        others.met_by = access.serial
    if is_twin:
        is_same_warp = writer.slot == access.record.slot and writer.cluster == access.record.cluster
        index = _joined(access, cell[0] >> LANE_BITS)
        records[index].met_by = -access.serial
        records[index].lanes |= writer.lanes if is_same_warp else 0
        cell[0] = index << LANE_BITS | (MANY_LANES if is_same_warp else viewer)
    else:
        cell[0] = access.index << LANE_BITS | viewer
        # A load that a store merely follows in its pipeline still has to be waited for.
        is_piped = others.kind & PIPED_LOAD and access.follows << PIPE_SHIFT & PIPED_LOAD
        if is_piped and not knows(access.clock, EXECUTED, others.slot, others.time):
            others.met_by = 0
        else:
            cell[1] = 0
