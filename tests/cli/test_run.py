import json
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fencepost
from fencepost.launch.architectures import find_architecture
from fencepost.launch.inputs import read_input
from fencepost.launch.model import Buffer, Launch
from fencepost.options import load_options

PROGRAM = """
import sys
import torch
import triton
import triton.language as tl

@triton.jit
def double(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, 2 * tl.load(x + i, i < n), i < n)

x = torch.arange(200.0, device="cuda")
y = torch.zeros_like(x)
double[(2,)](x, y, int(sys.argv[1]), 128)
print(y.sum().item(), sys.argv[2:])
sys.exit("--fail" in sys.argv)
"""


@pytest.fixture(autouse=True)
def program(project):
    Path("doubling.py").write_text(PROGRAM)


def test_the_program_keeps_its_arguments_and_standard_output(command):
    done = command("run --arch H100 --sms 3 -m doubling 200 --strict --help")
    assert (done.status, done.out) == (0, "39800.0 ['--strict', '--help']\n")
    assert done.err.endswith("in 1 launch on a simulated sm_90a with 3 SMs\n")


def test_a_failing_program(command):
    assert command("run --arch 90 doubling.py 200 --fail").status == 4
    assert command("run --arch 90 doubling.py 201 --fail").status == 1


def test_a_program_that_launches_nothing_is_inconclusive(command):
    Path("idle.py").touch()
    done = command("run --arch sm_80 --sms real idle.py")
    assert done.status == 3
    assert "no kernel was launched" in done.err and "108 SMs" in done.err


def test_saved_launches_give_the_same_findings(command):
    def findings(document):
        return [(each["rule"], each["message"], each["sites"]) for each in document["findings"]]

    command("run --arch 90 --save saved --output run.json doubling.py 201")
    ran = findings(json.loads(Path("run.json").read_text()))
    assert {rule for rule, _, _ in ran} == {"out-of-bounds"}
    assert findings(json.loads(command("check saved --format json").out)) == ran


def test_saving_without_executing_is_inconclusive(command):
    done = command("run --arch 90 --save saved --no-execute doubling.py 200")
    assert (done.status, done.out) == (3, "0.0 []\n")
    assert command("check saved").status == 0


def test_the_python_api(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["doubling.py", "200"])
    with fencepost.device("B200") as gpu, pytest.raises(SystemExit):
        runpy.run_path("doubling.py")
    gpu.report.assert_clean()
    assert [(each.name, each.target) for each in gpu.report.kernels] == [("double", "sm_100a")]


@pytest.mark.parametrize("overlaps", [False, True])
def test_only_a_dependent_launch_must_wait_for_the_previous_one(overlaps):
    out = Buffer("out", 1 << 40, np.zeros(256, np.uint8))
    assembly, _ = read_input(Path("fixed.ptx"))
    arguments = [out.address.to_bytes(8, "little")]
    launch = Launch(assembly, "exchange", (1, 1, 1), (64, 1, 1), arguments, [out])
    gpu = fencepost.Device(find_architecture("sm_90a"), load_options())
    gpu.launch(launch)
    gpu.launch(replace(launch, overlaps_previous=overlaps))
    assert [each.rule for each in gpu.report.findings] == ["griddep-wait-missing"] * overlaps
