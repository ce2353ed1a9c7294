"""What the values of an inlined, arranged kernel can influence. Each answer is computed on demand.

A value *steers* if it can reach an address, a branch, the guard of anything but arithmetic, or an
operand of a synchronization, a copy or a descriptor.
"""

from collections.abc import Iterable
from functools import cached_property

from fencepost.machine.control_flow import control_dependences, predecessors_of, reachable
from fencepost.ptx.effects import Effect, is_a, is_poll, spaces_of, steering_operands
from fencepost.ptx.flow import EXITS, Body
from fencepost.ptx.memory_flow import MemoryFlow
from fencepost.ptx.pinning import Pinning, awaits_stores, find_pinning, releases
from fencepost.ptx.retries import find_retries
from fencepost.ptx.syntax import Instruction, Special, Variable
from fencepost.ptx.value_graph import ValueGraph

_STRONG = frozenset(("relaxed", "acquire", "volatile", "mmio"))
_TIMERS = ("%clock", "%globaltimer", "%pm")
_PLACEMENT = ("%smid", "%warpid")
_PER_THREAD = ("%tid", "%lane", "%warpid", *_TIMERS)
_PER_THREAD_OPCODES = ("elect", "activemask", "atom", "ldmatrix", "mbarrier", "tcgen05", "wmma")


class Dataflow:
    def __init__(self, body: Body, variables: Iterable[Variable] = ()) -> None:
        """Give the module's and the kernel's `variables`: extern shared arrays are one memory."""
        self._body, self._variables = body, tuple(variables)

    def steers(self, instruction: Instruction) -> bool:
        return self.graph.numbers[instruction] in self._steering

    def is_used(self, instruction: Instruction) -> bool:
        """Whether its result can steer or be stored."""
        return self.graph.numbers[instruction] in self._used

    def loads_behind(self, instruction: Instruction, control: bool) -> list[Instruction]:
        """The reads of global memory whose data can steer this instruction.

        With `control`, also through the branches that decide whether it runs, or which values
        reach it.
        """
        graph = self.graph
        number = graph.numbers[instruction]
        roots = self._steered_by.get(number, [])
        if control:
            behind = reachable(self._with_control, [*roots, self._block_node(number)])
        else:
            behind = reachable(graph.inputs, roots)
        return [graph.instructions[n] for n in self._linked[1].global_reads if n in behind]

    def data_limits(self) -> list[Instruction]:
        """The reads of global or constant memory whose data steers."""
        graph, memory = self._linked
        constants = [n for n in graph.loaded if spaces_of(graph.instructions[n]) == ["const"]]
        sources = sorted(memory.global_reads + constants)
        return [graph.instructions[n] for n in sources if n in self._steering]

    def schedule_limits(self) -> list[Instruction]:
        """The instructions whose result depends on the schedule, and steers."""
        graph = self.graph
        return [
            instruction
            for number, instruction in enumerate(graph.instructions)
            if number in self._steering and self._is_schedule_limit(number, instruction)
        ]

    def divergent(self) -> list[Instruction]:
        """Those that some threads of a CTA may reach and others not, whatever their guards."""
        instructions = self.graph.instructions
        sources = (
            number
            for number, each in enumerate(instructions)
            if each.opcode in _PER_THREAD_OPCODES
            or any(type(o) is Special and o.name.startswith(_PER_THREAD) for o in each.operands)
        )
        varying = reachable(predecessors_of(self._with_control), sources)
        return [each for n, each in enumerate(instructions) if self._block_node(n) in varying]

    def pinning(self, load: Instruction) -> Pinning:
        """For a load from shared or tensor memory: the weakest over all paths to a release."""
        return self._pinning.get(self.graph.numbers[load], "awaited")

    def seeds_a_swap(self, load: Instruction) -> bool:
        """Whether a compare-and-swap expects what it loaded."""
        graph = self.graph
        expected = (
            node
            for number, each in enumerate(graph.instructions)
            if "cas" in each.modifiers
            for node in graph.values(number, each.operands[2:3])
        )
        return graph.numbers[load] in reachable(graph.inputs, expected)

    def feeds_awaited_store(self, load: Instruction) -> bool:
        """Whether the next `tcgen05.wait::st` covers a store of all that it loaded."""
        return self._pinning_by_stores.get(self.graph.numbers[load]) == "awaited"

    @property
    def graph(self) -> ValueGraph:
        return self._linked[0]

    @cached_property
    def _linked(self) -> tuple[ValueGraph, MemoryFlow]:
        graph = ValueGraph(self._body)
        return graph, MemoryFlow(graph, self._variables)

    @cached_property
    def _steered_by(self) -> dict[int, list[int]]:
        graph = self.graph
        return {
            number: graph.values(number, steering_operands(graph.instructions[number]))
            for number, effect in enumerate(graph.effects)
            if effect is not Effect.NONE
        }

    @cached_property
    def _steering(self) -> set[int]:
        roots = (node for nodes in self._steered_by.values() for node in nodes)
        return reachable(self.graph.inputs, roots)

    @cached_property
    def _used(self) -> set[int]:
        graph = self.graph
        stored = [
            node
            for number, effect in enumerate(graph.effects)
            if effect in (Effect.STORE, Effect.ATOMIC, Effect.COPY)
            for node in graph.inputs[number]
        ]
        return self._steering | reachable(graph.inputs, stored, stop=self._steering)

    @cached_property
    def _pinning(self) -> dict[int, Pinning]:
        return find_pinning(self.graph, self._used, releases)

    @cached_property
    def _pinning_by_stores(self) -> dict[int, Pinning]:
        return find_pinning(self.graph, self._used, awaits_stores)

    def _is_schedule_limit(self, number: int, instruction: Instruction) -> bool:
        effect = self.graph.effects[number]
        if effect is Effect.LOAD:
            return not _STRONG.isdisjoint(instruction.modifiers)
        specials = [o.name for o in instruction.operands if type(o) is Special]
        if is_poll(instruction) or any(name.startswith(_TIMERS) for name in specials):
            return number in self._steering_past_waits
        return (
            effect is Effect.ATOMIC
            or instruction.opcode == "activemask"
            or any(name in _PLACEMENT for name in specials)
            or is_a(instruction, "mbarrier", "pending_count")
            or is_a(instruction, "clusterlaunchcontrol", "try_cancel")
        )

    @cached_property
    def _steering_past_waits(self) -> set[int]:
        """The values that steer more than how long a thread waits for an mbarrier."""
        retries = find_retries(self.graph)
        inputs = list(self.graph.inputs)
        for node, branches in retries.outcomes.items():
            inputs[node] = inputs[node] + branches
        steered = (nodes for n, nodes in self._steered_by.items() if n not in retries.harmless)
        return reachable(inputs, (node for nodes in steered for node in nodes))

    def _block_node(self, number: int) -> int:
        return len(self.graph.inputs) + self.graph.block_of[number]

    @cached_property
    def _with_control(self) -> list[list[int]]:
        """The graph with a node for each block, whose inputs are the branches that lead to it."""
        graph = self.graph
        blocks = graph.blocks
        exits = [n for n, block in enumerate(blocks) if block.ends_in(*EXITS)]
        inputs = list(graph.inputs)
        for number in range(len(graph.instructions)):
            inputs[number] = [*inputs[number], self._block_node(number)]
        for deciders in control_dependences([block.successors for block in blocks], exits):
            ends = (blocks[decider].instructions[-1:] for decider in deciders)
            inputs.append([graph.numbers[branch] for end in ends for branch in end])
        return inputs
