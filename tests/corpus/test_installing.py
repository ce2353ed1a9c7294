"""Installed away from the checkout, with the base dependencies alone, the command does its job."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.fences.test_gfx1250 import KERNEL as WAVES

pytestmark = pytest.mark.corpus

ROOT = Path(__file__).parents[2]
PYTHON = os.environ.get("INSTALL_PYTHON", sys.executable)


def wheel(folder):
    subprocess.check_call(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT]
    )
    return list(folder.glob("*.whl"))


def git_url(folder):
    return [f"git+{ROOT.as_uri()}"]


def lowest_versions(folder):
    if subprocess.check_output([PYTHON, "-V"], text=True).split(".")[1] != "11":
        pytest.skip("the lowest versions have wheels for Python 3.11")
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return [*wheel(folder), *(each.replace(">=", "==") for each in dependencies)]


@pytest.mark.parametrize("requirements", [wheel, git_url, lowest_versions])
def test_an_empty_environment(tmp_path, requirements):
    def fencepost(line):
        environment = {"PATH": os.defpath, "FENCEPOST_CACHE": str(tmp_path / "cache")}
        command = [tmp_path / "venv/bin/fencepost", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        return done.returncode, (done.stdout + done.stderr).decode()

    wanted = requirements(tmp_path)
    subprocess.check_call([PYTHON, "-m", "venv", tmp_path / "venv"])
    subprocess.check_call([tmp_path / "venv/bin/pip", "install", "-q", "--no-compile", *wanted])
    shutil.copy(ROOT / "examples/pipeline.ptx", tmp_path)
    (tmp_path / "waves.s").write_text(re.sub(r"\ts_barrier.*\n", "", WAVES))
    (tmp_path / "script.py").write_text("import triton\n")
    for line, status, expected in [
        ("check pipeline.ptx", 1, "error[proxy-fence-missing-cp-async]"),
        ("check waves.s", 1, "error[data-race]"),
        ("profile waves.s --html page.html", 1, "exchange"),
        ("run --arch sm_90a script.py", 2, "pip install 'fencepost[triton]'"),
        ("--help", 0, "Commands:"),
    ]:
        actual, printed = fencepost(line)
        assert actual == status and expected in printed, printed
    shutil.rmtree(tmp_path / "venv")
