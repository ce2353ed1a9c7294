"""Commit groups: each lane's latest commit times, so that a wait can tell what it covers."""

from fencepost.machine.op import LANES
from fencepost.native.arena import Arena, allocate, reserve
from fencepost.native.function import inline, native
from fencepost.native.memory import I32s, Struct, sizeof, view

DEPTH = 64


class Groups(Struct):
    counts: I32s
    times: I32s


@native
def commit(groups: Groups, arena: Arena, lanes: int, time: int) -> Groups:
    """`groups` may be null, before the first commit."""
    if not groups:
        groups = view(Groups, reserve(arena, sizeof(Groups)))
        groups.counts = view(I32s, allocate(arena, 4 * LANES))
        groups.times = view(I32s, reserve(arena, 4 * LANES * DEPTH))
    counts, times = groups.counts, groups.times
    for lane in range(LANES):
        if lanes >> lane & 1:
            times[(counts[lane] & (DEPTH - 1)) * LANES + lane] = time
            counts[lane] += 1
    return groups


@inline
def covered(groups: Groups, lane: int, newest: int) -> int:
    """The commit time of the last group that is not among the `newest`, or 0."""
    if not groups or groups.counts[lane] <= newest:
        return 0
    return groups.times[((groups.counts[lane] - 1 - newest) & (DEPTH - 1)) * LANES + lane]
