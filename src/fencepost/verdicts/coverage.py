"""What a run says nothing about: other schedules, other data, and code that it never reached."""

import ctypes
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fencepost.findings.model import Coverage, Executions, Gap, Site
from fencepost.machine.execution import MAX_GROWTH_BYTES
from fencepost.machine.faults import UNSUPPORTED
from fencepost.machine.scheduler import (
    CROWDED,
    ENDLESS,
    INTERRUPTED,
    MAX_RESIDENT_WARPS,
    STOPPED,
    TOO_LARGE,
)
from fencepost.machine.state import warp_at
from fencepost.verdicts.scene import Scene
from fencepost.verdicts.subject import Subject

Tally = NDArray[np.int64]
"""A copy of `Run.ran`."""


def tally(scene: Scene) -> Tally:
    size = 8 * len(scene.kernel.instructions)
    return np.frombuffer(ctypes.string_at(scene.run.ran.address, size), np.int64)


def add_tallies(first: Tally, second: Tally) -> Tally:
    total: Tally = (first & ~1) + (second & ~1) | (first | second) & 1
    return total


def executions_of(kernel: Subject[Any], ran: Tally) -> Executions:
    return Executions(kernel.lines, ran >> 1)


def coverage(kernel: Subject[Any], ran: Tally) -> Coverage:
    return _coverage(kernel, (ran != 0).tobytes())


@functools.lru_cache(maxsize=64)
def _coverage(kernel: Subject[Any], ran: bytes) -> Coverage:
    def reached(sites: list[int]) -> tuple[Site, ...]:
        return tuple(kernel.site(site) for site in sites if ran[site])

    idle = [
        kernel.site(n) for n, has_run in enumerate(ran) if not has_run and kernel.synchronizes(n)
    ]
    return Coverage(
        schedule_limits=reached(kernel.schedule_limits()),
        data_limits=reached(kernel.data_limits()),
        never_ran=tuple(idle),
    )


def why_it_stopped(scene: Scene) -> Gap | None:
    """None if the launch ended, or stopped at a fault."""
    kernel, run, status = scene.kernel, scene.run, scene.execution.status
    if status == STOPPED and (site := run.stopped_op.site) in kernel.code.unsupported:
        mnemonic, reason = kernel.instructions[site].mnemonic, kernel.code.unsupported[site]
        return Gap(f"{mnemonic} is not supported: {reason}", (kernel.site(site),))
    if status == STOPPED and run.unsupported:
        site = run.stopped_op.site
        reason = UNSUPPORTED[run.unsupported]
        return Gap(
            f"{kernel.instructions[site].mnemonic} is not supported {reason}", (kernel.site(site),)
        )
    if status == ENDLESS:
        message = (
            f"a loop did not end within {run.max_steps:,} steps that wrote no new memory; "
            "if it is merely long, raise --max-steps"
        )
        return Gap(message, tuple(kernel.site(site, "loops here") for site in running_loops(scene)))
    if status == INTERRUPTED:
        return Gap(f"interrupted after {run.finished:,} of {run.cluster_count:,} clusters")
    if status == TOO_LARGE:
        return Gap(
            f"the launch touched more memory than the limit of {MAX_GROWTH_BYTES >> 20:,} MiB "
            "lets us follow; give its buffers, or smaller sizes"
        )
    if status == CROWDED:
        return Gap(
            f"clusters wait for others that cannot start: at most {MAX_RESIDENT_WARPS:,} warps "
            "are resident at once"
        )
    return None


def running_loops(scene: Scene) -> list[int]:
    """The backward branches at which warps last ran out of their turn, or spun."""
    cluster = scene.run.stopped_warp.cluster
    warps = [warp_at(cluster, index) for index in range(cluster.timeline.warps)]
    return sorted({warp.loop.site for warp in warps if warp.live and warp.loop})
