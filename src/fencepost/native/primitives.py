"""What natives need that Python has no syntax for. `numba_bridge` holds their compiled forms."""

import ctypes

from fencepost.native.memory import Pointer

Callback = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)


def copy_bytes(target: int, source: int, size: int) -> None:
    """The ranges must not overlap."""
    ctypes.memmove(target, source, size)


def fill_bytes(target: int, value: int, size: int) -> None:
    ctypes.memset(target, value, size)


def lowest_bit(bits: int) -> int:
    """The index of the lowest set bit, of which there must be one."""
    return (bits & -bits).bit_length() - 1


def count_bits(bits: int) -> int:
    return bits.bit_count()


def call(function: int, a: int | Pointer, b: int | Pointer, c: int | Pointer) -> int:
    """Calls the native or `Callback` at an address."""
    values = (x.address if isinstance(x, Pointer) else x for x in (a, b, c))
    return Callback(function)(*values)  # type: ignore[no-any-return]


def c_allocate(size: int) -> int:
    """Zeroed memory from the C library."""
    calloc = ctypes.CDLL(None).calloc
    calloc.restype = ctypes.c_void_p
    return calloc(ctypes.c_size_t(size), ctypes.c_size_t(1))  # type: ignore[no-any-return]


def c_free(address: int) -> None:
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
