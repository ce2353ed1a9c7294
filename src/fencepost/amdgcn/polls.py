"""Finds atomic loads of workgroup scope, which look like plain ones, by their spin loops.

A compiler would have moved a plain load out of a loop that stores nothing and keeps its address.
"""

import functools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import takewhile

from fencepost.amdgcn.decoding import WHOLE, Effects, numbers_in
from fencepost.amdgcn.families.addresses import IN_SCRATCH
from fencepost.amdgcn.syntax import Function

LONGEST_SPIN = 256  # instructions
_SWAPS = ("swap", "cmpstore", "storexchg")


def find_polls(function: Function, effects: Sequence[Effects]) -> set[int]:
    """The sites of loads and swaps that are repeated until they find some value."""
    finder = _Finder(function, effects)
    return {poll for loop in finder.loops() for poll in finder.polls_of(loop)}


class _Finder:
    def __init__(self, function: Function, effects: Sequence[Effects]) -> None:
        self._instructions, self._labels = function.instructions, function.labels
        self._effects = effects

    def loops(self) -> Iterator[range]:
        for site, instruction in enumerate(self._instructions):
            if "branch" in instruction.mnemonic and 0 <= site - self._target(site) < LONGEST_SPIN:
                loop = range(self._target(site), site + 1)
                if not any(map(self._is_barrier, loop)):
                    yield loop

    def polls_of(self, loop: range) -> Iterator[int]:
        # A lock may be taken and used within one trip.
        stores = any(self._stores(site) for site in loop)
        for site in filter(self._may_poll, loop):
            if stores and not self._is_swap(site):
                continue
            trip = [*range(site + 1, loop.stop), *range(loop.start, site)]
            if self._decides(site, trip, loop[1:]) and self._keeps_operands(site, trip):
                yield site
                yield from self._first_tries(site, loop)

    def _target(self, branch: int) -> int:
        operands = self._instructions[branch].operands
        return self._labels.get(str(operands[0]), branch + 1) if operands else branch + 1

    def _is_barrier(self, site: int) -> bool:
        return self._instructions[site].mnemonic.startswith("s_barrier")

    def _is_swap(self, site: int) -> bool:
        return any(name in self._instructions[site].mnemonic for name in _SWAPS)

    def _stores(self, site: int) -> bool:
        return self._effects[site].target not in (None, IN_SCRATCH) and not self._is_swap(site)

    def _may_poll(self, site: int) -> bool:
        effects = self._effects[site]
        return effects.may_be_atomic and effects.scope == 0 and bool(effects.writes)

    def _follow(self, registers: set[int], site: int, from_memory: bool) -> None:
        """Updates the registers that depend on those in the set, or on any load."""
        changes = []
        for half in self._effects[site].halves:
            written = numbers_in(half.writes)
            keeps = half.is_partial or any(halves != WHOLE for _, _, halves in half.writes)
            is_loaded = from_memory and (half.source is not None or half.depends_on_schedule)
            sources = numbers_in(half.reads) + (written if keeps else [])
            changes.append((written, is_loaded or not registers.isdisjoint(sources)))
        for written, depends in changes:
            (registers.update if depends else registers.difference_update)(written)

    def _keeps_operands(self, poll: int, trip: list[int]) -> bool:
        halves = (half for site in (poll, *trip) for half in self._effects[site].halves)
        varying = set(numbers_in(span for half in halves for span in half.writes))
        for site in trip:
            self._follow(varying, site, from_memory=True)
        return varying.isdisjoint(numbers_in(self._effects[poll].reads))

    def _decides(self, poll: int, path: Iterable[int], inside: range) -> bool:
        """Whether its value reaches a branch of the path whose target is not `inside`."""
        found = set(numbers_in(self._effects[poll].writes))
        for site in path:
            is_exit = (
                "branch" in self._instructions[site].mnemonic and self._target(site) not in inside
            )
            if is_exit and not found.isdisjoint(numbers_in(self._effects[site].steering)):
                return True
            self._follow(found, site, from_memory=False)
        return False

    def _first_tries(self, poll: int, loop: range) -> Iterator[int]:
        """The copies of it that a compiler puts ahead of the loop."""
        again = self._instructions[poll]
        for site in self._alike[again.mnemonic, again.source]:
            first = self._instructions[site]
            is_copy = again.source or (
                (first.operands[1:], first.modifiers) == (again.operands[1:], again.modifiers)
                and 0 < loop.start - site < LONGEST_SPIN
                and loop.start in self._ahead(site)
            )
            if is_copy and self._decides(site, self._ahead(site), range(0)):
                yield site

    @functools.cached_property
    def _alike(self) -> dict[Hashable, list[int]]:
        alike: dict[Hashable, list[int]] = {}
        for site in filter(self._may_poll, range(len(self._instructions))):
            instruction = self._instructions[site]
            alike.setdefault((instruction.mnemonic, instruction.source), []).append(site)
        return alike

    def _ahead(self, site: int) -> Iterator[int]:
        """What follows a site, up to a barrier or a store."""
        following = range(site + 1, min(len(self._instructions), site + LONGEST_SPIN))
        return takewhile(lambda s: not (self._is_barrier(s) or self._stores(s)), following)
