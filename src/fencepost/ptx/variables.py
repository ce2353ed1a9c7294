"""Where a kernel's variables lie in each state space."""

import zlib
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fencepost.launch.model import Buffer
from fencepost.machine.memory import MODULE_CONSTANTS, MODULE_VARIABLES, PARAMETERS, SHARED_START
from fencepost.ptx.operands import allocates_on_stack
from fencepost.ptx.syntax import Function, Instruction, Module, Special, Symbol, Variable

FUNCTIONS = 6 << 56  # only ever compared
# Far enough apart that running off the end of one variable does not reach the next.
STRIDES = {"const": 1 << 20, "global": 1 << 33}
WINDOWS = {"const": (MODULE_CONSTANTS, 1 << 32), "global": (MODULE_VARIABLES, 1 << 56)}
STACK = "the stack"
STACK_BYTES = 16 << 10
# What the driver gives to cooperative groups, by the special registers that point to it.
GRID_BARRIER = Variable("the grid's barrier", "global", "b32", size=8, align=8, line=0)
GROUP_SCRATCH = Variable("the groups' scratch space", "shared", "b32", size=512, align=16, line=0)
FROM_THE_DRIVER = {
    "%envreg1": GRID_BARRIER,
    "%envreg2": GRID_BARRIER,
    "%reserved_smem_offset_1": GROUP_SCRATCH,
}


@dataclass
class Layout:
    variables: dict[str, Variable] = field(default_factory=dict)
    addresses: dict[str, int] = field(default_factory=dict)
    parameter_bytes: int = 0
    local_bytes: int = 0
    static_shared_bytes: int = 0
    """With the padding before the dynamic part."""

    def pack(self, variables: Iterable[Variable], base: int, end: int = 0) -> int:
        for variable in variables:
            end += -end % variable.align
            self.addresses[variable.name] = base + end
            end += variable.size
        return end

    def address(self, symbol: Symbol) -> int:
        """Within its own state space, unless it asks for the generic one."""
        address, variable = self.addresses[symbol.name], self.variables.get(symbol.name)
        is_windowed = variable and variable.space in ("param", "const") and not symbol.is_generic
        return (address & 0xFFFFFFFF if is_windowed else address) + symbol.offset

    def module_buffers(self, supplied: Container[int] = ()) -> list[Buffer]:
        """Fresh copies of the `.global` and `.const` variables not at a `supplied` address."""
        buffers = []
        for variable in self.variables.values():
            is_stored = variable.space in WINDOWS and variable.size
            if is_stored and self.addresses[variable.name] not in supplied:
                data = np.zeros(variable.size, np.uint8)
                data[: len(variable.initial)] = np.frombuffer(variable.initial, np.uint8)
                for offset, symbol in variable.initial_addresses:
                    address = self.address(symbol)
                    data[offset : offset + 8] = np.array([address], np.uint64).view(np.uint8)
                buffers.append(Buffer(variable.name, self.addresses[variable.name], data))
        return buffers

    def parameter_buffer(self, kernel: Function, arguments: list[bytes]) -> Buffer:
        data = bytearray(self.parameter_bytes)
        for parameter, value in zip(kernel.parameters, arguments, strict=True):
            start = self.addresses[parameter.name] - PARAMETERS
            data[start : start + parameter.size] = value
        return Buffer("the parameters", PARAMETERS, np.frombuffer(data, np.uint8))


def lay_out(module: Module, kernel: Function, used: set[str]) -> Layout:
    """Only what the kernel refers to, directly or through an initializer, takes up room."""
    declared = {v.name: v for v in (*module.variables, *kernel.variables, *kernel.parameters)}
    names = [name for name in declared if name in used]
    for name in names:
        pointed_to = (symbol.name for _, symbol in declared[name].initial_addresses)
        names += [other for other in pointed_to if other in declared and other not in names]
    given = _from_the_driver(kernel)
    layout = Layout({v.name: v for v in (*map(declared.__getitem__, names), *given)})

    def in_space(space: str) -> list[Variable]:
        return [v for v in layout.variables.values() if v.space == space]

    layout.parameter_bytes = layout.pack(kernel.parameters, PARAMETERS)
    layout.local_bytes = layout.pack(in_space("local"), 0)
    if allocates_on_stack(kernel):
        layout.addresses[STACK] = layout.local_bytes
        layout.local_bytes += STACK_BYTES
    end = layout.pack([v for v in in_space("shared") if v.size], SHARED_START)
    dynamic = [v for v in in_space("shared") if not v.size]
    end += -end % max([16, *(v.align for v in dynamic)]) if dynamic else 0
    layout.static_shared_bytes = layout.pack(dynamic, SHARED_START, end)
    layout.addresses = _fixed_addresses(module, [*kernel.variables, *given]) | layout.addresses
    return layout


def _from_the_driver(kernel: Function) -> list[Variable]:
    moves = (each for each in kernel.body if type(each) is Instruction and each.opcode == "mov")
    read = {o.name for move in moves for o in move.operands if type(o) is Special}
    return list(dict.fromkeys(v for name, v in FROM_THE_DRIVER.items() if name in read))


def module_variables(module: Module) -> list[Buffer]:
    """Fresh copies. A launch that is given them uses them, so they can outlast it."""
    variables = {variable.name: variable for variable in module.variables}
    return Layout(variables, _fixed_addresses(module)).module_buffers()


def _fixed_addresses(module: Module, more: Sequence[Variable] = ()) -> dict[str, int]:
    """The same for each kernel of a module, and most likely apart from those of other modules."""
    first = zlib.crc32(repr([variable.name for variable in module.variables]).encode())
    addresses = {name: FUNCTIONS + 16 * n for n, name in enumerate(module.functions)}
    for space, (base, size) in WINDOWS.items():
        variables = (v for v in (*module.variables, *more) if v.space == space and v.size)
        for number, variable in enumerate(variables, first):
            addresses[variable.name] = base + number * STRIDES[space] % size
    return addresses
