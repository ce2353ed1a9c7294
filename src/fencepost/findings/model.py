"""What checking one launch found, before any option decides what is shown."""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, SupportsInt

Level = Literal["error", "warning", "strict"]
"""A `strict` finding stays hidden unless `--strict` or `--strict-rule` makes it a warning."""


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int


@dataclass(frozen=True)
class Site:
    """One instruction, and what it did."""

    asm_line: int
    instruction: str
    """Its mnemonic, such as `cp.async.cg.shared.global`."""
    source: tuple[SourceLine, ...] = ()
    """Innermost first, then each call that it was inlined into."""
    action: str = ""
    """Such as `cp.async writes stage_a[0..16), thread 0`."""
    other_asm_lines: tuple[int, ...] = ()
    """More instructions of the same source line that take part in the same finding."""


@dataclass(frozen=True)
class Finding:
    rule: str
    level: Level
    message: str
    sites: tuple[Site, ...]
    ordered_by: tuple[Site, ...] = ()
    """The signals and waits that lead from the first site to the second."""
    fix: str = ""
    count: int = 1
    """How often it happened in the launch."""


@dataclass(frozen=True)
class Gap:
    """Something that was not checked. Any gap makes a launch without errors inconclusive."""

    message: str
    sites: tuple[Site, ...] = ()


@dataclass(frozen=True)
class Coverage:
    """How far a clean result reaches."""

    schedule_limits: tuple[Site, ...] = ()
    """Where the schedule can steer the kernel. With none, the result covers every schedule."""
    data_limits: tuple[Site, ...] = ()
    """Where loaded data can steer the kernel. With none, the result covers any input data."""
    schedules: int = 1
    """How many schedules were tried."""
    never_ran: tuple[Site, ...] = ()
    """Synchronization instructions that this launch did not reach."""


@dataclass(frozen=True, eq=False)
class Executions:
    """How often warps executed each instruction, with at least one lane active."""

    lines: Sequence[int] = ()
    counts: Iterable[SupportsInt] = ()
    """One for each of `lines`, which repeat where a function is inlined twice."""

    @functools.cached_property
    def by_line(self) -> Counter[int]:
        totals = Counter[int]()
        for line, count in zip(self.lines, self.counts, strict=True):
            totals[line] += int(count)
        return totals


@dataclass(frozen=True)
class LaunchResult:
    kernel: str
    assembly: str
    """The assembly's name."""
    target: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    findings: tuple[Finding, ...] = ()
    gaps: tuple[Gap, ...] = ()
    coverage: Coverage = field(default_factory=Coverage)
    steps: int = 0
    """Warp instructions executed."""
    written: frozenset[int] = frozenset()
    """Addresses of the buffers that the kernel wrote."""
    printed: str = ""
    """Output of device `printf`."""
    interrupted: bool = False
    """By Ctrl-C, which the caller should pass on once it has kept the result."""
    executions: Executions = field(default=Executions(), compare=False)
