"""Each release of tensor memory needs its waits: without them in the PTX, it is reported."""

import ast
import re
import shutil
from functools import cache
from pathlib import Path

import pytest
import torch

import fencepost
from tests.kernels.attention_cases import Case, verify

RULE = "tcgen05-wait-missing"
# Two tiles on one cluster, each with three steps that rescale O.
CASE = Case(((256, 384),), heads=2, rising=True)


@pytest.fixture(scope="module")
def saved_launch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("launch")
    with fencepost.device("sm_100a", sms=2, save=folder, strict_rule=[RULE]) as gpu:
        verify(CASE, torch.bfloat16, packed=False)
    assert gpu.report.verdict == "clean" and not gpu.report.findings
    return folder


@cache
def function_at(file, line):
    definitions = ast.parse(Path(file).read_text()).body
    names = (
        each.name
        for each in definitions
        if isinstance(each, ast.FunctionDef) and each.lineno <= line <= each.end_lineno
    )
    return next(names, None)


def without_waits(ptx, kinds, functions):
    """Blanks the waits that Triton put in these functions, or in a `signal` that they call."""
    files = dict(re.findall(r'\.file\s+(\d+) "(.*)"', ptx))
    lines, owner = [], None
    for line in ptx.splitlines():
        if places := re.findall(r"(?:\.loc|inlined_at)\s+(\d+) (\d+)", line):
            callers = (function_at(files[file], int(number)) for file, number in places)
            owner = next((name for name in callers if name != "signal"), None)
        is_removed = owner in functions and re.search(rf"tcgen05\.wait::({kinds})", line)
        lines.append("" if is_removed else line)
    return "\n".join(lines)


# The waits to remove, the functions that have them, and the access that is then left unfinished.
RELEASES = {
    "statistics": ("ld", ["correct"], ("tcgen05.ld", "load_statistic")),
    "rescaled O": ("ld|st", ["rescale"], ("tcgen05.st", "rescale")),
    "rescaled O, loads only": ("ld", ["rescale"], ("tcgen05.ld", "rescale")),
    "epilogue's O": ("ld", ["epilogue"], ("tcgen05.ld", "epilogue")),
    "S tile": ("ld|st", ["absorb", "store_statistic"], ("tcgen05.st", "absorb")),
    "S tile, loads only": ("ld", ["absorb", "store_statistic"], ("tcgen05.ld", "softmax")),
}


@pytest.mark.parametrize("release", RELEASES)
def test_removing_the_waits_is_reported(saved_launch, tmp_path, release):
    kinds, functions, access = RELEASES[release]
    shutil.copytree(saved_launch, tmp_path, dirs_exist_ok=True)
    (ptx,), (launch,) = tmp_path.glob("*.ptx"), tmp_path.glob("*.json")
    ptx.write_text(without_waits(ptx.read_text(), kinds, functions))

    # A load whose results have all fed a store that was waited for may be only a strict finding.
    report = fencepost.check(launch, strict_rule=[RULE] if "loads only" in release else [])
    assert report.errors or "loads only" in release
    assert {finding.rule for finding in report.findings} == {RULE}
    assert access in {
        (site.instruction[: len("tcgen05.ld")], function_at(frame.file, frame.line))
        for finding in report.findings
        for site in finding.sites
        for frame in site.source
    }
