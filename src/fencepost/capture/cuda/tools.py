"""Runs the programs that CUDA C++ needs: nvcc, cuobjdump, a C compiler and binutils."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from fencepost.launch.errors import InputError

_BUILD_TOOLS = "install GCC and binutils (build-essential on Debian)"
_REMEDIES = {
    "nvcc": "put the CUDA toolkit's bin folder on PATH, or: pip install 'cuda-toolkit[nvcc,cccl]'",
    "cuobjdump": "pip install 'fencepost[cuda]'",
}
_MAX_DIAGNOSTIC_LINES = 40


def find_tool(name: str) -> str:
    """On PATH, or where NVIDIA's Python packages put it."""
    packaged = Path(sysconfig.get_path("platlib"), "nvidia", "cu13", "bin")
    path = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), str(packaged)]))
    if not path:
        raise InputError(f"{name} is not on PATH: {_REMEDIES.get(name, _BUILD_TOOLS)}")
    return path


def run_tool(name: str, *arguments: str | Path, folder: Path | str | None = None) -> str:
    """Returns its standard output."""
    done = subprocess.run(
        [find_tool(name), *arguments],
        cwd=folder,
        env=os.environ | {"LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="surrogateescape",
    )
    if done.returncode:
        diagnostics = (done.stderr or done.stdout).strip().splitlines()
        # Warnings about headers can bury the cause.
        first = next((n for n, line in enumerate(diagnostics) if "error" in line), 0)
        shown = diagnostics if len(diagnostics) <= _MAX_DIAGNOSTIC_LINES else diagnostics[first:]
        raise InputError("\n".join([f"{name} failed:", *shown[:_MAX_DIAGNOSTIC_LINES]]))
    return done.stdout
