"""Groups copies into the stages of a pipeline and its slots, and finds how many overlap."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fencepost.analysis.profile.history import History, Work
from fencepost.analysis.profile.model import Pipeline
from fencepost.machine.control_flow import reachable

# Bounds the search for the landing that a stage's start has to follow.
MAX_IN_FLIGHT = 256

Item = TypeVar("Item", bound=Hashable)
Roles = dict[int, tuple[int, ...]]


@dataclass(frozen=True)
class Slot:
    """Ranges of shared memory that are always filled together."""

    start: int
    size: int
    fills: list[list[Work]]


def _linked(links: Sequence[tuple[Item, Hashable]]) -> list[list[Item]]:
    """Groups items that share a key, directly or through others, in the order of `links`."""
    items = list(dict.fromkeys(item for item, _ in links))
    nodes: dict[Hashable, int] = {item: number for number, item in enumerate(items)}
    edges = [(nodes[item], nodes.setdefault(key, len(nodes))) for item, key in links]
    neighbours: list[list[int]] = [[] for _ in nodes]
    for item, key in edges:
        neighbours[item].append(key)
        neighbours[key].append(item)
    groups, seen = [], set[int]()
    for number in range(len(items)):
        if number not in seen:
            seen |= (members := reachable(neighbours, [number]))
            groups.append([items[member] for member in sorted(members) if member < len(items)])
    return groups


def find_stages(history: History, role_of: Roles) -> list[list[Work]]:
    """Two copies are of one stage if one wait lands both, or a warp first reads both at once.

    Warps that run the same code and copy for themselves are taken to go in step.
    """
    fills = [work for work in history.works.values() if work.event.size]
    links: list[tuple[Work, Hashable]] = [(f, f.landing.event if f.landing else f) for f in fills]
    first_reads: dict[tuple[Work, int], int] = {}
    for read in history.reads:
        first_reads.setdefault((read.fill, read.event.warp), read.waits)
    landings: defaultdict[Hashable, dict[Hashable, int]] = defaultdict(dict)
    for (fill, warp), waits in first_reads.items():
        # A reader that waited ahead goes on to the same instruction's next copy without a wait.
        seen = landings[warp, waits, fill.event.warp, fill.event.site]
        turn = waits, seen.setdefault(fill.landing, len(seen))
        links.append((fill, (warp, turn)))
        if fill.event.warp in (role := role_of.get(warp, ())):
            links.append((fill, (role, turn)))
    were_read = {fill for fill, _ in first_reads}
    return [stage for stage in _linked(links) if were_read.intersection(stage)]


def main_ring(stages: list[list[Work]], history: History, role_of: Roles) -> list[list[Work]]:
    """Stages are of one ring if one role fills them or one instruction reads them."""
    numbers = {fill: number for number, stage in enumerate(stages) for fill in stage}
    links: list[tuple[int, Hashable]] = [
        (number, role_of[fill.event.warp])
        for fill, number in numbers.items()
        if fill.event.warp in role_of
    ]
    links += [(numbers[read.fill], ("read", read.event.site)) for read in history.reads]
    rings = [[stages[number] for number in sorted(ring)] for ring in _linked(links)]
    return max(rings, key=lambda ring: sum(f.event.size for s in ring for f in s), default=[])


def find_slots(stages: list[list[Work]]) -> list[Slot]:
    ranges: defaultdict[tuple[int, int], dict[int, list[Work]]] = defaultdict(dict)
    for number, stage in enumerate(stages):
        for fill in stage:
            ranges[fill.event.a, fill.event.b].setdefault(number, []).append(fill)
    alike: defaultdict[tuple[int, ...], list[tuple[int, int]]] = defaultdict(list)
    for extent, by_stage in sorted(ranges.items()):
        alike[tuple(by_stage)].append(extent)
    return [
        Slot(
            extents[0][0],
            sum(ranges[extent][numbers[0]][0].event.size for extent in extents),
            [[fill for extent in extents for fill in ranges[extent][n]] for n in numbers],
        )
        for numbers, extents in sorted(alike.items())
    ]


def describe_pipeline(stages: list[list[Work]]) -> Pipeline | None:
    """Stages can be in flight together unless one starts only after another has landed.

    That follows from the signals and waits alone, so neither schedule nor latency plays a part.
    """
    landed = [
        (min(landings), stage)
        for stage in stages
        if (landings := [fill.landing for fill in stage if fill.landing])
    ]
    if not landed:
        return None
    landed.sort(key=lambda pair: pair[0])
    events, warps = np.array([landing for landing, _ in landed]).T
    oldest, depths = 0, np.zeros(len(landed), np.int64)
    for number, (_, stage) in enumerate(landed):
        knows = np.maximum.reduce([fill.knows for fill in stage])
        oldest = max(oldest, number + 1 - MAX_IN_FLIGHT)
        before = np.flatnonzero(knows[warps[oldest:number]] >= events[oldest:number])
        oldest += int(before.max(initial=-1)) + 1
        depths[oldest : number + 1] += 1
    frequencies = Counter(depths.tolist())
    usual = max(frequencies, key=lambda depth: (frequencies[depth], depth))
    return Pipeline(len(stages), len(find_slots(stages)), usual)
