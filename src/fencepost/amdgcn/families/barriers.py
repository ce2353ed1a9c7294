"""Workgroup, cluster and named barriers (ISA 5.6).

Hardware counts signals and keeps one flag per wave. The checks here make sure that every schedule
pairs signals and waits as this one did.
"""

from fencepost.amdgcn import syntax
from fencepost.amdgcn.decoding import WHOLE, Decoding, decodes, integer_of
from fencepost.amdgcn.registers import SCC, SCC_NUMBER, SINK
from fencepost.amdgcn.state import (
    CLUSTER_BARRIER,
    NAMED_BARRIER,
    NAMED_BARRIERS,
    WORKGROUP_BARRIER,
    Barrier,
    Wave,
    cluster_of,
    wave_at,
    workgroup_of,
)
from fencepost.amdgcn.syntax import Register
from fencepost.machine.faults import complain, complain_of, fault
from fencepost.machine.op import ALL_LANES, BLOCKED, NEXT, Op
from fencepost.native.function import inline, native
from fencepost.native.memory import I32s, view
from fencepost.ordering.actor import first_unknown, forget, log, remember, signal, tick
from fencepost.ordering.clocks import EXECUTED, FULL, RELAXED, copy, join, knows, new_clock
from fencepost.ordering.facts import NO_SITE
from fencepost.ordering.trail import SIGNAL, WAIT

WORKGROUP_ID, CLUSTER_ID = -1, -3

NO_SUCH_BARRIER = fault(
    "barrier-misuse",
    "barrier {a} is for the trap handler, or is not among the kernel's {b} named barriers",
    fix="use -1, -3, or a named barrier that the kernel allocates",
    here="uses it",
)
SIGNALS_TWICE = fault(
    "barrier-misuse",
    "one member signals barrier {a} twice, so it may open before the others have signalled",
    fix="signal once from each wave, or for the cluster from one wave of each workgroup",
    here="signals it again",
)
SIGNALS_EARLY = fault(
    "barrier-misuse",
    "a signal of barrier {a} could be counted in an earlier use of that barrier",
    fix="wait for the barrier before signalling it again",
    here="signals, with nothing to hold it back",
    earlier="signals for the earlier use",
)
FLAG_LOST = fault(
    "barrier-misuse",
    "barrier {a} can open twice before a wave has waited once, which leaves that wave behind",
    fix="make every wave's wait come before the next signal: a workgroup barrier does that",
    here="waits, and may have missed an opening",
    earlier="opens it again",
)
ENDS_EARLY = fault(
    "barrier-misuse",
    "a member of barrier {a} ends between its signal and its wait, which can wreck the barrier",
    fix="wait before s_endpgm, or leave the signal out",
    here="ends",
    earlier="signals",
)


class Use(Op):
    number: int  # a register: the barrier's id, and in M0 a member count too
    is_m0: bool
    allocated: int  # named barriers
    result: int


@inline
def _id(wave: Wave, op: Use) -> int:
    word = wave.registers[op.number]
    return word & 31 if op.is_m0 else word << 32 >> 32


@inline
def _kind(number: int) -> int:
    if number > 0:
        return NAMED_BARRIER
    return WORKGROUP_BARRIER if number == WORKGROUP_ID else CLUSTER_BARRIER


@native
def barrier_of(wave: Wave, number: int) -> Barrier:
    """Null for a barrier that does nothing in this launch."""
    run, barrier = wave.run, view(Barrier, 0)
    if number == CLUSTER_ID and run.ctas_per_cluster > 1:
        barrier = cluster_of(wave).barrier
    elif (number == WORKGROUP_ID or 0 < number <= NAMED_BARRIERS) and run.warps_per_cta > 1:
        barrier = workgroup_of(wave).barriers[max(number, 0)]
    if barrier and not barrier.gathered:
        timeline = wave.cluster.timeline
        barrier.gathered, barrier.done = new_clock(timeline), new_clock(timeline)
        if number < 0:
            barrier.members = run.warps_per_cta if number == WORKGROUP_ID else run.ctas_per_cluster
    return barrier


@native
def _misuse(wave: Wave, code: int, site: int, earlier: int, other: int, number: int) -> None:
    barrier = barrier_of(wave, number)
    if not barrier.is_broken:
        complain_of(wave, code, site, earlier, other, number, 0)
    barrier.is_broken = True


@native
def _find(wave: Wave, op: Use, number: int) -> Barrier:
    if number > op.allocated or (number < WORKGROUP_ID and number != CLUSTER_ID):
        complain(wave, NO_SUCH_BARRIER, op.site, number, op.allocated)
        return view(Barrier, 0)
    barrier = barrier_of(wave, number)
    if barrier and op.is_m0 and wave.registers[op.number] >> 16 & 127:
        barrier.members = wave.registers[op.number] >> 16 & 127
    return barrier


@native
def _open_if_complete(wave: Wave, site: int, number: int) -> None:
    barrier, cluster = barrier_of(wave, number), wave.cluster
    if not barrier.signals or barrier.signals != barrier.members:
        return
    first, count = wave.actor.warp - wave.index, wave.run.warps_per_cta
    if number == CLUSTER_ID:
        first, count = 0, cluster.timeline.warps
    for index in range(first, first + count):
        other = wave_at(cluster, index)
        if number < 0 or other.joined == number:
            listener = other.listeners[_kind(number)]
            has_waited = knows(barrier.gathered, EXECUTED, index, listener.wait_time)
            if (listener.is_complete or not has_waited) and not listener.lost_at:
                listener.lost_at, listener.lost_by = site + 1, wave.actor.warp
            listener.is_complete = True
    copy(cluster.timeline, barrier.done, barrier.gathered)
    forget(barrier.last_arrivals)
    barrier.arrivals, barrier.last_arrivals = barrier.last_arrivals, barrier.arrivals
    barrier.signals = barrier.signalled = 0
    barrier.generation += 1


@native
def _signal(wave: Wave, op: Use, lanes: int) -> int:
    number, actor = _id(wave, op), wave.actor
    barrier = _find(wave, op, number)
    if not barrier:
        return NEXT
    member = 1 << (wave.cta.rank if number == CLUSTER_ID else wave.index)
    listener = wave.listeners[_kind(number)]
    if number < 0 and barrier.signalled & member:
        _misuse(wave, SIGNALS_TWICE, op.site, NO_SITE, -1, number)
    elif number > 0 or listener.awaited != barrier.generation:
        earlier = first_unknown(barrier.last_arrivals, actor.clock)
        if earlier:
            _misuse(wave, SIGNALS_EARLY, op.site, earlier.site, earlier.warp, number)
    wave.registers[op.result] = barrier.signals == 0
    barrier.signals += 1
    barrier.signalled |= member
    barrier.arrivals = remember(barrier.arrivals, actor, op.site, actor.warp, actor.time)
    listener.signal_site = op.site + 1
    if number == CLUSTER_ID:
        workgroup_of(wave).cluster_signal_site = op.site + 1
    signal(actor, ALL_LANES, barrier.gathered, FULL)
    log(actor, SIGNAL, op.site, barrier.address, barrier.generation, actor.warp)
    tick(actor)
    _open_if_complete(wave, op.site, number)
    return NEXT


@native
def learn(wave: Wave, clock: I32s, strength: int) -> None:
    join(wave.actor.timeline, wave.actor.clock, clock, strength)
    wave.actor.version += 1


@native
def wait(wave: Wave, op: Use, lanes: int) -> int:
    number = _id(wave, op)
    number = wave.joined if number >= 0 else number
    barrier, listener = _find(wave, op, number), wave.listeners[_kind(number)]
    if not barrier:
        return NEXT
    if listener.lost_at:
        _misuse(wave, FLAG_LOST, op.site, listener.lost_at - 1, listener.lost_by, number)
        listener.lost_at = 0
    if not listener.is_complete:
        return BLOCKED
    tick(wave.actor)
    listener.is_complete, listener.signal_site = False, 0
    listener.awaited, listener.wait_time = barrier.generation, wave.actor.time
    if number == CLUSTER_ID and not barrier.signalled >> wave.cta.rank & 1:
        workgroup_of(wave).cluster_signal_site = 0
    # Another workgroup's writes are done, but this one's cache may still hide them.
    learn(wave, barrier.done, RELAXED if number == CLUSTER_ID else FULL)
    log(wave.actor, WAIT, op.site, barrier.address, barrier.generation - 1, -1)
    return NEXT


@native
def _initialize(wave: Wave, op: Use, lanes: int) -> int:
    number = _id(wave, op)
    barrier = _find(wave, op, number)
    if barrier and number > 0:
        barrier.signals = 0
    return NEXT


@native
def _join(wave: Wave, op: Use, lanes: int) -> int:
    number = _id(wave, op)
    if not 0 <= number <= op.allocated:
        complain(wave, NO_SUCH_BARRIER, op.site, number, op.allocated)
    elif number != wave.joined:
        wave.joined = number
        listener = wave.listeners[NAMED_BARRIER]
        listener.is_complete = listener.wait_time = listener.lost_at = False
    return NEXT


@native
def _drop_member(wave: Wave, site: int, number: int, member: int, work: I32s) -> None:
    barrier = barrier_of(wave, number)
    if barrier:
        join(wave.actor.timeline, barrier.gathered, work, FULL)
        barrier.members -= 1
        barrier.signals -= barrier.signalled & member != 0
        _open_if_complete(wave, site, number)


@native
def _leave(wave: Wave, op: Use, lanes: int) -> int:
    number, wave.joined = wave.joined, 0
    barrier = _find(wave, op, number)
    _drop_member(wave, op.site, number, 0, wave.actor.clock)
    tick(wave.actor)
    wave.registers[op.result] = bool(barrier) and barrier.members == 0
    return NEXT


@native
def end_membership(wave: Wave, site: int) -> None:
    """A member that ends counts as signalling every later generation."""
    group, actor = workgroup_of(wave), wave.actor
    signalled_at = wave.listeners[WORKGROUP_BARRIER].signal_site
    if signalled_at:
        _misuse(wave, ENDS_EARLY, site, signalled_at - 1, actor.warp, WORKGROUP_ID)
    if group.live_warps:
        _drop_member(wave, site, WORKGROUP_ID, 1 << wave.index, actor.clock)
    if wave.run.ctas_per_cluster > 1:
        if not group.ended:
            group.ended = new_clock(actor.timeline)
        join(actor.timeline, group.ended, actor.clock, FULL)
        if not group.live_warps:
            if group.cluster_signal_site:
                earlier = group.cluster_signal_site - 1
                _misuse(wave, ENDS_EARLY, site, earlier, actor.warp, CLUSTER_ID)
            _drop_member(wave, site, CLUSTER_ID, 1 << group.rank, group.ended)


_ACTIONS = {
    "s_barrier_signal": _signal,
    "s_barrier_signal_isfirst": _signal,
    "s_barrier_wait": wait,
    "s_barrier_init": _initialize,
    "s_barrier_join": _join,
    "s_barrier_leave": _leave,
}


@decodes(*_ACTIONS)
def _decode(decoding: Decoding) -> None:
    # The descriptor counts them in fours, often by an expression that we do not evaluate.
    blocks = decoding.function.descriptor.get("named_barrier_count", NAMED_BARRIERS)
    op, effects = Use(allocated=min(4 * blocks, NAMED_BARRIERS), result=SINK), decoding.effects
    effects.drains = True
    if decoding.name != "s_barrier_leave":
        (operand,) = decoding.expect_operands(1)
        op.is_m0 = operand == Register(False, syntax.M0)
        number = 0 if op.is_m0 else (integer_of(operand) + 0x8000 & 0xFFFF) - 0x8000
        op.number = decoding.scalar(operand if op.is_m0 else syntax.Constant(number))
        decoding.reads_steer()
    if decoding.name.endswith(("isfirst", "leave")):
        op.result, effects.depends_on_schedule = SCC, True
        effects.writes.append((SCC_NUMBER, 1, WHOLE))
    decoding.emit(_ACTIONS[decoding.name], op)
