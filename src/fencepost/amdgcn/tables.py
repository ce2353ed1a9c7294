"""The tables of integers in an assembly's read-only data, such as each kernel's LDS offsets."""

import re

from fencepost.machine.memory import MODULE_CONSTANTS

_WIDTHS = {".byte": 1, ".short": 2, ".long": 4, ".quad": 8}
_NUMBER = re.compile(r"\s*(\.\w+)\s+(-?(?:0x[\da-f]{1,16}|0|[1-9]\d{0,19}))\s*(;.*)?")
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
        """Empty unless it is read-only and all of it is plain numbers."""
        earlier = (self._lines[number].split() for number in reversed(range(start)))
        sections = (words for words in earlier if words[:1] in ([".section"], [".text"], [".data"]))
        if not "".join(next(sections, [])[1:]).startswith((".rodata", ".data.rel.ro")):
            return b""
        contents = bytearray()
        for line in self._lines[start + 1 :]:
            if not (match := _NUMBER.fullmatch(line)) or match[1] not in _WIDTHS:
                return bytes(contents) if line.split()[:1] == [".size"] else b""
            width = _WIDTHS[match[1]]
            contents += (int(match[2], 0) % (1 << 8 * width)).to_bytes(width, "little")
        return b""
