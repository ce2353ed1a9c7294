"""Edges through memory: a strong write, then a strong read that sees it.

Within a cluster such an edge joins clocks. Between clusters, which share no clock, it is kept as an
*import*, and a conflict between two clusters is settled by searching back through imports
(see `search`).
"""

from fencepost.native.arena import Arena, allocate, reserve
from fencepost.native.function import inline, native
from fencepost.native.memory import I32s, I64s, Struct, sizeof, view
from fencepost.native.primitives import copy_bytes
from fencepost.ordering.actor import Actor, inform, tick
from fencepost.ordering.clocks import (
    ALL_LANES,
    CLUSTER,
    CTA,
    EXECUTED,
    FENCED_OWN,
    GPU,
    LANE_EXECUTED,
    LANE_FENCED,
    LANE_VISIBLE,
    OBSERVED,
    PLANES,
    PUBLISHED,
    RELAXED,
    VISIBLE,
    advance_lanes,
    complete,
    join_planes,
    knows,
    lane_times,
    lift,
)

FIRST_BUCKETS = 64


class Import(Struct):
    """A warp's read, at `time`, of a flag that other clusters had written."""

    before: "Import"
    link: "Link"
    warp: int
    time: int
    acquired_at: (
        int  # the time from which it orders memory; 0 while it is only relaxed, -1 if never
    )


class Message(Struct):
    """What one strong write hands over."""

    cluster: int
    warp: int
    lanes: int
    lanes_met_at: int  # up to this time it speaks for the other lanes of its warp too
    scope: int
    slots: int
    planes: I32s
    imports: Import


class Link(Struct):
    """A message in the chain of writes and atomics that made a flag's value."""

    message: Message
    before: "Link"
    number: int  # in order of creation
    joined_in: int  # the CTA that last joined the chain from here, with the scope that it used
    joined_by: int  # which of its warps did
    visited_by: int
    visited_how: int
    below: "Link"  # on the stack of a search


class Flag(Struct):
    place: int
    link: Link
    in_bucket: "Flag"


class Flags(Struct):
    """The flags of one memory."""

    arena: Arena
    buckets: I64s
    bucket_count: int
    count: int


class Mail(Struct):
    """A cluster's view of the other clusters."""

    arena: Arena  # lasts as long as the launch
    imports: Import
    numbers: I64s  # one counter for the launch
    first_number: int
    has_replies: bool  # it has read what another cluster wrote after this one had started


@inline
def _bucket(flags: Flags, place: int) -> I64s:
    return flags.buckets + ((place * 0x9E3779B1 >> 16) & (flags.bucket_count - 1))


@native
def find_flag(flags: Flags, place: int) -> Flag:
    flag = view(Flag, _bucket(flags, place)[0] if flags.count else 0)
    while flag and flag.place != place:
        flag = flag.in_bucket
    return flag


@native
def add_flag(flags: Flags, place: int) -> Flag:
    if flags.count == flags.bucket_count:
        old, old_count = flags.buckets, flags.bucket_count
        flags.bucket_count = max(FIRST_BUCKETS, 4 * old_count)
        flags.buckets = view(I64s, allocate(flags.arena, 8 * flags.bucket_count))
        for index in range(old_count):
            while old[index]:
                moved = view(Flag, old[index])
                old[index] = moved.in_bucket.address
                moved.in_bucket = view(Flag, _bucket(flags, moved.place)[0])
                _bucket(flags, moved.place)[0] = moved.address
    flag = view(Flag, allocate(flags.arena, sizeof(Flag)))
    flag.place, flag.in_bucket = place, view(Flag, _bucket(flags, place)[0])
    _bucket(flags, place)[0] = flag.address
    flags.count += 1
    return flag


@native
def compose(
    actor: Actor, mail: Mail, arena: Arena, lanes: int, scope: int, releases: bool
) -> Message:
    slots = actor.timeline.slots
    message = view(Message, reserve(arena, sizeof(Message)))
    message.cluster, message.warp, message.scope = actor.timeline.serial, actor.warp, scope
    message.slots, message.imports, message.lanes = slots, mail.imports, lanes
    message.planes = view(I32s, reserve(arena, 4 * slots * PLANES))
    copy_bytes(message.planes.address, actor.clock.address, 4 * slots * PLANES)
    message.lanes_met_at = actor.time
    if releases:
        for distance in range(scope + 1):
            lift(slots, message.planes, PUBLISHED + distance, actor.clock, VISIBLE)
        met = lane_times(actor.clock, actor.warp, LANE_VISIBLE)
        message.lanes_met_at = actor.clock[actor.warp * PLANES + PUBLISHED + scope]
        for lane in range(32):
            message.lanes_met_at = max(message.lanes_met_at, met[lane])
    return message


@native
def post(flags: Flags, mail: Mail, place: int, message: Message, continues: bool) -> None:
    """An atomic `continues` the chain of messages at a place; a store starts a new one."""
    flag = find_flag(flags, place)
    if not flag:
        flag = add_flag(flags, place)
    elif flag.link.message.address == message.address:
        return
    link = view(Link, allocate(flags.arena, sizeof(Link)))
    mail.numbers[0] += 1
    link.message, link.number = message, mail.numbers[0]
    if continues:
        link.before = flag.link
    flag.link = link


@native
def _join_message(actor: Actor, clock: I32s, message: Message, scope: int, acquires: bool) -> None:
    timeline, planes = actor.timeline, message.planes
    per_cta = timeline.warps_per_cta
    distance = CTA if message.warp // per_cta == actor.warp // per_cta else CLUSTER
    in_scope = min(scope, message.scope) >= distance
    join_planes(clock, planes, message.slots, RELAXED)
    if in_scope and not acquires:
        lift(message.slots, clock, OBSERVED + distance, planes, PUBLISHED + distance)
    for slot in range(message.slots):
        times = planes + slot * PLANES
        visible = times[PUBLISHED + distance] if in_scope and acquires else 0
        complete(clock, slot, visible)
        if slot < timeline.split:
            advance_lanes(lane_times(clock, slot, LANE_EXECUTED), times[EXECUTED], ALL_LANES)
            advance_lanes(lane_times(clock, slot, LANE_FENCED), times[FENCED_OWN], ALL_LANES)
            if slot == message.warp:
                advance_lanes(lane_times(clock, slot, LANE_VISIBLE), visible, message.lanes)
                visible = min(visible, message.lanes_met_at)
            advance_lanes(lane_times(clock, slot, LANE_VISIBLE), visible, ALL_LANES)


@native
def read_flag(actor: Actor, mail: Mail, lanes: int, link: Link, scope: int, acquires: bool) -> None:
    inform(actor, lanes)
    per_cta = actor.timeline.warps_per_cta
    cta = ((actor.timeline.serial << 8 | actor.warp // per_cta) << 2 | scope) << 1 | acquires
    warp = 1 << actor.warp % per_cta
    is_foreign, head = False, link
    while link and not (link.joined_in == cta and link.joined_by & warp):
        link.joined_by = (link.joined_by if link.joined_in == cta else 0) | warp
        link.joined_in = cta
        if link.number <= mail.first_number:  # older than this cluster, as is all before it
            is_foreign = True
            break
        if link.message.cluster == actor.timeline.serial:
            _join_message(actor, actor.clock, link.message, scope, acquires)
            if lanes == ALL_LANES and actor.informed != ALL_LANES:
                _join_message(actor, actor.common, link.message, scope, acquires)
        else:
            is_foreign = mail.has_replies = True
        link = link.before
    if is_foreign:
        tick(actor)
        entry = view(Import, reserve(mail.arena, sizeof(Import)))
        entry.before, entry.link = mail.imports, head
        entry.warp, entry.time = actor.warp, actor.time
        entry.acquired_at = (actor.time if acquires else 0) if scope == GPU else -1
        mail.imports = entry


@native
def acquire_imports(actor: Actor, mail: Mail) -> None:
    """An acquire fence of the whole GPU's scope."""
    inform(actor, ALL_LANES)
    tick(actor)
    entry = mail.imports
    while entry and not (entry.warp == actor.warp and entry.acquired_at > entry.time):
        if entry.acquired_at == 0 and knows(actor.clock, VISIBLE, entry.warp, entry.time):
            if entry.warp == actor.warp:
                entry.acquired_at = actor.time
            else:
                copy = view(Import, reserve(mail.arena, sizeof(Import)))
                copy.before, copy.link, copy.warp = mail.imports, entry.link, actor.warp
                copy.time, copy.acquired_at = actor.time - 1, actor.time
                mail.imports = copy
        entry = entry.before
