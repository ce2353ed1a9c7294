"""One attempt at a launch, from its first instruction to what it claims."""

import contextlib
import copy
import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from fencepost.findings.model import Gap
from fencepost.launch.model import Launch
from fencepost.machine.execution import GROWTH, Execution, Plan, Progress
from fencepost.machine.scheduler import (
    ENDLESS,
    INTERRUPTED,
    OUT_OF_INVENTED,
    OUT_OF_RECORDS,
    OUT_OF_SLOTS,
    REPLAY,
    STALLED,
)
from fencepost.verdicts.coverage import Tally, running_loops, tally, why_it_stopped
from fencepost.verdicts.facts import claims_of
from fencepost.verdicts.scene import Claim, Scene
from fencepost.verdicts.subject import FIRST_AGENTS, Decoded, Subject

_STARTS_AGAIN = (REPLAY, OUT_OF_SLOTS, OUT_OF_RECORDS, OUT_OF_INVENTED)
# What earlier launches of a kernel had to start again for.
_learned: WeakKeyDictionary[Subject[Any], tuple[int, frozenset[int]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Outcome:
    claims: list[Claim]
    gaps: list[Gap]
    ran: Tally
    steps: int
    written: frozenset[int]
    printed: str
    interrupted: bool


class Attempts:
    """Executes one launch as often as it takes, each time from the same memory."""

    def __init__(
        self, kernel: Subject[Any], launch: Launch, max_steps: int, progress: Progress | None
    ) -> None:
        self.kernel, self.launch, self.progress = kernel, launch, progress
        self.buffers = [*launch.buffers, *kernel.own_buffers(launch)]
        capacity, tracked = _learned.get(kernel, (0, frozenset[int]()))
        self.plan = Plan(max_steps, max(capacity, kernel.agents(launch)), tracked)

    @property
    def clusters(self) -> Sequence[int]:
        """The numbers of those that it runs."""
        if self.plan.clusters is None:
            return range(math.prod(self.launch.grid) // math.prod(self.launch.cluster))
        return self.plan.clusters

    def for_clusters(self, clusters: Sequence[int], progress: Progress | None) -> "Attempts":
        part = copy.copy(self)
        part.buffers = list(self.buffers)
        part.plan, part.progress = dataclasses.replace(self.plan, clusters=clusters), progress
        return part

    @contextlib.contextmanager
    def execute(self, code: Decoded | None = None, **changes: Any) -> Iterator[Scene]:
        """Leaves memory as the kernel wrote it, unless the caller undoes that."""
        kernel, program = self.kernel, (code or self.kernel.code).program
        while True:
            plan = dataclasses.replace(self.plan, **changes)
            sites, shared = len(kernel.instructions), kernel.static_shared_bytes
            with Execution(program, sites, self.launch, self.buffers, shared, plan) as execution:
                scene = kernel.watch(execution)
                if execution.finish(self.progress) not in _STARTS_AGAIN:
                    yield scene
                    return
                execution.undo()
                self._widen_plan(execution)

    @contextlib.contextmanager
    def replay(self, code: Decoded | None = None, **changes: Any) -> Iterator[Scene]:
        """Leaves memory as it found it."""
        with self.execute(code, **changes) as scene:
            if scene.execution.status == INTERRUPTED:
                raise KeyboardInterrupt
            yield scene
            scene.execution.undo()

    def _widen_plan(self, execution: Execution) -> None:
        plan, status, replace = self.plan, execution.status, dataclasses.replace
        if status == OUT_OF_SLOTS:
            plan = replace(plan, slot_capacity=max(2 * plan.slot_capacity, FIRST_AGENTS))
        elif status == OUT_OF_RECORDS:
            plan = replace(plan, records=GROWTH * execution.run.access.records.capacity)
        elif status == OUT_OF_INVENTED:
            plan = replace(plan, invented_bytes=GROWTH * plan.invented_bytes)
        else:
            # A second surprise suggests that more will follow.
            regions = [r for r in execution.regions if r.is_written or plan.tracked]
            plan = replace(plan, tracked=plan.tracked | {region.number for region in regions})
        self.plan, _learned[self.kernel] = plan, (plan.slot_capacity, plan.tracked)


def _ending(scene: Scene) -> Claim | Gap | None:
    if scene.execution.status != STALLED:
        return why_it_stopped(scene)
    if scene.execution.plan.clusters is not None and not scene.run.stopped_warp:
        return Gap("a cluster waits for a flag that one outside the sample may set")
    return scene.kernel.explain_stall(scene)


def outcome_of(scene: Scene) -> Outcome:
    execution = scene.execution
    claims = list(claims_of(scene))
    ending = _ending(scene)
    gaps = [ending] if isinstance(ending, Gap) else []
    if execution.status == ENDLESS and (
        names := invented_behind(scene, running_loops(scene), True)
    ):
        gaps = [dataclasses.replace(gaps[0], message=f"a loop does not end, and {_supply(names)}")]
    kept = []
    for claim in [*claims, ending] if isinstance(ending, Claim) else claims:
        finding = claim.finding
        if finding.level != "strict" and (
            names := invented_behind(scene, claim.sites, claim.depends_on_control)
        ):
            gaps.append(
                Gap(f"there may be a fault ({finding.rule}), but {_supply(names)}", finding.sites)
            )
        else:
            kept.append(claim)
    pairs = zip(execution.buffers, execution.regions, strict=True)
    return Outcome(
        kept,
        list({gap.message: gap for gap in reversed(gaps)}.values())[::-1],
        tally(scene),
        scene.run.steps,
        frozenset(buffer.address for buffer, region in pairs if region.is_written),
        "".join(scene.console.printed),
        execution.status == INTERRUPTED,
    )


def _supply(names: list[str]) -> str:
    return f"it depends on invented data: supply {' and '.join(names)}"


def invented_behind(scene: Scene, sites: Sequence[int], control: bool) -> list[str]:
    """The names of the invented buffers whose contents can steer any of these instructions."""
    kernel, buffers = scene.kernel, scene.execution.buffers
    if all(buffer.data is not None for buffer in buffers):
        return []
    touched = 0
    for site in sites:
        for load in kernel.loads_behind(site, control):
            touched |= scene.run.touched_regions[load]
    return [b.name for n, b in enumerate(buffers) if b.data is None and touched >> n % 64 & 1]
