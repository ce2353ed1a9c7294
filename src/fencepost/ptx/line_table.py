"""Turns `.file` and `.loc` directives into stacks of source lines."""

import re

from fencepost.findings.model import SourceLine
from fencepost.findings.source_files import source_files
from fencepost.ptx.limits import MAX_CALL_DEPTH

Stack = tuple[SourceLine, ...]

_POSITION = r"(\d{1,10}\s+\d{1,10}\s+\d+)"
LOC = rf"\.loc\s+{_POSITION}(?:\s*,\s*function_name[^,\n]*,\s*inlined_at\s+{_POSITION})?"
_INLINE_ASM = re.compile(r"// begin inline asm[\s\S]*?(?:// end inline asm|\Z)")
_DEBUG_TARGET = re.compile(r"\.target[^\n]{,80}\bdebug\b")
_LOC_LINE = re.compile(r"^[ \t]*\.loc\s[^\n]*", re.MULTILINE)


def without_counted_lines(text: str) -> str:
    """LLVM numbers the lines of inline assembly onward from its statement, as if they were source.

    Triton writes most loads and atomics that way. The `.loc` before the block is the true one.
    """
    return _INLINE_ASM.sub(lambda block: _LOC_LINE.sub("", block[0]), text)


def _in_header(stack: Stack) -> bool:
    return bool(stack) and "/include/" in stack[-1].file


class LineTable:
    def __init__(self, text: str) -> None:
        # Compilers put `.file` after the functions that refer to it.
        self._files = source_files(text)
        self._is_debug = bool(_DEBUG_TARGET.search(text))
        self._stacks: dict[str, Stack] = {}
        self._lines: dict[str, Stack] = {}

    def locate(self, position: str, inlined_at: str | None, previous: Stack) -> Stack:
        """The stack of a `.loc`, or none if its line is unknown.

        `inlined_at` names only the caller. The rest is in the latest `.loc` of that position.
        `nvcc -G` names no caller, but keeps the order, so a header's caller is the `previous` line.
        """
        stack = line = self._line(position)
        if inlined_at:
            callers = self._stacks.get(inlined_at) or self._line(inlined_at)
            stack = line + callers[-MAX_CALL_DEPTH:]
        elif self._is_debug and _in_header(line) and not _in_header(previous):
            stack = line + previous[-1:]
        self._stacks[position] = stack
        return stack if line else ()

    def _line(self, position: str) -> Stack:
        if position not in self._lines:
            number, line = map(int, position.split()[:2])
            known = line and number in self._files
            self._lines[position] = (SourceLine(self._files[number], line),) if known else ()
        return self._lines[position]
