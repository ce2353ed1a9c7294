"""A kernel as text that can be edited, and what an instruction set says about editing it."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from fencepost.findings.model import Finding, Site

if TYPE_CHECKING:
    from fencepost.edits.routes import Routes

TIGHTER = "a tighter wait"


class Role(enum.Flag):
    """An instruction with no role only computes."""

    ACTS = enum.auto()
    """It touches memory, or ends the thread."""
    BRANCHES = enum.auto()
    FENCES = enum.auto()
    SIGNALS = enum.auto()
    WAITS = enum.auto()
    JOINED = enum.auto()
    """Nothing may be inserted directly before it."""
    STRONG = enum.auto()
    """It never races with its like, although their order can change a result."""
    SYNCHRONIZES = FENCES | SIGNALS | WAITS


@dataclass(frozen=True, eq=False)
class Statement:
    site: Site
    role: Role
    text: str
    """Without its guard or any comment."""
    start: int
    """Offsets into the assembly: of its guard, of what follows that, and of its end."""
    body: int
    end: int


@dataclass(frozen=True)
class Edit:
    statement: Statement
    where: Literal["before", "after", "instead"]
    text: str
    """Empty to remove the statement."""
    purpose: str = field(default="", compare=False)
    """Such as `a fence on the producer side`."""


Edits = tuple[Edit, ...]


class Remedy(NamedTuple):
    """One way to repair a finding. A kernel's repairs differ in which they prefer."""

    name: str
    attempts: Iterable[Edits]
    """The best first. One may hold more than it needs, since the search prunes it."""


class Dial(NamedTuple):
    """How much a wait lets stay in flight. Zero is the tightest."""

    counter: str
    value: int
    most: int
    turned_to: Callable[[int], str]


class Removal(NamedTuple):
    """Takes out one fence, wait or barrier, which may be several statements."""

    edits: Edits
    unjudged: str = ""
    """Why it may be needed even if the launch is clean without it."""


class Editor(ABC):
    """Of one kernel, with the functions that it calls."""

    COMMENT: str
    statements: Sequence[Statement]
    successors: Sequence[Sequence[int]]
    """By index into `statements`. The kernel starts at 0."""

    @abstractmethod
    def remedies(self, finding: Finding, routes: "Routes") -> Iterator[Remedy]:
        """Those that insert instructions."""

    @abstractmethod
    def counters(self, finding: Finding) -> set[str]:
        """The dials that might repair it if they were tighter."""

    @abstractmethod
    def dials(self, text: str) -> list[Dial]: ...

    @abstractmethod
    def removals(self) -> Iterator[Removal]: ...
