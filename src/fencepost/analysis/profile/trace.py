"""Runs a launch under the observer, and turns what it kept into Python's terms."""

import functools
import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fencepost.analysis.profile import observer
from fencepost.analysis.profile.model import PROMINENT, Class, Counts
from fencepost.analysis.profile.observer import Counters, Entry, Watch
from fencepost.analysis.profile.vendor import MAY_SUSPEND, PLAIN, Vendor
from fencepost.engine.attempts import Attempts
from fencepost.machine.op import LANES
from fencepost.machine.scheduler import FINISHED, STALLED
from fencepost.native.memory import Array, I32s, I64s, U8s, view
from fencepost.verdicts.subject import Subject

MAX_INSTRUCTIONS = 1 << 21
MAX_EVENTS = 1 << 17

Integers = NDArray[np.int64]


class Event(NamedTuple):
    kind: int
    warp: int
    """In its cluster."""
    position: int
    """In the warp's stream."""
    site: int
    slot: int
    time: int
    a: int
    """With `b`: a step's channel and generation; a copy's range of shared memory; the event that
    a READ reads; a FACT's earlier warp, and how far that had come."""
    b: int
    size: int
    """A copy's bytes; a FACT's earlier site."""

    @property
    def place(self) -> tuple[int, int]:
        return self.warp, self.position


@dataclass(frozen=True)
class Trace:
    kernel: Subject[Any]
    classes: list[Class]
    uses: list[int]
    counts: list[Counts]
    """These three are by site. The rest is of the first cluster."""
    streams: list[Integers]
    """By warp, the sites that it executed."""
    events: dict[int, Event]
    held_at: dict[int, int]
    """The sites at which warps were left blocked."""
    warps_per_cta: int
    is_complete: bool
    has_finished: bool
    """The launch has, as opposed to stopping at a fault or a limit."""

    def mix(self, sites: Integers) -> Counter[Class]:
        return Counter(self.classes[site] for site in sites.tolist())

    @functools.cached_property
    def roles(self) -> list[tuple[int, ...]]:
        """The first CTA's warps, grouped by the code that they ran.

        Where they loop, what they did once without moving data, such as setting up, is ignored.
        """
        is_prominent = np.isin(self.classes, PROMINENT)
        roles: dict[Hashable, list[int]] = {}
        for warp, stream in enumerate(self.streams[: self.warps_per_cta]):
            sites, counts = np.unique(stream, return_counts=True)
            telling = sites[(counts > 1) | is_prominent[sites]] if any(counts > 1) else sites
            roles.setdefault((telling.tobytes(), self.held_at.get(warp)), []).append(warp)
        return [tuple(warps) for warps in roles.values()]


class _Recorder:
    """An execution that starts again gets fresh memory, which costs nothing until it is touched."""

    def __init__(self, attempts: Attempts, vendor: Vendor, uses: list[int]) -> None:
        launch, self.vendor, self.uses = attempts.launch, vendor, uses
        self.warps_per_cta = -(-math.prod(launch.block) // LANES)
        self.warps = self.warps_per_cta * math.prod(launch.cluster)
        self.shared_bytes = attempts.kernel.static_shared_bytes + launch.shared_bytes

    def new_watch(self) -> Watch:
        # The ops that start a warp have a site of their own, past the last.
        self.counters = np.zeros((len(self.uses) + 1, len(Counts._fields)), np.int64)
        self.stream = np.zeros(MAX_INSTRUCTIONS, np.int64)
        self.entries = np.zeros((MAX_EVENTS, len(Event._fields)), np.int64)
        self.recent_reads = np.zeros(observer.RECENT_READS, np.int64)
        self.watch = Watch(
            on_op=observer.on_op.address,
            on_lanes=observer.on_lanes.address,
            on_bytes=observer.on_bytes.address,
            sites=len(self.uses),
            uses=U8s([*self.uses, PLAIN]),
            counters=view(Array[Counters], self.counters.ctypes.data),
            banks=self.vendor.banks,
            splits_wide_requests=self.vendor.splits_wide_requests,
            sector_shift=self.vendor.sector_bytes.bit_length() - 1,
            ordered=I64s([0] * LANES),
            depths=I64s([0] * self.vendor.banks),
            cluster=-1,
            stream=view(I64s, self.stream.ctypes.data),
            stream_capacity=MAX_INSTRUCTIONS,
            entries=view(Array[Entry], self.entries.ctypes.data),
            entry_count=1,
            entry_capacity=MAX_EVENTS,
            positions=I64s([0] * self.warps),
            held_at=I64s([0] * self.warps),
            steps_taken=I64s([0] * self.warps),
            fillers=I32s([0] * ((self.shared_bytes >> observer.CHUNK_SHIFT) + 1)),
            recent_reads=view(I64s, self.recent_reads.ctypes.data),
        )
        return self.watch


def record(attempts: Attempts, vendor: Vendor) -> Trace:
    """Leaves memory as it found it."""
    kernel, classify = attempts.kernel, functools.cache(vendor.classify)
    kinds = [classify(instruction.mnemonic) for instruction in kernel.instructions]
    recorder = _Recorder(attempts, vendor, [use for _, use in kinds])
    with attempts.replay(vendor.decode(kernel), new_observer=recorder.new_watch) as scene:
        watch, status = recorder.watch, scene.execution.status
    counts = [Counts(*row) for row in recorder.counters[:-1].tolist()]
    warps, sites = np.divmod(recorder.stream[: watch.stream_length], 1 << observer.SITE_BITS)
    entries = recorder.entries[1 : watch.entry_count].tolist()
    held_at = [] if watch.is_full else watch.held_at.first(recorder.warps)
    trace = Trace(
        kernel,
        classes=[
            "shared" if name == "global" and count.shared_requests > count.global_requests else name
            for (name, _), count in zip(kinds, counts, strict=True)
        ],
        uses=recorder.uses,
        counts=counts,
        streams=[sites[warps == warp] for warp in range(recorder.warps)],
        events=dict(enumerate(map(Event._make, entries), 1)),
        held_at={warp: site - 1 for warp, site in enumerate(held_at) if site},
        warps_per_cta=recorder.warps_per_cta,
        is_complete=not watch.is_full,
        has_finished=status == FINISHED,
    )
    if status == STALLED and trace.is_complete:
        _cut_endless_polls(trace)
    return trace


def _cut_endless_polls(trace: Trace) -> None:
    """Once nothing else can move, polls fail rather than block. They are one wait all the same."""
    last_events = {event.warp: event.position for event in trace.events.values()}
    for warp, stream in enumerate(trace.streams):
        start = last_events.get(warp, -1) + 1
        polls = [site for site in stream[start:].tolist() if trace.uses[site] == MAY_SUSPEND]
        if polls and polls[-1] in (trace.held_at.get(warp), *polls[:-1]):
            trace.held_at[warp] = polls[-1]
            trace.streams[warp] = stream[: start + np.argmax(stream[start:] == polls[-1])]
