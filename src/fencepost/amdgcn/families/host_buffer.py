"""The buffer through which ROCm's device library calls the host, as for printf.

On a GPU all waves share one, and take packets from its lock-free stack. Here each wave finds a
buffer of its own at that address, with one packet and no shadow. So a call is never a conflict, and
never an edge between two waves that would hide one.
"""

from collections.abc import Sequence

from fencepost.amdgcn.arguments import HOST_CALL_BUFFER
from fencepost.amdgcn.decoding import Effects
from fencepost.amdgcn.families.addresses import IN_FLAT, IN_GLOBAL, locate, status_of
from fencepost.amdgcn.families.atomics import Atomic, combine, give_results, stage_operands
from fencepost.amdgcn.families.loads import Transfer
from fencepost.amdgcn.registers import MOVED
from fencepost.amdgcn.state import Wave
from fencepost.machine.memory import FIRST_FREE_REQUEST, lanes_inside, move
from fencepost.machine.op import LANES, Op
from fencepost.native.arena import allocate
from fencepost.native.function import native
from fencepost.native.memory import I64s, view
from fencepost.native.primitives import call
from fencepost.ordering.aligned import STAGING_STRIDE
from fencepost.ordering.records import READS, WRITES

SERVE = FIRST_FREE_REQUEST

# In words of 64 bits: the buffer's own fields, the doorbell's signal, and the packet.
_HEADERS, _PAYLOADS, _DOORBELL, _FREE_STACK, READY_STACK, _INDEX_MASK = range(6)
_SIGNAL, _SIGNAL_VALUE = 8, 9
_HEADER, ACTIVE_LANES, SERVICE_AND_CONTROL, PAYLOAD = range(16, 20)
SLOTS, SLOT_WORDS = 64, 8
WORDS = PAYLOAD + SLOTS * SLOT_WORDS
PACKET = 1  # its index, since 0 ends a stack


class Diverted(Op):
    access: Transfer  # which runs for the lanes that are elsewhere


@native
def _open(wave: Wave) -> None:
    words = wave.host_buffer = view(I64s, allocate(wave.cluster.arena, 8 * WORDS))
    words[_HEADERS] = HOST_CALL_BUFFER + 8 * (_HEADER - PACKET * (PAYLOAD - _HEADER))
    words[_PAYLOADS] = HOST_CALL_BUFFER + 8 * (PAYLOAD - PACKET * SLOTS * SLOT_WORDS)
    words[_DOORBELL] = HOST_CALL_BUFFER + 8 * _SIGNAL
    # With no bits left for a tag, a spin that prints repeats its state, and shows as a deadlock.
    words[_FREE_STACK], words[_INDEX_MASK] = PACKET, -1


@native
def _use_buffer(wave: Wave, op: Transfer, lanes: int) -> None:
    run, registers = wave.run, (wave.registers + op.register).address
    kind, atomic = op.kind & (READS | WRITES), view(Atomic, op.address)
    if kind == WRITES:
        call(op.shuffle, registers, run.staging.address, lanes)
    elif kind != READS:
        stage_operands(wave, atomic, lanes)
    for lane in range(LANES):
        if lanes >> lane & 1:
            data = wave.host_buffer.address + (run.addresses[lane] - HOST_CALL_BUFFER)
            staged = run.staging.address + lane * STAGING_STRIDE
            if kind == READS:
                move(staged, data, op.size)
            elif kind == WRITES:
                move(data, staged, op.size)
            else:
                combine(atomic, data, staged)
    if kind == READS:
        call(op.shuffle, registers, run.staging.address, lanes)
    elif kind != WRITES:
        give_results(wave, atomic, lanes)


@native
def _divert(wave: Wave, op: Diverted, lanes: int) -> int:
    run, access = wave.run, op.access
    misalignment = access.size - 1 if access.kind & READS and access.kind & WRITES else 0
    inside = locate(wave, op.site, access.where, access.size, lanes)
    inside &= lanes_inside(run.addresses, HOST_CALL_BUFFER, 8 * WORDS - access.size, misalignment)
    if inside:
        if not wave.host_buffer:
            _open(wave)
        _use_buffer(wave, access, inside)
        if wave.host_buffer[_SIGNAL_VALUE]:
            wave.host_buffer[_SIGNAL_VALUE] = 0
            call(run.host, SERVE, wave, 0)
    wave.registers[MOVED] = 0
    if lanes != inside:
        call(access.run, wave, access, lanes & ~inside)
    wave.registers[MOVED] |= inside
    return status_of(wave)


def divert_accesses(decoded: Sequence[tuple[list[Op], Effects]]) -> None:
    """Lets global and flat instructions reach the buffer. For all others it is out of bounds."""
    for site, (ops, _) in enumerate(decoded):
        for index, op in enumerate(ops):
            if isinstance(op, Transfer) and op.where.memory in (IN_GLOBAL, IN_FLAT):
                op.site = site
                ops[index] = Diverted(
                    run=_divert.address, guard=op.guard, guard_flip=op.guard_flip, access=op
                )
