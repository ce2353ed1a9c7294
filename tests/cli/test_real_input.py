"""Files as people have them, and processes as machines start them, give the same report."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fences.test_gfx1250 import KERNEL as WAVES

RACY_WAVES = WAVES.replace("\ts_barrier_signal -1\n\ts_barrier_wait -1\n", "")
SAVED = {
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "BOM": lambda data: b"\xef\xbb\xbf" + data,
    "Latin-1 in a comment": lambda data: data.replace(b"\n", b" // caf\xe9\n", 2),
    "spaces for tabs": lambda data: data.expandtabs(),
    "trailing spaces": lambda data: data.replace(b"\n", b"  \n"),
    "no last newline": lambda data: data.rstrip(),
}


@pytest.fixture(autouse=True)
def waves(project):
    Path("racy.s").write_text(RACY_WAVES)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", ["racy.ptx", "racy.s"])
def test_however_it_was_saved(command, name, saved):
    plain = command(f"check {name}")
    Path(name).write_bytes(SAVED[saved](Path(name).read_bytes()))
    again = command(f"check {name}")
    assert (again.status, again.out) == (1, plain.out)


def test_a_name_with_spaces_accents_and_bytes_that_are_no_text(command):
    Path("odd/café 1").mkdir(parents=True)
    shutil.copy("racy.ptx", os.fsdecode("odd/café 1/".encode() + b"\xe9\x1b.PTX"))
    done = command("check odd --output report.sarif")
    assert done.status == 1 and "odd/café 1/\\udce9\\x1b.PTX" in done.out
    assert json.loads(Path("report.sarif").read_text())["runs"][0]["results"]


def test_a_triton_cache_for_gfx1250(command):
    folder = Path("cache/HASH")
    folder.mkdir(parents=True)
    (folder / "k.hsaco").write_bytes(b"\x7fELF")
    (folder / "k.json").write_text('{"shared": 512, "triton_version": "3.9.0"}')
    (folder / "__grp__k.json").write_text('{"child_paths": {}}')
    assert "no assembly and no launch file; AMD code objects" in command("check cache").err
    (folder / "k.amdgcn").write_text(WAVES.replace("fixed_size 512", "fixed_size 0"))
    assert command("check cache").status == 0


def test_a_launch_file_for_gfx1250(command):
    assert command("init racy.s").status == 0
    assert command("check racy.launch.json").out == command("check racy.s").out


def test_the_report_depends_on_neither_hashing_nor_jobs():
    def report(seed, jobs):
        line = f"check racy.ptx racy.s fixed.ptx --grid 8 --strict --schedules 3 --jobs {jobs}"
        done = subprocess.run(
            [sys.executable, "-m", "fencepost", *line.split(), "--format", "json"],
            env=os.environ | {"PYTHONHASHSEED": seed},
            capture_output=True,
        )
        return json.loads(done.stdout)

    first = report("1", 1)
    assert first["verdict"] == "faulty"
    assert first == report("2", 1) == report("3", 3)
