"""Which variable an address points into, as far as registers show it."""

from collections.abc import Mapping
from functools import reduce
from heapq import heappop, heappush
from typing import NamedTuple

from fencepost.ptx.effects import Effect, spaces_of
from fencepost.ptx.syntax import Address, Immediate, Instruction, Operand, Register, Symbol
from fencepost.ptx.value_graph import ValueGraph

# The sources through which an opcode passes an address on, as slices of its operands.
CARRIERS = {
    **dict.fromkeys(("mov", "cvt", "cvta", "mapa", "shfl", "sub"), slice(1, 2)),
    **dict.fromkeys(("add", "and", "or", "xor", "selp", "min", "max"), slice(1, 3)),
    "mad": slice(3, 4),
}
_KEEP_OFFSET = ("mov", "cvt", "cvta", "mapa", "shfl", "selp")
# A mask with this bit aligns an address. One without it takes a remainder.
_HIGH_BIT = 1 << 20


class Origin(NamedTuple):
    space: str | None = None
    """Known once the address has been converted."""
    symbol: str | None = None
    offset: int = 0
    is_exact: bool = False
    """Otherwise an unknown index is added to `offset`."""

    def join(self, other: "Origin") -> "Origin":
        return Origin(
            self.space if self.space == other.space else None,
            self.symbol if self.symbol == other.symbol else None,
            self.offset if self.offset == other.offset else 0,
            self.is_exact and self == other,
        )

    def plus(self, offset: int) -> "Origin":
        return Origin(self.space, self.symbol, self.offset + offset, self.is_exact)


class Origins:
    def __init__(self, graph: ValueGraph, aliases: Mapping[str, str]) -> None:
        self._graph, self._aliases = graph, aliases
        self._known: dict[int, Origin] = {}
        pending = [n for n, i in enumerate(graph.instructions) if self._is_seed(i)]
        self._users = graph.users
        has_generic = any(
            effect in (Effect.LOAD, Effect.STORE, Effect.ATOMIC) and not spaces_of(instruction)
            for effect, instruction in zip(graph.effects, graph.instructions, strict=True)
        )
        if has_generic:
            pending += [n for n in graph.loaded if _loads_global_pointer(graph.instructions[n])]
        self._queue, self._queued = sorted(pending), set(pending)
        while self._queue:
            number = heappop(self._queue)
            self._queued.remove(number)
            if origin := self._evaluate(number):
                self._widen(number, origin)

    def _widen(self, start: int, origin: Origin) -> None:
        """Joins `origin` into a node and the nodes that pass it on, and queues their users."""
        graph, pending = self._graph, [start]
        while pending:
            old = self._known.get(node := pending.pop())
            self._known[node] = old.join(origin) if old else origin
            if self._known[node] == old:
                continue
            for user in self._users[node]:
                if user >= len(graph.instructions):
                    pending.append(user)
                elif graph.instructions[user].opcode in CARRIERS and user not in self._queued:
                    self._queued.add(user)
                    heappush(self._queue, user)

    def of(self, number: int, operand: Operand | None) -> Origin | None:
        """The origin of an operand of instruction `number`."""
        if isinstance(operand, Register):
            return next(map(self._known.get, self._graph.values(number, (operand,))), None)
        if isinstance(operand, Symbol):
            return Origin(None, self._aliases.get(operand.name, operand.name), operand.offset, True)
        if isinstance(operand, Address) and (base := self.of(number, operand.base)):
            return base.plus(operand.offset)
        return None

    @staticmethod
    def _is_seed(instruction: Instruction) -> bool:
        if instruction.opcode == "cvta":
            return True
        return instruction.opcode in CARRIERS and Symbol in map(type, instruction.operands)

    def _evaluate(self, number: int) -> Origin | None:
        instruction = self._graph.instructions[number]
        opcode, operands = instruction.opcode, instruction.operands
        if opcode not in CARRIERS:
            return Origin("global")
        origins = [origin for o in operands[CARRIERS[opcode]] if (origin := self.of(number, o))]
        origin = reduce(Origin.join, origins) if origins else None
        if opcode == "cvta":
            return (origin or Origin())._replace(space=next(iter(spaces_of(instruction)), None))
        if origin is None or opcode in _KEEP_OFFSET:
            return origin
        match opcode, operands[2:]:
            case "add" | "sub", (Immediate(int(step)),):
                return origin.plus(step if opcode == "add" else -step)
            case "and", (Immediate(int(mask)),):
                return origin._replace(offset=origin.offset & mask) if mask & _HIGH_BIT else None
        return origin._replace(is_exact=False)


def _loads_global_pointer(load: Instruction) -> bool:
    """What the host hands over cannot point into shared or local memory."""
    return spaces_of(load) == ["param"] and load.modifiers[-1].endswith("64")
