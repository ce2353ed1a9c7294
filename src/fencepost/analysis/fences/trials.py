"""Checks a kernel again with some edits, on each of its launches, from the same memory."""

import contextlib
import functools
import gc
import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from fencepost import engine
from fencepost.edits.applying import Edited, apply_edits
from fencepost.edits.model import Edit, Edits
from fencepost.findings.model import Finding, Gap, LaunchResult, Site
from fencepost.launch.model import Launch
from fencepost.launch.settings import Settings


@dataclass(frozen=True)
class Trial:
    """Its sites have the line numbers of the assembly as it was given."""

    edits: Edits
    findings: tuple[Finding, ...]
    gaps: tuple[Gap, ...]
    schedule_limits: frozenset[Site]
    executions: dict[Edit, int]

    @functools.cached_property
    def marks(self) -> set[Hashable]:
        return set().union(*map(marks_of, self.findings))

    def is_as_sure_as(self, other: "Trial") -> bool:
        return not self.gaps and self.schedule_limits <= other.schedule_limits

    def is_as_good_as(self, other: "Trial") -> bool:
        return self.is_as_sure_as(other) and self.marks <= other.marks

    def added_to(self, other: "Trial") -> list[Finding]:
        """The findings that are new, or failing that, those that happen more often."""
        more = self._counts() - other._counts()
        new = [each for each in self.findings if not marks_of(each) <= other.marks]
        return new or [each for each in self.findings if (each.rule, each.level) in more]

    def _counts(self) -> Counter[tuple[str, str]]:
        counts = Counter[tuple[str, str]]()
        for finding in self.findings:
            counts[finding.rule, finding.level] += finding.count
        return counts


def lines_of(site: Site) -> set[int]:
    return {site.asm_line, *site.other_asm_lines}


def marks_of(finding: Finding) -> set[Hashable]:
    """What a finding stands for, whichever of its instructions came first."""
    pairs = itertools.product(*map(lines_of, finding.sites[:2]))
    return {(finding.rule, finding.level, frozenset(pair)) for pair in pairs}


def run_and_restore(launch: Launch, settings: Settings) -> LaunchResult:
    saved = [(b, b.data.copy()) for b in launch.buffers if b.data is not None]
    result = engine.run_launch(launch, settings)
    for buffer, contents in saved:
        if buffer.data is not None and buffer.address in result.written:
            buffer.data[:] = contents
    if result.interrupted:
        raise KeyboardInterrupt
    return result


class Trials:
    """Of launches that share their assembly. `results` are what they give unedited."""

    def __init__(
        self,
        launches: Sequence[Launch],
        results: Sequence[LaunchResult],
        settings: Settings,
        comment: str,
    ) -> None:
        self.launches, self.settings = launches, settings
        self._comment = comment
        self.baseline = _trial((), self.edited(()), results)
        self._known = {self.baseline.edits: self.baseline}

    @property
    def count(self) -> int:
        return len(self._known) - 1

    def edited(self, edits: Edits) -> Edited:
        return apply_edits(self.launches[0].assembly.text, edits, self._comment)

    def run(self, edits: Edits) -> Trial:
        if edits not in self._known:
            edited = self.edited(edits)
            assembly = replace(self.launches[0].assembly, text=edited.text)
            launches = (replace(launch, assembly=assembly) for launch in self.launches)
            with _collecting_rarely():
                results = [run_and_restore(launch, self.settings) for launch in launches]
            self._known[edits] = _trial(edits, edited, results)
        return replace(self._known[edits], edits=edits)  # equal edits may differ in purpose


@contextlib.contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Decoding a kernel makes many objects and little garbage."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _trial(edits: Edits, edited: Edited, results: Sequence[LaunchResult]) -> Trial:
    def restored(sites: Sequence[Site]) -> tuple[Site, ...]:
        return tuple(
            replace(
                site,
                asm_line=edited.origins[site.asm_line],
                other_asm_lines=tuple(edited.origins[line] for line in site.other_asm_lines),
            )
            for site in sites
        )

    findings = (
        replace(each, sites=restored(each.sites), ordered_by=restored(each.ordered_by))
        for result in results
        for each in result.findings
    )
    return Trial(
        edits,
        tuple(sorted(findings, key=lambda each: ("error", "warning", "strict").index(each.level))),
        tuple(replace(gap, sites=restored(gap.sites)) for r in results for gap in r.gaps),
        frozenset(site for r in results for site in restored(r.coverage.schedule_limits)),
        {
            edit: sum(result.executions.by_line[line] for result in results)
            for edit, line in edited.lines.items()
        },
    )
