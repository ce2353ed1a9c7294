"""Finds the lanes whose loaded values go nowhere, so that their racing reads can be let off."""

from collections.abc import Sequence

from fencepost.machine.lanewise import Lanewise
from fencepost.machine.op import ALL_LANES, LANES, Op
from fencepost.machine.taint import Spread, Taints
from fencepost.ptx.detours import find_detours
from fencepost.ptx.kernel import Code, Kernel
from fencepost.ptx.operands import reads, writes
from fencepost.ptx.syntax import Immediate, Instruction

_CROSS_LANES = ("shfl", "vote", "match", "redux", "mma", "movmatrix")


def _span(exchange: Instruction) -> int:
    """A butterfly over a short row stays among the lanes that hold one copy of that row."""
    match exchange.operands[2:3]:
        case (Immediate(int(distance)),) if "bfly" in exchange.modifiers:
            return distance % LANES
    return LANES - 1


def _condition(branch: int) -> str:
    return f"condition of {branch}"


class Tracer(Taints):
    """A variant of a kernel that follows the values of up to MAX_LOADS sites."""

    def __init__(self, kernel: Kernel, sites: Sequence[int]) -> None:
        self.kernel = kernel
        written = (r.name for instruction in kernel.instructions for r in writes(instruction))
        self._detours = find_detours(kernel.function.body)
        # The taint of a detour's condition, which all that is computed inside it depends on.
        self._conditions: dict[int, list[str]] = {}
        for branch, inside in self._detours.items():
            for site in inside:
                self._conditions.setdefault(site, []).append(_condition(branch))
        names = dict.fromkeys((*written, *map(_condition, self._detours)))
        self.numbers = {name: number for number, name in enumerate(names)}
        super().__init__(sites, len(self.numbers))
        self.code = Code(kernel, self._instrument)

    def _instrument(self, site: int, ops: list[Op]) -> list[Op]:
        instruction = self.kernel.instructions[site]
        if not ops:
            return []
        crosses = instruction.opcode in _CROSS_LANES
        sources = [*(r.name for r in reads(instruction)), *self._conditions.get(site, ())]
        if site in self._detours:
            return self._choose(site, sources)
        if instruction.opcode == "bra" and not instruction.guard:
            return []
        op = self._op(sources, [r.name for r in writes(instruction)])
        op.span = _span(instruction) if crosses else 0
        op.has_effect = not crosses and not all(isinstance(each, Lanewise) for each in ops)
        op.seed = self.seed_of(site)
        op.guard, op.guard_flip = ops[0].guard, ops[0].guard_flip
        if not instruction.guard:
            return [op]
        steering = self._op([instruction.guard.name], [])
        steering.has_effect, steering.guard_flip = True, ALL_LANES
        return [steering, op]

    def _choose(self, branch: int, sources: list[str]) -> list[Op]:
        """Whichever way a lane goes, what the detour may write depends on the condition."""
        instructions, condition = self.kernel.instructions, _condition(branch)
        chosen = {r.name for site in self._detours[branch] for r in writes(instructions[site])}
        ops: list[Op] = [self._op(sources, [condition])]
        ops += [self._op([condition, name], [name]) for name in sorted(chosen)]
        for op in ops:
            op.guard_flip = ALL_LANES
        return ops

    def _op(self, sources: list[str], results: list[str]) -> Spread:
        known = [self.numbers[name] for name in sources if name in self.numbers]
        return self.spread_op(known, [self.numbers[name] for name in results])
