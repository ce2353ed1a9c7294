"""bar and barrier: the sixteen barriers of a CTA."""

from fencepost.machine.faults import complain, complain_after, complain_of, fault
from fencepost.machine.op import ALL_LANES, BLOCKED, GATHER, LANES, NEXT, Op
from fencepost.machine.state import word
from fencepost.native.arena import allocate
from fencepost.native.function import native
from fencepost.native.memory import Array, sizeof, view
from fencepost.native.primitives import count_bits, lowest_bit
from fencepost.ordering.actor import (
    first_unknown,
    forget,
    log,
    receive,
    remember,
    signal,
    sync_lanes,
    tick,
)
from fencepost.ordering.clocks import CTA, FULL, clear, new_clock
from fencepost.ordering.trail import SIGNAL, WAIT
from fencepost.ptx.decoding import Decoding, decodes
from fencepost.ptx.families.collectives import set_predicate
from fencepost.ptx.families.convergence import Gather, gather_op, meet
from fencepost.ptx.state import NamedBarrier, PtxWarp, block_of, sibling

BARRIERS = 16
ARRIVE, SYNC, COUNT, ALL, ANY = range(5)

BAD_ID = fault(
    "barrier-misuse", "there is no barrier {a}", fix="use an id from 0 to 15", here="arrives"
)
BAD_COUNT = fault(
    "barrier-misuse",
    "barrier {a} is given {b} threads, which is not a multiple of 32 or is more than the CTA has",
    fix="count whole warps of this CTA",
    here="arrives",
)
COUNTS_DIFFER = fault(
    "barrier-misuse",
    "warps that meet at one barrier expect different numbers of threads, {a} and {b}",
    fix="give every arrival the same count, or give the teams separate barrier ids",
    here="arrives expecting {b}",
    earlier="arrives expecting {a}",
)
REDUCTION_MIXED = fault(
    "barrier-misuse",
    "barrier {a} mixes a reduction with plain arrivals",
    fix="give the reduction its own barrier id",
    here="arrives",
    earlier="arrives",
)
ARRIVES_EARLY = fault(
    "barrier-misuse",
    "an arrival at barrier {a} could be counted in an earlier use of that barrier",
    fix="give each team its own barrier id, and wait before arriving a second time",
    here="arrives, with nothing to hold it back",
    earlier="arrives for the earlier use",
)

NamedBarriers = Array[NamedBarrier]


class Arrive(Gather):
    mode: int
    barrier: int
    threads: int  # 0 if it names no count
    vote: int
    vote_flip: int


class Leave(Op):
    mode: int
    result: int


@native
def open_if_complete(warp: PtxWarp, number: int) -> None:
    cta, run = block_of(warp), warp.run
    barrier, timeline = cta.barriers[number], warp.cluster.timeline
    everyone = (1 << run.warps_per_cta) - 1
    is_counted = barrier.threads and count_bits(barrier.arrived) * LANES >= barrier.threads
    if not barrier.arrived or not (is_counted or barrier.arrived | cta.exited == everyone):
        return
    barrier.released = barrier.waiting
    while barrier.waiting:
        waiter = sibling(warp, lowest_bit(barrier.waiting))
        barrier.waiting &= barrier.waiting - 1
        receive(waiter.actor, ALL_LANES, barrier.clock, FULL, CTA)
        log(waiter.actor, WAIT, waiter.barrier_site, barrier.address, barrier.generation, -1)
        waiter.at_barrier, waiter.votes, waiter.voters = 0, barrier.votes, barrier.voters
    clear(timeline, barrier.clock)
    forget(barrier.last_arrivals)
    barrier.arrivals, barrier.last_arrivals = barrier.last_arrivals, barrier.arrivals
    barrier.arrived = barrier.votes = barrier.voters = 0
    barrier.generation += 1


@native
def _check_arrival(warp: PtxWarp, op: Arrive, number: int, threads: int) -> None:
    barrier, actor = block_of(warp).barriers[number], warp.actor
    whole = warp.run.warps_per_cta * LANES
    if not barrier.arrived:
        barrier.threads, barrier.reduces = threads, op.mode >= COUNT
        barrier.site, barrier.first_warp = op.site, actor.warp
    elif (barrier.threads or whole) != (threads or whole):
        first, second = barrier.threads or whole, threads or whole
        complain_of(warp, COUNTS_DIFFER, op.site, barrier.site, barrier.first_warp, first, second)
    elif barrier.reduces != (op.mode >= COUNT):
        complain_of(warp, REDUCTION_MIXED, op.site, barrier.site, barrier.first_warp, number, 0)
    if barrier.arrived >> warp.index & 1:
        complain_of(warp, ARRIVES_EARLY, op.site, barrier.site, barrier.first_warp, number, 0)
    elif not barrier.released >> warp.index & 1:
        earlier = first_unknown(barrier.last_arrivals, actor.clock)
        if earlier:
            complain_after(warp, ARRIVES_EARLY, op.site, earlier, number, 0)


@native
def _arrive(warp: PtxWarp, op: Arrive, lanes: int) -> int:
    if lanes != warp.live and not meet(warp, op, lanes):
        return GATHER
    cta, actor, lane = block_of(warp), warp.actor, lowest_bit(lanes)
    number = word(warp, op.barrier, lane)
    threads = word(warp, op.threads, lane) if op.threads else 0
    if number >= BARRIERS or threads % LANES or threads > warp.run.warps_per_cta * LANES:
        complain(warp, BAD_ID if number >= BARRIERS else BAD_COUNT, op.site, number, threads)
        number %= BARRIERS
    if not cta.barriers:
        memory = allocate(warp.cluster.arena, BARRIERS * sizeof(NamedBarrier))
        cta.barriers = view(NamedBarriers, memory)
    barrier = cta.barriers[number]
    if not barrier.clock:
        barrier.clock = new_clock(actor.timeline)
    _check_arrival(warp, op, number, threads)
    barrier.arrived |= 1 << warp.index
    barrier.arrivals = remember(barrier.arrivals, actor, op.site, actor.warp, actor.time)
    barrier.votes += count_bits((warp.registers[op.vote] ^ op.vote_flip) & warp.live)
    barrier.voters += count_bits(warp.live)
    signal(actor, warp.live, barrier.clock, FULL)
    log(actor, SIGNAL, op.site, barrier.address, barrier.generation, actor.warp)
    if op.mode == ARRIVE:
        tick(actor)
    else:
        sync_lanes(actor, warp.live, warp.live)
        barrier.waiting |= 1 << warp.index
        warp.at_barrier, warp.barrier_site = number + 1, op.site
    open_if_complete(warp, number)
    return NEXT


@native
def leave(warp: PtxWarp, op: Leave, lanes: int) -> int:
    if warp.at_barrier:
        return BLOCKED
    if op.mode == COUNT:
        for lane in range(LANES):
            if lanes >> lane & 1:
                warp.registers[op.result + lane] = warp.votes
    elif op.mode > COUNT:
        holds = warp.votes == warp.voters if op.mode == ALL else warp.votes != 0
        set_predicate(warp, op.result, lanes, ALL_LANES if holds else 0)
    return NEXT


@decodes("bar", "barrier")
def _decode(decoding: Decoding) -> None:
    decoding.take("cta")
    if not decoding.take("aligned") and decoding.opcode == "bar":
        decoding.ops.append(gather_op(needs_all=False))
    action, operands = decoding.need("arrive", "sync", "red"), decoding.operands
    arrive, result = Arrive(mode=ARRIVE if action == "arrive" else SYNC), 0
    if action == "red":
        decoding.expect_operands(3, 4)
        arrive.mode = {"popc": COUNT, "and": ALL, "or": ANY}[decoding.need("popc", "and", "or")]
        decoding.need("u32" if arrive.mode == COUNT else "pred")
        is_count, first = arrive.mode == COUNT, operands[0]
        result = decoding.word(first) if is_count else decoding.predicate(first)[0]
        arrive.vote, arrive.vote_flip = decoding.predicate(operands[-1])
        operands = operands[1:-1]
    else:
        decoding.expect_operands(1, 2)
    arrive.barrier = decoding.word(operands[0])
    arrive.threads = decoding.word(operands[1]) if len(operands) > 1 else 0
    decoding.emit(_arrive, arrive)
    if action != "arrive":
        decoding.emit(leave, Leave(mode=arrive.mode, result=result))
