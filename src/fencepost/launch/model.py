"""One kernel launch: the code, its shape, its arguments and the memory it may touch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Dim3 = tuple[int, int, int]

DEFAULT_SMS = 4
# An invented buffer has no declared size; it grows as it is touched, up to this many bytes.
INVENTED_BYTES = 1 << 36


@dataclass(frozen=True)
class Assembly:
    text: str = field(repr=False)
    name: str
    """What reports call it: the file's path, or a made-up name such as `matmul.ptx`."""

    @property
    def language(self) -> Literal["ptx", "amdgcn"]:
        is_amd = ".amdgcn_target" in self.text or self.name.lower().endswith((".s", ".amdgcn"))
        return "amdgcn" if is_amd else "ptx"


@dataclass(frozen=True, eq=False)
class Buffer:
    """A range of global memory. Buffers of one launch never overlap."""

    name: str
    """What reports call it, such as `argument 2` or `a_ptr`."""
    address: int
    data: NDArray[np.uint8] | None = field(repr=False)
    """Contiguous bytes, updated in place. None asks for invented ones: seeded and unbounded."""

    @property
    def size(self) -> int:
        return INVENTED_BYTES if self.data is None else self.data.size


@dataclass(frozen=True, eq=False)
class Launch:
    assembly: Assembly
    kernel: str
    grid: Dim3
    """In CTAs, so a multiple of `cluster`."""
    block: Dim3
    arguments: list[bytes]
    """One little-endian value for each parameter, of exactly its size."""
    buffers: list[Buffer]
    cluster: Dim3 = (1, 1, 1)
    shared_bytes: int = 0
    """Dynamic shared memory."""
    sms: int = DEFAULT_SMS
    cooperative: bool = False
    overlaps_previous: bool = False
    """A programmatic dependent launch: it may start before the previous launch has ended."""
    dependent_buffers: frozenset[int] = frozenset()
    """Addresses of the buffers that a launch which may still be running writes."""
    find_buffer: Callable[[int], Buffer | None] | None = None
    """Asked about an address outside `buffers`, as when a kernel follows a table of pointers."""


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    """As declared, such as `u32`, `f32`, or `b8[128]` for an aggregate."""
    size: int
    role: Literal["pointer", "steers", "data", "unused"]
    """`steers` can reach an address, a branch or a synchronization; `data` only results."""
    first_use: int | None = None
    """The assembly line that first reads it."""


@dataclass(frozen=True)
class Signature:
    """What a kernel declares, and so what a launch of it must still supply."""

    name: str
    target: str
    parameters: tuple[Parameter, ...]
    required_block: Dim3 | None
    largest_block: Dim3 | None
    cluster: Dim3 | None
    needs_dynamic_shared: bool
    needs_cluster: bool = False
    """It multicasts or works in pairs of CTAs, so a cluster of one is not a safe default."""
