"""Finds loops in the instructions that a warp executed, and the trip that each makes most often."""

import itertools
from collections import Counter
from collections.abc import Iterator

import numpy as np

from fencepost.analysis.profile.model import Loop
from fencepost.analysis.profile.trace import Integers, Trace
from fencepost.machine.control_flow import LoopEnd, lay_out


def find_loops(trace: Trace) -> list[Loop]:
    return [loop for warps in trace.roles for loop in _loops_of(trace, warps)]


def _successors(trace: Trace, stream: Integers) -> list[list[int]]:
    """Node 0 is the start, and the others are sites plus 1."""
    nodes, count = np.concatenate([[0], stream + 1]), len(trace.classes) + 1
    successors: list[list[int]] = [[] for _ in range(count)]
    for edge in np.unique(nodes[:-1] * count + nodes[1:]).tolist():
        source, target = divmod(edge, count)
        # Diverged lanes that take turns go back too, but not from a branch.
        if target > source or trace.classes[source - 1] == "branch":
            successors[source].append(target)
    return successors


def _loops_of(trace: Trace, warps: tuple[int, ...]) -> Iterator[Loop]:
    stream = trace.streams[warps[0]]
    layout = lay_out(_successors(trace, stream))
    places = {item: index for index, item in enumerate(layout.order)}
    enclosing_ends: list[int] = []
    for header in sorted(layout.back_edges, key=places.__getitem__):
        start, end = places[header], places[LoopEnd(header)]
        body = [node - 1 for node in layout.order[start:end] if isinstance(node, int)]
        trips = _trips(stream, body)
        if len(trips) == trips.total():  # no trip repeats, so none is steady
            continue
        steady = max(trips, key=lambda trip: (trips[trip], len(trip)))
        trip = np.frombuffer(steady, np.int64)
        classes = [trace.classes[site] for site in trip.tolist()]
        enclosing_ends = [*(other for other in enclosing_ends if other > end), end]
        yield Loop(
            trace.kernel.site(max(layout.back_edges[header]) - 1),
            warps,
            depth=len(enclosing_ends) - 1,
            trips=trips.total(),
            steady_trips=trips[steady],
            instructions=trace.mix(trip),
            before_first_mma=trace.mix(trip[: classes.index("mma")]) if "mma" in classes else None,
        )


def _trips(stream: Integers, body: list[int]) -> Counter[bytes]:
    """Each runs from the header, which is first in `body`, to the next or out of the loop.

    A pass that leaves before it is half as long as any whole trip only tested for the end.
    """
    inside = np.flatnonzero(np.isin(stream, body))
    passes = np.split(inside, np.flatnonzero(stream[inside] == body[0]))[1:]
    whole = (len(this) for this, after in itertools.pairwise(passes) if after[0] == this[-1] + 1)
    shortest = min(whole, default=0)
    return Counter(stream[each].tobytes() for each in passes if 2 * len(each) > shortest)
