"""FlyDSL programs, with no ROCm."""

import os
from pathlib import Path

import flydsl.compiler as flyc
import flydsl.expr as fx
import pytest
import torch

import fencepost
from fencepost.capture import run_program
from fencepost.launch.errors import InputError
from tests.amdgcn import handoff

PROGRAM = Path(__file__).with_name("reverse.py")


def test_a_program_gives_right_results(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("FLYDSL_RUNTIME_CACHE_DIR", str(tmp_path / "real"))
    with fencepost.device("gfx1250", save=tmp_path / "saved") as gpu:
        assert run_program([str(PROGRAM)], as_module=False) == 0
    gpu.report.assert_clean()
    assert capsys.readouterr().out == "right\n"
    assert not (tmp_path / "real").exists() and "FLYDSL_GPU_ARCH" not in os.environ
    fencepost.check(tmp_path / "saved").assert_clean()


def test_its_faulty_twin_is_reported_at_its_lines():
    with fencepost.device("gfx1250") as gpu:
        run_program([str(PROGRAM), "faulty"], as_module=False)
    (finding,) = gpu.report.findings
    lines = enumerate(PROGRAM.read_text().splitlines(), 1)
    assert finding.rule == "data-race"
    assert {(site.source[0].file, site.source[0].line) for site in finding.sites} == {
        (str(PROGRAM), number) for number, line in lines if line.endswith("# races")
    }


@pytest.mark.parametrize(
    ("in_lds", "adds", "fault", "rules"),
    [
        (True, False, "", set()),
        (False, False, "", set()),
        (False, True, "", set()),
        (True, True, "relaxed", set()),  # LDS keeps a wave's accesses in order
        (False, False, "relaxed", {"waitcnt-missing"}),
        (True, False, "early flag", {"data-race"}),
        (True, True, "no barrier", {"data-race"}),
    ],
)
def test_waves_hand_over_through_a_flag_of_workgroup_scope(in_lds, adds, fault, rules):
    with fencepost.device("gfx1250", strict=True) as gpu:
        source = torch.arange(32 * handoff.ROUNDS, device="cuda").int()
        target, scratch = torch.zeros_like(source), torch.zeros(2, device="cuda").int()
        handoff.launch(source, target, scratch, in_lds, adds, fault)
    assert torch.equal(target.view(-1, 32), source.view(-1, 32).flip(1))
    assert {finding.rule for finding in gpu.report.findings} == rules and not gpu.report.gaps


@flyc.kernel
def greet():
    thread = fx.thread_idx.x
    fx.printf("{} of {}: {}", thread - 1, fx.block_idx.x, fx.Float32(thread) / 2)


@flyc.jit
def launch_greetings():
    greet().launch(grid=(2, 1, 1), block=(2, 1, 1))


def test_printf_prints(capsys):
    with fencepost.device("gfx1250", strict=True) as gpu:
        launch_greetings()
    gpu.report.assert_clean()
    lines = [f"{t - 1} of {block}: {t / 2:.2f}" for block in range(2) for t in range(2)]
    assert capsys.readouterr().out.splitlines() == lines


def test_a_missing_hook_is_named(monkeypatch):
    monkeypatch.delattr("flydsl.compiler.jit_executor._resolve_runtime_libs")
    with pytest.raises(InputError, match="_resolve_runtime_libs"), fencepost.device("gfx1250"):
        pass
