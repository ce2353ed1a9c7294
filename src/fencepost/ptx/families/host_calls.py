"""The functions that the driver supplies: printf and assert. Python does their work."""

import ctypes
import re
import struct

from fencepost.machine.faults import complain, fault
from fencepost.machine.memory import (
    FIRST_FREE_REQUEST,
    LOCAL_WINDOW,
    generic_start,
    host_address,
    region_at,
)
from fencepost.machine.op import NEXT, STOP, Op
from fencepost.machine.state import Warp
from fencepost.native.function import native
from fencepost.native.memory import view
from fencepost.native.primitives import call, lowest_bit
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, flatten
from fencepost.ptx.syntax import Operand, Symbol

PRINT, FAIL = FIRST_FREE_REQUEST, FIRST_FREE_REQUEST + 1
MAX_STRING = 1 << 12
MAX_PRINTED = 1 << 24
_CONVERSION = re.compile(
    r"%([-+ #0]*)(\*|\d{0,4})(?:\.(\*|\d{0,4}))?(hh|h|ll|l|z|t|j)?(.?)", re.DOTALL
)

ASSERTION_FAILED = fault(
    "trap",
    "a device assertion failed: {assertion}",
    fix="correct what the assertion checks",
    here="fails it",
)


class HostCall(Op):
    request: int
    first: int  # registers that hold the local addresses of its first two arguments
    second: int


@native
def _call_host(warp: Warp, op: HostCall, lanes: int) -> int:
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        arguments = warp.run.addresses
        arguments[0], arguments[1] = warp.registers[op.first], warp.registers[op.second]
        call(warp.run.host, op.request, warp, lane)
        if op.request == FAIL:
            complain(warp, ASSERTION_FAILED, op.site, 0, 0)
            return STOP
    return NEXT


class Console:
    """Collects what one execution prints."""

    def __init__(self) -> None:
        self.printed: list[str] = []
        self.assertion = ""
        self._length = 0

    def print(self, warp_address: int, lane: int) -> int:
        thread = _Thread(view(Warp, warp_address), lane)
        if self._length < MAX_PRINTED:
            self.printed.append(
                thread.format(thread.string(thread.argument(0)), thread.argument(1))
            )
            self._length += len(self.printed[-1]) + 1
        return 0

    def fail(self, warp_address: int, lane: int) -> int:
        thread = _Thread(view(Warp, warp_address), lane)
        self.assertion = thread.string(thread.argument(0))
        return 0


class _Thread:
    def __init__(self, warp: Warp, lane: int) -> None:
        self.warp, self.lane = warp, lane

    def read(self, address: int, size: int) -> bytes:
        """Fewer bytes if the memory ends first."""
        region = region_at(self.warp, address)
        offset = address - generic_start(region) if region else -1
        if not region or not 0 <= offset < region.size:
            return b""
        return ctypes.string_at(
            host_address(region, address, self.lane), min(size, region.size - offset)
        )

    def number(self, address: int, format: str) -> int | float:
        size = struct.calcsize(format)
        return struct.unpack(format, self.read(address, size).ljust(size, b"\0"))[0]  # type: ignore[no-any-return]

    def argument(self, index: int) -> int:
        return int(self.number(LOCAL_WINDOW + self.warp.run.addresses[index], "<q"))

    def string(self, address: int) -> str:
        return self.read(address, MAX_STRING).partition(b"\0")[0].decode(errors="replace")

    def format(self, template: str, address: int) -> str:
        def take(format: str) -> int | float:
            nonlocal address
            size = struct.calcsize(format)
            address += -address % size + size
            return self.number(address - size, format)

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
            texts = {
                "%": lambda: "%",
                "c": lambda: chr(int(take("<i")) & 255),
                "s": lambda: self.string(int(take("<q"))),
                "p": lambda: hex(int(take("<Q"))),
                "a": lambda: float(take("<d")).hex(),
                "A": lambda: float(take("<d")).hex().upper(),
            }
            return (spec + "s") % texts[letter]() if letter in texts else match[0]  # type: ignore[no-untyped-call]

        return _CONVERSION.sub(convert, template)


@decodes("call")
def _decode(decoding: Decoding) -> None:
    decoding.take("uni")
    decoding.expect_operands(3)
    _, function, arguments = decoding.operands
    name = function.name if isinstance(function, Symbol) else "its target"
    requests = {"vprintf": PRINT, "__assertfail": FAIL}
    variables: list[Operand] = flatten([arguments])[:2]
    if name not in requests or [type(variable) for variable in variables] != [Symbol, Symbol]:
        raise UnsupportedError(f"{name} is not defined in this file, or recurses too deeply")
    first, second = map(decoding.word, variables)
    decoding.emit(_call_host, HostCall(request=requests[name], first=first, second=second))
