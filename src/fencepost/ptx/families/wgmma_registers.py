"""The registers of a wgmma belong to it from wgmma.fence until the wait that covers it.

Only registers that some wgmma names are tracked, along with their copies: a plain `mov` is a
renaming, since compilers copy accumulators at the edges of loops.
"""

from collections.abc import Sequence

from fencepost.machine.faults import complain_of, fault
from fencepost.machine.op import NEXT, Op
from fencepost.native.arena import allocate
from fencepost.native.function import inline, native
from fencepost.native.memory import I32, Array, I32s, Struct, sizeof, view
from fencepost.native.primitives import copy_bytes
from fencepost.ordering.facts import NO_SITE
from fencepost.ptx.operands import reads, registers_in, writes
from fencepost.ptx.state import PtxWarp
from fencepost.ptx.syntax import Group, Instruction, Label, Register

IN_FLIGHT = fault(
    "wgmma-register-in-flight",
    "a register is used while a wgmma that owns it may still be running",
    fix="commit the wgmma and wait for its group first; wait_group N leaves the newest N running",
    here="uses the register",
    earlier="starts the wgmma",
)
NO_FENCE = fault(
    "wgmma-fence-missing",
    "a wgmma uses registers that were touched after the last wgmma.fence",
    fix="add wgmma.fence.sync.aligned before the wgmma",
    here="starts the wgmma",
    earlier="touches one of its registers",
    level="warning",
)
NO_FIRST_FENCE = fault(
    "wgmma-fence-missing",
    "the first wgmma has no wgmma.fence before it",
    fix="add wgmma.fence.sync.aligned before the wgmma",
    here="starts the wgmma",
    level="warning",
)

# A touch is (register, site, action); an action of 0 or more renames that register.
READ, WRITE, DEFINE = -1, -2, -3


class Use(Struct):
    busy_until: I32  # the number of the last wgmma that named it
    wgmma_site: I32
    shape: I32  # of that wgmma, if it accumulates here; else 0
    touched_at: I32  # 1 + the fences before its last use by anything else
    touch_site: I32


Uses = Array[Use]


class Touches(Op):
    tracked: int
    count: int
    touches: I32s


@native
def uses_of(warp: PtxWarp, tracked: int) -> Uses:
    if not warp.register_uses:
        warp.register_uses = allocate(warp.cluster.arena, tracked * sizeof(Use))
    return view(Uses, warp.register_uses)


@inline
def _complain(warp: PtxWarp, code: int, site: int, earlier_site: int) -> None:
    complain_of(warp, code, site, earlier_site, warp.actor.warp, 0, 0)


@native
def _touch(warp: PtxWarp, op: Touches, lanes: int) -> int:
    uses, done, fences = uses_of(warp, op.tracked), warp.wgmma_done, warp.wgmma_fences
    for index in range(op.count):
        touch = op.touches + 3 * index
        use, site, action = uses[touch[0]], touch[1], touch[2]
        if action >= 0:
            copy_bytes(use.address, uses[action].address, sizeof(Use))
        elif action == DEFINE:
            use.busy_until = use.touched_at = 0
        else:
            if use.busy_until > done and (use.shape or action == WRITE):
                _complain(warp, IN_FLIGHT, site, use.wgmma_site)
            if use.shape or action == WRITE:
                use.touched_at, use.touch_site = fences + 1, site
    return NEXT


@native
def claim(warp: PtxWarp, site: int, uses: Uses, numbers: I32s, count: int, shape: int) -> None:
    """Gives registers to the wgmma being issued: accumulators, or with no `shape` operand A."""
    issued, done, fences = warp.warpgroup.issued, warp.wgmma_done, warp.wgmma_fences
    if not fences:
        _complain(warp, NO_FIRST_FENCE, site, NO_SITE)
    for index in range(count):
        use = uses[numbers[index]]
        if use.touched_at > fences > 0:
            _complain(warp, NO_FENCE, site, use.touch_site)
        if use.busy_until > done and use.shape != shape and not (use.shape and shape):
            _complain(warp, IN_FLIGHT, site, use.wgmma_site)
        use.busy_until, use.wgmma_site, use.shape = issued, site, shape


def _is_product(instruction: Instruction) -> bool:
    return instruction.opcode == "wgmma" and "mma_async" in instruction.modifiers


def _renamed(instruction: Instruction) -> Register | None:
    kinds = [type(operand) for operand in instruction.operands]
    is_plain = instruction.opcode == "mov" and kinds == [Register, Register]
    return reads(instruction)[0] if is_plain else None


def tracked_registers(body: Sequence[Instruction | Label]) -> dict[str, int]:
    instructions = [item for item in body if isinstance(item, Instruction)]
    names = [
        register.name
        for instruction in filter(_is_product, instructions)
        for register in registers_in(o for o in instruction.operands[:2] if isinstance(o, Group))
    ]
    copies: dict[str, list[str]] = {}
    for instruction in instructions if names else ():
        if source := _renamed(instruction):
            copies.setdefault(source.name, []).append(writes(instruction)[0].name)
    for name in names:
        names += copies.pop(name, ())
    return {name: number for number, name in enumerate(dict.fromkeys(names))}


def touches_of(instruction: Instruction, site: int, tracked: dict[str, int]) -> list[int]:
    if not tracked or _is_product(instruction):
        return []
    written = [tracked[r.name] for r in writes(instruction) if r.name in tracked]
    if source := _renamed(instruction):
        touches = [(number, tracked.get(source.name, DEFINE)) for number in written]
    else:
        touches = [(tracked[r.name], READ) for r in reads(instruction) if r.name in tracked]
        is_constant = instruction.opcode == "mov" and not reads(instruction)
        touches += [(number, DEFINE if is_constant else WRITE) for number in written]
    return [field for number, action in touches for field in (number, site, action)]


def touch_op(touches: list[int], tracked: dict[str, int]) -> Op:
    fields = I32s(touches)
    return Touches(
        run=_touch.address, tracked=len(tracked), count=len(touches) // 3, touches=fields
    )
