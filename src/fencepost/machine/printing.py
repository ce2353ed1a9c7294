"""What a kernel says: printf's text, and the messages of failed assertions."""

import re
from collections.abc import Callable
from typing import Protocol

from fencepost.machine.faults import fault
from fencepost.machine.state import Warp

MAX_STRING = 1 << 12
MAX_PRINTED = 1 << 24
_CONVERSION = re.compile(
    r"%([-+ #0]*)(\*|\d{0,4})(?:\.(\*|\d{0,4}))?(hh|h|ll|l|z|t|j)?(.?)", re.DOTALL | re.ASCII
)

ASSERTION_FAILED = fault(
    "trap",
    "a device assertion failed: {assertion}",
    fix="correct what the assertion checks",
    here="fails it",
)


class Console:
    """Collects what one execution prints."""

    def __init__(self) -> None:
        self.printed: list[str] = []
        self.assertions: dict[tuple[int, int], str] = {}
        """By the cluster and the warp that failed it."""
        self._length = 0

    @property
    def is_full(self) -> bool:
        return self._length >= MAX_PRINTED

    def print(self, text: str) -> None:
        if not self.is_full:
            self.printed.append(text)
            self._length += len(text) + 1

    def fail(self, warp: Warp, message: str) -> None:
        self.assertions[warp.cluster.number, warp.actor.warp] = message


class Arguments(Protocol):
    """Those of one printf, which each vendor packs in its own way. Each call takes the next."""

    def number(self, format: str) -> int | float:
        """`format` is one of `struct`'s."""

    def string(self) -> str: ...


def c_string(data: bytes | bytearray) -> str:
    return data[:MAX_STRING].partition(b"\0")[0].decode(errors="replace")


def printf(template: str, arguments: Arguments) -> str:
    take = arguments.number

    def convert(match: re.Match[str]) -> str:
        flags, width, precision, length, letter = match.groups()
        width, precision = (
            str(min(abs(take("<i")), MAX_STRING)) if part == "*" else part
            for part in (width, precision)
        )
        spec = f"%{flags}{width}" + ("" if precision is None else f".{precision}")
        integer = "<q" if length and not length.startswith("h") else "<i"
        if letter in ("d", "i", "u", "o", "x", "X"):
            return (spec + letter) % take(integer if letter in "di" else integer.upper())
        if letter in ("e", "E", "f", "F", "g", "G"):
            return (spec + letter) % take("<d")
        texts: dict[str, Callable[[], str]] = {
            "%": lambda: "%",
            "c": lambda: chr(int(take("<i")) & 255),
            "s": arguments.string,
            "p": lambda: hex(int(take("<Q"))),
            "a": lambda: float(take("<d")).hex(),
            "A": lambda: float(take("<d")).hex().upper(),
        }
        return (spec + "s") % texts[letter]() if letter in texts else match[0]

    return _CONVERSION.sub(convert, template)
