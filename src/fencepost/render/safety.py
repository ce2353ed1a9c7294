"""Keeps what an input file says from acting on a terminal, or exposing other files."""

import functools
import os
import re
import unicodedata
from pathlib import Path

from fencepost.findings.model import SourceLine

MAX_SOURCE_BYTES = 4 << 20
SOURCE_SUFFIXES = (
    ".py",
    *(".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inl"),
)
_JOINERS = "\u200c\u200d"  # part of the spelling of several languages
# Python files also hold settings and keys, so one counts as source only if it defines a kernel.
_KERNEL_DECORATOR = re.compile(r"^[ \t]*@[\w.]*(jit|kernel|prim_func)", re.MULTILINE)


def printable(line: str) -> str:
    """Spells out control characters, as in `\\x1b`."""
    if line.isprintable():
        return line
    return "".join(ascii(c)[1:-1] if _is_control(c) else c for c in line.expandtabs(4))


def _is_control(character: str) -> bool:
    category = unicodedata.category(character)
    return category in ("Cc", "Cf", "Cs", "Zl", "Zp") and character not in _JOINERS


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def locate(file: str, assembly: str) -> Path | None:
    """The file that a line table means. A relative name starts at the assembly, or here."""
    candidates = (Path(assembly).parent / file, Path(file))
    # Unlike `Path.is_file`, this tolerates every name that a line table can hold.
    return next((path for path in candidates if os.path.isfile(path)), None)  # noqa: PTH113


def source_text(place: SourceLine, assembly: str) -> str:
    """The line's text, or nothing if the file is absent or does not look like a kernel's source."""
    path = locate(place.file, assembly)
    try:
        lines = _source_lines(path.resolve(), path.stat().st_mtime_ns) if path else []
    except OSError:
        return ""
    return lines[place.line - 1].rstrip() if 0 < place.line <= len(lines) else ""


@functools.lru_cache(maxsize=32)
def _source_lines(path: Path, _modified: int) -> list[str]:
    suffix = path.suffix.lower()
    if suffix not in SOURCE_SUFFIXES or path.stat().st_size > MAX_SOURCE_BYTES:
        return []
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return text.split("\n") if suffix != ".py" or _KERNEL_DECORATOR.search(text) else []
