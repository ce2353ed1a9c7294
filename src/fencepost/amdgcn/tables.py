"""An assembly's read-only integers and strings, such as LDS offsets and printf's formats."""

import re

from fencepost.machine.memory import MODULE_CONSTANTS

_WIDTHS = {".byte": 1, ".short": 2, ".long": 4, ".quad": 8}
_NUMBER = re.compile(r"\s*(\.\w+)\s+(-?(?:0x[\da-f]{1,16}|0|[1-9]\d{0,19}))\s*(;.*)?")
_STRING = re.compile(
    r'\s*\.asci([iz])\s+"((?:[^"\\]++|\\(?:[0-3][0-7]{2}|[bfnrt"\\]))*+)"\s*(;.*)?'
)
# Compilers align their tables, and widen their loads past the end of one.
_ALIGNMENT = 64


class Tables:
    """Only those that are asked for take up room in `data`."""

    def __init__(self, lines: list[str], starts: dict[str, int]) -> None:
        self.data = bytearray()
        self._lines, self._starts = lines, starts
        self._addresses: dict[str, int | None] = {}

    def address_of(self, name: str) -> int | None:
        if name not in self._addresses:
            contents = self._read(self._starts[name]) if name in self._starts else b""
            self._addresses[name] = MODULE_CONSTANTS + len(self.data) if contents else None
            self.data += contents + bytes(-len(contents) % _ALIGNMENT)
        return self._addresses[name]

    def _read(self, start: int) -> bytes:
        """Empty unless it is read-only and all of it is plain numbers or strings."""
        earlier = (self._lines[number].split() for number in reversed(range(start)))
        sections = (words for words in earlier if words[:1] in ([".section"], [".text"], [".data"]))
        if not "".join(next(sections, [])[1:]).startswith((".rodata", ".data.rel.ro")):
            return b""
        contents = bytearray()
        for line in self._lines[start + 1 :]:
            if (data := _data_of(line)) is None:
                return bytes(contents) if line.split()[:1] == [".size"] else b""
            contents += data
        return b""


def _data_of(line: str) -> bytes | None:
    if (match := _NUMBER.fullmatch(line)) and (width := _WIDTHS.get(match[1])):
        return (int(match[2], 0) % (1 << 8 * width)).to_bytes(width, "little")
    if match := _STRING.fullmatch(line):
        # The escapes that the pattern lets through mean the same in Python.
        text = match[2].encode(errors="replace").decode("unicode_escape")
        return text.encode("latin-1") + bytes(match[1] == "z")
    return None
