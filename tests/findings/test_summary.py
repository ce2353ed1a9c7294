import tracemalloc
from dataclasses import replace

import pytest

from fencepost.findings.model import Coverage, Finding, Gap, LaunchResult, Site, SourceLine
from fencepost.findings.policy import Policy, Suppression
from fencepost.findings.summary import Summary

WRITE = Site(1, "st.shared", (SourceLine("/lib/copy.h", 7), SourceLine("/src/ops/gemm.py", 41)))
READ = Site(2, "ld.shared", (SourceLine("/src/ops/gemm.py", 77),))
ERROR = Finding("data-race", "error", "a race", (WRITE, READ), count=3)
WARNING = Finding("lane-race", "warning", "a race of lanes", (WRITE, READ))
STRICT = Finding("tcgen05-fence-missing", "strict", "no fence", (WRITE, READ))


def result(*findings, **changes):
    return replace(LaunchResult("k", "k.ptx", "sm_90a", (1, 1, 1), (32, 1, 1), findings), **changes)


def summarize(*results, **policy):
    summary = Summary(Policy(**policy))
    for each in results:
        summary.add(each, "st.shared;\nld.shared;\n")
    return summary


@pytest.mark.parametrize(
    ("launch", "policy", "verdict", "status"),
    [
        (result(), {}, "clean", 0),
        (result(WARNING), {}, "clean", 0),
        (result(WARNING), {"fail_on": "warning"}, "faulty", 1),
        (result(STRICT), {"fail_on": "warning"}, "clean", 0),
        (result(STRICT), {"fail_on": "warning", "strict": True}, "faulty", 1),
        (result(gaps=(Gap("unknown"),)), {}, "inconclusive", 3),
        (result(ERROR, gaps=(Gap("unknown"),)), {}, "faulty", 1),
    ],
)
def test_verdicts(launch, policy, verdict, status):
    summary = summarize(launch, **policy)
    assert (summary.verdict, summary.exit_status) == (verdict, status)


def test_the_first_exit_status_that_applies():
    summary = summarize()
    assert (summary.exit_status, summary.shortfalls) == (3, ["no kernel was launched"])
    summary.program_status = 7
    assert (summary.exit_status, summary.verdict) == (4, "inconclusive")
    summary.add(result(ERROR), "")
    assert summary.exit_status == 1
    summary.reject(ValueError("unreadable"))
    assert summary.exit_status == 2


def test_strict_findings_are_counted_until_asked_for():
    other = replace(STRICT, rule="data-race")
    summary = summarize(result(STRICT, other), result(STRICT), strict_rule=("data-race",))
    assert [(each.rule, each.level) for each in summary.findings] == [("data-race", "warning")]
    assert summary.hidden == {"tcgen05-fence-missing": 1}


def test_one_finding_for_a_pair_of_source_sites():
    recompiled = replace(ERROR, sites=(replace(READ, asm_line=9), replace(WRITE, asm_line=8)))
    summary = summarize(result(WARNING, ERROR), result(recompiled, assembly="other.ptx"))
    error, warning = summary.findings
    assert (error.count, error.launches, error.other_assemblies) == (6, 2, ("other.ptx",))
    assert (warning.rule, warning.launches) == ("lane-race", 1)


def test_without_source_lines_other_files_stay_apart():
    bare = replace(ERROR, sites=(Site(1, "st.shared"),))
    assert len(summarize(result(bare), result(bare, assembly="other.ptx")).findings) == 2


@pytest.mark.parametrize(
    ("file", "line", "matches"),
    [
        ("gemm.py", None, True),
        ("./ops/gemm.py", 77, True),
        ("ops\\*.py", 41, True),
        ("/lib/copy.h", 7, True),
        ("k.ptx", 2, True),
        ("gemm.py", 7, False),
        ("mm.py", None, False),
    ],
)
def test_suppressions(file, line, matches):
    suppression = Suppression("data-race", file, "known", line)
    summary = summarize(result(ERROR, WARNING), suppress=(suppression,))
    assert (len(summary.suppressed), len(summary.warnings)) == (matches, 1)
    assert summary.unused_suppressions == ([] if matches else [suppression])
    assert summary.verdict == ("clean" if matches else "faulty")


def test_suppressing_an_error_that_ended_the_launch_is_not_clean():
    suppress = (Suppression("deadlock", "*", "known"),)
    summary = summarize(result(replace(ERROR, rule="deadlock")), suppress=suppress)
    assert summary.verdict == "inconclusive"


def test_coverage_holds_for_every_launch_of_a_kernel():
    first = Coverage(data_limits=(READ,), never_ran=(WRITE, READ))
    second = Coverage(schedule_limits=(WRITE,), schedules=5, never_ran=(READ,))
    (kernel,) = summarize(result(coverage=first), result(coverage=second)).kernels
    assert kernel.coverage == Coverage((WRITE,), (READ,), 5, (READ,))


def test_memory_does_not_grow_with_launches():
    launch = result(ERROR, STRICT, gaps=(Gap("unknown"),), coverage=Coverage((READ,), (WRITE,)))
    summary = summarize(*[launch] * 100)
    tracemalloc.start()
    for _ in range(2000):
        summary.add(launch, "st.shared;\nld.shared;\n")
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert summary.launches == 2100 and kept < 50_000
