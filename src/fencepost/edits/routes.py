"""Where in a kernel an instruction can stand between two others, and how often it would run."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Literal

from fencepost.edits.model import Edit, Editor, Edits, Role, Statement
from fencepost.findings.model import Finding, Site
from fencepost.machine.control_flow import predecessors_of, reachable

MAX_PLACEMENTS = 8

Placement = tuple[int, ...]
"""The statements before which something is inserted: one for each copy of unrolled code."""


class Routes:
    """Statements are known by their index."""

    def __init__(self, editor: Editor, executions: Mapping[int, int]) -> None:
        self.statements, self._successors = list(editor.statements), list(editor.successors)
        self._predecessors = predecessors_of(editor.successors)
        self._on_line: dict[int, list[int]] = {}
        self._blocks: list[int] = []
        self._frequencies: dict[int, int] = {}
        for n, statement in enumerate(self.statements):
            self._on_line.setdefault(statement.site.asm_line, []).append(n)
        for n, statement in enumerate(self.statements):
            goes_on = self._predecessors[n] == [n - 1] and len(self._successors[n - 1]) == 1
            self._blocks.append(block := self._blocks[-1] if goes_on else n)
            line = statement.site.asm_line
            count = math.ceil(executions.get(line, 0) / len(self._on_line[line]))
            self._frequencies[block] = max(self._frequencies.get(block, 0), count)
        self._ends: dict[int, Statement] = {}
        for n, statement in enumerate(editor.statements):
            runs_on = statement.role and not statement.role & (Role.BRANCHES | Role.JOINED)
            if runs_on and list(self._successors[n]) == [n + 1] and self._blocks[n + 1] == n + 1:
                self._add_end(n)
        self._predecessors = predecessors_of(self._successors)

    def _add_end(self, n: int) -> None:
        """An empty statement between a block's last access and the label that follows it."""
        end = len(self.statements)
        self._ends[end] = self.statements[n]
        self.statements.append(replace(self.statements[n], role=Role(0)))
        self._blocks.append(self._blocks[n])
        self._successors.append([n + 1])
        self._successors[n] = [end]

    def frequency(self, n: int) -> int:
        """About how often a warp passes it, whatever its guard."""
        return self._frequencies[self._blocks[n]]

    def at(self, site: Site) -> list[int]:
        """With the other instructions that the site speaks for."""
        lines = site.asm_line, *site.other_asm_lines
        there = [n for line in lines for n in self._on_line.get(line, ())]
        family = site.instruction.split(".")[:2]
        alike = [n for n in there if self.statements[n].site.instruction.split(".")[:2] == family]
        return alike or there

    def _copies(self, sites: Iterable[Site], role: Role) -> list[int]:
        """The statements with this role that come from the same source as one of the sites."""
        lines = {site.asm_line for site in sites}
        found = {n: self.statements[n].site for n in self.having(role)}
        origins = {n: (site.source or n, site.instruction) for n, site in found.items()}
        wanted = {origins[n] for n, site in found.items() if site.asm_line in lines}
        return [n for n, origin in origins.items() if origin in wanted]

    def next_signals(self, starts: Iterable[int], stops: Iterable[int] = ()) -> list[int]:
        """The first signal, or first of `stops`, on each path."""
        ends = {*self.having(Role.SIGNALS), *stops}
        return sorted(ends & reachable(self._successors, self._after(starts), ends))

    def _last_waits(self, starts: Iterable[int], stops: Iterable[int]) -> list[int]:
        ends = {*self.having(Role.WAITS), *stops}
        before = (p for n in starts for p in self._predecessors[n])
        return sorted(ends & reachable(self._predecessors, before, ends))

    def between(
        self,
        sources: Collection[int] | None,
        targets: Collection[int],
        *,
        early: bool = False,
        allowed: Callable[[int], bool] = lambda _: True,
    ) -> list[Placement]:
        """Placements that every path from a source to a target passes, the least often run first.

        With no sources, paths start where the kernel does. Of equal placements, the later comes
        first unless `early`.
        """
        starts = [0] if sources is None else self._after(sources)
        ends = {n for n in targets if self.frequency(n)}
        choices = []
        for target in sorted(ends & reachable(self._successors, starts, ends)):
            spots = self._spots(filter(allowed, self._cuts(starts, target)), target, early)
            if ranked := sorted(spots, key=self.frequency)[:MAX_PLACEMENTS]:
                choices.append(ranked)
        return [
            tuple(dict.fromkeys(ranked[min(rank, len(ranked) - 1)] for ranked in choices))
            for rank in range(max(map(len, choices), default=0))
        ]

    def before_signal(self, own: list[int], others: list[int], finding: Finding) -> list[Placement]:
        """Between some accesses of a finding, and the signals that hand them to the others."""
        on_path = self._copies(finding.ordered_by, Role.SIGNALS)
        return self.cheapest_first(
            self.between(own, on_path), self.between(own, self.next_signals(own, others))
        )

    def after_wait(self, own: list[int], others: list[int], finding: Finding) -> list[Placement]:
        """Between some accesses of a finding, and the waits by which they learn of the others."""
        on_path = self._copies(finding.ordered_by[-1:], Role.WAITS)
        return self.cheapest_first(
            self.between(self._last_waits(own, others), own, early=True),
            self.between(on_path, own, early=True),
            [tuple(own)],
        )

    def cheapest_first(self, *placements: Iterable[Placement]) -> list[Placement]:
        distinct = dict.fromkeys(each for group in placements for each in group)
        return sorted(distinct, key=lambda placement: sum(map(self.frequency, placement)))

    def insert(self, placement: Iterable[int], texts: Iterable[str], purpose: str) -> Edits:
        return tuple(Edit(*self._anchor(n), text, purpose) for n in placement for text in texts)

    def _anchor(self, n: int) -> tuple[Statement, Literal["before", "after"]]:
        """A branch has no telling line of source, so what precedes it names the place."""
        if n in self._ends:
            return self._ends[n], "after"
        if self.statements[n].role & Role.BRANCHES:
            block = reversed(self.statements[self._blocks[n] : n])
            previous = next((statement for statement in block if statement.role), None)
            if previous and not previous.role & (Role.JOINED | Role.BRANCHES):
                return previous, "after"
        return self.statements[n], "before"

    def having(self, role: Role) -> list[int]:
        """Of the statements that ran."""
        return [
            n for n, each in enumerate(self.statements) if each.role & role and self.frequency(n)
        ]

    def _after(self, sources: Iterable[int]) -> list[int]:
        return [successor for n in sources for successor in self._successors[n]]

    def _shortest_path(self, starts: list[int], target: int) -> list[int]:
        came_from: dict[int, int | None] = dict.fromkeys(starts)
        pending = deque(came_from)
        while target not in came_from:
            for successor in self._successors[node := pending.popleft()]:
                if successor not in came_from:
                    came_from[successor] = node
                    pending.append(successor)
        path = [target]
        while (previous := came_from[path[-1]]) is not None:
            path.append(previous)
        return path[::-1]

    def _cuts(self, starts: list[int], target: int) -> Iterator[int]:
        """The statements on every path, in order: those of one path that no detour skips."""
        path = self._shortest_path(starts, target)
        positions = {node: position for position, node in enumerate(path)}
        seen, furthest, pending = set[int](), 0, list(starts)
        for position, node in enumerate(path):
            while pending:
                if (other := pending.pop()) in positions:
                    furthest = max(furthest, positions[other])
                elif other not in seen:
                    seen.add(other)
                    pending += self._successors[other]
            if furthest == position:
                yield node
            pending = list(self._successors[node])

    def _spots(self, cuts: Iterable[int], target: int, early: bool) -> list[int]:
        """One for each stretch of a block with no synchronization in it, the preferred first."""
        spots = []
        for _, block in groupby(cuts, self._blocks.__getitem__):
            for stretch in self._stretches(list(block), early):
                free = [n for n in stretch if not self.statements[n].role & Role.JOINED]
                # A line of source is easier to find by an instruction that does something.
                telling = [n for n in free if self.statements[n].role or n == target] or free
                spots += telling[:1] if early else telling[-1:]
        return spots if early else spots[::-1]

    def _stretches(self, block: list[int], early: bool) -> Iterator[list[int]]:
        stretch: list[int] = []
        is_behind_fence = False
        for n in block:
            role = self.statements[n].role
            # A fence belongs with the signal that follows it, and must come after any wait.
            if early or not is_behind_fence or role & (Role.ACTS | Role.BRANCHES):
                stretch.append(n)
            if role:
                is_behind_fence = bool(role & Role.FENCES)
            if role & Role.SYNCHRONIZES:
                yield stretch
                stretch = []
        yield stretch
