"""Questions that the first, lean execution leaves open, settled by running the launch again."""

import dataclasses
from collections.abc import Sequence

from fencepost.engine.attempts import Attempts, Outcome, outcome_of
from fencepost.machine.op import LANES
from fencepost.machine.scheduler import FINISHED
from fencepost.native.memory import U32s
from fencepost.ordering.conflicts import EVERY_SITE
from fencepost.ordering.facts import UNWRITTEN, in_order
from fencepost.verdicts.scene import Claim, Scene

# NaN or -1, and a large positive number, in every format.
POISONS = (0xFF, 0x7B)
MAX_TRACED_LOADS = 64
MAX_POISONED_SITES = 16
_RACES = ("data-race", "lane-race", "sync-too-weak", "async-dest-not-ready")


def _is_unwritten(claim: Claim) -> bool:
    return claim.finding.rule == "uninitialized-read"


def racing_loads(attempts: Attempts, claims: list[Claim]) -> list[int]:
    racing = (c for c in claims if c.finding.rule in _RACES and c.finding.level != "strict")
    sites = dict.fromkeys(site for claim in racing for site in (*claim.sites, *claim.alike))
    return [site for site in sites if attempts.kernel.is_traceable(site)]


def unwritten_reads(claims: list[Claim]) -> list[int]:
    """Not those that race with a write, which is the better explanation."""
    errors = [claim for claim in claims if claim.finding.level != "strict"]
    racing = {
        site for claim in errors if len(claim.sites) > 1 for site in (*claim.sites, *claim.alike)
    }
    unwritten = (claim.sites[0] for claim in errors if _is_unwritten(claim))
    return [site for site in unwritten if site not in racing]


def effects_of(scene: Scene) -> tuple[int, ...]:
    """Differs between two executions if a value reached a result, a branch or an address."""
    facts = [fact for fact in in_order(scene.run.facts) if fact.code != UNWRITTEN]
    printed = hash(tuple(scene.console.printed))
    return scene.execution.digest(), scene.execution.status, scene.run.steps, len(facts), printed


def without_unused_reads(attempts: Attempts, outcome: Outcome, seed: int) -> Outcome:
    """Runs again with the lanes set apart whose racing loads have no effect."""
    loads = racing_loads(attempts, outcome.claims)[:MAX_TRACED_LOADS]
    unused = [0] * len(attempts.kernel.instructions) * LANES
    for tracer in attempts.kernel.tracers(loads):
        with attempts.replay(tracer.code, seed=seed) as scene:
            if scene.execution.status != FINISHED:  # a value may have had no time to be used
                return outcome
        for site in tracer.sites:
            unused[site * LANES : (site + 1) * LANES] = tracer.unused_lanes(site)
    if not loads:
        return outcome
    with attempts.replay(seed=seed, unused_lanes=U32s(unused)) as scene:
        races = [claim for claim in outcome_of(scene).claims if not _is_unwritten(claim)]
    return dataclasses.replace(outcome, claims=[*races, *filter(_is_unwritten, outcome.claims)])


def without_harmless_garbage(
    attempts: Attempts, outcome: Outcome, seed: int, effects: tuple[int, ...]
) -> Outcome:
    """Unwritten memory reads as zero. It matters if other contents change what the launch does."""

    def matters(site: int) -> bool:
        for poison in POISONS:
            with attempts.replay(seed=seed, poisoned_site=site, poison=poison) as scene:
                changed = effects_of(scene) != effects
            if changed:
                return True
        return False

    sites = unwritten_reads(outcome.claims)
    culprits = []
    if sites and matters(EVERY_SITE):
        culprits = [site for site in sites[:MAX_POISONED_SITES] if matters(site)]
        culprits = culprits or sites[MAX_POISONED_SITES:]
    return without_unwritten_reads(outcome, culprits)


def without_unwritten_reads(outcome: Outcome, culprits: Sequence[int] = ()) -> Outcome:
    claims = [c for c in outcome.claims if not _is_unwritten(c) or c.sites[0] in culprits]
    return dataclasses.replace(outcome, claims=claims)
