"""Memory that natives allocate piece by piece and free all at once."""

import os
import sys

from fencepost.native.function import Hosted, native
from fencepost.native.memory import Struct, view
from fencepost.native.primitives import c_allocate, c_free, fill_bytes

ALIGNMENT = 64
CHUNK_BYTES = 1 << 20
KEPT_BYTES = 64 << 20


class Chunk(Struct):
    next: "Chunk"
    end: int


class Arena(Struct):
    used: Chunk
    spare: Chunk  # kept across resets, since fresh pages fault
    free: int
    end: int
    total: int  # bytes that it holds, or that were charged to it
    most: int  # what its owner lets `total` reach


@Hosted
def _out_of_memory() -> None:
    """Compiled code cannot be unwound, so the process ends, with the status of no verdict."""
    try:
        os.write(2, b"fencepost: the system gave no more memory, so there is no verdict\n")
        sys.stdout.flush()
    finally:
        os._exit(3)


@native
def _grow(arena: Arena, size: int) -> None:
    chunk = arena.spare
    if chunk and chunk.end - chunk.address >= size + 2 * ALIGNMENT:
        arena.spare = chunk.next
    else:
        length = max(CHUNK_BYTES, size + 2 * ALIGNMENT)
        chunk = view(Chunk, c_allocate(length))
        if not chunk:
            _out_of_memory()
        chunk.end = chunk.address + length
    chunk.next = arena.used
    arena.used = chunk
    arena.free = (chunk.address + 2 * ALIGNMENT) & -ALIGNMENT
    arena.end = chunk.end
    arena.total += chunk.end - chunk.address


@native
def reserve(arena: Arena, size: int) -> int:
    """The address of `size` bytes of any content. Large blocks start on a cache line."""
    alignment = ALIGNMENT if size >= ALIGNMENT else 8
    if arena.free + alignment + size > arena.end:
        _grow(arena, size)
    address = (arena.free + alignment - 1) & -alignment
    arena.free = address + size
    return address


@native
def allocate(arena: Arena, size: int) -> int:
    """The address of `size` zeroed bytes."""
    address = reserve(arena, size)
    fill_bytes(address, 0, size)
    return address


@native
def reset(arena: Arena) -> None:
    """Takes everything back, and keeps some of it for reuse."""
    kept = 0
    while arena.used:
        chunk = arena.used
        arena.used = chunk.next
        kept += chunk.end - chunk.address
        if kept > KEPT_BYTES or chunk.end - chunk.address > CHUNK_BYTES:
            c_free(chunk.address)
        else:
            chunk.next = arena.spare
            arena.spare = chunk
    arena.free = arena.end = arena.total = 0


@native
def release(arena: Arena) -> None:
    reset(arena)
    while arena.spare:
        chunk = arena.spare
        arena.spare = chunk.next
        c_free(chunk.address)
