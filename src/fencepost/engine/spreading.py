"""Spreads the clusters of one grid over threads.

Each thread checks its share alone. That stands only if no share wrote a byte that another touched.
Otherwise the launch is put back and run in one thread, so the findings never depend on `--jobs`.
"""

import dataclasses
import functools
import itertools
import math
from concurrent.futures import wait
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from fencepost.engine.attempts import Attempts, Outcome, outcome_of
from fencepost.engine.replays import racing_loads, unwritten_reads, without_unwritten_reads
from fencepost.engine.threads import Brake, pool
from fencepost.machine.execution import Plan
from fencepost.machine.scheduler import FINISHED
from fencepost.ordering.footprints import Footprint
from fencepost.verdicts.coverage import add_tallies
from fencepost.verdicts.subject import Subject

FEWEST_CLUSTERS_PER_JOB = 2
_PROGRESS_SECONDS = 0.2

_not_worth_it: WeakSet[Subject[Any]] = WeakSet()


class _Share(NamedTuple):
    outcome: Outcome
    plan: Plan
    is_whole: bool
    footprints: list[Footprint]


def spread(attempts: Attempts, jobs: int) -> Outcome | None:
    """None, with memory as it was, if the launch must run in one thread."""
    kernel, clusters = attempts.kernel, attempts.clusters
    jobs = min(jobs, len(clusters) // FEWEST_CLUSTERS_PER_JOB)
    if (
        jobs < 2
        or kernel in _not_worth_it
        or kernel.code.program.has_flags
        or kernel.schedule_limits()
    ):
        return None
    before = [(b.data, b.data.copy()) for b in attempts.buffers if b.data is not None]
    shares = _run_shares(attempts, jobs)
    # A share that had to start again has put back whole pages, some of which others write too.
    while wider := next((share.plan for share in shares if share.plan != attempts.plan), None):
        if any(share.outcome.interrupted for share in shares):
            break
        _put_back(before)
        tracked = attempts.plan.tracked.union(*(share.plan.tracked for share in shares))
        attempts.plan = dataclasses.replace(wider, tracked=tracked)
        shares = _run_shares(attempts, jobs)
    outcome = functools.reduce(_combine, (share.outcome for share in shares))
    needs_replay = unwritten_reads(outcome.claims) or racing_loads(attempts, outcome.claims)
    is_whole = all(share.is_whole for share in shares)
    if outcome.interrupted or (is_whole and not needs_replay and not _overlap(shares)):
        return without_unwritten_reads(outcome)
    _not_worth_it.add(kernel)
    _put_back(before)
    return None


def _put_back(before: list[tuple[NDArray[np.uint8], NDArray[np.uint8]]]) -> None:
    for data, original in before:
        if (data != original).any():  # an input may be read-only
            data[:] = original


def _run_shares(attempts: Attempts, jobs: int) -> list[_Share]:
    clusters, brake, done = attempts.clusters, Brake(), [0] * jobs
    bounds = [len(clusters) * job // jobs for job in range(jobs + 1)]

    strays: list[int] = []

    def stray(address: int) -> None:
        strays.append(address)  # an unknown buffer could not be put back

    def run(job: int) -> _Share:
        def note_progress(finished: int, total: int) -> None:
            done[job] = finished
            brake(finished, total)

        share = attempts.for_clusters(clusters[bounds[job] : bounds[job + 1]], note_progress)
        share.launch = dataclasses.replace(share.launch, find_buffer=stray)
        with share.execute() as scene:
            records, execution = scene.run.access.records, scene.execution
            footprints = [Footprint.of(records, region) for region in execution.regions]
            is_whole = execution.status == FINISHED and not strays
            plan = dataclasses.replace(share.plan, clusters=attempts.plan.clusters)
            return _Share(outcome_of(scene), plan, is_whole, footprints)

    futures = [pool(jobs).submit(run, job) for job in range(jobs)]
    try:
        while wait(futures, _PROGRESS_SECONDS).not_done:
            if attempts.progress:
                attempts.progress(sum(done), len(clusters) * math.prod(attempts.launch.cluster))
    except KeyboardInterrupt:
        brake.set()
    return [future.result() for future in futures]


def _overlap(shares: list[_Share]) -> bool:
    pairs = itertools.permutations((share.footprints for share in shares), 2)
    return any(
        a.writes_into(b) for first, second in pairs for a, b in zip(first, second, strict=True)
    )


def _combine(first: Outcome, second: Outcome) -> Outcome:
    return Outcome(
        claims=first.claims + second.claims,
        gaps=first.gaps + second.gaps,
        ran=add_tallies(first.ran, second.ran),
        steps=first.steps + second.steps,
        written=first.written | second.written,
        printed=first.printed + second.printed,
        interrupted=first.interrupted or second.interrupted,
    )
