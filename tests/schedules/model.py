"""Tries every schedule of a small program. It shares nothing with the checker, and has no clocks.

A program is a list of steps for each warp. Two accesses race if both can come next.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

CELLS = MBARRIERS = 2


class Step(NamedTuple):
    kind: str
    """read, write; copy, expect, arrive, wait; sync, bar_arrive; cp_async, cp_wait."""
    cell: int = 0
    mbarrier: int = 0
    number: int = 0
    """A wait's parity, the copies that an arrive or expect announces, a barrier's warps."""


@dataclass(frozen=True)
class Program:
    counts: tuple[int, ...]
    warps: tuple[tuple[Step, ...], ...]


class Mbarrier(NamedTuple):
    phase: int
    pending: int
    copies_due: int


@dataclass(frozen=True)
class State:
    positions: tuple[int, ...]
    mbarriers: tuple[Mbarrier, ...]
    generation: int = 0
    arrived: tuple[tuple[int, Step], ...] = ()
    """At the named barrier."""
    in_flight: frozenset = frozenset()
    """The warp and position of each copy."""
    pairing: frozenset = frozenset()
    """The phase or generation that each signal and wait has met."""


class MisuseError(Exception):
    pass


def start(program):
    return State((0,) * len(program.warps), tuple(Mbarrier(0, n, 0) for n in program.counts))


def _with(items, index, item):
    return (*items[:index], item, *items[index + 1 :])


def _signal(program, state, who, index, arrivals, copies):
    phase, pending, due = state.mbarriers[index]
    if arrivals > pending:
        raise MisuseError
    after = Mbarrier(phase, pending - arrivals, due + copies)
    if not after.pending and not after.copies_due:
        after = Mbarrier(phase + 1, program.counts[index], 0)
    mbarriers = _with(state.mbarriers, index, after)
    return replace(state, mbarriers=mbarriers, pairing=state.pairing | {(who, phase)})


def _is_held(state, warp):
    return any(other == warp and step.kind == "sync" for other, step in state.arrived)


def _meet(state, who, step):
    if any(warp == who[0] or other.number != step.number for warp, other in state.arrived):
        raise MisuseError
    arrived = tuple(sorted([*state.arrived, (who[0], step)]))
    state = replace(state, arrived=arrived, pairing=state.pairing | {(who, state.generation)})
    if len(arrived) == step.number:
        return replace(state, arrived=(), generation=state.generation + 1)
    return state


def take(program, state, warp, step):
    """The state after a warp's next step, or None if it has to wait."""
    who = warp, state.positions[warp]
    if _is_held(state, warp):
        return None
    state = replace(state, positions=_with(state.positions, warp, who[1] + 1))
    match step.kind:
        case "arrive" | "expect":
            return _signal(program, state, who, step.mbarrier, step.kind == "arrive", step.number)
        case "wait":
            phase = state.mbarriers[step.mbarrier].phase
            passed = replace(state, pairing=state.pairing | {(who, phase - 1)})
            return passed if phase % 2 != step.number else None
        case "sync" | "bar_arrive":
            return _meet(state, who, step)
        case "copy" | "cp_async":
            return replace(state, in_flight=state.in_flight | {(who, step)})
        case "cp_wait":
            done = {c for c in state.in_flight if c[0][0] == warp and c[1].kind == "cp_async"}
            return replace(state, in_flight=state.in_flight - done)
    return state


def land(program, state):
    """The state after each bulk copy that could complete now."""
    for who, step in sorted(state.in_flight):
        if step.kind == "copy":
            rest = replace(state, in_flight=state.in_flight - {(who, step)})
            yield _signal(program, rest, who, step.mbarrier, 0, -1)


def _has_race(state, upcoming):
    steps = [step for _, step in (*upcoming, *state.in_flight)]
    accesses = [step for step in steps if step.kind in ("read", "write", "copy", "cp_async")]
    return any(
        first.cell == second.cell and {first.kind, second.kind} != {"read"}
        for n, first in enumerate(accesses)
        for second in accesses[:n]
    )


def search(program):
    """What can go wrong in some schedule: race, deadlock, misuse, and `pairing` if that varies."""
    faults, pairings, stack = set(), set(), [start(program)]
    seen = set(stack)
    while stack:
        state = stack.pop()
        upcoming = [
            (warp, steps[position])
            for warp, (steps, position) in enumerate(
                zip(program.warps, state.positions, strict=True)
            )
            if position < len(steps) and not _is_held(state, warp)
        ]
        if _has_race(state, upcoming):
            faults.add("race")
        try:
            moves = [take(program, state, warp, step) for warp, step in upcoming]
            moves = [*filter(None, moves), *land(program, state)]
        except MisuseError:
            faults.add("misuse")
            continue
        if not moves and (upcoming or any(step.kind == "sync" for _, step in state.arrived)):
            faults.add("deadlock")
        elif not moves:
            pairings.add(state.pairing)
        stack += [move for move in dict.fromkeys(moves) if move not in seen]
        seen.update(moves)
    return faults | ({"pairing"} if len(pairings) > 1 else set())
