"""The functions that the driver supplies: printf and assert. Python does their work."""

import ctypes
import struct

from fencepost.machine.faults import complain
from fencepost.machine.memory import (
    FIRST_FREE_REQUEST,
    LOCAL_WINDOW,
    generic_start,
    host_address,
    region_at,
)
from fencepost.machine.op import NEXT, STOP, Op
from fencepost.machine.printing import ASSERTION_FAILED, MAX_STRING, Console, c_string, printf
from fencepost.machine.state import Warp
from fencepost.native.function import native
from fencepost.native.memory import view
from fencepost.native.primitives import call, lowest_bit
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, flatten
from fencepost.ptx.syntax import Operand, Symbol

PRINT, FAIL = FIRST_FREE_REQUEST, FIRST_FREE_REQUEST + 1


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


def serve_print(console: Console, warp_address: int, lane: int) -> int:
    thread = _Thread(view(Warp, warp_address), lane)
    if not console.is_full:
        arguments = _Arguments(thread, thread.argument(1))
        console.print(printf(thread.string(thread.argument(0)), arguments))
    return 0


def serve_failure(console: Console, warp_address: int, lane: int) -> int:
    thread = _Thread(view(Warp, warp_address), lane)
    console.fail(thread.warp, thread.string(thread.argument(0)))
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
        return c_string(self.read(address, MAX_STRING))


class _Arguments:
    """They lie in the thread's memory, each aligned to its size."""

    def __init__(self, thread: _Thread, address: int) -> None:
        self._thread, self._address = thread, address

    def number(self, format: str) -> int | float:
        size = struct.calcsize(format)
        self._address += -self._address % size + size
        return self._thread.number(self._address - size, format)

    def string(self) -> str:
        return self._thread.string(int(self.number("<q")))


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
