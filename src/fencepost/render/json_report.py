"""The report that programs read."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from fencepost.findings.focus import focus
from fencepost.findings.model import Site
from fencepost.findings.rules import catalogue
from fencepost.findings.summary import KernelSummary, ReportedFinding, Summary
from fencepost.render.text import upgrade_advice

Json = dict[str, object]


def render_json(summary: Summary) -> str:
    return json.dumps(summary_json(summary), indent=2) + "\n"


def summary_json(summary: Summary) -> Json:
    gaps: list[Json] = [
        {
            "message": gap.message,
            "sites": sites_json(gap.sites),
            "kernel": gap.origin.kernel,
            "assembly": gap.origin.assembly,
        }
        for gap in summary.gaps
    ]
    return {
        "verdict": summary.verdict,
        "exit_status": summary.exit_status,
        "findings": [_finding(each, summary) for each in summary.findings],
        "not_checked": gaps + [{"message": reason, "sites": []} for reason in summary.shortfalls],
        "hidden": summary.hidden,
        "suppressed": [_finding(each, summary) for each in summary.suppressed],
        "unused_suppressions": [asdict(each) for each in summary.unused_suppressions],
        "launches": summary.launches,
        "too_large": summary.too_large,
        "gpu": summary.gpu and {"arch": summary.gpu[0], "sms": summary.gpu[1]},
        "kernels": [_kernel(each) for each in summary.kernels],
    }


def _finding(finding: ReportedFinding, summary: Summary) -> Json:
    rule = catalogue()[finding.rule]
    return {
        "rule": finding.rule,
        "level": finding.level,
        "message": finding.message,
        "sites": sites_json(finding.sites),
        "ordered_by": [site_json(site) for site in finding.ordered_by],
        "fix": finding.fix or " ".join(rule.fix.split()),
        "note": upgrade_advice(finding, summary),
        "isa": rule.citation(finding.origin.target),
        "kernel": finding.origin.kernel,
        "assembly": finding.origin.assembly,
        "other_assemblies": finding.other_assemblies,
        "count": finding.count,
        "launches": finding.launches,
    } | ({"reason": finding.suppression.reason} if finding.suppression else {})


def sites_json(sites: Sequence[Site]) -> list[Json]:
    return [
        (asdict(shown) if shown else {}) | asdict(site)
        for site, shown in zip(sites, focus(sites), strict=True)
    ]


def site_json(site: Site) -> Json:
    return sites_json([site])[0]


def _kernel(kernel: KernelSummary) -> Json:
    coverage = kernel.coverage
    covered = {
        "every_schedule": not coverage.schedule_limits,
        "any_input_data": not coverage.data_limits,
        "schedules": coverage.schedules,
        "schedule_limits": [site_json(site) for site in coverage.schedule_limits],
        "data_limits": [site_json(site) for site in coverage.data_limits],
        "never_ran": [site_json(site) for site in coverage.never_ran],
    }
    return {
        "name": kernel.name,
        "assembly": kernel.assembly,
        "target": kernel.target,
        "launches": kernel.launches,
        "steps": kernel.steps,
        "invented_arguments": kernel.invented,
        "coverage": covered if kernel.passed else None,
    }
