"""The program's process: its runtime calls, and its memory. The other half is forwarder.c."""

import contextlib
import enum
import os
import socket
import struct
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CALL = struct.Struct("<18Q")
_REQUEST = struct.Struct("<5Q")


class _Order(enum.IntEnum):
    RETURN, READ, WRITE, MEASURE, SHARE, CALL_BACK, LOCATE = range(7)


@dataclass(frozen=True)
class Call:
    name: str
    thread: int
    words: Sequence[int]
    """The argument registers and the top of the stack. Those past its arguments are garbage."""


class Process:
    """Every method raises ConnectionError once the program has ended."""

    def __init__(self, channel: socket.socket, exports: Sequence[str]) -> None:
        self._channel, self._exports = channel, exports

    def next_call(self) -> Call:
        number, thread, *words = _CALL.unpack(self._receive(_CALL.size))
        return Call(self._exports[number], thread, words)

    def finish_call(self, result: int) -> None:
        self._order(_Order.RETURN, 0, result)

    def read(self, address: int, size: int) -> NDArray[np.uint8]:
        self._order(_Order.READ, address, size)
        return np.frombuffer(self._receive(size), np.uint8)

    def write(self, address: int, data: bytes | NDArray[np.uint8]) -> None:
        self._order(_Order.WRITE, address, len(data))
        self._channel.sendall(data if isinstance(data, bytes) else data.data)

    def get(self, address: int, format: str) -> tuple[Any, ...]:
        """`format` is that of `struct`, with C's alignment."""
        return struct.unpack(format, self.read(address, struct.calcsize(format)).data)

    def put(self, address: int, format: str, *values: object) -> None:
        """A null address is an output that the caller does not want."""
        if address:
            self.write(address, struct.pack(format, *values))

    def string(self, address: int) -> str:
        return os.fsdecode(self.read(address, self._ask(_Order.MEASURE, address)).tobytes())

    def share(self, address: int, size: int, offset: int) -> bool:
        """Maps a part of the shared file. False if the address is taken."""
        return bool(self._ask(_Order.SHARE, address, size, offset))

    def call_back(self, function: int, *arguments: int) -> None:
        self._ask(_Order.CALL_BACK, function, *arguments)

    def address_of(self, export: str) -> int:
        return self._ask(_Order.LOCATE, 0, self._exports.index(export))

    def _order(self, order: _Order, address: int, a: int = 0, b: int = 0, c: int = 0) -> None:
        self._channel.sendall(_REQUEST.pack(order, address, a, b, c))

    def _ask(self, order: _Order, address: int, *operands: int) -> int:
        self._order(order, address, *operands)
        return int.from_bytes(self._receive(8), "little")

    def _receive(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            if not (received := self._channel.recv_into(rest)):
                raise ConnectionResetError
            rest = rest[received:]
        return data


@contextlib.contextmanager
def started(
    argv: Sequence[str], environment: Mapping[str, str], shared_file: int
) -> Iterator[tuple[socket.socket, subprocess.Popen[bytes]]]:
    """Waits for the program at the end, or kills it if an exception ends the block."""
    ours, theirs = socket.socketpair()
    descriptors = theirs.fileno(), shared_file
    settings = {**os.environ, **environment, "FENCEPOST_DESCRIPTORS": "{} {}".format(*descriptors)}
    with ours, theirs, subprocess.Popen(argv, env=settings, pass_fds=descriptors) as child:
        theirs.close()
        try:
            yield ours, child
        except BaseException:
            child.kill()
            raise
        ours.close()  # or a program in the middle of a call would wait for ever
