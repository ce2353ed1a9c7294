"""Launch in, result out."""

import dataclasses
import functools
from typing import Any

from fencepost.engine.attempts import Attempts, Outcome, outcome_of
from fencepost.engine.kernels import find_kernel
from fencepost.engine.merging import causes, merge
from fencepost.engine.padding import in_whole_words
from fencepost.engine.replays import (
    effects_of,
    racing_loads,
    unwritten_reads,
    without_harmless_garbage,
    without_unused_reads,
    without_unwritten_reads,
)
from fencepost.engine.sampling import sample
from fencepost.engine.validation import validate
from fencepost.findings.model import Gap, LaunchResult
from fencepost.launch.model import Launch
from fencepost.launch.settings import Settings
from fencepost.machine.execution import Progress
from fencepost.verdicts.coverage import add_tallies, coverage, executions_of
from fencepost.verdicts.subject import Subject

_DEFAULTS = Settings()


def run_launch(
    launch: Launch, settings: Settings = _DEFAULTS, progress: Progress | None = None
) -> LaunchResult:
    """Runs and checks a launch. Its buffers end up as the first schedule left them."""
    kernel = find_kernel(launch.assembly, launch.kernel)
    validate(kernel, launch, settings.sample)
    with in_whole_words(kernel, launch) as padded:
        return _run(kernel, padded, settings, progress)


def _run(
    kernel: Subject[Any], launch: Launch, settings: Settings, progress: Progress | None
) -> LaunchResult:
    attempts = Attempts(kernel, launch, settings.max_steps, progress)
    sampled, total = [], len(attempts.clusters)
    if settings.sample and settings.sample < total:
        attempts = attempts.for_clusters(sample(launch, settings.sample), progress)
        sampled = [Gap(f"only a sample was checked: {settings.sample:,} of {total:,} clusters")]
    in_parallel = None
    if settings.jobs > 1:
        from fencepost.engine.spreading import spread

        in_parallel = spread(attempts, settings.jobs)
    outcomes = [in_parallel] if in_parallel else _in_one_thread(attempts, settings.schedules)
    first, ran = outcomes[0], functools.reduce(add_tallies, (each.ran for each in outcomes))
    return LaunchResult(
        kernel=launch.kernel,
        assembly=launch.assembly.name,
        target=kernel.target,
        grid=launch.grid,
        block=launch.block,
        findings=merge(kernel, [claim for each in outcomes for claim in causes(each.claims)]),
        gaps=tuple(dict.fromkeys([*(gap for each in outcomes for gap in each.gaps), *sampled])),
        coverage=dataclasses.replace(coverage(kernel, ran), schedules=len(outcomes)),
        steps=first.steps,
        written=first.written,
        printed=first.printed,
        executions=executions_of(kernel, first.ran),
        interrupted=any(each.interrupted for each in outcomes),
    )


def _in_one_thread(attempts: Attempts, schedules: int) -> list[Outcome]:
    """An outcome for each schedule that is worth trying."""
    with attempts.execute() as scene:
        outcome = outcome_of(scene)
        if schedules > 1 and not coverage(attempts.kernel, outcome.ran).schedule_limits:
            schedules = 1
        reads_garbage = unwritten_reads(outcome.claims)
        is_open = reads_garbage or schedules > 1 or racing_loads(attempts, outcome.claims)
        if outcome.interrupted or not is_open:
            return [without_unwritten_reads(outcome)]
        effects = effects_of(scene) if reads_garbage else ()
        written = [b.data for b in attempts.buffers if b.address in outcome.written]
        results = [(data, data.copy()) for data in written if data is not None]
        scene.execution.undo()
    outcomes: list[Outcome] = []
    try:
        outcomes.append(_settle(attempts, outcome, 0, effects))
        outcomes.extend(_other_schedule(attempts, seed) for seed in range(1, schedules))
    except KeyboardInterrupt:
        gaps = [Gap("interrupted while running the launch again")]
        last = outcomes.pop() if outcomes else without_unwritten_reads(outcome)
        outcomes.append(dataclasses.replace(last, gaps=last.gaps + gaps, interrupted=True))
    finally:
        for data, result in results:
            data[:] = result
    return outcomes


def _other_schedule(attempts: Attempts, seed: int) -> Outcome:
    with attempts.replay(seed=seed) as scene:
        outcome, effects = outcome_of(scene), effects_of(scene)
    return _settle(attempts, outcome, seed, effects)


def _settle(attempts: Attempts, outcome: Outcome, seed: int, effects: tuple[int, ...]) -> Outcome:
    outcome = without_harmless_garbage(attempts, outcome, seed, effects)
    return without_unused_reads(attempts, outcome, seed)
