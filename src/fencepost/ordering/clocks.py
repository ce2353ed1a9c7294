"""Vector clocks, after Mattern (1989) and FastTrack (Flanagan and Freund, PLDI 2009).

An *agent* is anything whose work finishes in order: a warp, one of its copy queues, the phases of
an mbarrier. Each has a *slot* in every clock of its cluster. A slot holds one time per *plane*,
since there are several ways to be ordered: `clock[slot * PLANES + VISIBLE] >= t` says that what
the agent did up to time t happens before the clock's owner.

Planes treat a warp as if it ran in lockstep. The first `split` slots also keep a time per lane, at
negative indices, which tells a missing warp barrier from correct code.
"""

from fencepost.native.arena import Arena, allocate
from fencepost.native.function import inline, native
from fencepost.native.memory import I32s, Struct, view
from fencepost.native.primitives import copy_bytes, fill_bytes
from fencepost.native.vector import (
    S32,
    U32,
    Vector,
    constant,
    intrinsic,
    load,
    repeat,
    store,
    store_where,
    traced,
)

LANES = 32
ALL_LANES = (1 << LANES) - 1

# How far apart two threads are, and so the scope that it takes to join them.
CTA, CLUSTER, GPU = range(3)

PLANES = 32
# These follow every edge, however weak.
EXECUTED = 0  # executes-before
FENCED_OWN = 1  # by a proxy fence, for shared memory of the agent's own CTA
FENCED_REMOTE = 2  # the same for shared memory of another CTA
FENCED_GLOBAL = 3
SELF_FENCED = 4  # by a proxy fence in the agent's own warp
TENSOR_RELEASED = 5  # by the first of tensor memory's two fences
HALFWAY = 6  # a warp has fenced the barriers that it initialized; a copy has read its source
MAP_RELEASED = 7  # by a fence that covers only tensor maps
AWAITED = 8  # before a matrix product or a tensor-memory store that has been waited for
SHARED_RELEASED = 9  # by a fence that covers only shared memory
READS_RELEASED = 10  # by a proxy fence that covers only the warp's own reads of shared memory
# This also follows edges that are good for finished reads but not for writes.
CREDITED = 11
# These follow only edges that order memory.
VISIBLE = 12  # happens-before
SHARED_VISIBLE = 13  # the same, for shared memory alone
PUBLISHED = 14  # plus a scope: behind a release fence, so a relaxed signal carries it
OBSERVED = 17  # plus CTA or CLUSTER: seen by a relaxed wait, visible after an acquire fence
# This never leaves its warp.
TENSOR_ACQUIRED = 19
_USED_PLANES = 24  # rounded up to whole host vectors

# The strength of an edge is the set of planes that follow it.
RELAXED = (1 << CREDITED) - 1
NARROW = (1 << VISIBLE) - 1
FULL = (1 << TENSOR_ACQUIRED) - 1

LANE_WORDS = 3 * LANES
LANE_EXECUTED, LANE_FENCED, LANE_VISIBLE = 0, LANES, 2 * LANES


class Timeline(Struct):
    """The shape that all clocks of a cluster share."""

    arena: Arena
    serial: int  # tells clusters of a launch apart
    warps: int  # slot n is warp n's own
    warps_per_cta: int
    split: int
    slots: int
    capacity: int
    has_restricted_fences: bool
    is_full: bool  # an agent found no slot, so nothing more can be trusted


@native
def new_slot(timeline: Timeline) -> int:
    if timeline.slots == timeline.capacity:
        timeline.is_full = True
    else:
        timeline.slots += 1
    return timeline.slots - 1


@native
def new_clock(timeline: Timeline) -> I32s:
    per_lane = timeline.split * LANE_WORDS
    words = per_lane + timeline.capacity * PLANES
    return view(I32s, allocate(timeline.arena, 4 * words)) + per_lane


@inline
def lane_times(clock: I32s, slot: int, plane: int) -> I32s:
    return clock + (plane - (slot + 1) * LANE_WORDS)


@inline
def knows(clock: I32s, plane: int, slot: int, time: int) -> bool:
    return clock[slot * PLANES + plane] >= time


@inline
def advance(clock: I32s, plane: int, slot: int, time: int) -> None:
    clock[slot * PLANES + plane] = max(clock[slot * PLANES + plane], time)


@native
def complete(clock: I32s, slot: int, time: int) -> None:
    """The owner of `clock` has seen an agent finish its work up to `time`."""
    advance(clock, EXECUTED, slot, time)
    advance(clock, CREDITED, slot, time)
    advance(clock, VISIBLE, slot, time)


def _join_planes(target: Vector, source: Vector, slots: Vector, planes: Vector) -> None:
    chosen = planes.to(S32).repeat(_USED_PLANES) << 31 - constant(range(_USED_PLANES), S32) >> 31

    def step(slot: Vector, _: list[Vector]) -> list[Vector]:
        mine, theirs = (load(c + slot * 4 * PLANES, S32, _USED_PLANES) for c in (target, source))
        store(target + slot * 4 * PLANES, intrinsic("smax", mine, theirs & chosen))
        return []

    repeat(slots, step)


def _join_lanes(target: Vector, source: Vector, lanes: Vector) -> None:
    mine, theirs = load(target, S32, LANES), load(source, S32, LANES)
    store_where(lanes, target, intrinsic("smax", mine, theirs))


def _advance_lanes(target: Vector, time: Vector, lanes: Vector) -> None:
    later = intrinsic("smax", load(target, S32, LANES), time.to(S32).repeat(LANES))
    store_where(lanes, target, later)


def _lanes_reached(times: Vector, time: Vector) -> Vector:
    return (load(times, S32, LANES) >= time.to(S32).repeat(LANES)).view(U32)


join_planes = traced(_join_planes, I32s, I32s, int, int)
join_lanes = traced(_join_lanes, I32s, I32s, int)
advance_lanes = traced(_advance_lanes, I32s, int, int)
lanes_reached = traced(_lanes_reached, I32s, int)
planes_reached = lanes_reached  # a slot has as many planes as a warp has lanes


@native
def join(timeline: Timeline, target: I32s, source: I32s, strength: int) -> None:
    join_planes(target, source, timeline.slots, strength)
    if strength == FULL:
        words = timeline.split * LANE_WORDS
        mine, theirs = target + -words, source + -words
        for word in range(words):
            mine[word] = max(mine[word], theirs[word])
    else:
        for slot in range(timeline.split):
            for plane in (LANE_EXECUTED, LANE_FENCED):
                mine = lane_times(target, slot, plane)
                join_lanes(mine, lane_times(source, slot, plane), ALL_LANES)


@native
def meet(timeline: Timeline, target: I32s, source: I32s) -> None:
    """Keeps what both clocks know."""
    first = -timeline.split * LANE_WORDS
    mine, theirs = target + first, source + first
    for word in range(timeline.slots * PLANES - first):
        mine[word] = min(mine[word], theirs[word])


@native
def copy(timeline: Timeline, target: I32s, source: I32s) -> None:
    per_lane = 4 * timeline.split * LANE_WORDS
    size = per_lane + 4 * timeline.slots * PLANES
    copy_bytes(target.address - per_lane, source.address - per_lane, size)


@native
def clear(timeline: Timeline, clock: I32s) -> None:
    per_lane = 4 * timeline.split * LANE_WORDS
    fill_bytes(clock.address - per_lane, 0, per_lane + 4 * timeline.slots * PLANES)


@native
def lift(slots: int, target: I32s, plane: int, source: I32s, source_plane: int) -> None:
    """Joins one plane into another."""
    for slot in range(slots):
        advance(target, plane, slot, source[slot * PLANES + source_plane])


@native
def make_visible(timeline: Timeline, slots: int, target: I32s, source: I32s, plane: int) -> None:
    """Joins a plane into happens-before, for every lane."""
    for slot in range(slots):
        time = source[slot * PLANES + plane]
        complete(target, slot, time)
        if time and slot < timeline.split:
            advance_lanes(lane_times(target, slot, LANE_VISIBLE), time, ALL_LANES)
