"""Which bytes of a buffer an execution wrote and read, in a form that can be compared."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fencepost.native.function import native
from fencepost.native.memory import I64s, U32s, view
from fencepost.ordering.access import Region
from fencepost.ordering.records import LANE_BITS, WRITES, Records
from fencepost.ordering.shadow import PAGE_BYTES

WORDS = PAGE_BYTES // 64


@native
def _mark_bytes(records: Records, region: Region, numbers: U32s, bits: I64s) -> None:
    for index in range(region.touched_count):
        number = numbers[index] = region.touched[index]
        page, written = region.pages[number], bits + 2 * WORDS * index
        granule = 1 << page.shift
        ones = (1 << granule) - 1 if granule < 64 else -1
        for at in range(0, PAGE_BYTES, min(granule, 64)):
            cell = page.cells + 2 * (at >> page.shift)
            if cell[0] or records.all[cell[1] >> LANE_BITS].summary & WRITES:
                written[at >> 6] |= ones << (at & 63)
            if cell[0] or cell[1]:
                written[WORDS + (at >> 6)] |= ones << (at & 63)


class Footprint(NamedTuple):
    pages: NDArray[np.uint32]
    bits: NDArray[np.int64]
    """For each page, a bit per byte: those written, then those touched at all."""
    may_read_anything: bool

    @classmethod
    def of(cls, records: Records, region: Region) -> "Footprint":
        count = region.touched_count
        pages, bits = np.empty(count, np.uint32), np.zeros((count, 2, WORDS), np.int64)
        _mark_bytes(records, region, view(U32s, pages.ctypes.data), view(I64s, bits.ctypes.data))
        return cls(pages, bits, bool(region.has_untracked_reads))

    def writes_into(self, other: "Footprint") -> bool:
        if other.may_read_anything:
            return bool(self.bits[:, 0].any())
        _, mine, theirs = np.intersect1d(self.pages, other.pages, True, return_indices=True)
        return bool((self.bits[mine, 0] & other.bits[theirs, 1]).any())
