"""The report of `fencepost fences`: that of `check`, and a study of each kernel."""

import json
from dataclasses import asdict

from fencepost.analysis.fences.necessity import Need
from fencepost.analysis.fences.repair import Repair
from fencepost.analysis.fences.study import Study
from fencepost.findings.model import Finding
from fencepost.findings.policy import Policy
from fencepost.render.advice_text import study_blocks
from fencepost.render.json_report import Json, site_json, sites_json, summary_json
from fencepost.render.report import Report
from fencepost.render.text import closing_lines, finding_lines, gap_lines, joined


class Advice(Report):
    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        self.studies: list[Study] = []
        self.patch: tuple[str, bool] | None = None
        """The file that was asked for, and whether there was anything to write to it."""

    def render(self, format: str = "text") -> str:
        if format == "text":
            return self._text()
        if format != "json":
            return super().render(format)
        patch = self.patch and {"file": self.patch[0], "written": self.patch[1]}
        more = {"fences": list(map(_study, self.studies)), "patch": patch}
        return json.dumps(summary_json(self) | more, indent=2) + "\n"

    def _text(self) -> str:
        blocks = [finding_lines(finding, self) for finding in self.findings]
        blocks += [gap_lines(gap) for gap in self.gaps]
        blocks += [block for study in self.studies for block in study_blocks(study)]
        if self.patch:
            file, is_written = self.patch
            done = f"wrote {file}, with repair 1"
            why = "no complete repair" if self.findings or self.gaps else "nothing to repair"
            blocks.append(iter([done if is_written else f"{file} not written: there is {why}"]))
        blocks.append(closing_lines(self, with_coverage=True))
        return "\n\n".join(map(joined, blocks)) + "\n"


def _study(study: Study) -> Json:
    withheld = study.withheld
    return {
        "kernel": study.kernel,
        "assembly": study.assembly.name,
        "launches": len(study.launches),
        "conclusive": study.is_conclusive,
        "trials": study.trials,
        "repairs": list(map(_repair, study.repairs)) if study.has_faults else None,
        "gave_up": study.gave_up,
        "synchronization": None if study.needs is None else list(map(_need, study.needs)),
        "withheld": withheld
        and {"reason": withheld.reason, "sites": list(map(site_json, withheld.sites))},
    }


def _repair(repair: Repair) -> Json:
    return {
        "summary": repair.summary,
        "added_executions": repair.added,
        "edits": [
            {
                "where": edit.where,
                "text": edit.text,
                "site": site_json(edit.statement.site),
                "executions": count,
            }
            for edit, count in repair.executions.items()
        ],
        "blessed": not repair.unblessed,
        "strict_findings": list(map(_finding, repair.unblessed + repair.uncovered)),
        "remaining": list(map(_finding, repair.remaining)),
        "every_schedule": repair.covers_every_schedule,
    }


def _need(need: Need) -> Json:
    return {
        "status": need.status,
        "text": " ".join(statement.text for statement in need.statements),
        "sites": [site_json(statement.site) for statement in need.statements],
        "executions": need.executions,
        "finding": need.finding and _finding(need.finding),
        "spare": need.is_spare,
        "reason": need.reason or None,
        "looser": need.looser or None,
    }


def _finding(finding: Finding) -> Json:
    kept = {key: asdict(finding)[key] for key in ("rule", "level", "message")}
    return kept | {"sites": sites_json(finding.sites)}
