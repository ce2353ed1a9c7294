"""The device code that a program embeds, one module for each source file."""

import functools
import re
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from fencepost.capture.cuda.nvcc import device_flags
from fencepost.capture.cuda.tools import run_tool
from fencepost.launch.architectures import Architecture, find_architecture
from fencepost.launch.errors import InputError
from fencepost.launch.files import as_text
from fencepost.launch.model import Assembly, Buffer
from fencepost.ptx.subject import parsed
from fencepost.ptx.variables import module_variables

# How cuobjdump names PTX. `a` code is for one GPU, and `f` code for the rest of its family too.
_TARGET = re.compile(r"\.sm_(\d+)(\d)([af]?)\.ptx$", re.MULTILINE)


def _capability(target: re.Match[str]) -> tuple[int, int]:
    return int(target[1]), int(target[2])


def _newest(targets: Iterable[re.Match[str]]) -> re.Match[str] | None:
    return max(targets, key=lambda t: (_capability(t), ["", "f", "a"].index(t[3])), default=None)


def _runs_on(target: re.Match[str], gpu: Architecture) -> bool:
    wanted, actual = _capability(target), gpu.capability
    is_related = {"a": wanted == actual, "f": wanted[0] == actual[0], "": True}[target[3]]
    return is_related and wanted <= actual


def _no_ptx(detail: str, target: str) -> InputError:
    flags = " ".join(device_flags(target))
    return InputError(f"the program holds no PTX{detail}. Compile it with flags such as {flags}")


def architecture_of(binary: Path) -> Architecture:
    """The newest that it holds PTX for."""
    if ".nv_fatbin" not in run_tool("readelf", "--wide", "--sections", binary):
        raise InputError("it holds no kernels that say which GPU to simulate: give --arch")
    if not (target := _newest(_TARGET.finditer(run_tool("cuobjdump", "--list-ptx", binary)))):
        raise _no_ptx("", "sm_90a")
    return find_architecture(f"sm_{target[1]}{target[2]}")


@dataclass(eq=False)
class Module:
    """Nothing is extracted or parsed until it is needed."""

    name: str
    gpu: Architecture
    read_fatbin: Callable[[], bytes]

    @functools.cached_property
    def assembly(self) -> Assembly:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "code.fatbin").write_bytes(self.read_fatbin())
            run_tool("cuobjdump", "--extract-ptx", "all", "code.fatbin", folder=folder)
            targets = [t for file in Path(folder).iterdir() if (t := _TARGET.search(str(file)))]
            if target := _newest(t for t in targets if _runs_on(t, self.gpu)):
                return Assembly(as_text(Path(target.string).read_bytes()), self.name)
        others = ", ".join(sorted(f"sm_{''.join(target.groups())}" for target in targets))
        raise _no_ptx(others and f" for {self.gpu.name}, only for {others}", self.gpu.name)

    @functools.cached_property
    def variables(self) -> dict[str, Buffer]:
        """Its `__device__`, `__constant__` and `__managed__` variables, which outlast launches."""
        return {buffer.name: buffer for buffer in module_variables(parsed(self.assembly))}
