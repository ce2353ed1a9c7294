"""Decides who runs next, and when nobody can.

One cluster runs at a time, its warps in turn. Another is admitted only when all that have started
are waiting for a flag in global memory. A seeded schedule varies turns, and interleaves clusters.
"""

from fencepost.machine.clusters import admit, retire_cluster
from fencepost.machine.state import Cluster, Run, cta_at, warp_at
from fencepost.machine.warps import run_warp
from fencepost.native.function import inline, native
from fencepost.native.memory import view
from fencepost.ordering.access import Region
from fencepost.ordering.records import sweep
from fencepost.ordering.shadow import mark_live

# What `advance` returns.
RUNNING, FINISHED, STALLED, STOPPED, REPLAY, OUT_OF_SLOTS, ENDLESS, TOO_LARGE, CROWDED = range(9)
OUT_OF_RECORDS = 9
INTERRUPTED, OUT_OF_INVENTED = 10, 11  # set from Python

TURN_STEPS = 20_000
# A spin that counts its tries never repeats its state, so after this many we let others run.
PATIENCE = 256
MAX_RESIDENT_WARPS = 16384
INTERLEAVED_CLUSTERS = 4
FEWEST_RECORDS_PER_SWEEP = 1 << 14


@native
def _sweep_records(run: Run) -> None:
    records, cells = run.access.records, 0
    is_full, global_cells = records.old_count > run.sweep_all_at, 0
    for index in range(run.region_count if is_full else 0):
        global_cells += mark_live(records, view(Region, run.regions[index]))
    cluster = run.residents
    while cluster:
        for rank in range(run.ctas_per_cluster):
            cta = cta_at(cluster, rank)
            cells += mark_live(records, cta.shared)
            if cta.tensor:
                cells += mark_live(records, cta.tensor)
        cluster = cluster.next
    sweep(records, is_full)
    run.sweep_at = 2 * records.young_count + max(FEWEST_RECORDS_PER_SWEEP, cells // 4)
    if is_full:
        run.sweep_all_at = 2 * records.old_count + max(FEWEST_RECORDS_PER_SWEEP, global_cells // 4)


@native
def _state_hash(cluster: Cluster) -> int:
    run, state = cluster.run, 0
    for index in range(cluster.timeline.warps):
        warp = warp_at(cluster, index)
        registers, total = warp.registers, 0
        for register in range(run.program.register_count):
            total += registers[register] * (2 * register + 1)
        for path in range(warp.path_count):
            total += warp.paths[path].op.rank * warp.paths[path].lanes << 8
        state = state * 0x100000001B3 + total
        run.steps += run.program.register_count >> 6
    return state


@native
def _is_stuck(cluster: Cluster, has_moved: bool) -> bool:
    """Called after each round. Finds repeated states by Brent's method."""
    run = cluster.run
    changes = cluster.changes + run.changes + run.access.fresh_writes
    if changes != cluster.changes_seen:
        cluster.changes_seen = changes
        cluster.spins, cluster.state_seen, cluster.interleaves_lanes = 0, 0, False
        return False
    repeats = not has_moved
    if has_moved and cluster.has_spun:
        cluster.spins += 1
        state = _state_hash(cluster)
        repeats = state == cluster.state_seen
        if cluster.spins & (cluster.spins - 1) == 0:
            cluster.state_seen = state
    if not repeats and cluster.spins < PATIENCE:
        return False
    cluster.spins = cluster.state_seen = 0
    cluster.is_surely_stuck = repeats
    was_interleaving, cluster.interleaves_lanes = cluster.interleaves_lanes, True
    return was_interleaving != 0


@inline
def _random(run: Run, below: int) -> int:
    run.seed = (run.seed >> 1) * 0x5851F42D4C957F2D + 0x2545F491 << 1 | run.seed & 1
    return (run.seed >> 33 & 0x3FFFFFFF) % below


@native
def _run_round(cluster: Cluster) -> bool:
    run, count = cluster.run, cluster.timeline.warps
    first = _random(run, count) if run.seed else 0
    stride = count - 1 if run.seed and _random(run, 2) else 1
    cluster.has_spun = False
    for turn in range(count):
        warp = warp_at(cluster, (first + turn * stride) % count if run.seed else turn)
        if warp.live and not run_warp(warp, _random(run, 100) if run.seed else TURN_STEPS):
            return False
        if run.arena.total > run.arena.most:
            break
    return True


@native
def _choose(run: Run) -> Cluster:
    """The oldest cluster that might move, admitting one if need be."""
    cluster = run.residents
    while cluster and cluster.stuck_at == run.changes:
        cluster = cluster.next
    resident_warps = run.resident_count * run.ctas_per_cluster * run.warps_per_cta
    if (
        not cluster
        and run.started + run.cancelled < run.cluster_count
        and resident_warps < MAX_RESIDENT_WARPS
    ):
        admit(run)
        cluster = run.residents
        while cluster.next:
            cluster = cluster.next
    other = view(Cluster, 0) if cluster else run.residents
    while other:
        if not other.is_surely_stuck:
            other.stuck_at = -1
            cluster = cluster if cluster else other
        other = other.next
    return cluster


@native
def _choose_at_random(run: Run) -> Cluster:
    """For a seeded schedule, so that a flag can be seen in each of its states. May be null."""
    if (
        run.resident_count < INTERLEAVED_CLUSTERS
        and run.started + run.cancelled < run.cluster_count
    ):
        admit(run)
    cluster = run.residents
    for _ in range(_random(run, run.resident_count)):
        cluster = cluster.next
    return view(Cluster, 0) if cluster.stuck_at == run.changes else cluster


@native
def advance(run: Run, steps: int) -> int:
    """Runs for about `steps`, so that Python can show progress and see Ctrl-C."""
    access, deadline = run.access, run.steps + steps
    cluster = view(Cluster, 0)
    while run.steps < deadline:
        if not cluster:
            cluster = _choose(run)
        if not cluster:
            if not run.residents:
                return FINISHED
            return STALLED if run.started + run.cancelled == run.cluster_count else CROWDED
        before = run.steps
        goes_on = _run_round(cluster)
        if cluster.timeline.is_full:
            return OUT_OF_SLOTS
        if access.wants_replay:
            return REPLAY
        if not goes_on:
            return STOPPED
        if access.records.count == access.records.capacity:
            return OUT_OF_RECORDS
        if run.arena.total > run.arena.most:
            return TOO_LARGE
        if access.records.young_count > run.sweep_at:
            _sweep_records(run)
        if access.fresh_writes != run.fresh_writes_seen:
            run.fresh_writes_seen, run.steps_at_progress = access.fresh_writes, run.steps
        if not cluster.live_warps:
            retire_cluster(run, cluster)
            cluster = view(Cluster, 0)
        elif run.steps - run.steps_at_progress > run.max_steps:
            run.stopped_warp = warp_at(cluster, 0)
            return ENDLESS
        elif _is_stuck(cluster, run.steps != before):
            if cluster.is_surely_stuck and not cluster.polls_global:
                run.stopped_warp = warp_at(cluster, 0)
                return STALLED
            cluster.stuck_at = run.changes if cluster.polls_global else -1
            cluster = view(Cluster, 0)
        elif run.seed and run.program.has_flags:
            cluster = _choose_at_random(run)
    return RUNNING
