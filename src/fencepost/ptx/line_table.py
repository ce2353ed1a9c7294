"""Turns `.file` and `.loc` directives into stacks of source lines."""

from fencepost.findings.model import SourceLine
from fencepost.findings.source_files import source_files
from fencepost.ptx.limits import MAX_CALL_DEPTH

Stack = tuple[SourceLine, ...]

_POSITION = r"(\d{1,10}\s+\d{1,10}\s+\d+)"
LOC = rf"\.loc\s+{_POSITION}(?:\s*,\s*function_name[^,\n]*,\s*inlined_at\s+{_POSITION})?"


class LineTable:
    def __init__(self, text: str) -> None:
        # Compilers put `.file` after the functions that refer to it.
        self._files = source_files(text)
        self._stacks: dict[str, Stack] = {}
        self._lines: dict[str, Stack] = {}

    def locate(self, position: str, inlined_at: str | None) -> Stack:
        """The stack of a `.loc`, or none if its line is unknown.

        `inlined_at` names only the caller. The rest is in the latest `.loc` of that position.
        """
        stack = line = self._line(position)
        if inlined_at:
            callers = self._stacks.get(inlined_at) or self._line(inlined_at)
            stack = line + callers[-MAX_CALL_DEPTH:]
        self._stacks[position] = stack
        return stack if line else ()

    def _line(self, position: str) -> Stack:
        if position not in self._lines:
            number, line = map(int, position.split()[:2])
            known = line and number in self._files
            self._lines[position] = (SourceLine(self._files[number], line),) if known else ()
        return self._lines[position]
