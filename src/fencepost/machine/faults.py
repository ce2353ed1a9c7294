"""Faults that a state machine can name by itself, declared beside the code that detects them."""

import zlib
from typing import NamedTuple

from fencepost.findings.model import Level
from fencepost.machine.state import Warp
from fencepost.native.function import native
from fencepost.ordering.actor import Event
from fencepost.ordering.facts import FIRST_FREE_CODE, NO_SITE, note


class UnsupportedError(Exception):
    """We cannot execute this instruction. A launch that reaches it is inconclusive."""


class Fault(NamedTuple):
    rule: str
    level: Level
    message: str
    """May use `{a}` and `{b}`, the two numbers given when it is raised."""
    fix: str
    action: str
    earlier_action: str


FAULTS: dict[int, Fault] = {}
UNSUPPORTED: dict[int, str] = {}


def fault(
    rule: str, message: str, *, fix: str, here: str, earlier: str = "", level: Level = "error"
) -> int:
    """Its code, which does not depend on the order of imports, since compiled code holds it."""
    code = FIRST_FREE_CODE + zlib.crc32(f"{rule} {level} {message}".encode())
    FAULTS[code] = Fault(rule, level, message, fix, here, earlier)
    return code


def unsupported(condition: str) -> int:
    """A code for `run.unsupported`, for what shows only at run time, as in a descriptor."""
    UNSUPPORTED[code := zlib.crc32(condition.encode())] = condition
    return code


@native
def complain(warp: Warp, code: int, site: int, a: int, b: int) -> None:
    complain_of(warp, code, site, NO_SITE, -1, a, b)


@native
def complain_of(
    warp: Warp, code: int, site: int, earlier_site: int, earlier_warp: int, a: int, b: int
) -> None:
    fact = note(warp.run.facts, warp.actor, code, site, earlier_site, 0)
    if fact.count == 1:
        fact.earlier_warp, fact.offset, fact.size = earlier_warp, a, b


@native
def complain_after(warp: Warp, code: int, site: int, earlier: Event, a: int, b: int) -> None:
    complain_of(warp, code, site, earlier.site, earlier.warp, a, b)
