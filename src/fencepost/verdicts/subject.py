"""What the engine needs of a kernel, whatever its instruction set."""

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from fencepost.findings.model import Site, SourceLine
from fencepost.launch.model import Buffer, Launch, Signature
from fencepost.machine.execution import Execution
from fencepost.machine.state import Program
from fencepost.ordering.facts import Fact

if TYPE_CHECKING:
    from fencepost.verdicts.scene import Claim, Scene

FIRST_AGENTS = 32

OwnScene = TypeVar("OwnScene", bound="Scene")


class Listed(Protocol):
    @property
    def line(self) -> int: ...
    @property
    def mnemonic(self) -> str: ...
    @property
    def source(self) -> tuple[SourceLine, ...]: ...


class Decoded(Protocol):
    program: Program
    unsupported: dict[int, str]
    """Why, by site."""


class Tracer(Protocol):
    """A variant of a kernel that finds out which lanes use the values of some loads."""

    @property
    def code(self) -> Decoded: ...
    @property
    def sites(self) -> Sequence[int]: ...
    def unused_lanes(self, site: int) -> list[int]: ...


class Subject(ABC, Generic[OwnScene]):
    """A *site* is an index into `instructions`. It holds nothing of any one launch."""

    target: str
    instructions: Sequence[Listed]
    static_shared_bytes: int

    @property
    @abstractmethod
    def signature(self) -> Signature: ...

    @property
    @abstractmethod
    def code(self) -> Decoded: ...

    def site(self, number: int, action: str = "") -> Site:
        instruction = self.instructions[number]
        return Site(instruction.line, instruction.mnemonic, instruction.source, action)

    @abstractmethod
    def refusal(self, launch: Launch) -> str | None:
        """Why its own GPU would refuse the launch, beyond what the signature says."""

    @abstractmethod
    def own_buffers(self, launch: Launch) -> list[Buffer]:
        """The memory that holds its arguments and variables."""

    @abstractmethod
    def agents(self, launch: Launch) -> int:
        """A first guess at how many asynchronous agents a cluster will have."""

    @abstractmethod
    def watch(self, execution: Execution) -> OwnScene:
        """Called before the execution starts."""

    @abstractmethod
    def explain_conflict(self, scene: OwnScene, fact: Fact) -> Iterator["Claim"]: ...

    @abstractmethod
    def explain_stall(self, scene: OwnScene) -> "Claim": ...

    @functools.cached_property
    def lines(self) -> list[int]:
        return [instruction.line for instruction in self.instructions]

    @functools.cached_property
    def swaps_words(self) -> bool:
        mnemonics = {instruction.mnemonic for instruction in self.instructions}
        return any(re.search(r"\.cas\..*b32|cmpswap_b32", each) for each in mnemonics)

    @functools.cached_property
    def places(self) -> list[int]:
        numbers: dict[Hashable, int] = {}
        return [numbers.setdefault(place, len(numbers)) for place in self.list_places()]

    @abstractmethod
    def list_places(self) -> list[Hashable]:
        """By site. Findings of one rule at equal places are merged."""

    @abstractmethod
    def synchronizes(self, site: int) -> bool: ...

    @abstractmethod
    def schedule_limits(self) -> list[int]:
        """The sites whose result depends on the schedule, and steers."""

    @abstractmethod
    def data_limits(self) -> list[int]:
        """The reads of global memory whose data steers."""

    @abstractmethod
    def loads_behind(self, site: int, control: bool) -> list[int]:
        """Those of `data_limits` that steer this site; with `control`, also whether it runs."""

    def is_traceable(self, site: int) -> bool:
        """Whether it is a load that `tracers` can follow."""
        return False

    def tracers(self, loads: Sequence[int]) -> Iterator[Tracer]:
        return iter(())
