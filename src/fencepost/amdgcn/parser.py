"""Reads the assembly that LLVM writes for gfx1250."""

import functools
import re

from fencepost.amdgcn.line_table import LineTable
from fencepost.amdgcn.linking import Body, link
from fencepost.amdgcn.metadata import describe, kernel_entries
from fencepost.amdgcn.syntax import (
    EXEC,
    M0,
    NULL,
    SGPRS,
    TARGET,
    TTMP,
    VCC,
    Constant,
    Function,
    Instruction,
    Operand,
    Register,
)
from fencepost.amdgcn.tables import Tables
from fencepost.findings.model import SourceLine
from fencepost.launch.errors import InputError
from fencepost.launch.model import Assembly

MAX_INSTRUCTIONS = 500_000
_TARGET = re.compile(r'^[ \t]*\.amdgcn_target\s+"[^"\n]*?(gfx[0-9a-z]+)', re.MULTILINE)
_LABEL = re.compile(r'\s*("[^"]+"|[\w.$@]+):(?!:)')
_FUNCTION = re.compile(r'\.type[ \t]+"?([^"\n]+?)"?, ?@function')
_COMMENT = re.compile(r"/\*(?:(?!/\*).)*?\*/|//.*")
_TOKEN = re.compile(r"(,?)\s*+((?:[^\s,\[(]++|\[[^\[\]]*+\]|\([^()]*+\)|[\[(])+)")
_MODIFIER = re.compile(r"(\w+):(.*)|(depctr_\w+)\((\d+)\)")
_REGISTER = re.compile(r"(v|s|ttmp)(?:(\d{1,4})|\[(\d{1,4})(?::(\d{1,4}))?\])(?:\.([lh]))?")
_WRAPPED = re.compile(r"(neg|abs|lit|lit64)\((.*)\)|\|(.*)\||-([v|sta].*)")
_FLOAT = re.compile(r"-?\d+\.\d*(e[-+]?\d+)?")
_NAMED = {
    **{"vcc_lo": (VCC, 1), "vcc_hi": (VCC + 1, 1), "vcc": (VCC, 2), "null": (NULL, 1)},
    **{"exec_lo": (EXEC, 1), "exec_hi": (EXEC + 1, 1), "exec": (EXEC, 2), "m0": (M0, 1)},
}
_LONGEST_OPERAND = 80  # of a register or a number, with its signs: bounds recursion and magnitude
_MACROS = (".macro", ".rept", ".irp", ".if", ".include")
_RAW_CODE = (".long", ".byte", ".short", ".quad", ".inst")


def parse(assembly: Assembly) -> dict[str, Function]:
    text = assembly.text
    if not (declared := _TARGET.search(text)):
        raise InputError("this is not a compiler's AMD assembly: it has no .amdgcn_target")
    if (target := declared[1]) != TARGET:
        raise InputError(f"this assembly is for {target}, and of AMD's GPUs only {TARGET} is run")
    entries, lines = kernel_entries(text), text.split("\n")
    starts = {
        match[1].strip('"'): number
        for number, line in enumerate(lines)
        if not line.startswith("\t") and (match := _LABEL.match(line))
    }
    if macro := next((n for n, line in enumerate(lines) if line.lstrip().startswith(_MACROS)), 0):
        raise InputError(f"line {macro + 1}: assembler macros are not read; expand them first")
    if absent := entries.keys() - starts.keys():
        raise InputError(f"the metadata names the kernel {min(absent)}, which has no code")
    table = LineTable(text)
    names_symbols = "s_get_pc" in text
    functions = set(_FUNCTION.findall(text)) & starts.keys() if names_symbols else set()

    @functools.cache
    def callee(name: str) -> Body | None:
        return _body(lines, starts[name], table) if name in functions else None

    def kernel(name: str) -> Function:
        body, tables = _body(lines, starts[name], table), Tables(lines, starts)
        body = link(body, callee, tables, MAX_INSTRUCTIONS) if names_symbols else body
        return describe(text, entries[name], *body, bytes(tables.data))

    return {name: kernel(name) for name in entries}


def _body(lines: list[str], start: int, table: LineTable) -> Body:
    instructions: list[Instruction] = []
    labels: dict[str, int] = {}
    source: tuple[SourceLine, ...] = ()
    for number in range(start, len(lines)):
        code, _, comment = lines[number].partition(";")
        if ":" in code and (match := _LABEL.match(code)):
            if match[1].startswith(".Lfunc_end"):
                break
            labels[match[1]], code = len(instructions), code[match.end() :]
        code = (_COMMENT.sub("", code) if "/" in code else code).strip()
        if code.startswith((".loc\t", ".loc ")):
            source = table.locate(code, comment)
        elif code.startswith((".section", ".rodata", ".amdhsa_kernel", ".amdgpu_metadata")):
            break
        elif code and (code[0] != "." or code.startswith(_RAW_CODE)):
            first, _, second = code.partition("::")
            partner = Instruction(*_split(second), number + 1, source) if second.strip() else None
            instructions.append(Instruction(*_split(first), number + 1, source, partner))
            if len(instructions) > MAX_INSTRUCTIONS:
                raise InputError(f"a kernel has more than {MAX_INSTRUCTIONS:,} instructions")
    if not instructions:
        raise InputError(f"line {start + 1}: the kernel has no instructions")
    return instructions, labels


def _split(code: str) -> tuple[str, tuple[Operand, ...], dict[str, str]]:
    mnemonic, _, rest = " ".join(code.split()).partition(" ")
    operands, modifiers = list[Operand](), {}
    for comma, token in _TOKEN.findall(rest) if mnemonic != "s_delay_alu" else ():
        if not comma and (match := _MODIFIER.fullmatch(token)):
            modifiers[match[1] or match[3]] = match[2] or match[4] or ""
        elif comma or not operands:
            operands.append(_operand(token))
        else:
            modifiers[token] = ""
    return mnemonic.lower(), tuple(operands), modifiers


@functools.lru_cache(maxsize=1 << 14)
def _operand(token: str) -> Operand:
    if len(token) > _LONGEST_OPERAND:
        return token
    if match := _REGISTER.fullmatch(token):
        first = int(match[2] or match[3])
        length = int(match[4] or first) - first + 1
        base, limit = {"v": (0, 1024), "s": (0, SGPRS), "ttmp": (TTMP, 16)}[match[1]]
        is_real = length > 0 and first + length <= limit
        return Register(match[1] == "v", base + first, length, match[5] or "") if is_real else token
    if token in _NAMED:
        return Register(False, *_NAMED[token])
    if match := _WRAPPED.fullmatch(token):
        inner = _operand(match[2] or match[3] or match[4] or "?")
        if isinstance(inner, str):
            return token
        if match[1] in ("lit", "lit64"):
            is_wide = match[1] == "lit64"
            return inner._replace(is_64_bit=is_wide) if isinstance(inner, Constant) else token
        is_absolute = match[1] == "abs" or match[3]
        return inner._replace(absolute=True) if is_absolute else inner._replace(negated=True)
    try:
        return Constant(float(token) if _FLOAT.fullmatch(token) else int(token, 0))
    except ValueError:
        return token
