"""The state in which a wave starts (ISA 3.5)."""

from fencepost.amdgcn.arguments import dispatch_offset, user_sgprs
from fencepost.amdgcn.counters import IMPLIED_WORDS
from fencepost.amdgcn.hazards import MARKS
from fencepost.amdgcn.registers import (
    CLUSTER_STATUS,
    EXEC,
    FIRST_VGPR_NUMBER,
    LANE_IDS,
    SCALARS,
    TTMP,
    VECTORS,
)
from fencepost.amdgcn.state import (
    MEMORY_QUEUES,
    NAMED_BARRIER,
    NAMED_BARRIERS,
    NO_QUEUE,
    Barrier,
    Listener,
    Wave,
    cluster_of,
    wave_at,
    workgroup_of,
)
from fencepost.amdgcn.syntax import Function
from fencepost.machine.memory import PARAMETERS, region_at
from fencepost.machine.op import ALL_LANES, BLOCKED, LANES, NEXT, Op
from fencepost.native.arena import allocate, reserve
from fencepost.native.function import native
from fencepost.native.memory import Array, I32s, I64s, U8s, U32s, sizeof, view
from fencepost.native.primitives import copy_bytes

Barriers, Listeners = Array[Barrier], Array[Listener]
_SLACK = 16  # a hazard's report looks at the neighbours of its register


class Start(Op):
    vgprs: int
    user: U32s
    user_count: int
    preloaded: int  # the offset of the arguments that follow them in SGPRs
    preloaded_count: int


@native
def _prepare_cluster(first: Wave, vgprs: int) -> None:
    cluster, arena = cluster_of(first), first.cluster.arena
    cluster.barrier = view(Barrier, allocate(arena, sizeof(Barrier)))
    for index in range(cluster.timeline.warps):
        wave = wave_at(cluster, index)
        if wave.index == 0:
            barriers = allocate(arena, (1 + NAMED_BARRIERS) * sizeof(Barrier))
            workgroup_of(wave).barriers = view(Barriers, barriers)
        wave.issued = view(I64s, allocate(arena, 8 * (NO_QUEUE + 1)))
        wave.retired = view(I64s, allocate(arena, 8 * (NO_QUEUE + 1)))
        wave.slots = view(I64s, allocate(arena, 8 * 2 * MEMORY_QUEUES))
        wave.implied = view(I32s, reserve(arena, 4 * IMPLIED_WORDS))
        wave.marks = view(I64s, allocate(arena, 8 * MARKS * (FIRST_VGPR_NUMBER + vgprs + _SLACK)))
        wave.lengths = view(U8s, reserve(arena, LANES))
        wave.listeners = view(Listeners, allocate(arena, (NAMED_BARRIER + 1) * sizeof(Listener)))


@native
def _set_coordinates(wave: Wave) -> None:
    run, registers, index = wave.run, wave.registers, wave.cta.index
    shape, block = run.cluster_shape, run.block
    for lane in range(LANES):
        thread = wave.index * LANES + lane
        y, z = thread // block[0] % block[1], thread // (block[0] * block[1])
        registers[VECTORS + lane] = thread % block[0] | y << 10 | z << 20
        registers[LANE_IDS + lane] = lane
    registers[TTMP + 9] = index[0] // shape[0]
    registers[TTMP + 7] = index[1] // shape[1] | index[2] // shape[2] << 16
    registers[TTMP + 8] = wave.index << 25
    if run.ctas_per_cluster > 1:
        registers[CLUSTER_STATUS] = 1 << 6 | wave.cta.rank << 21
        registers[TTMP + 6] = run.ctas_per_cluster - 1 << 24
        for axis in range(3):
            registers[TTMP + 6] |= (index[axis] % shape[axis] | shape[axis] - 1 << 12) << 4 * axis


@native
def _start(wave: Wave, op: Start, lanes: int) -> int:
    if not wave.marks:
        _prepare_cluster(wave, op.vgprs)
    registers = wave.registers
    registers[EXEC] = wave.live
    if lanes != ALL_LANES:  # a wave keeps all its lanes, since EXEC may turn on any of them
        wave.paths[0].lanes = ALL_LANES
        return BLOCKED
    _set_coordinates(wave)
    copy_bytes((registers + SCALARS).address, op.user.address, 4 * op.user_count)
    if op.preloaded_count:
        arguments = region_at(wave, PARAMETERS).data + op.preloaded
        copy_bytes(
            (registers + (SCALARS + op.user_count)).address, arguments, 4 * op.preloaded_count
        )
    return NEXT


def start_op(function: Function) -> Start:
    layout = user_sgprs(function)
    pointers = {
        "kernarg_segment_ptr": PARAMETERS,
        "dispatch_ptr": PARAMETERS + dispatch_offset(function),
    }
    words = [0] * layout.preloaded_at
    for name, first in layout.firsts.items():
        if name in pointers:
            words[first + 1], words[first] = divmod(pointers[name], 1 << 32)
    return Start(
        run=_start.address,
        guard_flip=ALL_LANES,
        vgprs=function.vgprs,
        user=U32s(words),
        user_count=len(words),
        preloaded=4 * layout.preloaded.start,
        preloaded_count=len(layout.preloaded),
    )
