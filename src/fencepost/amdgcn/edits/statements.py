"""Finds the text of each instruction of a kernel, and how control flows."""

import re
from itertools import accumulate

from fencepost.amdgcn.syntax import Constant, Function, Instruction
from fencepost.edits.model import Role, Statement
from fencepost.findings.model import Site

_CODE = re.compile(r"\s*(?:[\w.$@]+:(?!:)\s*)?(.*?)\s*(?:;|//|$)")
_MEMORY = "(ds|global|flat|buffer|scratch|cluster|tensor|s_load|s_buffer)_"
_ROLES = {
    r"s_barrier_signal": Role.SIGNALS,
    r"s_barrier_wait|s_wait_": Role.WAITS,
    r"global_(inv|wb)": Role.FENCES,
    r"\w+_atomic_|ds_\w+_rtn_": Role.ACTS | Role.SIGNALS,
    r"s_c?branch": Role.BRANCHES,
    rf"{_MEMORY}|s_clause|s_endpgm": Role.ACTS,
}
_CLAUSE_LENGTH = 63


def read_statements(text: str, kernel: Function) -> tuple[list[Statement], list[list[int]]]:
    """The statements, and the successors of each."""
    lines = ["", *text.split("\n")]
    line_starts = [0, 0, *accumulate(len(line) + 1 for line in lines[1:])]
    statements, successors, clause_end = [], [], -1
    for n, instruction in enumerate(kernel.instructions):
        code = _CODE.match(lines[instruction.line])
        assert code
        start, end = (line_starts[instruction.line] + offset for offset in code.span(1))
        site = Site(instruction.line, instruction.mnemonic, instruction.source)
        # A clause may hold only memory instructions of one kind.
        role = _role(instruction) | (Role.JOINED if n <= clause_end else Role(0))
        statements.append(Statement(site, role, " ".join(code[1].split()), start, start, end))
        successors.append([t for t in _targets(kernel, n) if t < len(kernel.instructions)])
        match instruction.mnemonic, instruction.operands:
            case "s_clause", (Constant(length),):
                clause_end = n + (int(length) & _CLAUSE_LENGTH) + 1
    return statements, successors


def _targets(kernel: Function, n: int) -> list[int]:
    instruction = kernel.instructions[n]
    labels = (each for each in instruction.operands if isinstance(each, str))
    targets = [kernel.labels[label] for label in labels if label in kernel.labels]
    return targets if instruction.mnemonic in ("s_branch", "s_endpgm") else [*targets, n + 1]


def _role(instruction: Instruction) -> Role:
    mnemonic, modifiers = instruction.mnemonic, instruction.modifiers
    role = next((role for start, role in _ROLES.items() if re.match(start, mnemonic)), Role(0))
    if role & Role.ACTS and "prefetch" not in mnemonic:
        returns = "_rtn_" in mnemonic or "RETURN" in modifiers.get("th", "")
        is_scoped = "scope" in modifiers and "_atomic_" not in mnemonic
        if returns or is_scoped or "swap" in mnemonic:
            role |= Role.STRONG
    return role
