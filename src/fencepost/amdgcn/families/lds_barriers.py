"""Barriers that live in LDS (ISA 11.2.2). Waves wait for them by polling with ordinary loads."""

from fencepost.amdgcn.counters import RETIRED, slot_of
from fencepost.amdgcn.decoding import SRC0, SRC1, Decoding, decodes
from fencepost.amdgcn.families.addresses import Access, in_lds, locate
from fencepost.amdgcn.families.barriers import learn
from fencepost.amdgcn.registers import EXEC
from fencepost.amdgcn.state import ASYNC_LOADS, LDS, LDS_SOURCES, LdsBarrier, Wave, workgroup_of
from fencepost.machine.memory import generic_start
from fencepost.machine.op import ALL_LANES, LANES, NEXT
from fencepost.machine.warps import polled
from fencepost.native.arena import allocate
from fencepost.native.function import native
from fencepost.native.memory import U32s, sizeof, view
from fencepost.ordering.actor import log, signal, tick
from fencepost.ordering.aligned import STAGING_STRIDE
from fencepost.ordering.clocks import FULL, advance, complete, copy, new_clock
from fencepost.ordering.trail import SIGNAL, WAIT

# The guide lets the width of the count vary. This is the one that compilers assume.
COUNT_MASK = (1 << 29) - 1
POLLED_BY = ("ds_atomic_barrier_arrive_rtn_b64", "ds_atomic_async_barrier_arrive_b64", "s_sleep")


class Arrive(Access):
    amount: int  # a register, or 0 for one
    result: int


@native
def _find(wave: Wave, offset: int) -> LdsBarrier:
    barrier = workgroup_of(wave).lds_barriers
    while barrier and barrier.offset != offset:
        barrier = barrier.next
    return barrier


@native
def arrive(wave: Wave, site: int, offset: int, amount: int, queue: int) -> None:
    """The arrival comes after all that `queue` has issued. `offset` must lie inside the LDS."""
    barrier, actor, group = _find(wave, offset), wave.actor, workgroup_of(wave)
    if not barrier:
        barrier = view(LdsBarrier, allocate(wave.cluster.arena, sizeof(LdsBarrier)))
        barrier.offset, barrier.next, group.lds_barriers = offset, group.lds_barriers, barrier
        barrier.gathered, barrier.done = new_clock(actor.timeline), new_clock(actor.timeline)
    signal(actor, ALL_LANES, barrier.gathered, FULL)
    slot = slot_of(wave, queue, False)
    complete(barrier.gathered, slot, wave.issued[queue])
    advance(barrier.gathered, RETIRED, slot, wave.issued[queue])
    log(actor, SIGNAL, site, barrier.address, barrier.generation, actor.warp)
    state = view(U32s, group.shared.data + offset)
    is_met = amount > state[0] & COUNT_MASK
    state[0] -= amount
    if is_met:
        state[0] = state[0] & ~COUNT_MASK | state[1] & 0xFFFF
        copy(actor.timeline, barrier.done, barrier.gathered)
        barrier.generation += 1
    wave.cluster.changes += 1
    tick(actor)


@native
def poll(wave: Wave, site: int, lane: int) -> None:
    """Follows a small LDS load, in a kernel that may have such barriers."""
    address, run = wave.run.addresses[lane], wave.run
    polled(wave, site, address, view(U32s, run.staging.address + lane * STAGING_STRIDE)[0])
    barrier = _find(wave, address - generic_start(wave.cta.shared))
    if barrier and barrier.generation:
        learn(wave, barrier.done, FULL)
        log(wave.actor, WAIT, site, barrier.address, barrier.generation - 1, -1)


@native
def _arrive(wave: Wave, op: Arrive, lanes: int) -> int:
    registers, lds = wave.registers, wave.cta.shared
    lanes = locate(wave, op.site, op.where, 8, lanes)
    for lane in range(LANES):
        if lanes >> lane & 1:
            offset = wave.run.addresses[lane] - generic_start(lds)
            amount, old = (
                registers[op.amount + lane] if op.amount else 1,
                view(U32s, lds.data + offset),
            )
            if op.result:
                registers[op.result + lane], registers[op.result + LANES + lane] = old[0], old[1]
            arrive(wave, op.site, offset, amount, op.queue)
    return NEXT


@decodes(*POLLED_BY[:2])
def _decode(decoding: Decoding) -> None:
    is_async, effects = "async" in decoding.name, decoding.effects
    operands = decoding.expect_operands(1 if is_async else 3)
    op = Arrive(where=in_lds(decoding, operands[not is_async], SRC0, decoding.number("offset")))
    op.queue = ASYNC_LOADS if is_async else LDS
    if not is_async:
        op.amount = decoding.vector(operands[2], 2, SRC1)
        op.result, effects.depends_on_schedule = decoding.vector_result(operands[0], 2), True
    decoding.reads_steer()
    effects.unit, effects.queues = LDS_SOURCES, (op.queue,)
    decoding.emit(_arrive, op, EXEC)
