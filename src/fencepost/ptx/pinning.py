"""Whether a load must have finished by the time its thread next releases anything.

The hardware lets an arrive overtake a load whose result nothing has needed yet. A load is pinned if
its results have fed a store. This is a backward analysis: at each point, how far each register is
pinned on every path to the next release. Loads ahead of an awaited wgmma are left to the clocks.
"""

from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from typing import Literal

from fencepost.machine.control_flow import predecessors_of
from fencepost.ptx.effects import Effect, is_a, spaces_of
from fencepost.ptx.operands import reads, writes
from fencepost.ptx.syntax import Instruction
from fencepost.ptx.value_graph import ValueGraph

Pinning = Literal["none", "store", "awaited"]

_NONE, _STORE, _AWAITED = range(3)
_NAMES: tuple[Pinning, ...] = ("none", "store", "awaited")


@dataclass
class _Ahead:
    """What happens on every path from here to the next release."""

    pinned: dict[str, int] = field(default_factory=dict)
    waits: frozenset[str] = frozenset()
    """Of `wait::ld` and `wait::st`."""

    def meet(self, other: "_Ahead") -> "_Ahead":
        both = self.pinned.keys() & other.pinned.keys()
        pinned = {name: min(self.pinned[name], other.pinned[name]) for name in both}
        return _Ahead(pinned, self.waits & other.waits)


def find_pinning(
    graph: ValueGraph, used: Container[int], is_deadline: Callable[[Instruction, Effect], bool]
) -> dict[int, Pinning]:
    """For each load that a deadline can follow. Results not in `used` need no pinning."""
    blocks = graph.blocks
    predecessors = predecessors_of([block.successors for block in blocks])
    entering: dict[int, _Ahead] = {}  # without the blocks that lead to no release
    levels: dict[int, Pinning] = {}
    stale = set(range(len(blocks)))
    while stale:
        for index in sorted(stale, reverse=True):
            stale.discard(index)
            ahead = None
            for after in (entering[s] for s in blocks[index].successors if s in entering):
                ahead = ahead.meet(after) if ahead else replace(after, pinned=dict(after.pinned))
            for instruction in reversed(blocks[index].instructions):
                number = graph.numbers[instruction]
                effect = graph.effects[number]
                if ahead and effect is Effect.LOAD:
                    needed = [name for name, node in graph.loaded[number].items() if node in used]
                    levels[number] = _NAMES[_level_of_load(instruction, needed, ahead)]
                if effect is not Effect.NONE and is_deadline(instruction, effect):
                    ahead = _Ahead()
                if ahead:
                    _step_back(instruction, effect, ahead)
            if ahead and ahead != entering.get(index):
                entering[index] = ahead
                stale.update(predecessors[index])
    return levels


def _level_of_load(load: Instruction, needed: list[str], ahead: _Ahead) -> int:
    if load.opcode == "tcgen05" and "wait::ld" in ahead.waits:
        return _AWAITED
    return min((ahead.pinned.get(name, _NONE) for name in needed), default=_AWAITED)


def _step_back(instruction: Instruction, effect: Effect, ahead: _Ahead) -> None:
    level, pinned = _NONE, ahead.pinned
    if pinned:
        take = pinned.get if instruction.guard else pinned.pop
        for register in writes(instruction):
            level = max(level, take(register.name, _NONE))
    if effect in (Effect.STORE, Effect.ATOMIC) and spaces_of(instruction) != ["local"]:
        is_awaited = instruction.opcode == "tcgen05" and "wait::st" in ahead.waits
        level = max(level, _AWAITED if is_awaited else _STORE)
    elif is_a(instruction, "tcgen05", "wait::ld", "wait::st"):
        ahead.waits |= {instruction.modifiers[0]}
    if level:
        for register in reads(instruction):
            pinned[register.name] = max(level, pinned.get(register.name, _NONE))


def awaits_stores(instruction: Instruction, effect: Effect) -> bool:
    return is_a(instruction, "tcgen05", "wait::st")


def releases(instruction: Instruction, effect: Effect) -> bool:
    opcode, modifiers = instruction.opcode, instruction.modifiers
    if opcode in ("bar", "barrier"):
        return "warp" not in modifiers and "wait" not in modifiers
    if effect in (Effect.STORE, Effect.ATOMIC):
        return "release" in modifiers or "acq_rel" in modifiers
    if effect is Effect.COPY:
        # The thread may overwrite what it read by itself, in the async proxy.
        return opcode == "tcgen05" or (
            "bulk" in modifiers and spaces_of(instruction)[:1] == ["shared"]
        )
    arrives = "arrive" in modifiers or "arrive_drop" in modifiers
    return arrives or is_a(instruction, "tcgen05", "commit", "dealloc")
