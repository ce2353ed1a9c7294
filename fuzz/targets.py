"""The readers, each as a function of a file's bytes."""

import contextlib
import functools
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy

from fencepost import engine
from fencepost.engine.kernels import find_kernel
from fencepost.engine.validation import validate
from fencepost.launch.build import build_launch, choose_kernels
from fencepost.launch.description import Description
from fencepost.launch.errors import InputError
from fencepost.launch.files import as_text
from fencepost.launch.inputs import read_input
from fencepost.launch.model import Assembly
from fencepost.native.function import Compiled, Native

_LAUNCHED = """.version 8.0
.target sm_90a
.address_size 64
.entry k(.param .align 64 .b8 map[128], .param .align 8 .b8 fields[24], .param .u32 n) { ret; }
"""


def stop_compiling() -> None:
    """Decoding still traces each instruction, but nothing can run in this process afterwards."""

    @functools.cache
    def address(function: Compiled[..., object]) -> int:
        if not isinstance(function, Native):
            function.build()
        return 1

    Compiled.address = property(address)


def is_accepted(target: str, data: bytes) -> bool:
    with contextlib.suppress(InputError):
        TARGETS[target](data)
        return True
    return False


def _decode(name: str, data: bytes) -> None:
    """All that a launch asks of a kernel, short of running it."""
    assembly = Assembly(as_text(data), name)
    for kernel_name in choose_kernels(engine.kernel_names(assembly), None):
        kernel = find_kernel(assembly, kernel_name)
        assert kernel.signature and kernel.code
        kernel.list_places()
        for site in kernel.schedule_limits() + kernel.data_limits():
            kernel.site(site)
            kernel.loads_behind(site, True)
        values = dict(enumerate(bytes(each.size) for each in kernel.signature.parameters))
        description = Description(block=(32, 1, 1), cluster=(1, 1, 1), smem=0, args=values)
        if not kernel.refusal(launch := build_launch(assembly, kernel.signature, description)):
            kernel.own_buffers(launch)


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    """Holds the files that the seeds name."""
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "gemm.ptx").write_text(_LAUNCHED)
    np.save(Path(folder.name, "a.npy"), np.arange(64))
    safetensors.numpy.save_file({"a": np.arange(64)}, Path(folder.name, "data.safetensors"))
    return folder


def _read_launch_file(data: bytes) -> None:
    path = Path(_folder().name, "k.launch.json")
    path.write_bytes(data)
    assembly, description = read_input(path)
    (name,) = choose_kernels(engine.kernel_names(assembly), description.kernel)
    kernel = find_kernel(assembly, name)
    validate(kernel, build_launch(assembly, kernel.signature, description))


TARGETS = {
    "ptx": functools.partial(_decode, "k.ptx"),
    "gfx1250": functools.partial(_decode, "k.s"),
    "launch": _read_launch_file,
}
