"""The simulated GPU's memory: ranges of one sparse file, some of which the program maps too."""

import bisect
import enum
import mmap
import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fencepost.capture.cuda.errors import CallError, Status, require
from fencepost.capture.cuda.process import Process
from fencepost.capture.properties import MEMORY_BYTES
from fencepost.launch.model import Buffer

# Linux leaves these addresses free, and so does AddressSanitizer.
START, SPAN = 0x2000_0000_0000, 1 << 44
# No address is used twice and allocations lie apart, so a stale or stray access hits nothing.
GAP = 1 << 20


class Kind(enum.IntEnum):
    """`cudaMemoryType`."""

    HOST, DEVICE, MANAGED = 1, 2, 3


@dataclass(frozen=True, eq=False)
class Block:
    name: str
    address: int
    data: NDArray[np.uint8]
    kind: Kind

    @property
    def buffer(self) -> Buffer:
        return Buffer(self.name, self.address, self.data)


def new_shared_file() -> int:
    descriptor = os.memfd_create("fencepost")
    os.ftruncate(descriptor, SPAN)
    return descriptor


class Memory:
    def __init__(self, shared_file: int, process: Process) -> None:
        self._file = mmap.mmap(shared_file, SPAN)
        self._process = process
        self._blocks: list[Block] = []  # by address
        self._end = self._count = 0
        self.free_bytes = MEMORY_BYTES

    def allocate(self, size: int, kind: Kind, name: str = "") -> Block:
        offset, pages = self._end, size + -size % mmap.PAGESIZE
        require(size <= self.free_bytes and offset + pages <= SPAN, Status.MemoryAllocation)
        self._end += pages + GAP
        if kind != Kind.DEVICE:
            require(self._process.share(START + offset, pages, offset), Status.MemoryAllocation)
        self._count += not name
        self.free_bytes -= size
        data = np.frombuffer(self._file, np.uint8, size, offset)
        block = Block(name or f"allocation {self._count}", START + offset, data, kind)
        self.add(block)
        return block

    def add(self, block: Block) -> None:
        bisect.insort(self._blocks, block, key=lambda each: each.address)

    def free(self, address: int) -> None:
        block = self.find(address)
        require(block and block.address == address < START + SPAN)
        size = self._blocks.pop(self._index(address)).data.size
        self.free_bytes += size
        self._file.madvise(mmap.MADV_REMOVE, address - START, size)

    def find(self, address: int) -> Block | None:
        index = self._index(address)
        block = self._blocks[index] if index >= 0 else None
        return block if block and address - block.address < block.data.size else None

    def view(self, address: int, size: int) -> NDArray[np.uint8]:
        """The range must lie within one block."""
        block = self.find(address)
        if not block or address + size > block.address + block.data.size:
            raise CallError(Status.InvalidValue)
        return block.data[address - block.address :][:size]

    def read(self, address: int, size: int) -> NDArray[np.uint8]:
        """From the host's memory or the GPU's, as `write` is to either."""
        return (self.view if self._is_ours(address) else self._process.read)(address, size)

    def write(self, address: int, data: NDArray[np.uint8]) -> None:
        if self._is_ours(address):
            self.view(address, data.size)[:] = data
        else:
            self._process.write(address, data)

    def _is_ours(self, address: int) -> bool:
        return not address or START <= address < START + SPAN or bool(self.find(address))

    def _index(self, address: int) -> int:
        return bisect.bisect_right(self._blocks, address, key=lambda each: each.address) - 1
