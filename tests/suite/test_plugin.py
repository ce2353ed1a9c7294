import json
import sys
from pathlib import Path

import pytest
from _pytest.pytester import SysModulesSnapshot

from fencepost.native.objects import cache_folder

CACHE = cache_folder()
KERNELS = """
import pytest, torch, triton, triton.language as tl

@triton.jit
def double(x, y, n):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(y + i, 2 * tl.load(x + i, i < n), i < n)

@triton.jit
def unknown(x):
    tl.inline_asm_elementwise(
        "multimem.ld_reduce.global.add.u32 $0, [$1];", "=r,l", [x], tl.int32, False, 1)

def doubled(size, overrun=0):
    x = torch.ones(size, device="cuda")
    y = torch.zeros_like(x)
    double[(triton.cdiv(size, 128),)](x, y, size + overrun)
    return y.sum().item()
"""
GOOD = "def test_good(): assert doubled(200) == 400\n"
OVERRUN = "def test_overrun(): assert doubled(200, 1) == 400\n"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """At one path, so that Triton compiles it once."""
    folder = tmp_path_factory.mktemp("library")
    (folder / "doubling_library.py").write_text(KERNELS)
    return folder


@pytest.fixture(scope="module", autouse=True)
def libraries_stay_loaded():
    """pytester unloads whatever a run imports, which PyTorch and Numba do not survive."""

    def unload_only_the_tests(snapshot):
        for name in ("test_it", "conftest"):
            sys.modules.pop(name, None)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SysModulesSnapshot, "restore", unload_only_the_tests)
        yield


@pytest.fixture
def run(pytester, library, monkeypatch):
    # pytester moves the home folder, and the compiled simulator is kept there.
    monkeypatch.setenv("FENCEPOST_CACHE", str(CACHE))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(library))

    def run_tests(tests, *options):
        pytester.makeini(f"[pytest]\npythonpath = {library}")
        pytester.makepyfile(test_it=f"from doubling_library import *\n{tests}")
        return pytester.runpytest("--fencepost=H100", "--strict-markers", "-rs", *options)

    return run_tests


def test_the_device_is_in_place_before_conftest(pytester, run):
    pytester.makeconftest("import torch; assert torch.cuda.get_device_capability() == (9, 0)")
    result = run(GOOD + "def test_idle(): pass\ndef test_no(): pytest.skip()", "--fencepost-sms=3")
    result.assert_outcomes(passed=2, skipped=1)
    result.stdout.fnmatch_lines(
        ["clean: * in 1 launch on a simulated sm_90a with 3 SMs", "skipped by the suite itself: 1*"]
    )
    assert result.ret == 0


def test_an_error_fails_only_its_own_test(run):
    result = run(OVERRUN + GOOD)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        ["*_ test_overrun _*", "error[[]out-of-bounds]*", "*tl.store(y + i*", "faulty*2 launches*"]
    )


def test_a_failed_assertion_is_shown_after_the_finding(run):
    result = run("def test_both(): assert doubled(200, 1) == 7")
    result.stdout.fnmatch_lines(["error[[]out-of-bounds]*", "*failed too:", "E*400.0 == 7"])


def test_neither_a_skip_nor_an_xfail_hides_an_error(run):
    result = run(
        "def test_skip(): doubled(200, 1); pytest.skip()\n"
        "@pytest.mark.xfail\ndef test_xfail(): doubled(200, 1); assert False\n"
        "def test_large(): doubled(200, 1); torch.empty(1 << 30)\n"
        "@pytest.fixture\ndef faulty(): doubled(200, 1)\ndef test_fixture(faulty): pass"
    )
    result.assert_outcomes(failed=3, errors=1)


def test_an_inconclusive_launch_never_passes(run):
    result = run("def test_it(): unknown[(1,)](torch.zeros(1, device='cuda'))")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["not checked: multimem*", "inconclusive: *"])


@pytest.mark.parametrize(
    ("tests", "reason"),
    [("def test_idle(): pass", "*no kernel was launched"), ("doubled(200, 1)\n" + GOOD, "error*")],
)
def test_a_run_can_fail_though_every_test_passes(run, tests, reason):
    result = run(tests)
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines([reason])
    assert result.ret == pytest.ExitCode.TESTS_FAILED


def test_only_collecting_needs_no_launch(run):
    assert run(GOOD, "--collect-only").ret == 0


def test_large_tests_are_skipped_and_counted_unless_marked(run):
    result = run(
        "def test_launch(): doubled(1 << 21)\n"
        "def test_swallowed():\n  try: doubled(1 << 21)\n  except BaseException: pass\n"
        "@pytest.fixture(scope='module')\ndef huge(): torch.randn(1 << 20, 1 << 20)\n"
        "@pytest.mark.parametrize('n', [1, 2])\ndef test_tensor(huge, n): pass\n"
        "@pytest.mark.fencepost_large\ndef test_marked(): assert doubled(1 << 21) == 1 << 22",
        "--fencepost-budget=600000",
    )
    result.assert_outcomes(passed=1, skipped=4)
    result.stdout.fnmatch_lines(["clean: * in 1 launch *; 4 tests too large, so not checked"])
    result.stdout.fnmatch_lines(["*double would take over 600,000 instructions*"])
    result.stdout.fnmatch_lines(["*creates a tensor of over 256 MiB*"])
    assert result.ret == 0


def test_suppressions_hold_for_the_whole_run(pytester, run):
    entry = '{{ rule = "{}", file = "doubling_library.py", reason = "known" }}'.format
    pytester.makepyprojecttoml(
        f"[tool.fencepost]\nsuppress = [{entry('out-of-bounds')}, {entry('data-race')}]"
    )
    result = run(OVERRUN + GOOD)
    result.assert_outcomes(passed=2)
    assert result.stdout.str().count("unused suppression: data-race") == 1
    assert result.ret == 0


def test_workers_of_xdist_give_one_report(run):
    tests = "@pytest.mark.parametrize('n', range(4))\ndef test_it(n): doubled(200, 1)\n"
    tests += "def test_huge(): torch.zeros((1 << 40,))\n"
    result = run(tests + GOOD, "-n2", "--fencepost-output=all.json", "--fencepost-save=saved")
    result.assert_outcomes(failed=4, passed=1, skipped=1)
    report = json.loads(Path("all.json").read_text())
    assert (report["launches"], report["too_large"], report["not_checked"]) == (5, 1, [])
    assert {finding["launches"] for finding in report["findings"]} == {4}
    assert len(report["kernels"]) == 1
    assert len(list(Path("saved").rglob("*.launch.json"))) == 5


def test_annotations(run):
    run(OVERRUN, "--fencepost-format=github").stdout.fnmatch_lines(["::error file=*line=7*"])


@pytest.mark.parametrize("option", ["--fencepost=sm_1", "--fencepost-strict-rule=sm_1"])
def test_bad_options_are_usage_errors(run, option):
    result = run(GOOD, option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["ERROR: fencepost: *'sm_1'*"])


def test_unless_asked_for_it_imports_nothing(pytester):
    pytester.makepyfile(
        """
        import pytest, sys

        @pytest.mark.fencepost_large
        def test_it():
            heavy = ("fencepost", "numpy", "numba", "torch", "triton", "click")
            loaded = {name for name in sys.modules if name.startswith(heavy)}
            assert loaded == {"fencepost", "fencepost.pytest_plugin"}
        """
    )
    result = pytester.run(sys.executable, "-m", "pytest", "--strict-markers")
    result.assert_outcomes(passed=1)
