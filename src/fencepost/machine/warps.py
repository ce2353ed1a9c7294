"""Runs one warp. Diverged lanes go lowest rank first, and merge when they reach the same op."""

from fencepost.machine.op import BLOCKED, EXIT, GATHER, JUMP, NEXT, STOP, Op
from fencepost.machine.state import Path, Warp
from fencepost.native.function import inline, native
from fencepost.native.memory import view
from fencepost.native.primitives import call

NO_RANK = 1 << 62
_LOOPED = -1


@inline
def polled(warp: Warp, site: int, place: int, value: int) -> None:
    """Notes a read of something that another thread may change."""
    warp.poll_site = site
    warp.polls = (warp.polls ^ place) * 0x100000001B3 + value | 1


@inline
def _split(warp: Warp, op: Op, lanes: int) -> None:
    path = warp.paths[warp.path_count]
    path.op, path.lanes = op, lanes
    warp.path_count += 1


@inline
def completes(op: Op, status: int) -> bool:
    """Whether an op that returned `status` was the end of its instruction."""
    return op.next.site != op.site if status == NEXT else status in (JUMP, EXIT)


@native
def _run_path(warp: Warp, path: Path, limit: int, deadline: int) -> int:
    """Runs up to rank `limit`, or to something that the caller must decide."""
    run, registers, observer = warp.run, warp.registers, warp.run.access.observer
    op, lanes, ran, steps = path.op, path.lanes, run.ran, 0
    status = guarded = NEXT
    while op.rank < limit and status == NEXT:
        guarded = lanes & (registers[op.guard] ^ op.guard_flip)
        if observer:
            status = call(observer.on_op, warp, op, guarded)
        elif guarded:
            status = call(op.run, warp, op, guarded)
            ran[op.site] = ran[op.site] + 2 * completes(op, status) | 1
        if status == NEXT:
            op = op.next
            steps += 1
            continue
        if guarded != lanes:
            _split(warp, op.next, lanes & ~guarded)
            path.lanes = guarded
        if status in (JUMP, EXIT):
            steps += 1
        if status == JUMP:
            if op.target.rank <= op.rank and (warp.polls or run.steps + steps >= deadline):
                status, warp.loop = _LOOPED, op
            elif guarded == lanes:
                status = NEXT
            op = op.target
    path.op = op
    run.steps += steps
    return status


@native
def _tidy(warp: Warp) -> int:
    """Merges paths that have met, and drops empty ones. Returns the lanes that merged."""
    merged, kept = 0, 0
    for index in range(warp.path_count):
        op, lanes = warp.paths[index].op, warp.paths[index].lanes
        for earlier in range(kept):
            path = warp.paths[earlier]
            if lanes and path.op.address == op.address:
                path.lanes |= lanes
                merged, lanes = merged | path.lanes, 0
        if lanes:
            warp.paths[kept].op, warp.paths[kept].lanes = op, lanes
            kept += 1
    warp.path_count = kept
    return merged


@native
def run_warp(warp: Warp, steps: int) -> bool:
    """Gives the warp a turn of about `steps`. Returns whether the launch can go on."""
    run, cluster = warp.run, warp.cluster
    deadline = run.steps + steps
    resting = 0
    while True:
        path, limit = view(Path, 0), NO_RANK
        for index in range(warp.path_count):
            other = warp.paths[index]
            if not other.lanes & resting and (not path or other.op.rank < path.op.rank):
                path = other
        if not path:
            return True
        for index in range(warp.path_count):
            if warp.paths[index].op.rank > path.op.rank:
                limit = min(limit, warp.paths[index].op.rank)
        status = _run_path(warp, path, limit, deadline)
        if status == STOP:
            run.stopped_warp, run.stopped_op = warp, path.op
            return False
        gives_way = status == BLOCKED
        if status == _LOOPED:
            is_spinning = warp.polls != 0 and warp.polls == warp.last_polls
            cluster.has_spun |= is_spinning
            gives_way = is_spinning or run.steps >= deadline
            warp.last_polls, warp.polls = warp.polls or warp.last_polls, 0
        if gives_way or status == GATHER:
            resting |= path.lanes
        elif status == EXIT:
            path.lanes = resting = 0
        if warp.path_count > 1 or status == EXIT:
            resting &= ~_tidy(warp)
        if gives_way and not cluster.interleaves_lanes:
            return True
