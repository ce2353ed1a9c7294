"""Finds what a binary asks of the CUDA runtime, and builds a library that takes its place."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fencepost.capture.cuda.tools import run_tool
from fencepost.launch.errors import InputError

SUPPORTED_VERSIONS = (12, 13)
_LIBRARY = "libfencepost-cuda.so"
_DRIVER = "libcuda.so.1"


@dataclass(frozen=True)
class Linkage:
    version: int
    """The major version of the runtime."""
    imports: frozenset[str]
    """Calls of the runtime and the driver, by the program and the libraries that it loads."""


def read_linkage(binary: Path) -> Linkage:
    described = run_tool("readelf", "--wide", "--sections", "--dynamic", binary)
    loaded = run_tool("ldd", binary) if "(NEEDED)" in described else ""
    runtime = re.search(r"^\s*libcudart\.so\.(\d+)", loaded, re.MULTILINE)
    if not runtime and ".nv_fatbin" in described:
        raise InputError("the CUDA runtime is linked in statically. Link with nvcc -cudart shared")
    if not runtime:
        raise InputError("it does not use the CUDA runtime, libcudart.so")
    if int(runtime[1]) not in SUPPORTED_VERSIONS:
        raise InputError(f"it needs CUDA {runtime[1]}, and only 12 and 13 are simulated")
    libraries = re.findall(r"=> (/.*) \(0x", loaded)
    symbols = run_tool("nm", "--dynamic", "--undefined-only", binary, *libraries)
    imports = re.findall(r" (\w+)@libcudart", symbols)
    if _DRIVER in loaded:
        imports += re.findall(r" (cu[A-Z]\w+)$", symbols, re.MULTILINE)
    return Linkage(int(runtime[1]), frozenset(imports))


def build_forwarder(folder: Path, version: int, exports: Sequence[str]) -> dict[str, str]:
    """Returns the environment in which a program finds it."""
    name, versions = f"libcudart.so.{version}", folder / "versions"
    versions.write_text(f"{name} {{ global: *; }};")
    listed = " ".join(f"X({number}, {export})" for number, export in enumerate(exports))
    run_tool(
        "cc",
        *("-shared", "-fPIC", "-pthread", f"-DRUNTIME_CALLS(X)={listed}"),
        *(f"-Wl,-soname,{name}", "-Xlinker", f"--version-script={versions}"),
        *(Path(__file__).with_name("forwarder.c"), "-o", folder / _LIBRARY),
    )
    (folder / _DRIVER).symlink_to(_LIBRARY)
    # Preloading wins even over a search path that is written into the binary.
    added = {"LD_PRELOAD": _LIBRARY, "LD_LIBRARY_PATH": str(folder)}
    return {
        key: ":".join(filter(None, [value, os.environ.get(key)])) for key, value in added.items()
    }
