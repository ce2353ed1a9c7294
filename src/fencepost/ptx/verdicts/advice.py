"""Narrows a conflict's fix to the half that is missing, where the run shows which that is."""

from itertools import takewhile

from fencepost.machine.memory import SHARED_REGION
from fencepost.ordering import access as holds
from fencepost.ordering import records as kind
from fencepost.ordering.facts import UNWRITTEN, Fact
from fencepost.ordering.trail import COMPLETION, LENGTH, RETIRE, Step, find_path
from fencepost.ptx.verdicts import wording
from fencepost.ptx.verdicts.scene import PtxScene
from fencepost.ptx.verdicts.wording import Case
from fencepost.verdicts.conflicts import Conflict, split_detail

PtxPair = Conflict[PtxScene]


def narrowed(case: Case, pair: PtxPair) -> Case:
    if case is wording.RACE or case is wording.RACE_OF_CTAS:
        return _plain_signal(case, pair) or _skipped_barrier(pair) or case
    if case is wording.TOO_WEAK:
        return _missing_half(pair) or case
    if case is wording.REFILLED_EARLY:
        return _early_side(pair) or case
    if case.rule.startswith("async-") and (wait := _unshared_wait(pair.fact)) is not None:
        return wording.wait_not_shared(case, pair.where(wait), pair.where(pair.later))
    if case.lacks == wording.NO_PROXY_FENCE:
        return _fence_of_other_space(case, pair) or case
    return case


def _plain_signal(case: Case, pair: PtxPair) -> Case | None:
    """A plain store to a lock or a flag explains its own races, and those of what it guards."""
    stores = pair.scene.plain_signals
    own = [site for site in (pair.later, pair.earlier) if site in stores]
    if own:
        return wording.plain_signal(case, pair.where(own[0]))
    return wording.behind_plain_signal(case, pair.where(stores[0])) if stores else None


def _skipped_barrier(pair: PtxPair) -> Case | None:
    if not pair.relation & holds.SAME_CTA:
        return None
    for before, after in ((pair.earlier, pair.later), (pair.later, pair.earlier)):
        if (barrier := pair.scene.routes.skipped_barrier(before, after)) is not None:
            return wording.barrier_skipped(pair.where(barrier), pair.where(after))
    return None


def _missing_half(pair: PtxPair) -> Case | None:
    """Only for flags in memory: barriers are on the path, which the report shows."""
    scene, is_local = pair.scene, bool(pair.relation & holds.SAME_CTA)
    is_by_flags = all(scene.name(site) in ("ld", "st", "atom", "red") for site in pair.path)
    if not is_by_flags or pair.first & kind.IN_FLIGHT:
        return None
    flags = (
        scene.routes.unreleased_signal(pair.earlier, is_local),
        scene.routes.unacquired_poll(pair.later, is_local),
    )
    signal, poll = ("" if n is None else f"{scene.name(n)} ({pair.where(n)})" for n in flags)
    is_shared = pair.fact.region == SHARED_REGION
    return wording.flag_too_weak(signal, poll, is_local, is_shared) if signal or poll else None


def _early_side(pair: PtxPair) -> Case | None:
    """A copy lands on what was just read. Either of the two may be the early one."""
    scene, fact = pair.scene, pair.fact
    if pair.first & kind.WRITES or fact.region != SHARED_REGION:
        return None
    read, places = pair.earlier, scene.kernel.places
    nearby = scene.facts_at[places[read]]

    def is_too_soon(other: Fact) -> bool:
        is_unready = other.code == UNWRITTEN or split_detail(other.detail)[1] & kind.IN_FLIGHT
        return bool(is_unready) and places[other.site] == places[read]

    failures = list(filter(is_too_soon, nearby))
    for other in failures:
        if (wait := _unshared_wait(other)) is not None:
            where = pair.where(wait), pair.where(read)
            return wording.wait_not_shared(wording.REFILLED_EARLY, *where)
    if any(other.code == UNWRITTEN and other.offset == fact.offset for other in failures):
        return wording.not_ready(scene.ptx.instructions[pair.later].mnemonic)
    # An early refill spoils the reads after it, so only those before it count.
    was_ready = not any(map(is_too_soon, takewhile(lambda f: f.address != fact.address, nearby)))
    if was_ready and any(step.kind in (COMPLETION, RETIRE) for step in _steps(fact)):
        return wording.refilled_before(pair.where(read), pair.where(pair.later))
    return None


def _unshared_wait(fact: Fact) -> int | None:
    """A wait that completes the earlier operation, of which the later thread knows nothing."""
    steps, (relation, first, _) = _steps(fact), split_detail(fact.detail)
    if not first & kind.IN_FLIGHT or fact.earlier_cluster != fact.cluster:
        return None
    if relation & holds.SAME_WARP or not steps:
        return None
    if find_path(fact.trail, fact.earlier_slot, fact.earlier_time, fact.warp):
        return None  # it does know of a wait, which was another lane's
    waits = [s for s in steps if s.kind == RETIRE and s.time >= fact.earlier_time]
    for wait in waits:
        if wait.slot == fact.earlier_slot:
            return wait.site
    # The issuer may not have come to its wait yet, while the later thread has just left the same.
    own = [step for step in steps if step.warp == fact.warp]
    queue = fact.earlier_slot - fact.earlier_warp + fact.warp
    if first & kind.LANE_BY_LANE and own and waits:
        last = own[-1]
        if last.kind == RETIRE and last.slot == queue and last.time >= fact.earlier_time:
            return last.site
    return None


def _steps(fact: Fact) -> list[Step]:
    count = fact.trail.count if fact.trail else 0
    return [fact.trail.steps[n % LENGTH] for n in range(max(0, count - LENGTH), count)]


def _fence_of_other_space(case: Case, pair: PtxPair) -> Case | None:
    needed, other = (
        ("shared", "global") if pair.fact.region == SHARED_REGION else ("global", "shared")
    )
    fence = pair.scene.routes.proxy_fence_of(other, pair.earlier, pair.later)
    return None if fence is None else wording.fence_misses(case, pair.where(fence), needed, other)
