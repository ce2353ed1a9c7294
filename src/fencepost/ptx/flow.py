"""Basic blocks, and the order of them in which diverged lanes meet again."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count, zip_longest

from fencepost.machine.control_flow import LoopEnd, lay_out
from fencepost.ptx.syntax import Group, Instruction, Label, Register

Body = Sequence[Instruction | Label]

EXITS = ("ret", "exit", "trap")
_JUMPS = ("bra", "brx")
_ENDS_BLOCK = frozenset(EXITS + _JUMPS)
# An arranged body may be edited and arranged again, so new labels never repeat.
_label_numbers = count()


@dataclass
class Block:
    label: Label | None = None
    instructions: list[Instruction] = field(default_factory=list)
    successors: list[int] = field(default_factory=list)
    """The branch's targets, then the next block if it falls through."""

    @property
    def falls_through(self) -> bool:
        if not self.instructions:
            return True
        last = self.instructions[-1]
        return last.guard is not None or last.opcode not in _ENDS_BLOCK

    def ends_in(self, *opcodes: str) -> bool:
        return bool(self.instructions) and self.instructions[-1].opcode in opcodes


def branch_targets(instruction: Instruction) -> list[Label]:
    if instruction.opcode not in _JUMPS:
        return []
    target = instruction.operands[-1]
    items = target.items if isinstance(target, Group) else (target,)
    return [item for item in items if isinstance(item, Label)]


def basic_blocks(body: Body) -> list[Block]:
    """Labels that nothing jumps to are dropped."""
    ends = [i for i in body if type(i) is Instruction and i.opcode in _ENDS_BLOCK]
    wanted = {label.name for instruction in ends for label in branch_targets(instruction)}
    blocks = [block := Block()]
    for item in body:
        if isinstance(item, Instruction):
            block.instructions.append(item)
            if item.opcode in _ENDS_BLOCK:
                blocks.append(block := Block())
        elif item.name in wanted:
            if block.label or block.instructions:
                blocks.append(block := Block())
            block.label = item
    if len(blocks) > 1 and not block.label and not block.instructions:
        blocks.pop()
    numbers = {block.label.name: number for number, block in enumerate(blocks) if block.label}
    for number, block in enumerate(blocks):
        labels = branch_targets(block.instructions[-1]) if block.instructions else []
        targets = [numbers[label.name] for label in labels]
        if block.falls_through and number + 1 < len(blocks):
            targets.append(number + 1)
        block.successors = list(dict.fromkeys(targets))
    return blocks


def arrange(body: Body) -> list[Instruction | Label]:
    """Reorders blocks so that running the lanes at the lowest position first reconverges them.

    Each loop is contiguous and jumps back only from its end, and a join follows all its forward
    predecessors. The result has no unreachable block and ends in `ret`.
    """
    final = next(item for item in reversed(body) if isinstance(item, Instruction))
    ret = Instruction("ret", (), (), None, final.line, final.source)
    blocks = basic_blocks([*body, ret])
    falls_to = {number: number + 1 for number, block in enumerate(blocks) if block.falls_through}
    layout = lay_out([block.successors for block in blocks])
    order: list[int] = []
    for index, item in enumerate(layout.order):
        if not isinstance(item, LoopEnd):
            order.append(item)
            continue
        sources, last_block = layout.back_edges[item.header], order[-1]
        jumps_twice = falls_to.get(last_block) == item.header and blocks[last_block].ends_in(
            *_JUMPS
        )
        if sources != layout.order[index - 1 : index] or jumps_twice:
            order.append(_add_latch(blocks, falls_to, item.header, sources))
    arranged = _link(blocks, order, falls_to, final)
    last = arranged[-1]
    if not isinstance(last, Instruction) or last.opcode != "ret" or last.guard:
        arranged.append(ret)
    return arranged


def jump(target: Label, beside: Instruction, guard: Register | None = None) -> Instruction:
    return Instruction("bra", (), (target,), guard, beside.line, beside.source)


def _add_latch(
    blocks: list[Block], falls_to: dict[int, int], header: int, sources: list[int]
) -> int:
    """Leads the back edges from `sources` through one new block, and returns its number."""
    latch = len(blocks)
    blocks.append(Block())
    falls_to[latch] = header
    old, new = blocks[header].label, _label(blocks, latch)
    for source in sources:
        if falls_to.get(source) == header:
            falls_to[source] = latch
        instructions = blocks[source].instructions
        if instructions and old in (targets := branch_targets(branch := instructions[-1])):
            labels = tuple(new if label == old else label for label in targets)
            target = labels[0] if branch.opcode == "bra" else Group(labels)
            instructions[-1] = replace(branch, operands=(*branch.operands[:-1], target))
    return latch


def _link(
    blocks: list[Block], order: list[int], falls_to: dict[int, int], beside: Instruction
) -> list[Instruction | Label]:
    """Adds a jump where a fall-through was broken, and drops those to the very next block."""
    for number, following in zip_longest(order, order[1:]):
        instructions = blocks[number].instructions
        beside = instructions[-1] if instructions else beside
        if number in falls_to:
            if falls_to[number] != following:
                instructions.append(jump(_label(blocks, falls_to[number]), beside))
        elif following is not None and beside.operands == (blocks[following].label,):
            instructions.pop()
    arranged: list[Instruction | Label] = []
    for number in order:
        if label := blocks[number].label:
            arranged.append(label)
        arranged += blocks[number].instructions
    return arranged


def _label(blocks: list[Block], number: int) -> Label:
    block = blocks[number]
    if block.label is None:
        block.label = Label(f"block {next(_label_numbers)}")
    return block.label
