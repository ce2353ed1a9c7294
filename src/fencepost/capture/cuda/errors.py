"""The runtime's error codes."""

import enum


class Status(enum.IntEnum):
    """`cudaError_t`, without its prefix."""

    Success = 0
    InvalidValue = 1
    MemoryAllocation = 2
    InvalidConfiguration = 9
    InvalidPitchValue = 12
    InvalidSymbol = 13
    InvalidMemcpyDirection = 21
    InvalidDeviceFunction = 98
    InvalidDevice = 101
    InvalidResourceHandle = 400
    HostMemoryNotRegistered = 713
    NotPermitted = 800


class CallError(Exception):
    """A runtime call fails as it would on a GPU, and the program is told."""

    def __init__(self, status: Status) -> None:
        self.status = status


def require(condition: object, otherwise: Status = Status.InvalidValue) -> None:
    if not condition:
        raise CallError(otherwise)
