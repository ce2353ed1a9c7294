"""Draws a history as lanes: one for each warp role, engine and slot of the first CTA."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fencepost.analysis.profile.history import History, Read, Signal, Work
from fencepost.analysis.profile.model import (
    PROMINENT,
    Arrow,
    Class,
    Lane,
    Point,
    Span,
    Terms,
    Timeline,
)
from fencepost.analysis.profile.stages import Slot
from fencepost.analysis.profile.trace import Trace
from fencepost.analysis.profile.vendor import COPIES_IN, COPIES_OUT, FEEDS_TENSOR_CORE
from fencepost.findings.model import Finding, Site
from fencepost.ordering.facts import NO_SITE

MAX_SPANS = 5000
MAX_SLOTS = 16
STUCK_STEPS = 12
_ENGINES = {COPIES_IN: "copies in", FEEDS_TENSOR_CORE: "tensor core", COPIES_OUT: "copies out"}


def numbered(noun: str, numbers: Sequence[int]) -> str:
    """Such as `warps 0-3, 8`."""
    runs = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    ranges = [[number for _, number in run] for _, run in runs]
    listed = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in ranges)
    return f"{noun}{'s' * (len(numbers) > 1)} {listed}"


def spelled_out(mix: Counter[Class]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in mix.most_common())


def _end(works: Sequence[Work]) -> int:
    return max(work.known_end for work in works)


class Painter:
    def __init__(self, trace: Trace, history: History, terms: Terms) -> None:
        self.trace, self.history, self.terms, self.site = trace, history, terms, trace.kernel.site
        self.lanes: list[Lane] = []
        self.warp_lanes: dict[int, int] = {}
        self.engine_lanes: dict[int, int] = {}
        ends = (history.time_at(warp, len(stream)) for warp, stream in enumerate(trace.streams))
        self.end = max(ends) + STUCK_STEPS * bool(trace.held_at)

    def paint(self, slots: list[Slot], findings: Sequence[Finding]) -> Timeline:
        for warps in self.trace.roles:
            self._add_role(warps)
        self._add_peers(findings)
        for use, name in _ENGINES.items():
            self._add_engine(use, name)
        self._add_slots(sorted(slots, key=lambda slot: -len(slot.fills))[:MAX_SLOTS])
        spans = [span for lane in self.lanes for span in lane.spans]
        starts = sorted(span.start for span in spans)
        is_long = len(spans) > MAX_SPANS
        end = starts[MAX_SPANS] if is_long else max([self.end, *(span.end for span in spans)])
        lanes = [
            replace(
                lane, spans=[replace(s, end=min(s.end, end)) for s in lane.spans if s.start < end]
            )
            for lane in self.lanes
        ]
        arrows = [arrow for warps in self.trace.roles for arrow in self._arrows(warps[0], end)]
        is_crowded = len(arrows) > MAX_SPANS or len(slots) > MAX_SLOTS
        return Timeline(
            lanes,
            sorted(arrows, key=lambda arrow: arrow.end.time)[:MAX_SPANS],
            {each: [self._mark(each, site, end) for site in each.sites] for each in findings},
            steps=max(end, 1),
            is_cut_short=is_long or is_crowded or not self.trace.is_complete,
        )

    def _add_role(self, warps: tuple[int, ...]) -> None:
        self.warp_lanes |= dict.fromkeys(warps, len(self.lanes))
        mix = self.trace.mix(self.trace.streams[warps[0]])
        most = max(mix[name] for name in PROMINENT)
        does = ", ".join(name for name in PROMINENT if 8 * mix[name] > most)
        spans = list(self._warp_spans(warps[0]))
        self.lanes.append(Lane(numbered(self.terms.warp, warps), "warps", does, spans))

    def _warp_spans(self, warp: int) -> Iterator[Span]:
        stream, stops = self.trace.streams[warp], self.history.stops[warp]
        ends = [*(stop.position for stop in stops[1:]), len(stream)]
        for stop, position in zip(stops, ends, strict=True):
            if stop.cause and stop.left > stop.reached:
                cause = self.trace.kernel.instructions[stop.cause.event.site].mnemonic
                yield Span(stop.reached, stop.left, "wait", self.site(stop.site), f"for {cause}")
            if (end := self.history.time_after(warp, stop, position)) > stop.left:
                sites = stream[stop.position : position]
                mix = self.trace.mix(sites)
                kind: Class = next((name for name in PROMINENT if name in mix), "alu")
                site = next((int(s) for s in sites if self.trace.classes[s] == kind), int(sites[0]))
                yield Span(stop.left, end, kind, self.site(site), spelled_out(mix))
        if warp in self.trace.held_at:
            start = self.history.time_at(warp, len(stream))
            yield Span(start, self.end, "stuck", self.site(self.trace.held_at[warp]))

    def _add_peers(self, findings: Sequence[Finding]) -> None:
        peers = range(self.trace.warps_per_cta, len(self.trace.streams))
        causes = (stop.cause for warps in self.trace.roles for stop in self.history.stops[warps[0]])
        self.warp_lanes |= dict.fromkeys(peers, len(self.lanes))
        if peers and (findings or any(cause and cause.event.warp in peers for cause in causes)):
            self.lanes.append(Lane(f"other {self.terms.cta}s", "warps", "their signals only", []))

    def _add_engine(self, use: int, name: str) -> None:
        """A role's operations that land at one time make one span."""
        batches: defaultdict[tuple[int, int], list[Work]] = defaultdict(list)
        for work in self.history.works.values():
            if self.trace.uses[work.event.site] == use:
                batches[self.warp_lanes[work.event.warp], work.known_end].append(work)
        if not batches:
            return
        kind: Class = "mma" if use == FEEDS_TENSOR_CORE else "copy"
        spans = []
        for works in batches.values():
            size = sum(work.event.size for work in works)
            detail = f"{len(works):,} issued" + (f", {size:,} bytes" if size else "")
            start = min(work.start for work in works)
            spans.append(Span(start, _end(works), kind, self.site(works[0].event.site), detail))
        spans.sort(key=lambda span: span.start)
        self.engine_lanes[use] = len(self.lanes)
        self.lanes.append(Lane(name, "engine", "from issue to first wait", spans))

    def _add_slots(self, slots: list[Slot]) -> None:
        reads: defaultdict[Work, list[Read]] = defaultdict(list)
        for read in self.history.reads:
            reads[read.fill].append(read)
        readers = {work.event.place: work for work in self.history.works.values()}

        def end_of(read: Read) -> int:
            work = readers.get(read.event.place)
            return work.known_end if work else read.time + 1

        for number, slot in enumerate(sorted(slots, key=lambda slot: slot.start)):
            spans = []
            for lap, fills in enumerate(slot.fills):
                start, site = min(fill.start for fill in fills), self.site(fills[0].event.site)
                spans.append(Span(start, _end(fills), "filling", site, f"fill {lap}"))
                if uses := [read for fill in fills for read in reads[fill]]:
                    start, end = min(read.time for read in uses), max(map(end_of, uses))
                    site = self.site(uses[0].event.site)
                    spans.append(Span(start, end, "in use", site, f"fill {lap}"))
            detail = f"{slot.size:,} B at {slot.start:,}"
            self.lanes.append(Lane(f"slot {number}", "slot", detail, spans))

    def _origin(self, signal: Signal, seen_at: int) -> Point:
        if signal.work:
            lane = self.engine_lanes[self.trace.uses[signal.work.event.site]]
            return Point(lane, min(signal.work.known_end, seen_at))
        return Point(self.warp_lanes[signal.event.warp], signal.time)

    def _arrows(self, warp: int, end: int) -> Iterator[Arrow]:
        lane = self.warp_lanes[warp]
        for stop in self.history.stops[warp]:
            if not stop.cause or stop.left >= end:
                continue
            if (origin := self._origin(stop.cause, stop.left)).lane != lane:
                sites = self.site(stop.cause.event.site), self.site(stop.site)
                yield Arrow(origin, Point(lane, stop.left), *sites, stop.left > stop.reached)

    def _sites_of(self, *sites: Site) -> list[int]:
        lines = {line for site in sites for line in (site.asm_line, *site.other_asm_lines)}
        return [number for number, line in enumerate(self.trace.kernel.lines) if line in lines]

    def _mark(self, finding: Finding, site: Site, end: int) -> Point | None:
        places = self._occurrences(finding, self._sites_of(site))
        points = (Point(self.warp_lanes[at[0]], self.history.time_at(*at)) for at in places)
        point = next(points, None)
        return point if point and point.time <= end else None

    def _occurrences(self, finding: Finding, sites: list[int]) -> Iterator[tuple[int, int]]:
        """Warps and positions at which one of `sites` ran, the likeliest culprit first."""
        trace = self.trace
        involved = {NO_SITE, *self._sites_of(*finding.sites)}
        for fact in (fact for fact in self.history.facts if {fact.site, fact.size} <= involved):
            if fact.site in sites:
                yield fact.place
            for event in (work.event for work in self.history.works.values()):
                if event.site in sites and (event.slot, event.time) == (fact.slot, fact.time):
                    yield event.place
            if fact.a >= 0:
                yield from self._latest(fact.a, fact.b + 1, sites)
        for warp, site in trace.held_at.items():
            if site in sites:
                yield warp, len(trace.streams[warp])
        for warp, stream in enumerate(trace.streams):
            yield from self._latest(warp, len(stream), sites)

    def _latest(self, warp: int, end: int, sites: list[int]) -> Iterator[tuple[int, int]]:
        positions = np.flatnonzero(np.isin(self.trace.streams[warp][:end], sites))
        return ((warp, position) for position in positions[-1:].tolist())
