"""Extends a value graph through shared, local and tensor memory.

A load may see any store to its variable, in any order. Constant addresses are told apart by word.
Kernels keep scalars beside their tiles in one shared array, so a word of shared memory that is
stored at a constant address is assumed not to be part of a tile. Global memory is not followed:
whatever is loaded from it counts as input.
"""

from collections.abc import Iterable

from fencepost.machine.control_flow import reachable
from fencepost.machine.op import LANES
from fencepost.ptx.effects import Effect, is_a, spaces_of
from fencepost.ptx.origins import Origin, Origins
from fencepost.ptx.syntax import Address, Group, Instruction, Operand, Register, Variable
from fencepost.ptx.types import TYPE_BITS
from fencepost.ptx.value_graph import ValueGraph

_ON_CHIP = ("shared", "local")
_ANY_SHARED, _TENSOR = Origin("shared"), Origin("tensor")
_SCALAR_OPCODES = ("ld", "ldu", "st", "atom", "red")

_Word = tuple[str | None, int]


class MemoryFlow:
    def __init__(self, graph: ValueGraph, variables: Iterable[Variable]) -> None:
        self._graph = graph
        dynamic = [v.name for v in variables if v.space == "shared" and v.is_extern]
        self._origins = Origins(graph, dict.fromkeys(dynamic, "dynamic shared memory"))
        self._generic_spaces = {
            space
            for instruction in graph.instructions
            if instruction.opcode == "cvta" and "to" not in instruction.modifiers
            for space in spaces_of(instruction)
            if space in _ON_CHIP
        }
        self.global_reads: list[int] = []
        """The loads, atomics and copies that may bring in data from global memory."""
        self._nodes: dict[tuple[str, str | None, str | None], int] = {}
        self._words: dict[_Word, int] = {}
        self._allocations: dict[tuple[int, _Word], int] = {}
        responses = self._response_loads()
        loads = []
        for number, effect in enumerate(graph.effects):
            if effect is not Effect.NONE:
                loads += [(number, origin) for origin in self._link(number, effect)]
        for number, origin in loads:
            if number not in responses:
                self._link_load(number, origin)

    def _link(self, number: int, effect: Effect) -> list[Origin]:
        """Links what the instruction stores. Returns where it reads, to be linked afterwards."""
        instruction = self._graph.instructions[number]
        read: list[Origin] = []
        written: list[Origin] = []
        if instruction.opcode == "tcgen05" and effect is not Effect.CONTROL:
            read = {Effect.LOAD: [_TENSOR], Effect.COPY: [_ANY_SHARED]}.get(effect, [])
            written = [] if effect is Effect.LOAD else [_TENSOR]
        elif effect is Effect.COPY:
            written, read = self._places(number, 0), self._places(number, 1)
        elif effect in (Effect.LOAD, Effect.STORE, Effect.ATOMIC):
            places = self._places(number, 0)
            read = [] if effect is Effect.STORE else places
            written = [] if effect is Effect.LOAD else places
        elif is_a(instruction, "wgmma", "mma_async"):
            read = [_ANY_SHARED]
        elif is_a(instruction, "tcgen05", "alloc") or _is_cancel(instruction):
            written = self._places(number, 0)
        if any(origin.space == "global" for origin in read):
            self.global_reads.append(number)
        for origin in written:
            if origin.space in (*_ON_CHIP, "tensor"):
                self._link_store(number, origin)
        return [origin for origin in read if origin.space in (*_ON_CHIP, "tensor")]

    def _places(self, number: int, index: int) -> list[Origin]:
        """Where the instruction's address of this index may point."""
        instruction = self._graph.instructions[number]
        named = spaces_of(instruction)[index : index + 1]
        addresses = [o for o in instruction.operands if isinstance(o, Address)][index : index + 1]
        if not addresses or (named and named[0] not in _ON_CHIP):
            return list(map(Origin, named))
        origin = self._origins.of(number, addresses[0]) or Origin()
        if named or origin.space:
            return [origin._replace(space=named[0] if named else origin.space)]
        spaces = _ON_CHIP if origin.symbol else sorted(self._generic_spaces)
        return [origin._replace(space=space) for space in ("global", *spaces)]

    def _link_store(self, number: int, origin: Origin) -> None:
        graph, instruction = self._graph, self._graph.instructions[number]
        is_allocation = is_a(instruction, "tcgen05", "alloc")
        if not origin.is_exact or not (is_allocation or instruction.opcode in _SCALAR_OPCODES):
            graph.inputs[self._indexed_stores(origin)].append(number)
            return
        elements = _elements(instruction.operands[1:2]) if instruction.opcode == "st" else ()
        for index in range(_vector_length(instruction)):
            stored = [number]
            if len(elements) > 1:
                stored = graph.values(number, (*elements[index : index + 1], instruction.guard))
            for word in _words(instruction, origin, index):
                if word not in self._words:
                    self._words[word] = graph.add([])
                    graph.inputs[self._all_stores(origin)].append(self._words[word])
                graph.inputs[self._words[word]] += stored
                if is_allocation:
                    self._allocations[graph.block_of[number], word] = number

    def _link_load(self, number: int, origin: Origin) -> None:
        graph, instruction = self._graph, self._graph.instructions[number]
        if not origin.is_exact or instruction.opcode not in _SCALAR_OPCODES:
            seen = self._state_bytes(instruction, origin) or [self._all_stores(origin)]
            graph.inputs[number] += seen
            return
        elements = _elements(instruction.operands[:1])
        for index in range(_vector_length(instruction)):
            node = number
            if index < len(elements) and isinstance(register := elements[index], Register):
                node = graph.loaded.get(number, {}).get(register.name, number)
            elif index < len(elements):
                continue
            for word in _words(instruction, origin, index):
                graph.inputs[node] += self._stores_to(word, number, origin)

    def _stores_to(self, word: _Word, load: int, origin: Origin) -> list[int]:
        allocation = self._allocations.get((self._graph.block_of[load], word), load)
        if allocation < load:
            return [allocation]  # Triton goes on to reuse the word for other things
        exact = [self._words[word]] if word in self._words else []
        if exact and origin.space == "shared":
            return exact
        return [*exact, self._indexed_stores(origin)]

    def _state_bytes(self, load: Instruction, origin: Origin) -> list[int]:
        """A table with a byte for each warp, written at constant addresses, is scalars too.

        That is how warp-specialized kernels hand out roles.
        """
        if origin.space != "shared" or load.opcode != "ld" or _element_bytes(load) != 1:
            return []
        words = [(origin.symbol, (origin.offset + byte) // 4) for byte in range(0, LANES, 4)]
        table = [self._words[word] for word in words if word in self._words]
        # A table at the very start of an array is more likely the first bytes of a tile.
        return table if origin.offset else []

    def _indexed_stores(self, origin: Origin) -> int:
        key = "indexed", origin.space, origin.symbol
        if key not in self._nodes:
            anywhere = [self._indexed_stores(Origin(origin.space))] if origin.symbol else []
            self._nodes[key] = self._graph.add(anywhere)
            self._graph.inputs[self._all_stores(origin)].append(self._nodes[key])
        return self._nodes[key]

    def _all_stores(self, origin: Origin) -> int:
        key = "all", origin.space, origin.symbol
        if key not in self._nodes:
            self._nodes[key] = self._graph.add([])
            self._indexed_stores(origin)
            if origin.symbol:
                self._graph.inputs[self._all_stores(Origin(origin.space))].append(self._nodes[key])
        return self._nodes[key]

    def _response_loads(self) -> set[int]:
        """Links the loads that feed `query_cancel`, which can only be reading a response."""
        graph = self._graph
        launch_control = [
            n for n, i in enumerate(graph.instructions) if i.opcode == "clusterlaunchcontrol"
        ]
        cancels = [n for n in launch_control if _is_cancel(graph.instructions[n])]
        queries = set(launch_control) - set(cancels)
        loads = reachable(graph.inputs, queries, stop=graph.loaded) & graph.loaded.keys()
        responses = graph.add(cancels)
        for load in loads:
            graph.inputs[load].append(responses)
        return loads


def _is_cancel(instruction: Instruction) -> bool:
    return is_a(instruction, "clusterlaunchcontrol", "try_cancel")


def _elements(operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
    return operands[0].items if operands and isinstance(operands[0], Group) else operands


def _vector_length(access: Instruction) -> int:
    return next((int(word[1]) for word in access.modifiers if word in ("v2", "v4", "v8")), 1)


def _element_bytes(access: Instruction) -> int:
    return next((TYPE_BITS[word] // 8 for word in access.modifiers if word in TYPE_BITS), 4)


def _words(access: Instruction, origin: Origin, element: int) -> list[_Word]:
    size = _element_bytes(access)
    start = origin.offset + element * size
    return [(origin.symbol, word) for word in range(start // 4, (start + size + 3) // 4)]
