"""Starts and retires clusters."""

from fencepost.machine.memory import SHARED_REGION, SHARED_START, SHARED_STRIDE, new_region
from fencepost.machine.op import LANES
from fencepost.machine.state import Cluster, Cta, Path, Run, cta_at, warp_at
from fencepost.native.arena import Arena, allocate, release, reserve, reset
from fencepost.native.function import inline, native
from fencepost.native.memory import Array, I64s, U32s, sizeof, view
from fencepost.native.primitives import call, copy_bytes
from fencepost.ordering.access import PRIVATE, Region
from fencepost.ordering.actor import new_actor
from fencepost.ordering.clocks import Timeline
from fencepost.ordering.flags import Mail
from fencepost.ordering.trail import LENGTH, Step, Steps, Trail

Paths = Array[Path]


@native
def cluster_number(run: Run, turn: int) -> int:
    """The cluster of the grid that starts after `turn` others."""
    index = run.cluster_count - 1 - turn if run.seed & 1 else turn
    return run.chosen[index] if run.chosen else run.first_cluster + index


@inline
def _first_wave(run: Run) -> int:
    return max(run.sms // run.ctas_per_cluster, 1)


@native
def cancel_one(run: Run) -> int:
    """Takes a cluster that hardware would not have started yet. Returns its number, or -1."""
    turn = max(run.started, _first_wave(run)) + run.cancelled
    if turn >= run.cluster_count:
        return -1
    run.cancelled += 1
    run.finished += 1
    return cluster_number(run, turn)


@native
def cta_coordinate(run: Run, number: int, rank: int, axis: int) -> int:
    for earlier in range(axis):
        number //= run.grid[earlier]
        rank //= run.cluster_shape[earlier]
    return number % run.grid[axis] * run.cluster_shape[axis] + rank % run.cluster_shape[axis]


@native
def _start_warp(cluster: Cluster, cta: Cta, index: int) -> None:
    run, arena = cluster.run, cluster.arena
    program, slot = run.program, cta.rank * run.warps_per_cta + index
    warp = warp_at(cluster, slot)
    warp.run, warp.cluster, warp.cta, warp.index = run, cluster, cta, index
    copies = slot + cluster.timeline.warps if program.has_copies else slot
    warp.actor = new_actor(cluster.timeline, cluster.trail, slot, copies)
    warp.registers = view(U32s, allocate(arena, 4 * program.register_count))
    constants = warp.registers + (program.register_count - program.constant_count)
    copy_bytes(constants.address, program.constants.address, 4 * program.constant_count)
    warp.live = (1 << min(LANES, run.threads - index * LANES)) - 1
    warp.paths = view(Paths, reserve(arena, (LANES + 1) * sizeof(Path)))
    warp.paths[0].op, warp.paths[0].lanes, warp.path_count = program.entry, warp.live, 1
    local = warp.local = view(Region, allocate(arena, sizeof(Region)))
    local.size, local.cta = program.local_bytes, PRIVATE
    local.data = allocate(arena, LANES * program.local_bytes)


@native
def _new_timeline(run: Run, arena: Arena, number: int) -> Timeline:
    timeline = view(Timeline, allocate(arena, sizeof(Timeline)))
    timeline.arena, timeline.serial = arena, number
    timeline.warps_per_cta = run.warps_per_cta
    warps = timeline.warps = run.warps_per_cta * run.ctas_per_cluster
    timeline.split = warps * (1 + run.program.has_copies)
    timeline.split += run.program.has_warpgroups * (warps + 3) // 4
    timeline.slots = timeline.split
    timeline.capacity = timeline.split + run.slot_capacity
    return timeline


@native
def admit(run: Run) -> None:
    if run.retired:
        arena = run.retired.arena
        run.retired = run.retired.next
        reset(arena)
    else:
        arena = view(Arena, allocate(run.arena, sizeof(Arena)))
    program = run.program
    cluster = view(Cluster, allocate(arena, program.cluster_bytes))
    cluster.run, cluster.arena, cluster.stuck_at = run, arena, -1
    cluster.number = cluster_number(
        run, run.started + run.cancelled * (run.started >= _first_wave(run))
    )
    cluster.timeline = _new_timeline(run, arena, cluster.number)
    cluster.trail = view(Trail, allocate(arena, sizeof(Trail)))
    cluster.trail.steps = view(Steps, reserve(arena, LENGTH * sizeof(Step)))
    mail = cluster.mail = view(Mail, allocate(arena, sizeof(Mail)))
    mail.arena, mail.numbers, mail.first_number = run.arena, run.numbers, run.numbers[0]
    cluster.live_warps = cluster.timeline.warps
    cluster.ctas = allocate(arena, run.ctas_per_cluster * program.cta_bytes)
    cluster.warps = allocate(arena, cluster.live_warps * program.warp_bytes)
    for rank in range(run.ctas_per_cluster):
        cta = cta_at(cluster, rank)
        cta.rank, cta.live_warps = rank, run.warps_per_cta
        cta.index = view(I64s, allocate(arena, 24))
        for axis in range(3):
            cta.index[axis] = cta_coordinate(run, cluster.number, rank, axis)
        start, data = rank * SHARED_STRIDE + SHARED_START, allocate(arena, run.shared_bytes)
        cta.shared = new_region(arena, SHARED_REGION, start, run.shared_bytes, data, rank)
        for index in range(run.warps_per_cta):
            _start_warp(cluster, cta, index)
    run.started += 1
    run.resident_count += 1
    last = run.residents
    while last and last.next:
        last = last.next
    if last:
        last.next = cluster
    else:
        run.residents = cluster


@native
def retire_cluster(run: Run, cluster: Cluster) -> None:
    call(run.program.finish, cluster, 0, 0)
    if run.residents.address == cluster.address:
        run.residents = cluster.next
    else:
        before = run.residents
        while before.next.address != cluster.address:
            before = before.next
        before.next = cluster.next
    cluster.next = run.retired
    run.retired = cluster
    run.resident_count -= 1
    run.finished += 1
    run.steps_at_progress = run.steps


@native
def release_clusters(first: Cluster) -> None:
    while first:
        arena, first = first.arena, first.next
        release(arena)
