"""SARIF 2.1.0, for code scanning."""

import json
from pathlib import Path
from urllib.parse import quote

from fencepost.findings.model import Site
from fencepost.findings.rules import Rule, catalogue
from fencepost.findings.summary import ReportedFinding, Summary
from fencepost.render.explanation import explain, explain_in_markdown
from fencepost.render.json_report import Json
from fencepost.render.places import repository_places
from fencepost.render.safety import printable_lines
from fencepost.render.text import finding_lines, joined

SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def render_sarif(summary: Summary) -> str:
    from importlib.metadata import version  # slow to import, and no other format needs it

    notifications = [
        _notification("error", gap.message)
        | {"locations": _locations(gap.sites, gap.origin.assembly)}
        for gap in summary.gaps
    ]
    notifications += [_notification("error", reason) for reason in summary.shortfalls]
    invocation = {
        "executionSuccessful": not notifications,
        "exitCode": summary.exit_status,
        "toolExecutionNotifications": notifications,
        "toolConfigurationNotifications": [
            _notification("note", f"unused suppression: {each}")
            for each in summary.unused_suppressions
        ],
    }
    rules = [_rule(rule) for rule in catalogue().values()]
    run = {
        "tool": {"driver": {"name": "Fencepost", "version": version("fencepost"), "rules": rules}},
        "invocations": [invocation],
        "results": [_result(each, summary) for each in summary.findings + summary.suppressed],
        "properties": {"verdict": summary.verdict},
    }
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _message(text: str) -> Json:
    # In a SARIF message, single braces would be placeholders.
    return {"text": printable_lines(text).replace("{", "{{").replace("}", "}}")}


def _notification(level: str, text: str) -> Json:
    return {"level": level, "message": _message(text)}


def _rule(rule: Rule) -> Json:
    return {
        "id": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": " ".join(rule.problem.split())},
        "help": {"text": explain(rule), "markdown": explain_in_markdown(rule)},
        "defaultConfiguration": {"level": "error" if rule.levels[0] == "error" else "warning"},
    }


def _result(finding: ReportedFinding, summary: Summary) -> Json:
    locations = _locations(finding.sites, finding.origin.assembly)
    _, *details = finding_lines(finding, summary)
    result: Json = {
        "ruleId": finding.rule,
        "ruleIndex": list(catalogue()).index(finding.rule),
        "level": finding.level,
        "message": _message(joined([finding.message, *details])),
        "locations": locations[-1:],
        "relatedLocations": locations[:-1],
        "occurrenceCount": finding.count,
    }
    if finding.suppression:
        result["suppressions"] = [{"kind": "external", "justification": finding.suppression.reason}]
    return result


def _locations(sites: tuple[Site, ...], assembly: str) -> list[Json]:
    def uri(file: str) -> str:
        scheme = "file://" if Path(file).is_absolute() else ""
        return scheme + quote(file, errors="replace")

    placed = zip(sites, repository_places(sites, assembly), strict=True)
    return [
        {
            "id": number,
            "physicalLocation": {
                "artifactLocation": {"uri": uri(place.file)},
                "region": {"startLine": max(place.line, 1)},
            },
            "message": _message(site.action or site.instruction),
        }
        for number, (site, place) in enumerate(placed, start=1)
    ]
