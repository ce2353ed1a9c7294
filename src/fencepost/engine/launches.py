"""Launch in, result out."""

import dataclasses

from fencepost.engine.attempts import Attempts, Outcome, outcome_of
from fencepost.engine.kernels import find_kernel
from fencepost.engine.merging import causes, merge
from fencepost.engine.replays import (
    effects_of,
    racing_loads,
    unwritten_reads,
    without_harmless_garbage,
    without_unused_reads,
)
from fencepost.engine.validation import validate
from fencepost.findings.model import LaunchResult
from fencepost.launch.model import Launch
from fencepost.launch.settings import Settings
from fencepost.machine.execution import Progress

_DEFAULTS = Settings()


def run_launch(
    launch: Launch, settings: Settings = _DEFAULTS, progress: Progress | None = None
) -> LaunchResult:
    """Runs and checks a launch. Its buffers end up as the first schedule left them."""
    kernel = find_kernel(launch.assembly, launch.kernel)
    validate(kernel, launch)
    attempts = Attempts(kernel, launch, settings.max_steps, progress)
    results = None
    with attempts.execute() as scene:
        outcome = outcome_of(scene)
        schedules = settings.schedules if outcome.coverage.schedule_limits else 1
        is_open = unwritten_reads(outcome.claims)
        effects = effects_of(scene) if is_open else ()
        if is_open or schedules > 1 or racing_loads(attempts, outcome.claims):
            written = [b.data for b in attempts.buffers if b.address in outcome.written]
            results = [(data, data.copy()) for data in written if data is not None]
            scene.execution.undo()
    try:
        outcomes = [_settle(attempts, outcome, 0, effects)]
        outcomes += [_other_schedule(attempts, seed) for seed in range(1, schedules)]
    finally:
        for data, result in results or ():
            data[:] = result
    idle = [
        s for s in outcome.coverage.never_ran if all(s in o.coverage.never_ran for o in outcomes)
    ]
    return LaunchResult(
        kernel=launch.kernel,
        assembly=launch.assembly.name,
        target=kernel.target,
        grid=launch.grid,
        block=launch.block,
        findings=merge(kernel, [claim for each in outcomes for claim in causes(each.claims)]),
        gaps=tuple(dict.fromkeys(gap for each in outcomes for gap in each.gaps)),
        coverage=dataclasses.replace(outcome.coverage, schedules=schedules, never_ran=tuple(idle)),
        steps=outcome.steps,
        written=outcome.written,
        printed=outcome.printed,
        executions=outcome.executions,
    )


def _other_schedule(attempts: Attempts, seed: int) -> Outcome:
    with attempts.execute(seed=seed) as scene:
        outcome, effects = outcome_of(scene), effects_of(scene)
        scene.execution.undo()
    return _settle(attempts, outcome, seed, effects)


def _settle(attempts: Attempts, outcome: Outcome, seed: int, effects: tuple[int, ...]) -> Outcome:
    outcome = without_harmless_garbage(attempts, outcome, seed, effects)
    return without_unused_reads(attempts, outcome, seed)
