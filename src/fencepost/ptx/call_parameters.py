"""Moves the `.param` variables of calls into registers, or else into local memory."""

from dataclasses import replace
from typing import NamedTuple

from fencepost.ptx.operands import symbols_in
from fencepost.ptx.syntax import Address, Function, Immediate, Instruction, Label, Register, Symbol
from fencepost.ptx.types import TYPE_BITS

_PARAM_SPACES = ("param", "param::func")


class _Field(NamedTuple):
    variable: str
    offset: int
    bits: int


def lower_call_parameters(kernel: Function) -> Function:
    names = {variable.name for variable in kernel.variables if variable.space == "param"}
    fields: dict[Instruction, _Field] = {}
    in_memory: set[str] = set()
    for item in kernel.body:
        if isinstance(item, Instruction):
            if (field := _field_moved(item)) and field.variable in names:
                fields[item] = field
            else:
                in_memory.update(symbol.name for symbol in symbols_in(item.operands))
    owners: dict[tuple[str, int], _Field] = {}
    for field in set(fields.values()):
        for byte in range(field.offset, field.offset + field.bits // 8):
            if owners.setdefault((field.variable, byte), field) != field:
                in_memory.add(field.variable)

    body: list[Instruction | Label] = []
    for item in kernel.body:
        if isinstance(item, Instruction):
            if item in fields and fields[item].variable not in in_memory:
                item = _as_move(item, fields[item])
            elif _names_call_parameter(item, names):
                modifiers = ("local" if m in _PARAM_SPACES else m for m in item.modifiers)
                item = replace(item, modifiers=tuple(modifiers))
        body.append(item)
    variables = [
        replace(variable, space="local") if variable.name in names else variable
        for variable in kernel.variables
        if variable.name in in_memory or variable.name not in names
    ]
    return replace(kernel, body=body, variables=variables)


def _field_moved(instruction: Instruction) -> _Field | None:
    """The field that a scalar `ld.param` or `st.param` copies without changing its width."""
    match instruction.opcode, instruction.modifiers, instruction.operands:
        case ("ld", (space, type), (value, Address(Symbol(name), offset))) | (
            "st",
            (space, type),
            (Address(Symbol(name), offset), value),
        ) if space in _PARAM_SPACES and (bits := TYPE_BITS.get(type)) in (16, 32, 64):
            is_whole = isinstance(value, Register) and TYPE_BITS[value.type] == bits
            if is_whole or isinstance(value, Immediate):
                return _Field(name, offset, bits)
    return None


def _as_move(access: Instruction, field: _Field) -> Instruction:
    register = Register(f"{field.variable}+{field.offset}", f"b{field.bits}")
    first, second = access.operands
    operands = (first, register) if access.opcode == "ld" else (register, second)
    return replace(access, opcode="mov", modifiers=access.modifiers[1:], operands=operands)


def _names_call_parameter(instruction: Instruction, names: set[str]) -> bool:
    if "param" not in instruction.modifiers:
        return "param::func" in instruction.modifiers
    return instruction.opcode == "st" or any(
        symbol.name in names for symbol in symbols_in(instruction.operands)
    )
