"""Everything that `fencepost fences` has to say about one kernel, over all its launches."""

import importlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from fencepost.analysis.fences.necessity import Need, Withheld, judge, reason_to_withhold
from fencepost.analysis.fences.repair import Repair, RepairSearch
from fencepost.analysis.fences.trials import Trials
from fencepost.edits.model import Editor
from fencepost.edits.routes import Routes
from fencepost.findings.model import Finding, LaunchResult
from fencepost.findings.policy import Policy
from fencepost.launch.errors import InputError
from fencepost.launch.model import Assembly, Launch
from fencepost.launch.settings import Settings

# A kernel that lacks a wait may loop for ever on what it reads too early.
_STEPS_ALLOWED, _FEWEST_STEPS = 10, 1_000_000


@dataclass
class Study:
    launches: Sequence[Launch]
    results: Sequence[LaunchResult]
    is_conclusive: bool = True
    """Otherwise nothing could be confirmed, so nothing was tried."""
    has_faults: bool = False
    """Errors, or warnings that are shown."""
    repairs: list[Repair] = field(default_factory=list)
    gave_up: bool = False
    needs: list[Need] | None = None
    """None for a kernel with errors."""
    withheld: Withheld | None = None
    trials: int = 0

    @property
    def stays_broken(self) -> bool:
        """It has an error that nothing repairs, or was not all checked."""
        has_errors = self.has_faults and self.needs is None
        return not self.is_conclusive or (has_errors and not self.repairs)

    @property
    def kernel(self) -> str:
        return self.launches[0].kernel

    @property
    def assembly(self) -> Assembly:
        return self.launches[0].assembly


def editor_of(launch: Launch) -> Editor:
    module = importlib.import_module(f"fencepost.{launch.assembly.language}.edits.editor")
    editor: Editor = module.editor(launch)
    return editor


def study_kernel(
    checked: Mapping[Launch, LaunchResult], settings: Settings, policy: Policy
) -> Study:
    """The buffers of each launch must hold what it started with."""
    launches, results = list(checked), list(checked.values())
    study = Study(launches, results, is_conclusive=not any(result.gaps for result in results))
    if not study.is_conclusive:
        return study

    def shows(finding: Finding) -> bool:
        suppressed = any(each.matches(finding, study.assembly.name) for each in policy.suppress)
        return policy.shows(finding) and not suppressed

    editor = editor_of(launches[0])
    executions = sum((result.executions.by_line for result in results), Counter[int]())
    trials = Trials(launches, results, settings, editor.COMMENT)
    if any(map(shows, trials.baseline.findings)):
        search = RepairSearch(editor, Routes(editor, executions), trials, shows)
        study.has_faults, study.repairs, study.gave_up = True, search.repairs(), search.gave_up
    if all(finding.level != "error" for finding in trials.baseline.findings):
        steps = _STEPS_ALLOWED * max(result.steps for result in results) + _FEWEST_STEPS
        trials.settings = replace(settings, max_steps=min(settings.max_steps, steps))
        study.withheld = reason_to_withhold(editor, trials.baseline, executions)
        study.needs = judge(editor, trials, executions, study.withheld)
    study.trials = trials.count
    return study


def patched_text(studies: Sequence[Study], settings: Settings) -> str | None:
    """Their assembly with the first repair of each, or None if there is none or it would not do."""
    if not any(study.repairs for study in studies) or any(each.stays_broken for each in studies):
        return None
    launches = [launch for study in studies for launch in study.launches]
    results = [result for study in studies for result in study.results]
    comment = editor_of(launches[0]).COMMENT
    chosen = [study.repairs[0].edits if study.repairs else () for study in studies]
    trials = Trials(launches, results, settings, comment)
    # Each kernel has its own statements, even for a function that several call.
    edits = tuple({(e.statement.start, e.where, e.text): e for e in sum(chosen, ())}.values())
    if len(studies) > 1:
        alone = [
            Trials(study.launches, study.results, settings, comment).run(own)
            for study, own in zip(studies, chosen, strict=True)
        ]
        together = trials.run(edits)
        if together.gaps or not together.marks <= set().union(*(each.marks for each in alone)):
            raise InputError(
                "--patch: the repair of one kernel breaks another, through a function that both "
                "call. Choose one with --kernel"
            )
    return trials.edited(edits).text
