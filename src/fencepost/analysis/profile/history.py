"""Puts a trace in logical time, and finds the wait at which each asynchronous operation lands.

Every warp starts at step 0 and goes on as early as its waits allow. The steps order things and
measure nothing. They are spaced for a picture: a stretch between two synchronizations grows with
the logarithm of its instructions, and faster with those that move data or multiply matrices.
"""

import bisect
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fencepost.analysis.profile.model import PROMINENT
from fencepost.analysis.profile.observer import FACT, READ, WORK
from fencepost.analysis.profile.trace import Event, Integers, Trace
from fencepost.ordering.trail import COMPLETION, RETIRE, WAIT

ASYNC_STEPS = 12
_ANY_WARP = -1


class Landing(NamedTuple):
    """The first wait that saw some work end."""

    event: int
    warp: int


@dataclass(eq=False)
class Work:
    event: Event
    start: int
    knows: Integers
    """By warp, the event of its latest landing that comes before this starts."""
    end: int
    landing: Landing | None = None
    seen_at: list[int] = field(default_factory=list)

    @property
    def known_end(self) -> int:
        """Work counts as under way until a wait has seen it end."""
        return min(self.seen_at, default=self.end)


class Read(NamedTuple):
    event: Event
    fill: Work
    time: int
    waits: int
    """How many barriers and copies its warp had waited for."""


class Signal(NamedTuple):
    time: int
    event: Event
    work: Work | None
    """Whose end it reports, if it is asynchronous."""


class Stop(NamedTuple):
    """A warp at a signal or a wait."""

    position: int
    site: int
    reached: int
    left: int
    cause: Signal | None
    """Of a wait: the last signal that it needed."""


@dataclass
class _Phase:
    knows: Integers
    last: Signal
    works: list[Work] = field(default_factory=list)


class History:
    def __init__(self, trace: Trace) -> None:
        warps = len(trace.streams)
        self.stops = [[Stop(0, 0, 0, 0, None)] for _ in range(warps)]
        self.works: dict[int, Work] = {}
        self.reads: list[Read] = []
        self.facts: list[Event] = []
        is_prominent = np.isin(trace.classes, PROMINENT)
        self._prominent = [np.cumsum(np.append(0, is_prominent[each])) for each in trace.streams]
        self._knows = [np.zeros(warps, np.int64)] * warps
        self._waits = [0] * warps
        self._queues: defaultdict[int, list[Work]] = defaultdict(list)
        self._covered: defaultdict[tuple[int, int], int] = defaultdict(int)
        self._phases: dict[tuple[int, int], _Phase] = {}
        for number, event in trace.events.items():
            self._replay(number, event)
        following: dict[int, Work] = {}
        for work in reversed(self.works.values()):  # a queue finishes in order
            if (later := following.get(work.event.slot)) and later.seen_at:
                work.seen_at.append(max(later.known_end, work.end))
            following[work.event.slot] = work

    def time_at(self, warp: int, position: int) -> int:
        stops = self.stops[warp]
        stop = stops[bisect.bisect(stops, position, key=lambda stop: stop.position) - 1]
        return self.time_after(warp, stop, position)

    def time_after(self, warp: int, stop: Stop, position: int) -> int:
        prominent = int(self._prominent[warp][position] - self._prominent[warp][stop.position])
        return stop.left + (position - stop.position).bit_length() // 2 + 2 * prominent.bit_length()

    def _replay(self, number: int, event: Event) -> None:
        now = self.time_after(event.warp, self.stops[event.warp][-1], event.position)
        if event.kind == WORK:
            work = self.works[number] = Work(event, now, self._knows[event.warp], now + ASYNC_STEPS)
            self._queues[event.slot].append(work)
        elif event.kind == READ:
            self.reads.append(Read(event, self.works[event.a], now, self._waits[event.warp]))
        elif event.kind == FACT:
            self.facts.append(event)
        elif event.kind == WAIT:
            self._wait(number, event, now)
        elif event.kind == RETIRE:
            self._retire(number, event, now)
        else:
            self._signal(event, now)

    def _stop(self, event: Event, now: int, cause: Signal | None = None) -> int:
        left = max(now, cause.time) if cause else now
        self.stops[event.warp].append(Stop(event.position, event.site, now, left, cause))
        return left

    def _new_to(self, warp: int, slot: int, time: float) -> list[Work]:
        """The work of a queue, up to `time`, that the warp has not yet waited for or reported."""
        queue, first = self._queues[slot], self._covered[warp, slot]
        end = bisect.bisect(queue, time, first, key=lambda work: work.event.time)
        self._covered[warp, slot] = end
        return queue[first:end]

    def _ended_by(self, signal: Event) -> list[Work]:
        slot = signal.slot
        if signal.kind != COMPLETION:
            latest = next(reversed(self.works.values()), None)
            if not latest or latest.event.place != signal.place:
                return []
            slot = latest.event.slot  # a copy that arrives on a barrier as it ends
        # A second commit reports the same products again.
        products = [work for work in self._queues[slot][-1:] if not work.event.size]
        return self._new_to(_ANY_WARP, slot, math.inf) or products

    def _signal(self, event: Event, now: int) -> None:
        self._stop(event, now)
        works = self._ended_by(event)
        signal = (
            Signal(max(now, works[-1].end), event, works[-1]) if works else Signal(now, event, None)
        )
        knows = self._knows[event.warp]
        phase = self._phases.setdefault((event.a, event.b), _Phase(knows, signal))
        phase.knows = np.maximum(phase.knows, knows)
        phase.last = signal if signal.time >= phase.last.time else phase.last
        phase.works += works

    def _wait(self, number: int, event: Event, now: int) -> None:
        self._waits[event.warp] += 1
        if phase := self._phases.get((event.a, event.b)):
            self._knows[event.warp] = np.maximum(self._knows[event.warp], phase.knows)
            self._land(phase.works, Landing(number, event.warp), self._stop(event, now, phase.last))

    def _retire(self, number: int, event: Event, now: int) -> None:
        if done := self._new_to(event.warp, event.slot, event.time):
            self._waits[event.warp] += any(work.event.size for work in done)
            left = self._stop(event, now, Signal(done[-1].end, done[-1].event, done[-1]))
            self._land(done, Landing(number, event.warp), left)

    def _land(self, works: list[Work], landing: Landing, time: int) -> None:
        for work in works:
            work.landing = work.landing or landing
            work.seen_at.append(time)
        if works:
            knows = self._knows[landing.warp] = self._knows[landing.warp].copy()
            knows[landing.warp] = landing.event
