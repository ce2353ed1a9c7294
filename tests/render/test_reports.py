import json
from dataclasses import replace
from pathlib import Path

import pytest

from fencepost.findings.focus import focus
from fencepost.findings.model import Coverage, Finding, Gap, LaunchResult, Site, SourceLine
from fencepost.findings.policy import Policy, Suppression
from fencepost.findings.rules import catalogue
from fencepost.render.explanation import rules_page
from fencepost.render.report import RENDERERS, Report

ASSEMBLY = "\tcp.async [%r1],   [%rd1], 16; // a comment\n\twgmma %r2;\n\tbar.sync 0;\n"
SOURCE = "@gluon.jit\ndef gemm():\n    load(stage)\n    wait()\n    acc = mma(stage)\n"


def at(line, file="gemm.py"):
    return SourceLine(file, line)


COPY = Site(1, "cp.async", (at(3),), "cp.async writes stage[0..16), thread 0", (7, 9))
MMA = Site(2, "wgmma", (at(12, "/venv/site-packages/lib/mma.py"), at(5)), "wgmma reads it")
WAIT = Site(3, "bar.sync", (at(4),))
FAULT = Finding(
    "proxy-fence-missing", "error", "no proxy fence", (COPY, MMA), (WAIT,), "add one", 2560
)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("gemm.py").write_text(SOURCE)
    Path("gemm.ptx").write_text(ASSEMBLY)


def report(*findings, policy=None, **changes):
    result = LaunchResult("gemm", "gemm.ptx", "sm_90a", (4, 2, 1), (128, 1, 1), findings)
    made = Report(policy or Policy())
    made.add(replace(result, **changes), ASSEMBLY)
    return made


def test_a_finding():
    assert str(report(FAULT)).splitlines() == [
        "error[proxy-fence-missing]: no proxy fence",
        "  (1) gemm.py:3  cp.async writes stage[0..16), thread 0",
        "      3 | load(stage)",
        "      gemm.ptx:1  cp.async [%r1], [%rd1], 16;  (also at 7, 9)",
        "  (2) gemm.py:5  wgmma reads it",
        "      5 | acc = mma(stage)",
        "      inside lib/mma.py:12",
        "      gemm.ptx:2  wgmma %r2;",
        "  ordered by: bar.sync (gemm.py:4)",
        "  fix: add one",
        '  PTX ISA 9.4, 9.7.10.28.2 "Async Proxy". 2,560 times in 1 launch of gemm.',
        "  More: fencepost explain proxy-fence-missing",
        "",
        "faulty: 1 error and 0 warnings in 1 launch",
    ]


def test_without_a_line_table_the_instruction_is_quoted():
    bare = replace(FAULT, sites=(replace(MMA, source=()),))
    assert "  (1) gemm.ptx:2  wgmma reads it\n      2 | wgmma %r2;\n" in str(report(bare))


def test_a_clean_report_says_what_it_covers():
    clean = report(replace(FAULT, level="strict"))
    clean.gpu = "sm_90a", 4
    assert str(clean).splitlines() == [
        "kernel gemm (gemm.ptx, sm_90a, 1 launch, grid 4,2, block 128)",
        "  covers every schedule and any input data",
        "clean: 0 errors and 0 warnings in 1 launch on a simulated sm_90a with 4 SMs; "
        "1 strict finding hidden (--strict shows them)",
    ]
    limited = str(report(coverage=Coverage((COPY,), (MMA,), 8, (WAIT,))))
    assert "covers only the 8 schedules tried and only these inputs" in limited
    assert "never ran: bar.sync (gemm.py:4)" in limited


def test_an_inconclusive_report_claims_no_coverage_and_fails_an_assertion():
    with pytest.raises(AssertionError, match="not checked: tex is not supported") as error:
        report(gaps=(Gap("tex is not supported", (WAIT,)),)).assert_clean()
    assert "covers" not in str(error.value)


@pytest.mark.parametrize(("version", "advised"), [("", True), ("3.7.0", True), ("3.10.0", False)])
def test_a_fault_of_the_compiler_names_the_release_that_fixes_it(version, advised):
    faulty = report(replace(FAULT, rule="proxy-fence-missing-cp-async"))
    faulty.triton_version = version
    for format in RENDERERS:
        assert ("upgrade to 3.7.1" in faulty.render(format)) == advised


def test_sites_inside_one_library_call_are_told_apart():
    def inlined(line, *frames):
        loop, kernel = "/x/include/lib/mainloop.h", "/x/include/lib/kernel.h"
        return Site(1, "", (*frames, at(line, loop), at(line + 1, kernel), at(9, "main.cu")))

    sites = [
        inlined(100, at(1, "/x/include/lib/copy.h")),
        inlined(200, at(1, "/x/include/lib/mma.h")),
    ]
    assert focus(sites) == [at(line, "/x/include/lib/mainloop.h") for line in (100, 200)]
    assert focus(sites[:1]) == [at(9, "main.cu")]


def test_json():
    document = json.loads(report(FAULT, replace(FAULT, level="strict")).render("json"))
    assert (document["verdict"], document["hidden"]) == ("faulty", {"proxy-fence-missing": 1})
    (finding,) = document["findings"]
    assert (finding["rule"], finding["level"]) == ("proxy-fence-missing", "error")
    sites = [(site["asm_line"], site["file"], site["line"]) for site in finding["sites"]]
    assert sites == [(1, "gemm.py", 3), (2, "gemm.py", 5)]


def test_sarif():
    absolute = replace(MMA, source=(at(5, str(Path("my gemm.cu").absolute())),))
    Path("my gemm.cu").touch()
    findings = replace(FAULT, sites=(COPY, absolute)), replace(FAULT, rule="data-race")
    policy = Policy(suppress=(Suppression("data-race", "gemm.py", "known"),))
    made = report(*findings, policy=policy, gaps=(Gap("tex {%r1}"),))
    (run,) = json.loads(made.render("sarif"))["runs"]
    shown, suppressed = run["results"]
    assert run["tool"]["driver"]["rules"][shown["ruleIndex"]]["id"] == shown["ruleId"]
    assert shown["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20gemm.cu"},
        "region": {"startLine": 5},
    }
    assert shown["relatedLocations"][0]["physicalLocation"]["region"] == {"startLine": 3}
    assert suppressed["suppressions"] == [{"kind": "external", "justification": "known"}]
    (invocation,) = run["invocations"]
    assert not invocation["executionSuccessful"]
    assert invocation["toolExecutionNotifications"][0]["message"] == {"text": "tex {{%r1}}"}


def test_github_annotations():
    Path("a,b.cu").touch()
    fault = replace(FAULT, sites=(replace(MMA, source=(at(5, "a,b.cu"),)),))
    annotation, verdict = report(fault).render("github").splitlines()
    assert annotation.startswith(
        "::error file=a%2Cb.cu,line=5,title=Fencepost%3A proxy-fence-missing::error["
    )
    assert "%0A      gemm.ptx:2  wgmma %25r2;%0A" in annotation
    assert verdict.startswith("faulty: ")


@pytest.mark.parametrize("format", RENDERERS)
def test_control_characters_are_spelled_out(format):
    name = "a\x1b[2J\r\n::error::\x9b\u202e\0\ud800"
    Path("gemm.py").write_text(SOURCE.replace("load", "\x1b[2Jload"))
    site = Site(1, name, (at(3), at(1, name)), name)
    fault = replace(FAULT, message=name, sites=(COPY, site), fix=name)
    lines = report(fault, kernel=name, gaps=(Gap(name, (site,)),)).render(format).split("\n")
    assert all(line.isprintable() and not line.startswith("::error::") for line in lines)


def test_ordinary_text_stays_as_it_is():
    message = "Zo\xeb\xa0[bold] \U0001f468\u200d\U0001f527"
    assert message in str(report(replace(FAULT, message=message)))


@pytest.mark.parametrize("name", ["notes.txt", "settings.py", "link.cu"])
def test_only_source_files_are_quoted(name):
    for file in ("notes.txt", "settings.py"):
        Path(file).write_text("KEY = 'private'\n")
    Path("link.cu").symlink_to("notes.txt")
    text = str(report(replace(FAULT, sites=(replace(COPY, source=(at(1, name),)),))))
    assert f"{name}:1" in text and "private" not in text


def test_a_def_line_is_never_the_call_site():
    file = str(Path("gemm.py").resolve())
    worker = replace(COPY, source=(at(3, file), at(2, file)))
    assert focus([worker, replace(MMA, source=(at(5, file),))]) == [at(3, file), at(5, file)]
    assert focus([replace(COPY, source=(at(2, file),))]) == [at(2, file)]


def test_the_manuals_page_of_rules_is_current():
    page = Path(__file__).parents[2] / "docs/rules.md"
    assert page.read_text() == rules_page(), "regenerate it with the command at its top"


def test_a_rule_with_several_levels_says_when_each_applies():
    for rule in catalogue().values():
        for level in rule.levels[1:]:
            assert level in rule.grading.lower(), rule.name
