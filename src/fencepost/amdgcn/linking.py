"""Resolves the symbols that a kernel names: tables, and functions, which are copied to their calls.

Every analysis then sees one flow of control. A function's address becomes a number, which the call
checks, since the callee was only guessed.
"""

import dataclasses
import re
from collections.abc import Callable

from fencepost.amdgcn.syntax import Constant, Instruction, Operand, Register
from fencepost.amdgcn.tables import Tables

Body = tuple[list[Instruction], dict[str, int]]
"""Instructions, and the index of each label."""

MAX_DEPTH = 32
_ADDRESS = re.compile(r'"?(.+?)"?@rel64\+4')


Functions = Callable[[str], Body | None]


def link(body: Body, find: Functions, tables: Tables, most: int) -> Body:
    """Recursive calls, and those that would pass `most` instructions, are left as they are."""
    linker = _Linker(find, tables, most)
    linker.add(body, "", (), None)
    return linker.instructions, linker.labels


class _Linker:
    def __init__(self, find: Functions, tables: Tables, most: int) -> None:
        self.instructions: list[Instruction] = []
        self.labels: dict[str, int] = {}
        self._find, self._tables, self._most = find, tables, most
        self._numbers: dict[str, Constant] = {}

    def add(self, body: Body, suffix: str, callers: tuple[str, ...], back: Operand | None) -> None:
        """`suffix` makes the copy's labels its own. It returns by jumping to `back`."""
        instructions, labels = body
        places: list[int] = []
        callees: dict[Operand, str] = {}
        latest = ""
        for each, following in zip(instructions, [*instructions[1:], None], strict=True):
            places.append(len(self.instructions))
            match each.mnemonic, each.operands:
                case "s_get_pc_i64", _ if following and self._address(_symbol_in(following)):
                    self._emit(each, "s_nop", Constant(0))
                case _, (target, *_) if address := self._address(name := _symbol_in(each)):
                    if name in self._numbers:
                        callees[target] = latest = name
                    self._emit(each, "s_mov_b64", target, address)
                case "s_swap_pc_i64", (Register() as saved, target):
                    self._call(each, callees.get(target, latest), callers, saved)
                case "s_set_pc_i64", (target,) if target == back:
                    self._emit(each, "s_branch", f"return{suffix}")
                case mnemonic, operands:
                    own = (f"{o}{suffix}" if o in labels else o for o in operands)
                    self._emit(each, mnemonic, *own)
        places.append(len(self.instructions))
        self.labels |= {f"{label}{suffix}": places[index] for label, index in labels.items()}

    def _address(self, name: str) -> Constant | None:
        if self._find(name):
            return self._numbers.setdefault(name, Constant(len(self._numbers) + 1))
        address = self._tables.address_of(name)
        return Constant(address, is_64_bit=True) if address else None

    def _call(self, call: Instruction, name: str, callers: tuple[str, ...], back: Register) -> None:
        body = self._find(name) if name not in callers and len(callers) < MAX_DEPTH else None
        if not body or len(self.instructions) + len(body[0]) > self._most:
            self._emit(call, call.mnemonic, *call.operands)
            return
        self._emit(call, call.mnemonic, *call.operands, self._numbers[name])
        suffix = f" of call {len(self.instructions)}"
        self.add(body, suffix, (*callers, name), back)
        self.labels[f"return{suffix}"] = len(self.instructions)

    def _emit(self, original: Instruction, mnemonic: str, *operands: Operand) -> None:
        copy = dataclasses.replace(original, mnemonic=mnemonic, operands=operands)
        self.instructions.append(copy)


def _symbol_in(instruction: Instruction) -> str:
    """The symbol whose address it computes, if any."""
    last = instruction.operands[-1] if instruction.operands else ""
    match = _ADDRESS.fullmatch(last) if isinstance(last, str) else None
    return match[1] if match and instruction.mnemonic == "s_add_nc_u64" else ""
