"""A profile, as plain data."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fencepost.findings.model import Finding, LaunchResult, Site
from fencepost.launch.model import Dim3

Class = Literal[
    "mma", "copy", "shared", "global", "local", "tmem", "alu", "scalar", "sync", "branch"
]
# The classes that move data or multiply matrices, the most telling first.
PROMINENT: tuple[Class, ...] = ("mma", "copy", "tmem", "global", "shared", "local")


class Counts(NamedTuple):
    """A *request* is one warp's access to one memory."""

    instructions: int = 0
    """Issued by warps, with or without active lanes."""
    copied_in: int = 0
    """Bytes that asynchronous copies read from L2 for shared memory."""
    multicast_saved: int = 0
    """Bytes that they would have read as well, without multicast."""
    copied_out: int = 0
    loaded: int = 0
    """Bytes from global memory to registers."""
    stored: int = 0
    """Bytes from registers to global memory, atomics included."""
    shared_requests: int = 0
    bank_conflicts: int = 0
    """Passes through the banks beyond those that the data needs."""
    global_requests: int = 0
    uncoalesced: int = 0
    """Requests that touch more sectors than their bytes need."""
    sectors: int = 0
    excess_sectors: int = 0


def add_up(counts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip(*counts, strict=True)))


@dataclass(frozen=True)
class Resources:
    shared_bytes: int
    """Static and dynamic, for each CTA."""
    origin: str
    """Who stated the rest, or why nobody did."""
    registers: int | None = None
    scalar_registers: int | None = None
    spills: int | None = None
    spill_unit: str = ""
    ctas_per_sm: int | None = None
    limited_by: tuple[str, ...] = ()


@dataclass(frozen=True)
class Loop:
    """The trip that one warp of the first CTA made most often, inner loops included."""

    branch: Site
    """The one that jumps back."""
    warps: tuple[int, ...]
    """All that run the same code."""
    depth: int
    trips: int
    steady_trips: int
    instructions: Counter[Class]
    before_first_mma: Counter[Class] | None


@dataclass(frozen=True)
class Pipeline:
    """The ring that moves the most bytes. A *stage* is copies that land, or are read, together."""

    stages: int
    slots: int
    in_flight: int
    """How many can be under way, most of the times that a warp waits for one."""


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    kind: Class | Literal["wait", "stuck", "filling", "in use"]
    site: Site
    detail: str = ""


@dataclass(frozen=True)
class Lane:
    name: str
    kind: Literal["warps", "engine", "slot"]
    detail: str
    spans: list[Span]


class Point(NamedTuple):
    lane: int
    time: int


@dataclass(frozen=True)
class Arrow:
    start: Point
    end: Point
    signal: Site
    wait: Site
    blocks: bool
    """The waiter got there first."""


@dataclass(frozen=True)
class Timeline:
    lanes: list[Lane]
    arrows: list[Arrow]
    marks: dict[Finding, list[Point | None]]
    """Where each of its sites lies, if in the part that is drawn."""
    steps: int
    is_cut_short: bool


@dataclass(frozen=True)
class Terms:
    """A vendor's words."""

    warp: str
    cta: str
    sm: str
    shared: str
    sector: str


@dataclass(frozen=True)
class Profile:
    result: LaunchResult
    cluster: Dim3
    terms: Terms
    resources: Resources
    total: Counts
    by_instruction: list[tuple[Site, Counts]]
    """Those that ran."""
    loops: list[Loop]
    pipeline: Pipeline | None
    timeline: Timeline
    is_whole: bool
    """If not, the launch was sampled or did not end, and the counts are of what ran."""
    is_fully_traced: bool
    """If not, `loops` and `pipeline` describe only the start of the first CTA."""

    @property
    def main_loop(self) -> Loop | None:
        """Of the loops that multiply matrices, the one with most trips that also synchronizes."""
        loops = [loop for loop in self.loops if loop.before_first_mma is not None]
        return max(loops, key=lambda loop: ("sync" in loop.instructions, loop.trips), default=None)
