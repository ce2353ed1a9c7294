"""Which registers an instruction writes and reads, from its syntax alone."""

from collections.abc import Iterable, Iterator

from fencepost.ptx.syntax import Address, Function, Group, Instruction, Operand, Register, Symbol

CARRY = Register("%carry", "pred")

_READS_CARRY = frozenset(("addc", "subc", "madc"))
# Their first operand may be a register, yet is no result.
_NO_RESULT = frozenset(("bra", "brx", "nanosleep", "pmevent", "setmaxnreg", "stackrestore"))
_IRREGULAR = _NO_RESULT | {"bar", "barrier", "mbarrier", "tcgen05", "wgmma", "cp", "spcompress"}


def result_count(instruction: Instruction) -> int:
    """How many of the leading operands are results."""
    opcode, operands = instruction.opcode, instruction.operands
    if opcode not in _IRREGULAR:
        return 1 if operands and type(operands[0]) is not Address else 0
    if opcode in ("bar", "barrier"):
        return int("red" in instruction.modifiers)
    if opcode == "wgmma":
        return int("mma_async" in instruction.modifiers)
    if opcode == "spcompress":
        return 2
    if opcode in _NO_RESULT:
        return 0
    # All that precede the address, as in `tcgen05.ld.red values, reduced, [address]`.
    without_address = int(opcode == "mbarrier")
    return next((i for i, o in enumerate(operands) if type(o) is Address), without_address)


def writes(instruction: Instruction) -> tuple[Register, ...]:
    registers = registers_in(instruction.operands[: result_count(instruction)])
    if "cc" in instruction.modifiers:
        registers.append(CARRY)
    return tuple(registers)


def reads(instruction: Instruction) -> tuple[Register, ...]:
    """With the guard, and with the accumulators of a wgmma. A register may come twice."""
    first = 0 if instruction.opcode == "wgmma" else result_count(instruction)
    registers = registers_in(instruction.operands[first:])
    if instruction.guard is not None:
        registers.append(instruction.guard)
    if instruction.opcode in _READS_CARRY:
        registers.append(CARRY)
    return tuple(registers)


def registers_in(operands: Iterable[Operand | None]) -> list[Register]:
    registers = []
    for operand in operands:
        if type(operand) is Register:
            registers.append(operand)
        elif type(operand) is Group:
            registers += registers_in(operand.items)
        elif type(operand) is Address:
            registers += registers_in((operand.base, *operand.coordinates))
    return registers


def allocates_on_stack(function: Function) -> bool:
    return any(type(item) is Instruction and item.opcode == "alloca" for item in function.body)


def symbols_in(operands: Iterable[Operand]) -> Iterator[Symbol]:
    for operand in operands:
        if type(operand) is Symbol:
            yield operand
        elif type(operand) is Group:
            yield from symbols_in(operand.items)
        elif type(operand) is Address and type(operand.base) is Symbol:
            yield operand.base
