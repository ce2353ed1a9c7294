"""Finds out which fences, waits and barriers a clean kernel needs, by taking each one out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from fencepost.analysis.fences.loosening import loosen
from fencepost.analysis.fences.trials import Trial, Trials
from fencepost.edits.model import Edit, Editor, Edits, Removal, Role, Statement
from fencepost.findings.model import Finding, Site

Status = Literal["needed", "not needed", "not judged", "never ran"]


@dataclass(frozen=True)
class Need:
    statements: tuple[Statement, ...]
    """One, or the halves of a split barrier."""
    executions: int
    status: Status
    finding: Finding | None = None
    """What its removal causes."""
    is_spare: bool = False
    """It is needed only once those that are not needed are gone."""
    reason: str = ""
    """Why it was not judged."""
    looser: str = ""
    """What would do in its place, even once all other advice is taken."""


@dataclass(frozen=True)
class Withheld:
    """Why there is no advice to remove or loosen anything."""

    reason: str
    sites: tuple[Site, ...]


def reason_to_withhold(
    editor: Editor, baseline: Trial, executions: Mapping[int, int]
) -> Withheld | None:
    if limits := sorted(baseline.schedule_limits, key=lambda site: site.asm_line):
        return Withheld("the schedule can steer this kernel, so no run covers all", tuple(limits))
    sites = (each.site for each in editor.statements if each.role & Role.STRONG)
    if strong := tuple(site for site in sites if executions.get(site.asm_line)):
        reason = "atomic and volatile accesses do not race, yet their order can change a result"
        return Withheld(reason, strong)
    return None


def judge(
    editor: Editor, trials: Trials, executions: Mapping[int, int], withheld: Withheld | None
) -> list[Need]:
    def holds(trial: Trial) -> bool:
        return trial.is_as_sure_as(trials.baseline) and not trial.added_to(trials.baseline)

    def verdict(removal: Removal, others: Edits) -> Need:
        statements = tuple(edit.statement for edit in removal.edits)
        count = max(executions.get(each.site.asm_line, 0) for each in statements)
        if not count and not removal.unjudged:
            return Need(statements, count, "never ran")
        trial = trials.run(others + removal.edits)
        if added := trial.added_to(trials.baseline):
            return Need(statements, count, "needed", added[0], is_spare=bool(others))
        reason = removal.unjudged or ("nothing was found without it" if withheld else "")
        if not holds(trial):
            doubt = trial.gaps[0].message if trial.gaps else "the schedule can steer the kernel"
            reason = f"without it, {doubt}"
        return Need(statements, count, "not judged" if reason else "not needed", reason=reason)

    removals = sorted(editor.removals(), key=lambda removal: removal.edits[0].statement.start)
    needs = {removal: verdict(removal, ()) for removal in removals}
    # Two may each make the other unnecessary. The one that runs more often goes.
    advice: Edits = ()
    for removal in sorted(needs, key=lambda removal: -needs[removal].executions):
        if needs[removal].status == "not needed":
            needs[removal] = verdict(removal, advice)
            advice += removal.edits if needs[removal].status == "not needed" else ()
    for removal, need in needs.items():
        if need.status == "needed" and not withheld and not removal.unjudged:
            wait = Edit(need.statements[0], "instead", need.statements[0].text)
            if (looser := loosen(editor, trials, (*advice, wait), wait, holds)) != wait:
                advice += (looser,)
                needs[removal] = replace(need, looser=looser.text)
    return list(needs.values())
