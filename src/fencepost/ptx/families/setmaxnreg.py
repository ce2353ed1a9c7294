"""setmaxnreg: warps trade registers through their CTA's pool."""

import math

from fencepost.machine.faults import complain, complain_after, fault
from fencepost.machine.op import BLOCKED, NEXT, Op
from fencepost.machine.state import Cluster, warp_at
from fencepost.native.function import native
from fencepost.ordering.actor import first_unknown, remember
from fencepost.ptx.decoding import Decoding, decodes, integer_of
from fencepost.ptx.families.convergence import take_aligned
from fencepost.ptx.state import PtxCta, PtxWarp, block_of, sibling
from fencepost.ptx.syntax import Function

REGISTERS_PER_SM = 1 << 16
MOST_REGISTERS = 256

BAD_COUNT = fault(
    "setmaxnreg-misuse",
    "setmaxnreg asks for {a} registers, which is not a multiple of 8 from 24 to 256",
    fix="correct the count",
    here="asks for them",
)
WRONG_WAY = fault(
    "setmaxnreg-misuse",
    "setmaxnreg goes the wrong way: from {b} registers to {a}",
    fix="use .inc to grow and .dec to shrink",
    here="asks for {a}",
)
REPEATED = fault(
    "setmaxnreg-misuse",
    "a second setmaxnreg follows with no synchronization of the warpgroup between",
    fix="put a barrier for the warpgroup between the two",
    here="changes the budget again",
    earlier="changes the budget",
    level="warning",
)
SKIPPED = fault(
    "divergent-collective",
    "only some warps of a warpgroup run setmaxnreg",
    fix="run the same setmaxnreg in all four warps",
    here="runs it",
)


class Budget(Op):
    registers: int
    grows: bool
    initial: int  # per thread at launch; 0 if only the block's size bounds it


@native
def change_budget(warp: PtxWarp, op: Budget, lanes: int) -> int:
    cta, actor, warps = block_of(warp), warp.actor, warp.run.warps_per_cta
    is_known = warp.register_budget != 0 or op.initial != 0
    most = min(MOST_REGISTERS, REGISTERS_PER_SM // (32 * warps) & -8)
    held = warp.register_budget or op.initial or most
    if op.registers == warp.register_budget:  # Triton's worker loops repeat the count
        return NEXT
    if op.registers - held > cta.spare_registers:
        return BLOCKED
    if op.registers % 8 or not 24 <= op.registers <= MOST_REGISTERS:
        complain(warp, BAD_COUNT, op.site, op.registers, 0)
    elif is_known and op.registers != held and op.grows != (op.registers > held):
        complain(warp, WRONG_WAY, op.site, op.registers, held)
    first = warp.index & -4
    for index in range(first, min(first + 4, warps) if warp.budget_changes else first):
        other = sibling(warp, index)
        is_behind = other.budget_changes < warp.budget_changes
        is_level = other.budget_changes == warp.budget_changes
        if is_behind or (is_level and first_unknown(other.budget_change, actor.clock)):
            complain_after(warp, REPEATED, op.site, warp.budget_change, 0, 0)
    cta.spare_registers += held - op.registers
    warp.register_budget = op.registers
    warp.budget_changes += 1
    warp.budget_change = remember(warp.budget_change, actor, op.site, actor.warp, actor.time)
    warp.cluster.changes += 1
    return NEXT


@native
def check_budgets(cluster: Cluster, cta: PtxCta) -> None:
    first = warp_at(cluster, cta.rank * cluster.run.warps_per_cta)
    for index in range(cluster.run.warps_per_cta):
        warp, leader = sibling(first, index), sibling(first, index & -4)
        if warp.budget_changes != leader.budget_changes:
            ahead = warp if warp.budget_changes > leader.budget_changes else leader
            complain(ahead, SKIPPED, ahead.budget_change.site, 0, 0)


def initial_registers(kernel: Function) -> int:
    """As ptxas chooses them. 0 if the kernel's directives leave that open."""
    block = kernel.reqntid or kernel.maxntid
    if block and (kernel.minnctapersm or kernel.maxnreg):
        threads = -(-math.prod(block) // 128) * 128 * (kernel.minnctapersm or 1)
        return min(REGISTERS_PER_SM // threads, kernel.maxnreg or MOST_REGISTERS) & -8
    return (kernel.maxnreg or 0) & -8


@decodes("setmaxnreg")
def _decode(decoding: Decoding) -> None:
    take_aligned(decoding)
    decoding.need("u32")
    decoding.expect_operands(1)
    op = Budget(
        registers=integer_of(decoding.operands[0]),
        grows=decoding.need("inc", "dec") == "inc",
        initial=initial_registers(decoding.storage.kernel),
    )
    decoding.emit(change_budget, op)
