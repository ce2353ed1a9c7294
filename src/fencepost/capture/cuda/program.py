"""Runs a CUDA C++ source file or binary to its end."""

import contextlib
import gc
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from fencepost.capture.cuda import calls  # noqa: F401
from fencepost.capture.cuda.linking import build_forwarder, read_linkage
from fencepost.capture.cuda.memory import Memory, new_shared_file
from fencepost.capture.cuda.nvcc import build_program
from fencepost.capture.cuda.process import Process, started
from fencepost.capture.cuda.runtime import CALLS, Runtime
from fencepost.launch import fields
from fencepost.launch.architectures import Architecture
from fencepost.launch.errors import InputError
from fencepost.launch.model import Launch


def run_cuda_program(
    argv: Sequence[str],
    gpu: Architecture,
    sms: int,
    on_launch: Callable[[Launch], None],
    nvcc_flags: Sequence[str] = (),
) -> int:
    """Returns its exit status. `on_launch` carries out each kernel launch, one at a time."""
    path = Path(argv[0])
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shared_file = new_shared_file()
        stack.callback(os.close, shared_file)
        with fields.about(path):
            if not gpu.name.startswith("sm_"):
                raise InputError(f"a CUDA program cannot run on {gpu.name}")
            binary = path.absolute()
            if path.suffix.lower() == ".cu":
                build_program(path, gpu, nvcc_flags, binary := folder / "program")
            linkage = read_linkage(binary)
            exports = sorted(linkage.imports | CALLS.keys())
            environment = build_forwarder(folder, linkage.version, exports)
            command = [str(binary), *argv[1:]]
            channel, child = stack.enter_context(started(command, environment, shared_file))
        process = Process(channel, exports)
        gc.collect()  # only seven memories fit in an address space, so earlier ones must go
        with fields.about("reserving addresses for the GPU's memory"):
            memory = Memory(shared_file, process)
        runtime = Runtime(path.stem, linkage.version, gpu, sms, on_launch, process, memory)
        with contextlib.suppress(ConnectionError):
            while True:
                result = runtime.carry_out(process.next_call())
                sys.stdout.flush()
                process.finish_call(result)
    if child.returncode < 0:
        print(f"{path}: {signal.strsignal(-child.returncode)}", file=sys.stderr)
        return 128 - child.returncode
    return child.returncode
