"""A decoded instruction, and the registers that it works on."""

from fencepost.native.memory import Struct, U32s

LANES = 32
ALL_LANES = (1 << LANES) - 1

# What an op's function returns.
NEXT = 0
JUMP = 1  # to the op's target
BLOCKED = 2  # try again later
GATHER = 3  # try again when more lanes of the warp have come
EXIT = 4
STOP = 5  # the launch cannot go on


class Op(Struct):
    """Each kind of instruction adds its operands as fields. Ops hold nothing of one launch."""

    run: int  # the address of a native (warp, op, lanes) -> NEXT, BLOCKED...
    next: "Op"
    target: "Op"
    guard: int  # the lanes that run it are `registers[guard] ^ guard_flip`
    guard_flip: int
    site: int  # the instruction that it came from
    rank: int  # its place in the program; diverged lanes at the lowest rank run first


class Registers(Struct):
    """A register is an index into `registers`.

    A predicate is one word with a bit per lane. A value of up to 32 bits is a word per lane, whose
    unused high bits mean nothing. A wider one is 64 or 128 bits per lane. Word 0 is always zero.
    """

    registers: U32s


def register_words(bits: int) -> int:
    return 1 if bits == 1 else max(bits, 32)
