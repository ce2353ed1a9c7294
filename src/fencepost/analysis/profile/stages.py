"""Groups copies into the stages of a pipeline and its slots, and finds how many overlap."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from fencepost.analysis.profile.history import History, Work
from fencepost.analysis.profile.model import Pipeline
from fencepost.machine.control_flow import reachable

# Bounds the search for the landing that a stage's start has to follow.
MAX_IN_FLIGHT = 256


@dataclass(frozen=True)
class Slot:
    """Ranges of shared memory that are always filled together."""

    start: int
    size: int
    fills: list[list[Work]]


def find_stages(history: History, roles: list[tuple[int, ...]]) -> list[list[Work]]:
    """Two copies are of one stage if one wait lands both, or a warp first reads both at once.

    Warps that run the same code and copy for themselves are taken to go in step.
    """
    role_of = {warp: role for role in roles for warp in role}
    fills = [work for work in history.works.values() if work.event.size]
    nodes: dict[Hashable, int] = {fill: number for number, fill in enumerate(fills)}
    links: list[tuple[Work, Hashable]] = [(f, f.landing.event) for f in fills if f.landing]
    first_reads = {(read.fill, read.event.warp): read.waits for read in reversed(history.reads)}
    for (fill, warp), waits in first_reads.items():
        links.append((fill, (warp, waits)))
        if fill.event.warp in (role := role_of.get(warp, ())):
            links.append((fill, (role, waits)))
    for _, key in links:
        nodes.setdefault(key, len(nodes))
    neighbours: list[list[int]] = [[] for _ in nodes]
    for fill, key in links:
        neighbours[nodes[fill]].append(nodes[key])
        neighbours[nodes[key]].append(nodes[fill])
    stages, seen = [], set[int]()
    for number in sorted({nodes[fill] for fill, _ in first_reads}):
        if number not in seen:
            seen |= (members := reachable(neighbours, [number]))
            stages.append([fills[member] for member in sorted(members) if member < len(fills)])
    return stages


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


def describe_pipeline(stages: list[list[Work]], slots: list[Slot]) -> Pipeline | None:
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
    return Pipeline(len(stages), len(slots), usual)
