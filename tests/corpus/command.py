"""Runs the `fencepost` command on the CUDA C++ files in programs/."""

import importlib.util
import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")
# Compiled third-party code stays here, out of git and out of the user's own cache.
CACHE = ROOT / "build" / "corpus"


def cutlass_flags(**defines):
    source = Path(importlib.util.find_spec("cutlass_library").origin).with_name("source")
    return [
        *("-std=c++17", "--expt-relaxed-constexpr", "-DNDEBUG"),
        *(f"-I{source}/include", f"-I{source}/tools/util/include"),
        *(f"-D{name}={value}" for name, value in defines.items()),
    ]


@dataclass
class Outcome:
    status: int
    out: str
    report: dict

    @property
    def findings(self):
        return self.report["findings"]

    @property
    def rules(self):
        return {finding["rule"] for finding in self.findings}


def check(path):
    done = _fencepost("check", "--format", "json", path)
    return Outcome(done.returncode, "", json.loads(done.stdout))


def run(program, arch, flags):
    arguments = "--format", "json", "--arch", arch, "--nvcc-flags", shlex.join(flags)
    done = _fencepost("run", *arguments, PROGRAMS / program)
    report = json.loads(done.stderr[done.stderr.index("{") :])
    return Outcome(done.returncode, done.stdout, report)


def _fencepost(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "fencepost", *arguments],
        cwd=ROOT,
        env=os.environ | {"FENCEPOST_CACHE": str(CACHE)},
        capture_output=True,
        text=True,
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done
