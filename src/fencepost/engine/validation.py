"""Refuses a launch that a GPU would refuse."""

import contextlib
import math

from fencepost.launch.architectures import ARCHITECTURES, find_architecture
from fencepost.launch.errors import InputError
from fencepost.launch.model import Dim3, Launch
from fencepost.ptx.kernel import Kernel

MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_CLUSTER = 16
MAX_LOCAL_BYTES = 512 << 10


def _text(dimensions: Dim3) -> str:
    return ",".join(map(str, dimensions))


def _problem(kernel: Kernel, launch: Launch) -> str | None:
    function, block, cluster = kernel.function, launch.block, launch.cluster
    if [len(value) for value in launch.arguments] != [p.size for p in function.parameters]:
        return f"its parameters take {[p.size for p in function.parameters]} bytes"
    if math.prod(block) > MAX_THREADS or not all(
        0 < n <= m for n, m in zip(block, MAX_BLOCK, strict=True)
    ):
        return f"a block of {_text(block)} is not 1 to {MAX_THREADS} threads, at most 64 deep"
    if not all(0 <= n <= most for n, most in zip(launch.grid, MAX_GRID, strict=True)):
        return f"a grid of {_text(launch.grid)} is past the limit of {_text(MAX_GRID)}"
    if function.reqntid and block != function.reqntid:
        return f"it requires a block of {_text(function.reqntid)}, not {_text(block)}"
    if function.maxntid and math.prod(block) > math.prod(function.maxntid):
        return f"it allows {math.prod(function.maxntid)} threads a block, not {math.prod(block)}"
    if function.reqnctapercluster and cluster != function.reqnctapercluster:
        return f"it requires a cluster of {_text(function.reqnctapercluster)}, not {_text(cluster)}"
    if min(cluster) < 1 or math.prod(cluster) > MAX_CLUSTER:
        return f"a cluster of {_text(cluster)} is not 1 to {MAX_CLUSTER} CTAs"
    if any(ctas % span for ctas, span in zip(launch.grid, cluster, strict=True)):
        return f"a grid of {_text(launch.grid)} is not a multiple of the cluster, {_text(cluster)}"
    if kernel.layout.local_bytes > MAX_LOCAL_BYTES:
        return f"a thread may have {MAX_LOCAL_BYTES:,} bytes of local memory"
    # PTX for an older target may run on any later GPU.
    most = max(architecture.max_shared_bytes for architecture in ARCHITECTURES)
    if kernel.module.target.endswith("a"):
        with contextlib.suppress(InputError):
            most = find_architecture(kernel.module.target).max_shared_bytes
    if not 0 <= (shared := kernel.layout.static_shared_bytes + launch.shared_bytes) <= most:
        return f"it takes {shared:,} bytes of shared memory, and a CTA may have {most:,}"
    return None


def validate(kernel: Kernel, launch: Launch) -> None:
    if problem := _problem(kernel, launch):
        raise InputError(f"cannot launch {launch.kernel}: {problem}")
