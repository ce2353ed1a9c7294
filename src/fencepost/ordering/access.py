"""One instruction's access to memory, and how it stands to an earlier one."""

from fencepost.native.arena import Arena
from fencepost.native.function import inline, native
from fencepost.native.memory import Array, I32s, Struct, U32s
from fencepost.ordering.actor import Actor
from fencepost.ordering.clocks import (
    ALL_LANES,
    AWAITED,
    CLUSTER,
    CREDITED,
    CTA,
    EXECUTED,
    FENCED_GLOBAL,
    FENCED_OWN,
    GPU,
    HALFWAY,
    LANE_EXECUTED,
    LANE_FENCED,
    LANE_VISIBLE,
    LANE_WORDS,
    LANES,
    MAP_RELEASED,
    PLANES,
    READS_RELEASED,
    SELF_FENCED,
    SHARED_VISIBLE,
    TENSOR_ACQUIRED,
    VISIBLE,
    knows,
    lane_times,
    lanes_reached,
    planes_reached,
)
from fencepost.ordering.facts import Facts
from fencepost.ordering.flags import Flags, Mail
from fencepost.ordering.observer import Observer
from fencepost.ordering.records import (
    ANY_PROXY,
    ASYNC_PROXY,
    BARRIER,
    ENDS_BARRIER,
    IN_FLIGHT,
    LANE_BY_LANE,
    MANY_LANES,
    MAP,
    PIPE_SHIFT,
    READ_ONLY,
    SCOPE_SHIFT,
    SIZE_SHIFT,
    SOME_LANE,
    STRONG,
    TENSOR,
    VOLATILE,
    WRITES,
    Record,
    Records,
    new_record,
)
from fencepost.ordering.search import Search, foreign_planes

# A relation is the set of these that hold between two accesses.
IS_EXECUTED = 1 << EXECUTED
IS_FENCED = 1 << FENCED_OWN
IS_SELF_FENCED = 1 << SELF_FENCED
IS_HALFWAY = 1 << HALFWAY
IS_MAP_RELEASED = 1 << MAP_RELEASED
IS_CREDITED = 1 << CREDITED
IS_VISIBLE = 1 << VISIBLE
IS_TENSOR_FENCED = 1 << TENSOR_ACQUIRED
IS_AWAITED = 1 << AWAITED
IS_LANE_VISIBLE = 1 << 20
IS_LANE_FENCED = 1 << 21
SAME_WARP = 1 << 22
SAME_CTA = 1 << 23
SAME_VALUE = 1 << 24
SAME_INSTRUCTION = 1 << 25
IMPOSSIBLE = 1 << 26  # what it takes to excuse a pair that no ordering can
RELATION_BITS = 27

_PLANES_KEPT = IS_EXECUTED | IS_SELF_FENCED | IS_CREDITED | IS_VISIBLE | IS_TENSOR_FENCED
_PLANES_KEPT |= IS_HALFWAY | IS_MAP_RELEASED | IS_AWAITED
_ORDERED = IS_EXECUTED | IS_CREDITED | IS_VISIBLE | IS_LANE_VISIBLE

PAGE_SHIFT = 10
NO_CTA = -1
PRIVATE = -2


class Page(Struct):
    cells: U32s  # for each granule, the last plain write and the accesses since
    shift: int  # log2 of the granule: the finest access so far
    saved: int  # the address of its bytes from before the launch, once it is written


class Region(Struct):
    """A memory with its shadow: a global buffer, or a CTA's shared or tensor memory."""

    number: int
    start: int
    size: int
    data: int
    pages: Array[Page]
    touched: U32s  # the numbers of the pages that have cells
    touched_count: int
    arena: Arena
    flags: Flags
    cta: int  # its owner in the cluster, NO_CTA for global memory, PRIVATE if it has no shadow
    is_invented: bool
    is_dependent: bool  # an earlier launch may still be writing it
    is_written: bool
    # Most buffers are only read, so reads leave no record until a replay finds that they must.
    tracks_reads: bool
    has_untracked_reads: bool


class Access(Struct):
    """The access being checked, with the launch-wide state that checking needs."""

    records: Records
    facts: Facts
    search: Search
    observer: Observer
    poisoned_site: int  # reads of unwritten bytes there get `poison`
    poison: int
    wants_replay: bool
    fresh_writes: int  # global pages written for the first time

    serial: int
    actor: Actor
    mail: Mail
    clock: I32s
    record: Record
    index: int  # of `record`
    follows: int  # classes of the same warp's earlier operations that it needs no wait for
    start: int  # of the bytes being checked, within their region
    incoming: int  # the address of what a write is about to store there, if known


@native
def begin(access: Access, actor: Actor, mail: Mail, site: int, kind: int, lanes: int) -> Record:
    """Starts an access by the warp itself. An asynchronous one then sets `slot` and `time`."""
    access.serial += 1
    access.actor, access.mail, access.clock = actor, mail, actor.clock
    access.follows = access.incoming = 0
    access.index = new_record(access.records)
    record = access.record = access.records.all[access.index]
    record.slot, record.time, record.kind, record.site = actor.warp, actor.time, kind, site
    record.cluster, record.warp, record.lanes = actor.timeline.serial, actor.warp, lanes
    record.tag = record.next = record.marks = record.met_by = 0
    record.depth, record.summary = 1, kind & WRITES
    return record


@inline
def distance_to(access: Access, earlier: Record) -> int:
    timeline = access.actor.timeline
    if earlier.cluster != timeline.serial:
        return GPU
    per_cta = timeline.warps_per_cta
    return CTA if earlier.warp // per_cta == access.actor.warp // per_cta else CLUSTER


@inline
def requirement(access: Access, earlier: Record, region: Region) -> int:
    """What must hold between `earlier` and this access for there to be nothing to say."""
    first, second = earlier.kind, access.record.kind
    if not (first | second) & WRITES:
        return 0
    if first & second & STRONG and not (first ^ second) & (ASYNC_PROXY | 7 << SIZE_SHIFT):
        scope = min(first >> SCOPE_SHIFT & 3, second >> SCOPE_SHIFT & 3)
        is_exchange = scope == VOLATILE and region.cta >= 0 and earlier.warp == access.actor.warp
        if (scope >= GPU or scope >= distance_to(access, earlier)) and not (
            is_exchange and (first ^ second) & WRITES
        ):
            return 0
    if second & ENDS_BARRIER:
        return 0  # the barrier checks this itself
    if (first | second) & READ_ONLY or first & BARRIER:
        return IMPOSSIBLE
    if first & TENSOR:
        if earlier.warp != access.actor.warp:
            return IS_EXECUTED | IS_TENSOR_FENCED
        is_alike = first >> PIPE_SHIFT != second >> PIPE_SHIFT or earlier.tag == access.record.tag
        return 0 if first >> PIPE_SHIFT & access.follows and is_alike else IS_EXECUTED
    if second & MAP and not first & IN_FLIGHT:
        return IS_VISIBLE | IS_MAP_RELEASED
    if second & ASYNC_PROXY and not first & (ASYNC_PROXY | ANY_PROXY):
        return IS_LANE_VISIBLE | IS_LANE_FENCED | IS_SELF_FENCED
    return IS_LANE_VISIBLE


@native
def _lanes_hold(known: int, earlier: Record, lane: int, needs_all: bool) -> bool:
    lanes = earlier.lanes & ALL_LANES
    if lane < LANES:
        return known >> lane & 1 != 0
    if lane == SOME_LANE:
        return True
    return known & lanes == lanes if needs_all else known & lanes != 0


@native
def _through_other_clusters(access: Access, earlier: Record) -> int:
    goal = IS_VISIBLE | (1 << FENCED_GLOBAL if access.record.kind & ASYNC_PROXY else 0)
    found = foreign_planes(
        access.search, access.actor, access.mail, earlier.cluster, earlier.slot, earlier.time, goal
    )
    fenced = IS_FENCED | IS_LANE_FENCED | IS_SELF_FENCED if found >> FENCED_GLOBAL & 1 else 0
    ordered = _ORDERED | IS_MAP_RELEASED if found & IS_VISIBLE else 0
    return found & (IS_EXECUTED | IS_HALFWAY | IS_MAP_RELEASED) | ordered | fenced


@native
def relate(
    access: Access, earlier: Record, lane: int, viewer: int, region: Region, needs_all: bool
) -> int:
    """How `lane` of `earlier` stands to lane `viewer` of this access.

    Where `lane` is MANY_LANES, `needs_all` chooses between every one of them and any one.
    """
    actor, slot, time = access.actor, earlier.slot, earlier.time
    timeline = actor.timeline
    if earlier.cluster != timeline.serial:
        return _through_other_clusters(access, earlier)

    planes = planes_reached(access.clock + slot * PLANES, time)
    cta = earlier.warp // timeline.warps_per_cta
    fence = FENCED_GLOBAL if region.cta == NO_CTA else FENCED_OWN + (region.cta != cta)
    relation = planes & _PLANES_KEPT | (IS_FENCED if planes >> fence & 1 else 0)
    if cta == actor.warp // timeline.warps_per_cta:
        relation |= SAME_CTA | (SAME_WARP if earlier.warp == actor.warp else 0)
    if access.mail.has_replies and region.cta == NO_CTA and not planes & IS_VISIBLE:
        relation |= _through_other_clusters(access, earlier)  # a chain can leave and come back
        if relation & IS_VISIBLE:
            return relation
    if earlier.kind & LANE_BY_LANE:
        done = lanes_reached(lane_times(access.clock, slot, LANE_EXECUTED), time)
        if not _lanes_hold(done, earlier, lane, needs_all):
            return relation & (SAME_CTA | SAME_WARP)

    if timeline.has_restricted_fences and region.cta != NO_CTA:
        if planes >> READS_RELEASED & 1 and not earlier.kind & WRITES:
            return relation | _ORDERED | IS_FENCED | IS_LANE_FENCED | IS_SELF_FENCED
        if planes >> SHARED_VISIBLE & 1:
            return relation | _ORDERED | (IS_LANE_FENCED if relation & IS_FENCED else 0)

    clock, viewers = access.clock, (1 << viewer if viewer < LANES else access.record.lanes)
    if viewers & ALL_LANES & ~actor.informed and clock.address == actor.clock.address:
        clock = actor.common
        own = 1 << VISIBLE | 1 << fence if slot == actor.warp else 0
        planes = planes_reached(clock + slot * PLANES, time) | planes & own
    is_visible, is_fenced = planes >> VISIBLE & 1 != 0, planes >> fence & 1 != 0
    if slot < timeline.split:
        visible = lanes_reached(lane_times(clock, slot, LANE_VISIBLE), time)
        fenced = lanes_reached(lane_times(clock, slot, LANE_FENCED), time)
        # A write cannot follow several lanes' accesses by following its own.
        is_enough = lane != MANY_LANES or not access.record.kind & WRITES
        if (slot == actor.warp or slot == actor.copies) and viewer < LANES and is_enough:
            own_times = actor.own + (0 if slot == actor.warp else LANE_WORDS)
            is_own = slot == actor.warp or own_times[LANE_VISIBLE + viewer] >= time
            visible |= is_own << viewer
            fenced |= (own_times[LANE_FENCED + viewer] >= time) << viewer
        is_visible = is_visible and _lanes_hold(visible, earlier, lane, needs_all)
        if fence == FENCED_OWN:
            is_fenced = is_fenced and _lanes_hold(fenced, earlier, lane, needs_all)
    if earlier.kind & IN_FLIGHT and not earlier.kind & LANE_BY_LANE:
        relation |= IS_SELF_FENCED  # it has no thread that could fence
    return relation | (IS_LANE_VISIBLE if is_visible else 0) | (IS_LANE_FENCED if is_fenced else 0)


@inline
def is_plainly_before(access: Access, earlier: Record) -> bool:
    """A quick test for the usual case: all its lanes happen before all lanes of this access."""
    actor, clock, slot = access.actor, access.clock, earlier.slot
    if earlier.cluster != actor.timeline.serial or actor.informed != ALL_LANES:
        return False
    if not knows(clock, VISIBLE, slot, earlier.time):
        return False
    if slot >= actor.timeline.split:
        return True
    settled = actor.settled + (2 * slot + (earlier.kind & LANE_BY_LANE != 0))
    is_own_clock = clock.address == actor.clock.address
    if is_own_clock and earlier.time <= settled[0]:
        return True
    known = lanes_reached(lane_times(clock, slot, LANE_VISIBLE), earlier.time)
    if earlier.kind & LANE_BY_LANE:
        known &= lanes_reached(lane_times(clock, slot, LANE_EXECUTED), earlier.time)
    if is_own_clock and known == ALL_LANES:
        settled[0] = earlier.time
    return earlier.lanes & ALL_LANES & ~known == 0
