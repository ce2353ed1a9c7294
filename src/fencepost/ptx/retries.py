"""Finds the code that does nothing but wait for an mbarrier.

A spin loop is such code, and so is "try once, and block if that failed". How often it polls depends
on the schedule, but what the thread does next does not.
"""

from dataclasses import dataclass, field

from fencepost.machine.control_flow import post_dominators, predecessors_of, reachable
from fencepost.ptx.effects import Effect, is_poll
from fencepost.ptx.value_graph import ValueGraph

_IDLE_OPCODES = ("bra", "nanosleep", "brkpt", "trap", "vote")
_MAX_BLOCKS = 64


@dataclass
class Retries:
    harmless: set[int] = field(default_factory=set)
    """Instructions whose steering only decides how long the thread waits."""
    outcomes: dict[int, list[int]] = field(default_factory=dict)
    """Values, such as a count of tries, that these harmless branches decide."""


def find_retries(graph: ValueGraph) -> Retries:
    polls = [n for n, instruction in enumerate(graph.instructions) if is_poll(instruction)]
    return _Finder(graph, polls).find() if polls else Retries()


class _Finder:
    def __init__(self, graph: ValueGraph, polls: list[int]) -> None:
        self._graph = graph
        self._polled = reachable(graph.users, polls)
        self._numbers: list[list[int]] = [[] for _ in graph.blocks]
        for number, block in enumerate(graph.block_of):
            self._numbers[block].append(number)
        # A timeout that ends in a trap is no way out of a wait.
        exits = [n for n, block in enumerate(graph.blocks) if block.ends_in("ret", "exit")]
        successors = [block.successors for block in graph.blocks]
        alive = reachable(predecessors_of(successors), exits)
        self._successors = [[t for t in targets if t in alive] for targets in successors]
        self._meeting = post_dominators(self._successors, exits)

    def find(self) -> Retries:
        graph, retries = self._graph, Retries()
        deciders: dict[int, list[int]] = {}
        for block in range(len(graph.blocks)):
            if self._branches_on_poll(block) and (region := self._waiting_region(block)):
                branch = self._numbers[block][-1]
                retries.harmless.add(branch)
                for number in (n for member in region for n in self._numbers[member]):
                    retries.harmless.add(number)
                    deciders.setdefault(number, []).append(branch)
        # A register that is written in only one place has the same value after any number of tries.
        for node in range(len(graph.instructions), len(graph.users)):
            if len(graph.inputs[node]) > 1:
                retries.outcomes[node] = [
                    branch for written in graph.inputs[node] for branch in deciders.get(written, ())
                ]
        return retries

    def _branches_on_poll(self, block: int) -> bool:
        return self._graph.blocks[block].ends_in("bra") and self._numbers[block][-1] in self._polled

    def _waiting_region(self, block: int) -> set[int] | None:
        """The blocks between a branch and the place where its paths meet, if they only wait."""
        meeting = self._meeting[block]
        region: set[int] = set()
        pending = list(self._successors[block])
        while pending:
            if (member := pending.pop()) != meeting and member not in region:
                region.add(member)
                if len(region) > _MAX_BLOCKS or not all(map(self._is_idle, self._numbers[member])):
                    return None
                gives_up = len(self._successors[member]) > 1 and self._meeting[member] == meeting
                if gives_up and not self._branches_on_poll(member):
                    return None
                pending += self._successors[member]
        spins = any(target <= member for member in region for target in self._successors[member])
        return region if spins else None

    def _is_idle(self, number: int) -> bool:
        instruction = self._graph.instructions[number]
        return (
            self._graph.effects[number] is Effect.NONE
            or instruction.opcode in _IDLE_OPCODES
            or is_poll(instruction)
        )
