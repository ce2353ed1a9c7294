"""Turns `.loc` directives into stacks of source lines."""

import re
from pathlib import PurePath

from fencepost.findings.model import SourceLine
from fencepost.findings.source_files import source_files

_LOC = re.compile(r"\.loc\s+(\d{1,10})\s+(\d{1,10})")
# Only LLVM's comment names the calls that a line was inlined into.
_CALLER = re.compile(r"@\[ ([^@]+?):(\d{1,10})(?::\d+)? ")


class LineTable:
    def __init__(self, text: str) -> None:
        self._files = source_files(text)
        self._by_name = {PurePath(path).name: path for path in reversed(self._files.values())}

    def locate(self, directive: str, comment: str) -> tuple[SourceLine, ...]:
        match = _LOC.match(directive)
        if not match or int(match[1]) not in self._files or not int(match[2]):
            return ()
        callers = (
            SourceLine(self._by_name.get(PurePath(name).name, name), int(line))
            for name, line in _CALLER.findall(comment)
        )
        return SourceLine(self._files[int(match[1])], int(match[2])), *callers
