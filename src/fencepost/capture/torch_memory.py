"""Tensor storages as a launch's global memory: the same bytes, at the same addresses."""

import gc
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from numpy.typing import NDArray
from torch import UntypedStorage

from fencepost.launch.errors import InputError
from fencepost.launch.model import Buffer

POINTER_BYTES = 8

# The storages whose address the program has asked for, and so may have handed to a kernel.
_addressed: WeakSet[UntypedStorage] = WeakSet()
note_address_taken = _addressed.add


@dataclass(eq=False)
class _Span:
    """Host memory that NumPy can view. `Tensor.numpy` would forbid resizing the tensor for good."""

    name: str
    start: int
    end: int
    owners: list[UntypedStorage]

    @classmethod
    def of(cls, name: str, storage: UntypedStorage) -> "_Span":
        return cls(name, storage.data_ptr(), storage.data_ptr() + storage.nbytes(), [storage])

    @property
    def __array_interface__(self) -> dict[str, object]:
        shape = (self.end - self.start,)
        return {"version": 3, "typestr": "|u1", "shape": shape, "data": (self.start, False)}

    def buffer(self) -> Buffer:
        return Buffer(self.name, self.start, np.asarray(self))


class LaunchMemory:
    """The memory that one launch is given, and that which it can reach through pointers."""

    def __init__(self) -> None:
        self._spans: list[_Span] = []
        self._found: list[Buffer] = []

    def address_of(self, name: str, pointer: Any) -> int:
        """Takes what Triton does: None, an integer, or anything with a `data_ptr`."""
        if pointer is None or isinstance(pointer, int):
            return pointer or 0
        # `triton.reinterpret` wraps a tensor.
        tensor = pointer if isinstance(pointer, torch.Tensor) else getattr(pointer, "base", None)
        if isinstance(tensor, torch.Tensor):
            if not tensor.is_cpu:
                raise InputError(
                    f"argument {name} is on the real device {tensor.device}, which the simulated "
                    "GPU cannot reach: pass a CPU tensor, or create it inside the simulation"
                )
            self._spans.append(_Span.of(name, tensor.untyped_storage()))
        return int(pointer.data_ptr())

    def allocate(self, name: str, size: int, alignment: int) -> int:
        storage = torch.zeros(size + alignment, dtype=torch.uint8, device="cpu").untyped_storage()
        start = storage.data_ptr() + -storage.data_ptr() % alignment
        self._spans.append(_Span(name, start, start + size, [storage]))
        return start

    @cached_property
    def buffers(self) -> list[Buffer]:
        """In argument order. Arguments that share memory share a buffer, which has each name."""
        merged: list[_Span] = []
        for span in sorted(self._spans, key=lambda span: span.start):
            if merged and span.start < merged[-1].end:
                merged[-1].name += f"/{span.name}"
                merged[-1].end = max(merged[-1].end, span.end)
                merged[-1].owners += span.owners
            elif span.start < span.end:
                merged.append(span)
        return [span.buffer() for span in self._spans if span in merged]

    def find_buffer(self, address: int) -> Buffer | None:
        """Finds a tensor that the kernel can have a pointer to.

        Any other is left out: an overrun that lands in a neighbour is still out of bounds.
        """
        known = self.buffers + self._found
        for buffer in known:
            if buffer.address <= address < buffer.address + buffer.size:
                return buffer
        span = _holder(address, list(_addressed))
        if span is None:
            # The table of pointers may be older than the simulation.
            span = _holder(address, self._live_storages)
            if span is None or not any(_points_into(buffer, span) for buffer in known):
                return None
        for buffer in known:
            if buffer.address < address:
                span.start = max(span.start, buffer.address + buffer.size)
            else:
                span.end = min(span.end, buffer.address)
        self._found.append(span.buffer())
        return self._found[-1]

    @cached_property
    def _live_storages(self) -> list[UntypedStorage]:
        with torch._C.DisableTorchFunction():
            return [
                each.untyped_storage()
                for each in gc.get_objects()
                if type(each) in (torch.Tensor, torch.nn.Parameter)
                and each.is_cpu
                and torch._C._has_storage(each)
            ]


def _holder(address: int, storages: list[UntypedStorage]) -> _Span | None:
    for storage in storages:
        if storage.device.type == "cpu" and 0 <= address - storage.data_ptr() < storage.nbytes():
            return _Span.of(f"tensor at {storage.data_ptr():#x}", storage)
    return None


def _points_into(buffer: Buffer, span: _Span) -> bool:
    assert buffer.data is not None
    words: NDArray[np.uint64] = buffer.data[: buffer.size // POINTER_BYTES * POINTER_BYTES].view(
        "<u8"
    )
    return bool(((span.start <= words) & (words < span.end)).any())
