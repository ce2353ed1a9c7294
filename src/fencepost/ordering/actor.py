"""What a warp knows, and the signals, waits and fences that change it."""

from fencepost.native.arena import allocate
from fencepost.native.function import inline, native
from fencepost.native.memory import I32, I32s, Struct, sizeof, view
from fencepost.ordering.clocks import (
    ALL_LANES,
    CLUSTER,
    CTA,
    EXECUTED,
    FENCED_GLOBAL,
    FENCED_OWN,
    FENCED_REMOTE,
    FULL,
    LANE_EXECUTED,
    LANE_FENCED,
    LANE_VISIBLE,
    LANE_WORDS,
    OBSERVED,
    PLANES,
    PUBLISHED,
    RELAXED,
    SELF_FENCED,
    SHARED_RELEASED,
    SHARED_VISIBLE,
    VISIBLE,
    Timeline,
    advance,
    advance_lanes,
    complete,
    copy,
    join,
    join_lanes,
    knows,
    lane_times,
    lift,
    make_visible,
    new_clock,
)
from fencepost.ordering.trail import RETIRE, Trail, next_step

# The memory that a proxy fence covers.
OWN_SHARED, CLUSTER_SHARED, GLOBAL = 1, 2, 4


class Actor(Struct):
    timeline: Timeline
    trail: Trail
    warp: int  # its index in the cluster, and its slot
    copies: int  # the slot of its per-lane copy queue, or `warp` if it has none
    time: int
    clock: I32s  # what the lanes in `informed` know
    common: I32s  # what the others know, while there are any
    informed: int
    own: I32s  # what each lane alone knows of itself: as a clock's lanes of `warp`, then `copies`
    settled: I32s  # two times for each split slot, up to which `is_plainly_before` is known to hold
    version: int  # changes when it learns of other agents
    has_published: bool


class Event(Struct):
    """A point in an agent's work. A list of them holds the latest for each agent."""

    next: "Event"
    slot: I32
    time: I32
    site: I32
    warp: I32


@native
def new_actor(timeline: Timeline, trail: Trail, warp: int, copies: int) -> Actor:
    actor = view(Actor, allocate(timeline.arena, sizeof(Actor)))
    actor.timeline, actor.trail, actor.warp, actor.copies = timeline, trail, warp, copies
    actor.clock = new_clock(timeline)
    actor.own = view(I32s, allocate(timeline.arena, 8 * LANE_WORDS))
    actor.settled = view(I32s, allocate(timeline.arena, 8 * timeline.split))
    actor.informed = ALL_LANES
    actor.time = 1
    complete(actor.clock, warp, 1)
    return actor


@native
def tick(actor: Actor) -> None:
    """Follows every signal and fence, so that they do not cover what comes next."""
    actor.time += 1
    complete(actor.clock, actor.warp, actor.time)


@native
def log(actor: Actor, kind: int, site: int, channel: int, generation: int, slot: int) -> None:
    step = next_step(actor.trail)
    step.kind, step.warp, step.site = kind, actor.warp, site
    step.channel, step.generation, step.slot, step.time = channel, generation, slot, actor.time


@native
def inform(actor: Actor, lanes: int) -> None:
    """Call before adding to `clock` what only `lanes` learn.

    Two views suffice for one lane acting for its warp. A third party joins the informed ones,
    which can hide a missing warp barrier but nothing else.
    """
    actor.version += 1
    if actor.informed == ALL_LANES and lanes != ALL_LANES:
        if not actor.common:
            actor.common = new_clock(actor.timeline)
        copy(actor.timeline, actor.common, actor.clock)
        actor.informed = lanes
    elif lanes != ALL_LANES:
        actor.informed |= lanes


@native
def _share_own(actor: Actor, lanes: int, target: I32s, strength: int) -> None:
    join_lanes(lane_times(target, actor.warp, LANE_FENCED), actor.own + LANE_FENCED, lanes)
    if strength == FULL:
        advance_lanes(lane_times(target, actor.warp, LANE_VISIBLE), actor.time, lanes)
    if actor.copies != actor.warp:
        copies = actor.own + LANE_WORDS
        join_lanes(lane_times(target, actor.copies, LANE_FENCED), copies + LANE_FENCED, lanes)
        if strength == FULL:
            join_lanes(lane_times(target, actor.copies, LANE_VISIBLE), copies + LANE_VISIBLE, lanes)


@native
def signal(actor: Actor, lanes: int, target: I32s, strength: int) -> None:
    """Adds what `lanes` hand over to a barrier's clock. The caller ticks afterwards."""
    join(actor.timeline, target, actor.clock, strength)
    _share_own(actor, lanes, target, strength)


@native
def signal_fenced(actor: Actor, target: I32s, distance: int) -> None:
    """Adds what earlier release fences let a weak signal carry."""
    if actor.has_published:
        timeline = actor.timeline
        make_visible(timeline, timeline.slots, target, actor.clock, PUBLISHED + distance)


@native
def receive(actor: Actor, lanes: int, source: I32s, strength: int, distance: int) -> None:
    timeline = actor.timeline
    inform(actor, lanes)
    join(timeline, actor.clock, source, strength)
    if strength == FULL and timeline.has_restricted_fences:
        lift(timeline.slots, actor.clock, SHARED_VISIBLE, source, SHARED_RELEASED)
    if strength != FULL:
        lift(timeline.slots, actor.clock, OBSERVED + distance, source, VISIBLE)
    if lanes == ALL_LANES and actor.informed != ALL_LANES:
        join(timeline, actor.common, source, strength)


@native
def sync_lanes(actor: Actor, lanes: int, live: int) -> None:
    """A barrier among some lanes of the warp."""
    if lanes == live:
        actor.informed = ALL_LANES
    else:
        inform(actor, lanes)
    _share_own(actor, lanes, actor.clock, FULL)
    tick(actor)


@native
def retire(actor: Actor, lanes: int, site: int, slot: int, time: int) -> None:
    """`lanes` have waited for an agent's work up to `time`."""
    inform(actor, lanes)
    complete(actor.clock, slot, time)
    if lanes == ALL_LANES and actor.informed != ALL_LANES:
        complete(actor.common, slot, time)
    step = next_step(actor.trail)
    step.kind, step.warp, step.site, step.slot, step.time = RETIRE, actor.warp, site, slot, time


@native
def retire_copies(actor: Actor, lanes: int, site: int, time: int) -> None:
    """Each of `lanes` has waited for its own copies, and knows nothing of the others'."""
    retire(actor, ALL_LANES, site, actor.copies, time)
    advance_lanes(lane_times(actor.clock, actor.copies, LANE_EXECUTED), time, lanes)
    advance_lanes(actor.own + (LANE_WORDS + LANE_VISIBLE), time, lanes)


@native
def signal_copies(actor: Actor, lanes: int, target: I32s) -> None:
    """A signal that fires when the copies of `lanes` are done, and orders only those."""
    signal(actor, lanes, target, RELAXED)
    complete(target, actor.copies, actor.time)
    advance_lanes(lane_times(target, actor.copies, LANE_EXECUTED), actor.time, lanes)
    advance_lanes(lane_times(target, actor.copies, LANE_VISIBLE), actor.time, lanes)


@native
def release_fence(actor: Actor, scope: int) -> None:
    for distance in range(scope + 1):
        lift(actor.timeline.slots, actor.clock, PUBLISHED + distance, actor.clock, VISIBLE)
    actor.has_published = True
    tick(actor)


@native
def _acquire_shared(actor: Actor, plane: int) -> None:
    inform(actor, ALL_LANES)
    lift(actor.timeline.slots, actor.clock, SHARED_VISIBLE, actor.clock, plane)


@native
def shared_fence(actor: Actor, releases: bool) -> None:
    """A release or an acquire fence that orders only shared memory."""
    actor.timeline.has_restricted_fences = True
    if releases:
        for plane in (VISIBLE, SHARED_VISIBLE):
            lift(actor.timeline.slots, actor.clock, SHARED_RELEASED, actor.clock, plane)
        tick(actor)
    else:
        for plane in (SHARED_RELEASED, OBSERVED + CTA, OBSERVED + CLUSTER):
            _acquire_shared(actor, plane)


@native
def acquire_fence(actor: Actor, lanes: int, scope: int) -> None:
    timeline = actor.timeline
    if timeline.has_restricted_fences:
        _acquire_shared(actor, SHARED_RELEASED)
    for distance in (CTA, CLUSTER):
        if distance <= scope:
            inform(actor, lanes)
            make_visible(timeline, timeline.slots, actor.clock, actor.clock, OBSERVED + distance)
            if lanes == ALL_LANES and actor.informed != ALL_LANES:
                plane = OBSERVED + distance
                make_visible(timeline, timeline.slots, actor.common, actor.common, plane)


@native
def _fence_proxies(actor: Actor, clock: I32s, spaces: int) -> None:
    timeline = actor.timeline
    cta = actor.warp // timeline.warps_per_cta
    for slot in range(timeline.slots):
        time = max(clock[slot * PLANES + VISIBLE], clock[slot * PLANES + SHARED_VISIBLE])
        is_warp = slot < timeline.split
        is_near = not is_warp or slot % timeline.warps // timeline.warps_per_cta == cta
        if spaces & CLUSTER_SHARED or (spaces & OWN_SHARED and is_near):
            advance(clock, FENCED_OWN, slot, time)
            if is_warp:
                fenced = lane_times(clock, slot, LANE_FENCED)
                join_lanes(fenced, lane_times(clock, slot, LANE_VISIBLE), ALL_LANES)
        if spaces & CLUSTER_SHARED or (spaces & OWN_SHARED and not (is_warp and is_near)):
            advance(clock, FENCED_REMOTE, slot, time)
        if spaces & GLOBAL:
            advance(clock, FENCED_GLOBAL, slot, clock[slot * PLANES + VISIBLE])
    for slot in (actor.warp, actor.copies):
        advance(clock, SELF_FENCED, slot, clock[slot * PLANES + VISIBLE])


@native
def proxy_fence(actor: Actor, lanes: int, spaces: int) -> None:
    inform(actor, lanes)
    _fence_proxies(actor, actor.clock, spaces)
    if lanes == ALL_LANES and actor.informed != ALL_LANES:
        _fence_proxies(actor, actor.common, spaces)
    if spaces & (OWN_SHARED | CLUSTER_SHARED):
        copies = actor.own + LANE_WORDS
        advance_lanes(actor.own + LANE_FENCED, actor.time, lanes)
        join_lanes(copies + LANE_FENCED, copies + LANE_VISIBLE, lanes)
    tick(actor)


@native
def remember(events: Event, actor: Actor, site: int, slot: int, time: int) -> Event:
    """Returns the list with this event in it."""
    event = events
    while event and event.slot != slot and event.time:
        event = event.next
    if not event:
        event = view(Event, allocate(actor.timeline.arena, sizeof(Event)))
        event.next = events
        events = event
    event.slot, event.time, event.site, event.warp = slot, time, site, actor.warp
    return events


@inline
def forget(events: Event) -> None:
    """Empties a list but keeps its nodes: an event at time 0 is before everything."""
    while events:
        events.time = 0
        events = events.next


@native
def first_unknown(events: Event, clock: I32s) -> Event:
    """An event of the list that does not execute before the clock's owner, or null."""
    while events and knows(clock, EXECUTED, events.slot, events.time):
        events = events.next
    return events
