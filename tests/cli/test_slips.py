"""An ordinary slip never hides a fault, and never costs a file."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import fencepost
from fencepost.launch.errors import InputError
from tests.cli.conftest import EXCHANGE, HEADER, SCALE

LAUNCH = {"fencepost_launch": 1, "assembly": "k.ptx"}


def folder(text, name="k.launch.json", **launch):
    Path("folder").mkdir()
    Path("folder/k.ptx").write_text(text)
    Path("folder", name).write_text(json.dumps(launch))


def test_a_launch_file_leaves_the_other_kernels_to_be_checked(command):
    racy = HEADER + EXCHANGE.replace("bar.sync 0;", "") + SCALE
    folder(racy, **LAUNCH, kernel="scale", block=32, args={2: 32})
    report = json.loads(command("check folder --format json").out)
    assert (report["launches"], [f["kernel"] for f in report["findings"]]) == (2, ["exchange"])


def test_linked_folders_are_followed_once(command):
    Path("outer/inner").mkdir(parents=True)
    Path("elsewhere").mkdir()
    shutil.copy("racy.ptx", "elsewhere")
    Path("outer/link").symlink_to("../elsewhere")
    Path("outer/inner/loop").symlink_to("..")
    report = json.loads(command("check outer --format json").out)
    assert (report["verdict"], report["launches"]) == ("faulty", 1)


def test_a_launch_file_without_its_version_is_not_passed_over(command):
    folder(HEADER + EXCHANGE, "big.json", assembly="k.ptx", grid=64)
    outcome = command("check folder")
    assert outcome.status == 2 and "fencepost_launch" in outcome.out + outcome.err


def test_a_launch_file_keeps_the_shared_memory_of_tritons_cache(command):
    dynamic = EXCHANGE.replace(".shared .align 4 .b8 tile[256];", "")
    folder(HEADER + ".extern .shared .align 4 .b8 tile[];\n" + dynamic, **LAUNCH)
    assert command("check folder").status == 2
    Path("folder/k.json").write_text('{"shared": 256, "triton_version": "3.9.0"}')
    assert command("check folder").status == 0


def test_a_type_that_would_be_ignored_is_refused(command):
    folder(HEADER + EXCHANGE, **LAUNCH, buffers={"out": {"type": "f32", "zeros": 64}})
    assert '"zeros" counts bytes' in command("check folder").err


@pytest.mark.parametrize("table", ["tools.fencepost", "tool.Fencepost", "fencepost"])
def test_a_misnamed_table_is_refused(command, table):
    Path("pyproject.toml").write_text(f"[{table}]\nstrict = true\n")
    assert f"[{table}] is not read" in command("check fixed.ptx").err


@pytest.mark.parametrize("name", ["exchange.cu", "tile.inl", "out.npy"])
def test_a_report_replaces_neither_source_nor_data(command, name):
    Path("tile.inl").write_text("// quoted like any other source\n")
    np.save("out.npy", np.zeros(64, np.int32))
    before = Path(name).read_bytes()
    assert command(f"check racy.ptx --arg 0=@out.npy --output {name}").status == 2
    assert Path(name).read_bytes() == before


def test_an_unwritable_report_is_refused_before_the_run(command, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anywhere
    Path("program.py").write_text("print('ran')")
    outcome = command("run --arch sm_90a --output report.json program.py")
    assert (outcome.status, outcome.out) == (2, "") and "no permission" in outcome.err


def test_a_program_is_never_sampled():
    with pytest.raises(InputError, match="only files"), fencepost.device("sm_90a", sample=1):
        pass
    Path("pyproject.toml").write_text("[tool.fencepost]\nsample = 1\n")
    with fencepost.device("sm_90a") as gpu:
        assert gpu.options.settings.sample is None


def test_the_patch_of_a_dump_is_plain_ptx(command):
    banner = "\nFatbin ptx code:\n================\narch = sm_90a\ncompressed\n\n"
    Path("dump.ptx").write_text(banner + Path("racy.ptx").read_text())
    command("fences dump.ptx --patch patched.ptx")
    assert Path("patched.ptx").read_text().lstrip().startswith(".version")
    assert command("check patched.ptx").status == 0
