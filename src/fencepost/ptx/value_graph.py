"""Which values each value of a kernel is computed from, through registers."""

from collections.abc import Iterable
from functools import cached_property

from fencepost.machine.control_flow import predecessors_of
from fencepost.ptx.effects import Effect, effect_of
from fencepost.ptx.flow import Body, basic_blocks
from fencepost.ptx.operands import reads, registers_in, writes
from fencepost.ptx.syntax import Operand


class ValueGraph:
    """Node n is the result of instruction n. The nodes past those are any of their inputs.

    Inside a block a read sees exactly the writes that reach it. Across blocks it sees the last
    write to that name in every block, which loses little: compilers do not reuse names.
    """

    def __init__(self, body: Body) -> None:
        self.blocks = basic_blocks(body)
        self.instructions = [i for block in self.blocks for i in block.instructions]
        self.numbers = {instruction: n for n, instruction in enumerate(self.instructions)}
        self.effects = list(map(effect_of, self.instructions))
        self.block_of = [n for n, block in enumerate(self.blocks) for _ in block.instructions]
        self.inputs: list[list[int]] = [[] for _ in self.instructions]
        self.loaded: dict[int, dict[str, int]] = {}
        """Each register that a load writes has a node of its own."""
        self.on_entry: dict[str, int] = {}
        """The value that a register has when a block is entered."""
        self._read: list[dict[str, int]] = []
        last_writes = [self._link(len(block.instructions)) for block in self.blocks]
        for written in last_writes:
            for name in written.keys() & self.on_entry.keys():
                self.inputs[self.on_entry[name]].append(written[name])

    def _link(self, count: int) -> dict[str, int]:
        """Links the next block, and returns the last write to each register."""
        written: dict[str, int] = {}
        for number in range(len(self._read), len(self._read) + count):
            instruction = self.instructions[number]
            read = {}
            for register in reads(instruction):
                name = register.name
                read[name] = written[name] if name in written else self._entering(name)
            self._read.append(read)
            self.inputs[number] = list(read.values())
            if is_load := self.effects[number] is Effect.LOAD:
                self.loaded[number] = {}
            for register in writes(instruction):
                name, node = register.name, number
                if is_load:
                    node = self.loaded[number][name] = self.add([number])
                if instruction.guard:
                    before = written[name] if name in written else self._entering(name)
                    node = self.add([node, before])
                written[name] = node
        return written

    def _entering(self, name: str) -> int:
        if name not in self.on_entry:
            self.on_entry[name] = self.add([])
        return self.on_entry[name]

    def add(self, inputs: list[int]) -> int:
        self.inputs.append(inputs)
        return len(self.inputs) - 1

    def values(self, number: int, operands: Iterable[Operand | None]) -> list[int]:
        """What instruction `number` reads from the registers in these operands of its own."""
        read = self._read[number]
        return [read[r.name] for r in registers_in(operands) if r.name in read]

    @cached_property
    def users(self) -> list[list[int]]:
        """Through registers only: the first use must come before memory is linked."""
        return predecessors_of(self.inputs)
