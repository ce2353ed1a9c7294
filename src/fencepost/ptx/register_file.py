"""Gives every register, constant and special register of a kernel its place."""

import numpy as np

from fencepost.machine.op import ALL_LANES, LANES, Op, register_words
from fencepost.ptx.allocation import allocate_registers
from fencepost.ptx.decoding import UnsupportedError
from fencepost.ptx.families.specials import CLOCKS, driver_op, shared_address_op, special_op
from fencepost.ptx.families.wgmma_registers import tracked_registers
from fencepost.ptx.fused_sums import fused_sums
from fencepost.ptx.operands import reads
from fencepost.ptx.syntax import Function, Instruction, Register, Special, Symbol
from fencepost.ptx.variables import FROM_THE_DRIVER, Layout

ALIGNMENT = 16


class RegisterFile:
    def __init__(self, kernel: Function, layout: Layout) -> None:
        self.kernel, self.layout = kernel, layout
        self.tracked = tracked_registers(kernel.body)
        self.fused_sums = fused_sums(i for i in kernel.body if isinstance(i, Instruction))
        self._places, end = allocate_registers(kernel.body, ALIGNMENT, set())
        self._first_constant = end + -end % ALIGNMENT
        self._constants = bytearray()
        self._known: dict[object, int] = {}
        self._read: set[str] = set()
        self.at_start: list[Op] = []
        self.before_next: list[Op] = []  # readings of clocks

    @property
    def size(self) -> int:
        return self._first_constant + len(self._constants) // 4

    @property
    def constants(self) -> list[int]:
        return np.frombuffer(self._constants, np.uint32).tolist()  # type: ignore[no-any-return]

    def register(self, register: Register) -> int:
        return self._places[register.name]

    def constant(self, value: int, bits: int) -> int:
        return self._place(("constant", value, max(bits, 32) if bits > 1 else 1), value, bits)

    def scratch(self, bits: int, number: int = 0) -> int:
        return self._place(("scratch", bits, number), 0, bits)

    def preset(self, operand: Special | Symbol, bits: int) -> int:
        if isinstance(operand, Special):
            is_new = (operand, bits) not in self._known
            register = self._place((operand, bits), 0, bits)
            given = FROM_THE_DRIVER.get(operand.name)
            if given and given.name in self.layout.addresses:
                op = driver_op(operand.name, self.layout.addresses[given.name], register, bits)
            else:
                op = special_op(operand.name, register, bits)
            if operand.name in CLOCKS:
                self.before_next.append(op)
            elif is_new:
                self.at_start.append(op)
            return register
        if operand.name not in self.layout.addresses:
            raise UnsupportedError(f"{operand.name} is defined in another file")
        address = self.layout.address(operand)
        if self.space_of(operand) != "shared":
            if address >> bits > 0:
                raise UnsupportedError(f"the address of {operand.name} needs 64 bits")
            return self.constant(address % (1 << bits), bits)
        if (operand, bits) not in self._known:
            register = self._place((operand, bits), 0, bits)
            self.at_start.append(shared_address_op(address, register, bits))
        return self._known[operand, bits]

    def space_of(self, symbol: Symbol) -> str:
        variable = self.layout.variables.get(symbol.name)
        return variable.space if variable else "global"

    def is_read(self, register: Register) -> bool:
        if not self._read:
            instructions = (item for item in self.kernel.body if isinstance(item, Instruction))
            self._read = {r.name for instruction in instructions for r in reads(instruction)}
        return register.name in self._read

    def _place(self, key: object, value: int, bits: int) -> int:
        if key not in self._known:
            self._known[key] = self.size
            if bits == 1:
                self._constants += (ALL_LANES * value).to_bytes(4, "little") * ALIGNMENT
            else:
                self._constants += (
                    value.to_bytes(4 * register_words(bits) // LANES, "little") * LANES
                )
        return self._known[key]
