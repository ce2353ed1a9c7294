"""What a kernel declares, and what each of its parameters is used for."""

from typing import Literal

from fencepost.launch.model import Parameter, Signature
from fencepost.machine.control_flow import predecessors_of, reachable
from fencepost.ptx.dataflow import Dataflow
from fencepost.ptx.effects import Effect, spaces_of
from fencepost.ptx.operands import symbols_in
from fencepost.ptx.origins import CARRIERS
from fencepost.ptx.syntax import Address, Function, Instruction, Module, Register, Symbol, Variable
from fencepost.ptx.types import TYPE_BITS
from fencepost.ptx.value_graph import ValueGraph

_SCALING = ("mul", "mad", "shl", "div", "rem", "neg")


def signature(module: Module, kernel: Function, dataflow: Dataflow) -> Signature:
    """`kernel` is the inlined one that `dataflow` was made from."""
    graph = dataflow.graph
    uses: dict[str, list[Instruction]] = {}
    for instruction in graph.instructions:
        for symbol in symbols_in(instruction.operands):
            uses.setdefault(symbol.name, []).append(instruction)
    pointers = _pointer_names(graph, kernel.parameters, uses)
    parameters = tuple(
        Parameter(
            variable.name,
            _type_name(variable),
            variable.size,
            "pointer"
            if variable.name in pointers
            else _role(uses.get(variable.name, []), dataflow),
            min((use.line for use in uses.get(variable.name, ())), default=None),
        )
        for variable in kernel.parameters
    )
    needs_dynamic_shared = any(
        variable.space == "shared" and variable.is_extern and variable.name in uses
        for variable in (*module.variables, *kernel.variables)
    )
    return Signature(
        kernel.name,
        module.target,
        parameters,
        kernel.reqntid,
        kernel.maxntid,
        kernel.reqnctapercluster,
        needs_dynamic_shared,
        any({"multicast::cluster", "cta_group::2"} & {*i.modifiers} for i in graph.instructions),
    )


def _type_name(variable: Variable) -> str:
    if not variable.is_array:
        return variable.type
    return f"{variable.type}[{variable.size * 8 // TYPE_BITS.get(variable.type, 64)}]"


def _role(uses: list[Instruction], dataflow: Dataflow) -> Literal["steers", "data", "unused"]:
    # Anything but a load or a move uses the parameter in place, as a tensor map.
    if any(use.opcode not in ("ld", "mov", "cvta") or dataflow.steers(use) for use in uses):
        return "steers"
    return "data" if any(map(dataflow.is_used, uses)) else "unused"


def _pointer_names(
    graph: ValueGraph, parameters: list[Variable], uses: dict[str, list[Instruction]]
) -> set[str]:
    loads = {
        variable.name: [graph.numbers[use] for use in uses.get(variable.name, ())]
        for variable in parameters
        if variable.size == 8 and not variable.is_array and variable.type != "f64"
    }
    declared = {variable.name for variable in parameters if variable.is_pointer} & loads.keys()
    if not any(numbers for name, numbers in loads.items() if name not in declared):
        return declared
    bases = address_bases(graph, [number for name in declared for number in loads[name]])
    return declared | {name for name, numbers in loads.items() if not bases.isdisjoint(numbers)}


def address_bases(graph: ValueGraph, pointer_loads: list[int]) -> set[int]:
    """The nodes that global addresses start from, given some that are known to load pointers."""
    return _Bases(graph, pointer_loads).find()


class _Bases:
    """Follows global addresses back to their bases, leaving out what is added to those."""

    def __init__(self, graph: ValueGraph, pointer_loads: list[int]) -> None:
        self._graph = graph
        self._carried = [self._carried_by(node) for node in range(len(graph.inputs))]
        carriers = predecessors_of(self._carried)
        instructions = list(enumerate(graph.instructions))
        converted = [
            n for n, i in instructions if i.opcode == "cvta" or Symbol in map(type, i.operands)
        ]
        factors = [
            node
            for number, instruction in instructions
            if instruction.opcode in _SCALING
            for node in graph.values(number, instruction.operands[1:3])
        ]
        scaled = reachable(self._carried, factors)
        self._certain = reachable(carriers, pointer_loads + converted)
        self._loaded = reachable(carriers, graph.loaded)
        self._unscaled = reachable(carriers, graph.loaded.keys() - scaled)

    def find(self) -> set[int]:
        graph, followed = self._graph, list(self._carried)
        roots = []
        for number, instruction in enumerate(graph.instructions):
            if instruction.opcode == "add" and len(followed[number]) > 1:
                # Compilers put the base first, if nothing else tells it from the offset.
                followed[number] = [max(followed[number], key=self._likelihood)]
            roots += graph.values(number, _global_addresses(instruction, graph.effects[number]))
        return reachable(followed, roots)

    def _likelihood(self, node: int) -> tuple[bool, ...]:
        return node in self._certain, node in self._unscaled, node in self._loaded

    def _carried_by(self, node: int) -> list[int]:
        """The inputs of a node that it may pass on as an address."""
        graph = self._graph
        if node >= len(graph.instructions):
            return graph.inputs[node]
        instruction = graph.instructions[node]
        if graph.effects[node] is Effect.LOAD:
            address = graph.values(node, (*instruction.operands[1:], instruction.guard))
            return [stores for stores in graph.inputs[node] if stores not in address]
        if instruction.opcode == "st":
            return graph.values(node, instruction.operands[1:2])
        if instruction.opcode == "cvt" or instruction.opcode not in CARRIERS:
            return []
        return graph.values(node, instruction.operands[CARRIERS[instruction.opcode]])


def _global_addresses(instruction: Instruction, effect: Effect) -> list[Register]:
    """Those that may be global: a generic address counts."""
    if instruction.opcode == "cvta":
        is_global = spaces_of(instruction) == ["global"]
        return [o for o in instruction.operands[1:] if is_global and isinstance(o, Register)]
    spaces = spaces_of(instruction)
    if effect is Effect.NONE or (spaces and "global" not in spaces):
        return []
    bases = [o.base for o in instruction.operands if isinstance(o, Address)]
    if effect is Effect.COPY and len(spaces) == 2:
        bases = bases[spaces.index("global") :][:1]
    return [base for base in bases if isinstance(base, Register) and base.type.endswith("64")]
