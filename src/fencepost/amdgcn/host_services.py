"""The host's side of a call, as in ROCm's runtime: it puts printf's messages together.

The kernel may have written anything to its buffer, so no address or index in there is followed.
"""

import ctypes
import re
import struct

from fencepost.amdgcn.families.host_buffer import (
    ACTIVE_LANES,
    PACKET,
    PAYLOAD,
    READY_STACK,
    SERVICE_AND_CONTROL,
    SLOT_WORDS,
    SLOTS,
    WORDS,
)
from fencepost.amdgcn.state import Wave
from fencepost.machine.faults import unsupported
from fencepost.machine.printing import Console, c_string, printf
from fencepost.native.memory import view

MAX_UNFINISHED_BYTES = 1 << 28
_BYTES_PER_MESSAGE = 128  # what even an empty one costs us

_PRINTF = 2
_OTHER_SERVICES = {
    1: unsupported("as a host call that runs a function of the host"),
    3: unsupported("as a host call for device malloc or free"),
    4: unsupported("as a host call for the address sanitizer"),
}
_UNKNOWN_SERVICE = unsupported("as a host call for a service that we do not know")
_MALFORMED = unsupported("as a host call whose packet is malformed")
_TOO_LONG = unsupported(
    f"as a host call with over {MAX_UNFINISHED_BYTES >> 20} MiB of messages unfinished"
)

_READY = 1 << 32
# A slot's first word describes the part of a message that its other words hold.
_BEGINS, _ENDS, _RESERVED, _LENGTH_SHIFT, _NUMBER_SHIFT = 1, 2, 0x1C, 5, 8
# A message's first word.
_STDOUT, _STDERR = 0, 1
# What Triton and HIP write ahead of the trap. A long message has lost what follows it.
_ASSERTION = re.compile(
    r"device assertion failed: '(.*?)(?:', in .*)?"
    r"|.*?: Device-side assertion `(.*?)(?:' failed.*)?",
    re.DOTALL,
)

_Buffer = ctypes.c_uint64 * WORDS


class _RefusalError(Exception):
    """Holds the code of what is unsupported."""


class HostServices:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._messages: dict[int, bytearray] = {}
        self._free_numbers: list[int] = []
        self._unfinished_bytes = 0

    def serve(self, wave_address: int, _: int) -> int:
        """Answers a wave that rang the doorbell."""
        wave = view(Wave, wave_address)
        words = _Buffer.from_address(wave.host_buffer.address)
        try:
            if words[READY_STACK]:
                self._serve_packet(wave, words)
        except _RefusalError as refusal:
            wave.run.unsupported = refusal.args[0]
        return 0

    def _serve_packet(self, wave: Wave, words: "ctypes.Array[ctypes.c_uint64]") -> None:
        if words[READY_STACK] != PACKET:
            raise _RefusalError(_MALFORMED)
        if (service := words[SERVICE_AND_CONTROL] % _READY) != _PRINTF:
            raise _RefusalError(_OTHER_SERVICES.get(service, _UNKNOWN_SERVICE))
        lanes, data = words[ACTIVE_LANES], bytes(words)
        for slot in (PAYLOAD + n * SLOT_WORDS for n in range(SLOTS) if lanes >> n & 1):
            rest = data[8 * (slot + 1) : 8 * (slot + SLOT_WORDS)]
            words[slot] = self._append(wave, words[slot], rest)
        words[READY_STACK] = 0
        words[SERVICE_AND_CONTROL] &= ~_READY

    def _append(self, wave: Wave, descriptor: int, rest: bytes) -> int:
        """Returns the descriptor of the message's next part, or after the last, printf's result."""
        number = self._begin() if descriptor & _BEGINS else descriptor >> _NUMBER_SHIFT
        if descriptor & _RESERVED or number not in self._messages:
            raise _RefusalError(_MALFORMED)
        part = rest[: 8 * (descriptor >> _LENGTH_SHIFT & 7)]
        self._messages[number] += part
        self._unfinished_bytes += len(part)
        if self._unfinished_bytes > MAX_UNFINISHED_BYTES:
            raise _RefusalError(_TOO_LONG)
        if not descriptor & _ENDS:
            return number << _NUMBER_SHIFT
        message = self._messages.pop(number)
        self._free_numbers.append(number)
        self._unfinished_bytes -= _BYTES_PER_MESSAGE + len(message)
        return self._print(wave, _Arguments(message))

    def _begin(self) -> int:
        number = self._free_numbers.pop() if self._free_numbers else len(self._messages)
        self._messages[number] = bytearray()
        self._unfinished_bytes += _BYTES_PER_MESSAGE
        return number

    def _print(self, wave: Wave, arguments: "_Arguments") -> int:
        if (stream := arguments.number("<Q")) not in (_STDOUT, _STDERR):
            raise _RefusalError(_MALFORMED)
        text = printf(arguments.string(), arguments)
        if stream == _STDERR and (match := _ASSERTION.fullmatch(text)):
            self._console.fail(wave, match[1] or match[2] or "")
            wave.has_failed_assertion = True
        else:
            self._console.print(text)
        return len(text.encode())


class _Arguments:
    """A number takes a word, and a string whole words. Past the message's end there are zeros."""

    def __init__(self, message: bytearray) -> None:
        self._message, self._at = message, 0

    def number(self, format: str) -> int | float:
        word, self._at = self._message[self._at : self._at + 8], self._at + 8
        return struct.unpack_from(format, word or bytes(8))[0]  # type: ignore[no-any-return]

    def string(self) -> str:
        start, end = self._at, self._message.find(0, self._at)
        end = len(self._message) if end < 0 else end
        self._at = end // 8 * 8 + 8
        return c_string(self._message[start:end])
