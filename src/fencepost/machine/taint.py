"""Follows loaded values through registers, lane by lane, to see which of them have an effect."""

from collections.abc import Sequence

from fencepost.machine.op import ALL_LANES, LANES, NEXT, Op
from fencepost.machine.state import Warp
from fencepost.native.arena import allocate
from fencepost.native.function import native
from fencepost.native.memory import I32s, U32s, view

# A lane's taint has a bit for each load, and above those a bit for its value from another lane.
MAX_LOADS = 16


class Spread(Op):
    used: U32s  # by load and warp of the CTA, the lanes whose value had an effect
    spans: U32s  # by load, the bits in which a lane's number may differ from its source's
    register_count: int
    sources: I32s
    source_count: int
    results: I32s
    result_count: int
    has_effect: bool
    span: int  # the same for this instruction alone
    seed: int


@native
def _within(span: int, lane: int) -> int:
    """The lanes whose numbers differ from this one's only in the bits of `span`."""
    lanes = 1 << (lane & ~span)
    for distance in (1, 2, 4, 8, 16):
        lanes |= lanes << (span & distance)
    return lanes


@native
def _spread(warp: Warp, op: Spread, lanes: int) -> int:
    if not warp.taints:
        warp.taints = view(U32s, allocate(warp.cluster.arena, 4 * LANES * op.register_count))
    taints, merged, anywhere = warp.taints, warp.run.addresses, 0
    for lane in range(LANES):
        merged[lane] = 0
        for source in range(op.source_count if lanes >> lane & 1 else 0):
            merged[lane] |= taints[op.sources[source] * LANES + lane]
        anywhere |= merged[lane]
    crossed = anywhere << MAX_LOADS | anywhere & -1 << MAX_LOADS
    for load in range(MAX_LOADS if op.span else 0):
        op.spans[load] |= op.span if crossed >> MAX_LOADS + load & 1 else 0
    for lane in range(LANES):
        if not lanes >> lane & 1:
            continue
        taint = crossed if op.span else merged[lane]
        for load in range(MAX_LOADS if op.has_effect and taint else 0):
            users = (taint >> load & 1) << lane
            if taint >> MAX_LOADS + load & 1:
                users = _within(op.spans[load], lane)
            op.used[load * LANES + warp.index] |= users
        for result in range(op.result_count):
            taints[op.results[result] * LANES + lane] = op.seed if op.has_effect else taint
    return NEXT


class Taints:
    """Of up to MAX_LOADS sites. An instruction set puts `spread_op`s among its own ops."""

    def __init__(self, sites: Sequence[int], register_count: int) -> None:
        self.sites, self._register_count = sites, register_count
        self.used, self._spans = U32s([0] * MAX_LOADS * LANES), U32s([0] * MAX_LOADS)

    def unused_lanes(self, site: int) -> list[int]:
        """By warp of the CTA."""
        used = self.used + self.sites.index(site) * LANES
        return [ALL_LANES & ~lanes for lanes in used.first(LANES)]

    def seed_of(self, site: int) -> int:
        return 1 << self.sites.index(site) if site in self.sites else 0

    def spread_op(self, sources: list[int], results: list[int]) -> Spread:
        return Spread(
            run=_spread.address,
            used=self.used,
            spans=self._spans,
            register_count=self._register_count,
            sources=I32s(sources),
            source_count=len(sources),
            results=I32s(results),
            result_count=len(results),
        )
