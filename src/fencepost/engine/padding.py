"""Compilers make a narrow atomic from a compare-and-swap of the word around it.

That word may end up to three bytes past its buffer, where a GPU's allocation still has room.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from fencepost.launch.model import Buffer, Launch
from fencepost.verdicts.subject import Subject

WORD_BYTES = 4


@contextlib.contextmanager
def in_whole_words(kernel: Subject[Any], launch: Launch) -> Iterator[Launch]:
    """A kernel that swaps words gets padded copies of the buffers that end inside one."""
    copies = {
        buffer: np.pad(buffer.data, (0, missing))
        for buffer in (launch.buffers if kernel.swaps_words else ())
        if buffer.data is not None and (missing := -(buffer.address + buffer.size) % WORD_BYTES)
    }
    buffers = [Buffer(b.name, b.address, copies.get(b, b.data)) for b in launch.buffers]
    try:
        yield dataclasses.replace(launch, buffers=buffers) if copies else launch
    finally:
        for buffer, padded in copies.items():
            if buffer.data is not None and (buffer.data != padded[: buffer.size]).any():
                buffer.data[:] = padded[: buffer.size]
