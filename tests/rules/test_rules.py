"""Compares the reports of each case with those beside it. FENCEPOST_BLESS=1 rewrites them."""

import os

import pytest

from fencepost.engine import run_launch
from fencepost.findings.rules import catalogue
from fencepost.options import Options
from fencepost.render.report import Report
from tests.ptxas import assert_assembles
from tests.rules.case import CASES


def marks_of(result):
    found = [(finding.sites, finding.level, finding.rule) for finding in result.findings]
    found += [(gap.sites, "inconclusive", "") for gap in result.gaps]
    return {
        (line, level, rule)
        for sites, level, rule in found
        for site in sites
        for line in (site.asm_line, *site.other_asm_lines)
    }


def shown(result, text, **options):
    report = Report(Options(**options))
    report.add(result, text)
    return str(report).rstrip()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_findings_and_reports(case):
    sections, marks = [], {}
    for variant in case.variants:
        result, text = run_launch(case.launch(variant), case.settings), case.text(variant)
        marks[variant] = marks_of(result)
        sections.append(f"==== {variant}\n{shown(result, text)}\n")
        if any(finding.level == "strict" for finding in result.findings):
            sections.append(f"==== {variant}, --strict\n{shown(result, text, strict=True)}\n")
    kept = case.path.with_suffix(".txt")
    if os.environ.get("FENCEPOST_BLESS"):
        kept.write_text("\n".join(sections))
    assert (marks.get("faulty", set()), marks["fixed"]) == (case.marks, set())
    assert "\n".join(sections) == kept.read_text()


def test_every_rule_has_a_case_at_each_of_its_levels():
    marked = {(rule, level) for case in CASES for _, level, rule in case.marks if rule}
    rules = [rule for rule in catalogue().values() if rule.isa[:1].isdigit()]
    marked.add(("out-of-bounds", "warning"))  # only on gfx1250
    assert marked == {(rule.name, level) for rule in rules for level in rule.levels}


@pytest.mark.corpus
@pytest.mark.parametrize("case", CASES, ids=str)
def test_ptxas_accepts(case):
    for variant in case.variants:
        assert_assembles(case.text(variant))
