"""The `.file` directives of assembly, which number its source files."""

import re

_TEXT = r'"((?:[^"\\\n]|\\.)*+)"'
# LLVM may give the directory and the name separately.
FILE = re.compile(rf"\.file\s+(\d{{1,10}})\s+{_TEXT}(?:[ \t]+{_TEXT})?(?:\s*,\s*\d+)*", re.ASCII)
_ESCAPE = re.compile(rb'\\([0-3][0-7]{2}|[\\"])')


def source_files(text: str) -> dict[int, str]:
    return {int(number): _path(*parts) for number, *parts in FILE.findall(text)}


def _path(*parts: str) -> str:
    escaped = "/".join(filter(None, parts)).encode(errors="replace")
    raw = _ESCAPE.sub(lambda m: m[1] if len(m[1]) == 1 else bytes([int(m[1], 8)]), escaped)
    return raw.decode(errors="replace")
