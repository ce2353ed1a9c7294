"""Finds the lanes whose loaded values go nowhere, so that their racing reads can be let off."""

from collections.abc import Sequence

from fencepost.machine.lanewise import Lanewise
from fencepost.machine.op import ALL_LANES, LANES, NEXT, Op
from fencepost.native.arena import allocate
from fencepost.native.function import native
from fencepost.native.memory import I32s, U32s, view
from fencepost.ptx.detours import find_detours
from fencepost.ptx.kernel import Code, Kernel
from fencepost.ptx.operands import reads, writes
from fencepost.ptx.state import PtxWarp
from fencepost.ptx.syntax import Immediate, Instruction

# A lane's taint has a bit for each load, and above those a bit for its value from another lane.
MAX_LOADS = 16
_CROSS_LANES = ("shfl", "vote", "match", "redux", "mma", "movmatrix")


class Spread(Op):
    used: U32s  # by load and warp of the CTA, the lanes whose value had an effect
    spans: (
        U32s  # by load, the bits in which a lane's number may differ from that of a value's source
    )
    register_count: int
    sources: I32s
    source_count: int
    results: I32s
    result_count: int
    has_effect: bool
    span: int  # the same for this instruction alone
    seed: int


@native
def _within(span: int, lane: int) -> int:
    """The lanes whose numbers differ from this one's only in the bits of `span`."""
    lanes = 1 << (lane & ~span)
    for distance in (1, 2, 4, 8, 16):
        lanes |= lanes << (span & distance)
    return lanes


@native
def _spread(warp: PtxWarp, op: Spread, lanes: int) -> int:
    if not warp.taints:
        warp.taints = view(U32s, allocate(warp.cluster.arena, 4 * LANES * op.register_count))
    taints, merged, anywhere = warp.taints, warp.run.addresses, 0
    for lane in range(LANES):
        merged[lane] = 0
        for source in range(op.source_count if lanes >> lane & 1 else 0):
            merged[lane] |= taints[op.sources[source] * LANES + lane]
        anywhere |= merged[lane]
    crossed = anywhere << MAX_LOADS | anywhere & -1 << MAX_LOADS
    for load in range(MAX_LOADS if op.span else 0):
        op.spans[load] |= op.span if crossed >> MAX_LOADS + load & 1 else 0
    for lane in range(LANES):
        if not lanes >> lane & 1:
            continue
        taint = crossed if op.span else merged[lane]
        for load in range(MAX_LOADS if op.has_effect and taint else 0):
            users = (taint >> load & 1) << lane
            if taint >> MAX_LOADS + load & 1:
                users = _within(op.spans[load], lane)
            op.used[load * LANES + warp.index] |= users
        for result in range(op.result_count):
            taints[op.results[result] * LANES + lane] = op.seed if op.has_effect else taint
    return NEXT


def _span(exchange: Instruction) -> int:
    """A butterfly over a short row stays among the lanes that hold one copy of that row."""
    match exchange.operands[2:3]:
        case (Immediate(int(distance)),) if "bfly" in exchange.modifiers:
            return distance % LANES
    return LANES - 1


def _condition(branch: int) -> str:
    return f"condition of {branch}"


class Tracer:
    """A variant of a kernel that follows the values of up to MAX_LOADS sites."""

    def __init__(self, kernel: Kernel, sites: Sequence[int]) -> None:
        self.kernel, self.sites = kernel, sites
        self.used, self._spans = U32s([0] * MAX_LOADS * LANES), U32s([0] * MAX_LOADS)
        written = (r.name for instruction in kernel.instructions for r in writes(instruction))
        self._detours = find_detours(kernel.function.body)
        # The taint of a detour's condition, which all that is computed inside it depends on.
        self._conditions: dict[int, list[str]] = {}
        for branch, inside in self._detours.items():
            for site in inside:
                self._conditions.setdefault(site, []).append(_condition(branch))
        names = dict.fromkeys((*written, *map(_condition, self._detours)))
        self.numbers = {name: number for number, name in enumerate(names)}
        self.code = Code(kernel, self._instrument)

    def unused_lanes(self, site: int) -> list[int]:
        """By warp of the CTA."""
        used = self.used + self.sites.index(site) * LANES
        return [ALL_LANES & ~lanes for lanes in used.first(LANES)]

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
        op.seed = 1 << self.sites.index(site) if site in self.sites else 0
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
        return Spread(
            run=_spread.address,
            used=self.used,
            spans=self._spans,
            register_count=len(self.numbers),
            sources=I32s(known),
            source_count=len(known),
            results=I32s(self.numbers[name] for name in results),
            result_count=len(results),
        )
