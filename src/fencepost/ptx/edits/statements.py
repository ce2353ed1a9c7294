"""Finds the text of each instruction of a kernel and its callees, and how control flows."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

from fencepost.edits.model import Role, Statement
from fencepost.findings.model import Site
from fencepost.ptx.effects import Effect, effect_of, is_poll
from fencepost.ptx.flow import basic_blocks
from fencepost.ptx.operands import symbols_in
from fencepost.ptx.source_text import COMMENT_OR_STRING
from fencepost.ptx.syntax import Function, Instruction, Module

_STRONG = frozenset(("relaxed", "acquire", "release", "volatile", "mmio"))
_ROLES = {
    r"br[ax]\b": Role.BRANCHES,
    r"barrier\.cluster\.arrive|bar(rier)?(\.cta)?\.arrive": Role.SIGNALS,
    r"barrier\.cluster\.wait": Role.WAITS,
    r"bar(rier)?\.": Role.SIGNALS | Role.WAITS,
    r"mbarrier\.arrive|cp\.async\.mbarrier|tcgen05\.commit": Role.SIGNALS,
    r"cp\.async(\.bulk)?\.wait|(wgmma|tcgen05|griddepcontrol)\.wait": Role.WAITS,
    r"fence|membar|(wgmma|tcgen05)\.fence": Role.FENCES,
}
_STRONG_ROLES = {Effect.LOAD: Role.WAITS, Effect.STORE: Role.SIGNALS}


def read_statements(
    text: str, module: Module, kernel: Function
) -> tuple[dict[Instruction, Statement], list[list[int]]]:
    """The statements, and the successors of each by its position among them."""
    functions = _with_callees(module, kernel)
    bare = COMMENT_OR_STRING.sub(lambda match: re.sub(".", " ", match[0]), text)
    line_starts = [0, 0, *accumulate(len(line) + 1 for line in bare.split("\n"))]
    statements = {
        instruction: statement
        for function in functions
        for instruction, statement in _locate(function, bare, line_starts)
    }
    numbers = {instruction: n for n, instruction in enumerate(statements)}
    successors: list[list[int]] = [[] for _ in numbers]
    for source, target in _edges(module, functions):
        if source in numbers and target in numbers:
            successors[numbers[source]].append(numbers[target])
    return statements, successors


def _instructions(function: Function) -> list[Instruction]:
    return [item for item in function.body if isinstance(item, Instruction)]


def _callees(module: Module, instruction: Instruction) -> list[Function]:
    symbols = symbols_in(instruction.operands) if instruction.opcode == "call" else ()
    return [f for symbol in symbols if (f := module.functions.get(symbol.name)) and f.body]


def _with_callees(module: Module, kernel: Function) -> list[Function]:
    functions, names = [kernel], {kernel.name}
    for function in functions:
        for callee in (f for i in _instructions(function) for f in _callees(module, i)):
            if callee.name not in names:
                names.add(callee.name)
                functions.append(callee)
    return functions


def _edges(module: Module, functions: list[Function]) -> Iterator[tuple[Instruction, Instruction]]:
    for function in functions:
        blocks = basic_blocks(function.body)
        for block in blocks:
            edges = list(pairwise(block.instructions))
            for number in block.successors if block.instructions else ():
                while not blocks[number].instructions and blocks[number].successors:
                    number += 1  # a label that another follows
                edges += [(block.instructions[-1], i) for i in blocks[number].instructions[:1]]
            for source, target in edges:
                bodies = [_instructions(callee) for callee in _callees(module, source)]
                yield from ((source, body[0]) for body in bodies)
                yield from ((i, target) for body in bodies for i in body if i.opcode == "ret")
                if not bodies or source.guard:
                    yield source, target


def _locate(
    function: Function, bare: str, line_starts: list[int]
) -> Iterator[tuple[Instruction, Statement]]:
    done, is_polling = line_starts[function.line], False
    for instruction in _instructions(function):
        line, end_of_line = line_starts[instruction.line : instruction.line + 2]
        opcode = re.compile(rf"(?<![\w$%.]){instruction.opcode}(?![\w$])(?!\s*:)")
        if not (match := opcode.search(bare, max(done, line), end_of_line)):
            continue  # the `ret` that an empty function is given
        start, end = match.start(), bare.index(";", match.start()) + 1
        if instruction.guard:
            start = bare.rindex("@", done, start)
        role = _role(instruction)
        # What stood in a polling loop would run as often as the schedule likes.
        is_polling = is_polling or is_poll(instruction)
        if is_polling and (is_poll(instruction) or instruction.opcode == "bra" or not role):
            role |= Role.JOINED
        is_polling &= instruction.opcode != "bra"
        site = Site(instruction.line, instruction.mnemonic, instruction.source)
        words = " ".join(bare[match.start() : end].split())
        yield instruction, Statement(site, role, words, start, match.start(), end)
        done = end


def _role(instruction: Instruction) -> Role:
    effect, mnemonic = effect_of(instruction), instruction.mnemonic
    if effect is Effect.NONE:
        return Role(0)
    if is_poll(instruction):
        return Role.WAITS
    if effect is Effect.ATOMIC:
        return Role.ACTS | Role.STRONG | Role.SIGNALS | Role.WAITS
    if instruction.opcode == "red":
        return Role.ACTS | Role.SIGNALS
    if effect in _STRONG_ROLES and not _STRONG.isdisjoint(instruction.modifiers):
        return Role.ACTS | Role.STRONG | _STRONG_ROLES[effect]
    return next((role for start, role in _ROLES.items() if re.match(start, mnemonic)), Role.ACTS)
