"""alloca, stacksave and stackrestore.

The stack follows a thread's local variables and grows upward, so an overflow is out of bounds.
"""

from fencepost.machine.lanewise import Slot, lanewise_op
from fencepost.native.vector import U64, Vector
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, integer_of
from fencepost.ptx.syntax import Immediate, Register, Symbol
from fencepost.ptx.types import kind_of
from fencepost.ptx.variables import STACK

FRAME_ALIGNMENT = 8
_KEPT = -1  # the number of a scratch register that no other instruction uses


def _height(decoding: Decoding) -> Slot:
    """The bytes in use, which is all that a saved stack pointer holds."""
    return Slot(decoding.storage.scratch(64, _KEPT), 64, U64)


def _register(decoding: Decoding) -> Slot:
    if not isinstance(decoding.operands[0], Register):
        raise UnsupportedError("its first operand is not a register")
    return decoding.slot(decoding.operands[0], kind_of(decoding.need("u32", "u64")))


@decodes("stacksave", "stackrestore")
def _decode_copy(decoding: Decoding) -> None:
    decoding.expect_operands(1)
    slots = _register(decoding), _height(decoding)
    target, source = slots if decoding.opcode == "stacksave" else slots[::-1]
    op = lanewise_op(decoding.opcode, lambda height: height.to(target.kind), [target], [source])
    decoding.ops.append(op)


@decodes("alloca")
def _decode_allocate(decoding: Decoding) -> None:
    decoding.expect_operands(2, 3)
    pointer, height = _register(decoding), _height(decoding)
    alignment = Immediate(max([FRAME_ALIGNMENT, *map(integer_of, decoding.operands[2:])]))
    constants = [decoding.slot(each, U64) for each in (Symbol(STACK), alignment)]
    sources = [decoding.slot(decoding.operands[1], pointer.kind), height, *constants]

    def allocate(size: Vector, used: Vector, base: Vector, alignment: Vector) -> list[Vector]:
        start = (base + used + alignment - 1) & -alignment
        return [start.to(pointer.kind), start + size.to(U64) - base]

    decoding.ops.append(lanewise_op("alloca", allocate, [pointer, height], sources))
