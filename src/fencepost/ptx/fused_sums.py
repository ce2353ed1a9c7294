"""Sums across lanes whose copies differ only by rounding.

Triton fuses the products of `sum(x * y)` into the first step of its butterfly: one lane gets
fma(a, b, c * d) and its partner fma(c, d, a * b). All lanes then store their sum to one address.
Any of them is a right answer, so they count as the same value.
"""

from collections.abc import Iterable

from fencepost.ptx.operands import reads, writes
from fencepost.ptx.syntax import Instruction

_CARRY_THE_SUM = ("shfl", "add", "mov", "cvt")


def fused_sums(instructions: Iterable[Instruction]) -> set[str]:
    """The names of the registers that hold such a sum."""
    exchanged: set[str] = set()
    sums: set[str] = set()
    for instruction in instructions:
        opcode = instruction.opcode
        if opcode == "shfl" and "bfly" in instruction.modifiers:
            exchanged.update(register.name for register in writes(instruction))
        if exchanged and opcode in ("fma", *_CARRY_THE_SUM):
            sources = {register.name for register in reads(instruction)}
            results = {register.name for register in writes(instruction)}
            if sources & (exchanged if opcode == "fma" else sums):
                sums |= results
            elif opcode in ("mov", "cvt") and sources & exchanged:
                exchanged |= results
    return sums
