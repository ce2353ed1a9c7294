"""Instructions that wait for other lanes of their warp."""

from fencepost.machine.faults import complain, fault
from fencepost.machine.op import ALL_LANES, GATHER, LANES, NEXT, Op
from fencepost.machine.state import Warp, word
from fencepost.native.function import native
from fencepost.native.memory import view
from fencepost.ptx.decoding import Decoding
from fencepost.ptx.syntax import Immediate, Operand

OUTSIDE_MASK = fault(
    "divergent-collective",
    "lane {a} runs a warp-wide instruction whose member mask, {b:#010x}, leaves it out",
    fix="name every lane that runs the instruction in its mask",
    here="runs it",
)
LANES_EXITED = fault(
    "divergent-collective",
    "an instruction that needs all 32 lanes runs with only lanes {a:#010x}",
    fix="let no lane branch around it or exit before it, and launch whole warps",
    here="runs it",
)


class Gather(Op):
    members: int  # the register of the member mask; 0 for the whole warp
    needs_all: bool  # not even lanes that have exited may be absent
    meets: int  # lanes at different ops can meet only if this is equal


@native
def members_of(warp: Warp, op: Gather, lanes: int) -> int:
    """The live lanes that `lanes` must wait for."""
    if not op.members:
        return warp.live
    members = 0
    for lane in range(LANES):
        if lanes >> lane & 1:
            mask = word(warp, op.members, lane)
            members |= mask
            if not mask >> lane & 1:
                complain(warp, OUTSIDE_MASK, op.site, lane, mask)
    return members & warp.live


@native
def gather(warp: Warp, op: Gather, lanes: int) -> int:
    if lanes == ALL_LANES and not op.members:
        return NEXT
    if members_of(warp, op, lanes) & ~lanes:
        return GATHER
    if op.needs_all:
        complain(warp, LANES_EXITED, op.site, lanes, 0)
    return NEXT


@native
def present_for(warp: Warp, op: Gather, lanes: int) -> int:
    """`lanes` and the paths that hold their other members at like ops; 0 if some are absent."""
    members, present = members_of(warp, op, lanes), lanes
    for index in range(warp.path_count):
        path = warp.paths[index]
        guarded = path.lanes & (warp.registers[path.op.guard] ^ path.op.guard_flip)
        is_other = guarded == path.lanes and not guarded & lanes
        is_alike = path.op.run == op.run and view(Gather, path.op.address).meets == op.meets
        if is_other and is_alike and guarded & members:
            present |= guarded
    return 0 if members & ~present else present


@native
def meet(warp: Warp, op: Gather, lanes: int) -> int:
    """Gathers lanes that may be at different instructions of one kind, and sends the others on.

    Returns all who met, or 0 if some are still to come.
    """
    present = present_for(warp, op, lanes)
    for index in range(warp.path_count):
        path = warp.paths[index]
        if path.lanes & present & ~lanes:
            path.op = path.op.next
    return present


def member_mask(decoding: Decoding, mask: Operand) -> int:
    is_whole_warp = isinstance(mask, Immediate) and int(mask.value) & ALL_LANES == ALL_LANES
    return 0 if is_whole_warp else decoding.word(mask)


def gather_op(needs_all: bool) -> Gather:
    """What goes before every `.aligned` instruction."""
    return Gather(run=gather.address, needs_all=needs_all)


def take_aligned(decoding: Decoding) -> None:
    decoding.need("sync")
    decoding.take("aligned")
