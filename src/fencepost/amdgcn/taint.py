"""Finds the lanes whose loaded values go nowhere, so that their racing reads can be let off."""

import re
from collections.abc import Sequence

from fencepost.amdgcn import syntax
from fencepost.amdgcn.decoding import WHOLE, Effects, Span, numbers_in
from fencepost.amdgcn.kernel import Code
from fencepost.amdgcn.registers import EXEC, FIRST_VGPR_NUMBER, MOVED
from fencepost.amdgcn.syntax import Function
from fencepost.machine.op import ALL_LANES, LANES, NEXT, Op
from fencepost.machine.state import Warp
from fencepost.machine.taint import Spread, Taints
from fencepost.native.function import native

# A scalar counts as a bit for each lane, which only logic keeps apart.
_CROSSES_LANES = re.compile(r"_dpp|lane|permute|swizzle|wmma|^s_(?!n?and|n?or|xn?or|not|mov)")


@native
def _move_nothing(warp: Warp, op: Op, lanes: int) -> int:
    """For when EXEC is zero, and the store that follows does not run."""
    warp.registers[MOVED] = 0
    return NEXT


class Tracer(Taints):
    def __init__(self, function: Function, sites: Sequence[int]) -> None:
        super().__init__(sites, FIRST_VGPR_NUMBER + function.vgprs)
        self._function = function
        self.code = Code(function, self._instrument)

    def _instrument(self, site: int, effects: Effects, ops: list[Op]) -> list[Op]:
        reads, writes, mnemonic = (
            effects.reads,
            effects.writes,
            self._function.instructions[site].mnemonic,
        )
        if other := effects.other_half:
            reads, writes = reads + other.reads, writes + other.writes
        guard = 0 if mnemonic.startswith(("s_", "tensor_")) or "lane_b32" in mnemonic else EXEC
        data, before, after = reads[len(effects.steering) :], list[Op](), list[Op]()
        if effects.steering:
            before.append(self._op(effects.steering, [], guard, has_effect=True))
        if effects.target is not None and data:
            before.append(Op(run=_move_nothing.address, guard_flip=ALL_LANES))
            after.append(self._op(data, [], EXEC if effects.source is not None else MOVED, True))
        if any(first == syntax.EXEC for first, _, _ in writes):
            before.append(self._op(reads, [], guard, has_effect=True))
        if writes:
            keeps = effects.is_partial or any(halves != WHOLE for _, _, halves in writes)
            op = self._op(data + writes * keeps, writes, guard, effects.source is not None)
            op.seed = self.seed_of(site)
            op.span = LANES - 1 if _CROSSES_LANES.search(mnemonic) else 0
            before.append(op)
        return [*before, *ops, *after]

    def _op(self, sources: list[Span], results: list[Span], guard: int, has_effect: bool) -> Spread:
        op = self.spread_op(numbers_in(sources), numbers_in(results))
        op.guard, op.guard_flip, op.has_effect = guard, 0 if guard else ALL_LANES, has_effect
        return op
