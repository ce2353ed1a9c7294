"""Lanes that exchange values from different instructions, as divergent branches may (sm_70 on).

Each side runs its own instruction, with the others' values lent to its source register.
"""

import zlib

from fencepost.machine.op import ALL_LANES, GATHER, JUMP, LANES, NEXT, STOP
from fencepost.machine.state import Warp, word
from fencepost.native.function import inline, native
from fencepost.native.memory import U32s, view
from fencepost.native.primitives import call
from fencepost.ptx.decoding import Decoding
from fencepost.ptx.families.convergence import Gather, member_mask, members_of, present_for
from fencepost.ptx.syntax import Operand

# Words of `run.staging`, past those that the exchanges use.
_MASKS, _OFFERED, _SAVED = LANES, 2 * LANES, 4 * LANES


class Rendezvous(Gather):
    """Precedes the op that exchanges. The kernel builder sets `target` to the one after that."""

    source: int
    source_bits: int  # 0 if it has none
    source_flip: int


@inline
def _staged(warp: Warp, start: int) -> U32s:
    return view(U32s, warp.run.staging.address) + start


@native
def _copy_source(op: Rendezvous, target: U32s, source: U32s, lanes: int) -> None:
    """A predicate is flipped on its way in and out, so it is staged as the instruction sees it."""
    if op.source_bits == 1:
        target[0] = target[0] & ~lanes | (source[0] ^ op.source_flip) & lanes
    words = op.source_bits // 32
    for index in range(words * LANES):
        if lanes >> index // words & 1:
            target[index] = source[index]


@native
def _offer(warp: Warp, op: Rendezvous, lanes: int) -> None:
    _copy_source(op, _staged(warp, _OFFERED), warp.registers + op.source, lanes)
    for lane in range(LANES):
        if lanes >> lane & 1:
            _staged(warp, _MASKS)[lane] = word(warp, op.members, lane) if op.members else ALL_LANES


@native
def _masks_agree(warp: Warp, present: int) -> bool:
    masks = _staged(warp, _MASKS)
    for lane in range(LANES):
        members = masks[lane] & warp.live if present >> lane & 1 else 0
        for other in range(LANES):
            if members >> other & 1 and not (present >> other & 1 and masks[other] == masks[lane]):
                return False
    return True


@native
def _exchange(warp: Warp, op: Rendezvous, lanes: int, present: int) -> None:
    source, others = warp.registers + op.source, present & ~lanes
    _copy_source(op, _staged(warp, _SAVED), source, others)
    _copy_source(op, source, _staged(warp, _OFFERED), others)
    call(op.next.run, warp, op.next, lanes)
    _copy_source(op, source, _staged(warp, _SAVED), others)


@native
def _rendezvous(warp: Warp, op: Rendezvous, lanes: int) -> int:
    if (lanes == ALL_LANES and not op.members) or not members_of(warp, op, lanes) & ~lanes:
        return NEXT
    present = present_for(warp, op, lanes)
    if not present:
        return GATHER
    _offer(warp, op, lanes)
    for index in range(warp.path_count):
        path = warp.paths[index]
        if path.lanes & present & ~lanes:
            _offer(warp, view(Rendezvous, path.op.address), path.lanes)
    if not _masks_agree(warp, present):
        return GATHER
    if warp.taints:  # they do not cross between instructions, so no value can be called unused
        return STOP
    _exchange(warp, op, lanes, present)
    for index in range(warp.path_count):
        path = warp.paths[index]
        if path.lanes & present & ~lanes:
            _exchange(warp, view(Rendezvous, path.op.address), path.lanes, present)
            warp.run.ran[path.op.site] = warp.run.ran[path.op.site] + 2 | 1
            path.op = path.op.target
    return JUMP


def gather_members(
    decoding: Decoding, mask: Operand, source: int = 0, bits: int = 0, flip: int = 0
) -> int:
    """Returns the register of the member mask. `source` is the one that other lanes read."""
    decoding.need("sync")
    op = Rendezvous(
        members=member_mask(decoding, mask), source=source, source_bits=bits, source_flip=flip
    )
    qualifiers = sorted([decoding.opcode, *decoding.instruction.modifiers])
    op.meets = zlib.crc32(" ".join(qualifiers).encode())
    decoding.emit(_rendezvous, op)
    return decoding.word(mask)
