"""Finds the branches that only choose values, like the special cases inside `logf`."""

from collections.abc import Sequence

from fencepost.ptx.effects import Effect, effect_of
from fencepost.ptx.flow import Body, branch_targets
from fencepost.ptx.syntax import Instruction, Label

MAX_DETOUR = 500


def find_detours(body: Body) -> dict[int, range]:
    """For each such branch, the instructions before all its paths meet. Labels are not counted."""
    instructions: list[Instruction] = []
    positions: dict[str, int] = {}
    for item in body:
        if isinstance(item, Label):
            positions[item.name] = len(instructions)
        else:
            instructions.append(item)
    branches = (n for n, each in enumerate(instructions) if each.opcode == "bra" and each.guard)
    ends = {branch: _meeting_point(instructions, positions, branch) for branch in branches}
    return {branch: range(branch + 1, end) for branch, end in ends.items() if end}


def _meeting_point(
    instructions: Sequence[Instruction], positions: dict[str, int], branch: int
) -> int | None:
    """None if a loop, or anything but arithmetic, comes first."""
    end = branch + 1
    for number, instruction in enumerate(instructions[branch : branch + MAX_DETOUR], branch):
        if number == end:
            return end
        if instruction.opcode == "bra" and (labels := branch_targets(instruction)):
            target = positions[labels[0].name]
            if target <= number:
                return None
            end = max(end, target)
        elif effect_of(instruction) is not Effect.NONE:
            return None
    return None
