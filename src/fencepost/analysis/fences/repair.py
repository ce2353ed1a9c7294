"""Searches for the fewest edits that make a faulty kernel clean.

Findings are taken one at a time, and an attempt that removes one is kept. Then each edit that the
others make unnecessary is dropped, and each wait is loosened as far as it goes. The search is
repeated for each remedy, preferring that one, which gives the alternatives.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from fencepost.analysis.fences.loosening import loosen, with_edits
from fencepost.analysis.fences.trials import Trial, Trials, lines_of, marks_of
from fencepost.edits.model import TIGHTER, Edit, Editor, Edits, Remedy
from fencepost.edits.routes import Routes
from fencepost.findings.model import Finding

MAX_TRIALS = 600
# Attempts to make after one that trades the finding for another, in the hope of a clean one.
_PATIENCE = 8
# What an instruction in the wrong place causes. Each can hide the finding that it was meant for.
_MISPLACED = ("deadlock", "barrier-misuse", "divergent-collective", "trap", "out-of-bounds")


@dataclass(frozen=True)
class Repair:
    executions: dict[Edit, int]
    """For each edit, in the order of insertion, how often warps execute it."""
    unblessed: tuple[Finding, ...]
    """Findings that it only makes strict."""
    uncovered: tuple[Finding, ...]
    """Strict findings of other rules, at the same accesses, which the fault had hidden."""
    remaining: tuple[Finding, ...]
    """Warnings that the kernel had, and still has."""
    covers_every_schedule: bool

    @property
    def edits(self) -> Edits:
        return tuple(self.executions)

    @property
    def summary(self) -> str:
        return " and ".join(dict.fromkeys(edit.purpose for edit in self.edits))

    @property
    def total(self) -> int:
        return sum(self.executions.values())

    @property
    def added(self) -> int:
        """The executions of what it inserts. A wait that it tightens ran before too."""
        return sum(count for edit, count in self.executions.items() if edit.where != "instead")


class RepairSearch:
    def __init__(
        self, editor: Editor, routes: Routes, trials: Trials, shows: Callable[[Finding], bool]
    ) -> None:
        self._editor, self._routes, self._trials, self._shows = editor, routes, trials, shows
        self.gave_up = False
        """It reached its limit of trials."""

    def repairs(self) -> list[Repair]:
        """The one that adds the fewest executions first."""
        baseline = self._trials.baseline
        names = {r.name: None for f in self._shown(baseline) for r in self._remedies(baseline, f)}
        found: dict[frozenset[Edit], Repair] = {}
        for name in names:
            if repair := self._search(name):
                found.setdefault(frozenset(repair.edits), repair)
        # A new wait beside one that could be tightened to the same is no alternative.
        distinct: dict[Hashable, Repair] = {}
        for edits, repair in found.items():
            if not any(other < edits for other in found):
                texts = frozenset(edit.text for edit in edits)
                distinct.setdefault((texts, repair.total, bool(repair.unblessed)), repair)
        return sorted(
            distinct.values(),
            key=lambda r: (len(r.remaining), r.added, r.total, len(r.unblessed), len(r.edits)),
        )

    def _shown(self, trial: Trial) -> list[Finding]:
        return list(filter(self._shows, trial.findings))

    def _search(self, preferred: str) -> Repair | None:
        baseline = trial = self._trials.baseline
        blamed: set[int] = set()
        rules: set[str] = set()
        stuck: list[Finding] = []
        while open_ := [f for f in self._shown(trial) if not any(_same(s, f) for s in stuck)]:
            blamed.update(*(lines_of(site) for finding in open_ for site in finding.sites))
            rules.update(finding.rule for finding in open_)
            if better := self._step(trial, open_[0], preferred):
                trial = better
            else:
                stuck.append(open_[0])
        if not trial.edits or any(finding.level == "error" for finding in self._shown(trial)):
            return None
        trial = self._trimmed(trial)
        remaining = self._shown(trial)
        added = [each for each in trial.findings if not marks_of(each) <= baseline.marks]
        # What is left of a fault may be a strict finding. Anything else would be a new one.
        for finding in added:
            if self._shows(finding) or not any(blamed & lines_of(site) for site in finding.sites):
                return None
        if not any(self._weight(trial, each) == 0 for each in self._shown(baseline)):
            return None
        executions = {edit: trial.executions[edit] for edit in trial.edits}
        return Repair(
            executions,
            unblessed=tuple(finding for finding in added if finding.rule in rules),
            uncovered=tuple(finding for finding in added if finding.rule not in rules),
            remaining=tuple(remaining),
            covers_every_schedule=not trial.schedule_limits,
        )

    def _weight(self, trial: Trial, finding: Finding) -> int:
        return sum(each.count for each in self._shown(trial) if _same(finding, each))

    def _step(self, start: Trial, finding: Finding, preferred: str) -> Trial | None:
        """The attempt that makes the finding rarest, and brings the fewest others to light."""
        best, least = None, (self._weight(start, finding), 0)
        rules = {each.rule for each in start.findings}
        shown = {each.rule for each in self._shown(start)}
        for remedy in sorted(self._remedies(start, finding), key=lambda r: r.name != preferred):
            patience = _PATIENCE
            for attempt in remedy.attempts:
                if self._trials.count >= MAX_TRIALS:
                    self.gave_up = True
                    return None
                trial = self._trials.run(with_edits(start.edits, attempt))
                harms = any(f.rule in _MISPLACED and f.rule not in rules for f in trial.findings)
                others = {each.rule for each in self._shown(trial)} - shown
                score = self._weight(trial, finding), len(others)
                if score < least and not harms and trial.is_as_sure_as(start):
                    best, least = trial, score
                patience -= not least[0]
                if least == (0, 0) or not patience:
                    return best
            if best and (remedy.name == preferred or not least[0]):
                break
        return best

    def _remedies(self, start: Trial, finding: Finding) -> Iterator[Remedy]:
        if finding.sites:
            if tightenings := list(self._tightenings(start, finding)):
                yield Remedy(TIGHTER, tightenings)
            yield from self._editor.remedies(finding, self._routes)

    def _tightenings(self, start: Trial, finding: Finding) -> Iterator[Edits]:
        """All waits on one counter together, since unrolled code repeats its mistake."""
        editor = self._editor
        texts = {each: each.text for each in editor.statements if each.role}
        texts |= {edit.statement: edit.text for edit in start.edits if edit.where == "instead"}
        for counter in sorted(editor.counters(finding)):
            dials = {
                statement: dial
                for statement, text in texts.items()
                for dial in editor.dials(text)
                if dial.counter == counter and dial.value
            }
            highest = max((dial.value for dial in dials.values()), default=0)
            for turn in sorted({turn for turn in (1, 2, highest) if 0 < turn <= highest}):
                yield tuple(
                    Edit(statement, "instead", dial.turned_to(max(dial.value - turn, 0)), TIGHTER)
                    for statement, dial in dials.items()
                )

    def _trimmed(self, goal: Trial) -> Trial:
        def holds(trial: Trial) -> bool:
            return trial.is_as_good_as(goal)

        def pruned(edits: Edits, doubtful: Edits) -> Edits:
            without = tuple(edit for edit in edits if edit not in doubtful)
            if holds(self._trials.run(without)):
                return without
            half = len(doubtful) // 2
            return pruned(pruned(edits, doubtful[:half]), doubtful[half:]) if half else edits

        edits = goal.edits
        # The two halves of a split barrier go together or not at all.
        for spot in dict.fromkeys((e.statement, e.purpose) for e in edits if e.where != "instead"):
            there = tuple(edit for edit in edits if (edit.statement, edit.purpose) == spot)
            for pair in pairwise(there):
                if holds(self._trials.run(without := tuple(e for e in edits if e not in pair))):
                    edits = without
        edits = pruned(edits, tuple(sorted(edits, key=goal.executions.__getitem__, reverse=True)))
        for wait in edits:
            looser = loosen(self._editor, self._trials, edits, wait, holds)
            edits = tuple(looser if edit == wait else edit for edit in edits)
        return self._trials.run(edits)


def _same(finding: Finding, other: Finding) -> bool:
    lines = set[int]().union(*map(lines_of, other.sites))
    return finding.rule == other.rule and all(lines & lines_of(site) for site in finding.sites)
