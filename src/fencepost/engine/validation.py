"""Refuses a launch that a GPU would refuse, or whose check would never end."""

import math
from typing import Any

from fencepost.launch.errors import InputError
from fencepost.launch.model import Dim3, Launch
from fencepost.verdicts.subject import Subject

MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_CLUSTER = 16
MAX_CTAS = 2**31 - 1  # records number a cluster in 32 bits
MAX_CLUSTERS_RUN = 1 << 24


def _text(dimensions: Dim3) -> str:
    return ",".join(map(str, dimensions))


def _problem(kernel: Subject[Any], launch: Launch, sample: int | None) -> str | None:
    declared, block, cluster = kernel.signature, launch.block, launch.cluster
    if [len(value) for value in launch.arguments] != [p.size for p in declared.parameters]:
        return f"its parameters take {[p.size for p in declared.parameters]} bytes"
    if math.prod(block) > MAX_THREADS or not all(
        0 < n <= m for n, m in zip(block, MAX_BLOCK, strict=True)
    ):
        return f"a block of {_text(block)} is not 1 to {MAX_THREADS} threads, at most 64 deep"
    if not all(0 <= n <= most for n, most in zip(launch.grid, MAX_GRID, strict=True)):
        return f"a grid of {_text(launch.grid)} is past the limit of {_text(MAX_GRID)}"
    if declared.required_block and block != declared.required_block:
        return f"it requires a block of {_text(declared.required_block)}, not {_text(block)}"
    if declared.largest_block and math.prod(block) > math.prod(declared.largest_block):
        return (
            f"it allows {math.prod(declared.largest_block)} threads a block, not {math.prod(block)}"
        )
    if declared.cluster and cluster != declared.cluster:
        return f"it requires a cluster of {_text(declared.cluster)}, not {_text(cluster)}"
    if min(cluster) < 1 or math.prod(cluster) > MAX_CLUSTER:
        return f"a cluster of {_text(cluster)} is not 1 to {MAX_CLUSTER} CTAs"
    if any(ctas % span for ctas, span in zip(launch.grid, cluster, strict=True)):
        return f"a grid of {_text(launch.grid)} is not a multiple of the cluster, {_text(cluster)}"
    if (ctas := math.prod(launch.grid)) > MAX_CTAS:
        return f"a grid of {ctas:,} CTAs is past the limit of {MAX_CTAS:,}"
    if not sample and (clusters := ctas // math.prod(cluster)) > MAX_CLUSTERS_RUN:
        return (
            f"a grid of {clusters:,} clusters is past the limit of {MAX_CLUSTERS_RUN:,}. "
            "Use a smaller one, or `check --sample N`"
        )
    return kernel.refusal(launch)


def validate(kernel: Subject[Any], launch: Launch, sample: int | None = None) -> None:
    if problem := _problem(kernel, launch, sample):
        raise InputError(f"cannot launch {launch.kernel}: {problem}")
