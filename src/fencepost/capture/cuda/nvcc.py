"""Compiles CUDA C++, and keeps the result until the source or one of its headers changes."""

import atexit
import contextlib
import functools
import hashlib
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from fencepost.capture.cuda.tools import find_tool, run_tool
from fencepost.launch.architectures import Architecture
from fencepost.native.objects import cache_folder

_INPUT_SUFFIXES = (".cu", ".c", ".cc", ".cpp", ".cxx", ".o", ".a", ".so")
_SETTINGS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH")


def toolkit_major() -> int:
    return int(re.findall(r"release (\d+)", run_tool("nvcc", "--version"))[0])


def compile_to_ptx(source: Path, architecture: Architecture, flags: Sequence[str]) -> Path:
    return _compile(source, ["-ptx", *device_flags(architecture.name), *flags])


def build_program(
    source: Path, architecture: Architecture, flags: Sequence[str], output: Path
) -> None:
    """Other sources, objects and libraries among the `flags` are built in afresh each time."""
    options = [flag for flag in flags if flag[:1] == "-" or not flag.endswith(_INPUT_SUFFIXES)]
    main = _compile(source, ["-c", *device_flags(architecture.name), *options])
    # A toolkit installed by pip has no unversioned libcudart.so for `-cudart shared` to find.
    runtime = ["-cudart", "none", f"-l:libcudart.so.{toolkit_major()}"]
    run_tool("nvcc", *device_flags(architecture.name), main, *flags, *runtime, "-o", output)


def device_flags(target: str) -> list[str]:
    """PTX alone, since assembling it takes time and gives nothing that we run."""
    virtual = target.replace("sm_", "compute_")
    return ["-lineinfo", f"-gencode=arch={virtual},code={virtual}"]


@functools.cache
def _build_folder(cached: Path) -> Path:
    """A read-only cache costs time, never a verdict."""
    with contextlib.suppress(OSError):
        cached.mkdir(parents=True, exist_ok=True)
    if os.access(cached, os.W_OK):
        return cached
    temporary = tempfile.TemporaryDirectory()
    atexit.register(temporary.cleanup)
    return Path(temporary.name)


def _compile(source: Path, flags: list[str]) -> Path:
    command = [*flags, "-x", "cu", str(source.absolute())]
    setting = find_tool("nvcc"), str(Path.cwd()), [os.environ.get(name) for name in _SETTINGS]
    key = hashlib.sha256(json.dumps([setting, command]).encode()).hexdigest()[:32]
    output = _build_folder(cache_folder() / "cuda") / f"{key}.{'ptx' if '-ptx' in flags else 'o'}"
    manifest = output.with_suffix(".json")
    with contextlib.suppress(OSError, ValueError):
        recorded = json.loads(manifest.read_text())
        if recorded == _digests([*recorded, str(output)]):
            return output

    if sys.stderr.isatty():
        print(f"fencepost: compiling {source.name} with nvcc", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        draft, rule = Path(folder, output.name), Path(folder, "rule")
        started = time.time()
        run_tool("nvcc", *command, "-o", draft, "-MD", "-MT", "output", "-MF", rule)
        draft.replace(output)
        inputs = _prerequisites(rule)
        # A file that was saved during the build may not be the one that nvcc read.
        if all(Path(file).stat().st_mtime < started for file in inputs):
            manifest.write_text(json.dumps(_digests([*inputs, str(output)])))
    return output


def _prerequisites(rule: Path) -> list[str]:
    """nvcc writes a Make rule with one file on each line."""
    lines = os.fsdecode(rule.read_bytes()).partition(":")[2].splitlines()
    return [line.removesuffix("\\").strip().replace("\\ ", " ") for line in lines if line]


def _digests(files: Iterable[str]) -> dict[str, str]:
    return {file: hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in files}
