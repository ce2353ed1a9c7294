"""Matrix descriptors: where the rows of a wgmma or tcgen05 operand lie in shared memory."""

from fencepost.machine.matrix import ROW_BYTES, STRIP
from fencepost.machine.memory import SHARED_START, SHARED_WINDOW, fault, lanes_inside
from fencepost.machine.op import LANES
from fencepost.machine.state import Warp
from fencepost.native.function import native
from fencepost.native.memory import I64s, Struct
from fencepost.native.primitives import lowest_bit
from fencepost.ordering.access import Region
from fencepost.ordering.aligned import read_aligned
from fencepost.ordering.facts import OUT_OF_BOUNDS
from fencepost.ordering.records import MANY_LANES

NO_ROW = -1


class Tile(Struct):
    """The shape of an operand, and how its descriptor lays it out."""

    depth: int  # elements along K
    per_row: int  # elements in 16 bytes
    is_k_major: bool
    start: int
    leading: int
    stride: int
    swizzle: int  # its span in bytes: 16 for none
    atom: int  # the bytes that it keeps together
    phase: int


@native
def read_descriptor(tile: Tile, descriptor: int) -> None:
    """The fields that wgmma and tcgen05 share."""
    tile.start = (descriptor & 0x3FFF) << 4
    tile.leading = (descriptor >> 16 & 0x3FFF) << 4
    tile.stride = (descriptor >> 32 & 0x3FFF) << 4
    tile.phase, tile.atom = descriptor >> 49 & 7, ROW_BYTES


@native
def list_rows(tile: Tile, first: int, count: int, rows: I64s) -> int:
    """The shared addresses of `count` matrix rows, strip by strip. Returns how many there are.

    PTX ISA, "Canonical Layouts". A last strip that is half full is padded with NO_ROW.
    """
    span, start, leading, stride = tile.swizzle, tile.start, tile.leading, tile.stride
    per_strip = STRIP * tile.depth // tile.per_row
    total = (count + STRIP - 1) // STRIP * per_strip
    strip_shift, span_shift = lowest_bit(per_strip), lowest_bit(span) - 4
    mask = (span - 1) & -tile.atom
    phase, atom_shift = tile.phase, lowest_bit(tile.atom)
    if tile.is_k_major:
        shift = strip_shift - 4
        for index in range(total):
            row, part = index >> shift, index & ((1 << shift) - 1)
            at = start + ((first + row) >> 3) * stride + ((first + row) & 7) * span
            at += (part & ((1 << span_shift) - 1)) * ROW_BYTES + (part >> span_shift) * leading
            rows[index] = at ^ ((at >> 7) - phase << atom_shift) & mask if row < count else NO_ROW
    else:
        across, down = (stride, leading) if span == ROW_BYTES else (leading, stride)
        row_shift = lowest_bit(tile.per_row)
        shift, k_shift = 4 - row_shift, 7 - atom_shift  # wider atoms repeat after fewer k
        for index in range(total):
            k = (index & (per_strip - 1)) >> shift
            part = (index >> strip_shift << shift) + (index & ((1 << shift) - 1))
            column = part + (first >> row_shift)
            at = start + (column & ((1 << span_shift) - 1)) * ROW_BYTES
            at += (column >> span_shift) * across + (k & ((1 << k_shift) - 1)) * span
            at += (k >> k_shift) * down
            is_inside = part << row_shift < count
            rows[index] = at ^ ((at >> 7) - phase << atom_shift) & mask if is_inside else NO_ROW
    return total


@native
def read_rows(warp: Warp, site: int, shared: Region, rows: I64s, count: int) -> None:
    """Checks the rows as part of the access that has begun, and makes them host addresses."""
    access, last, host = warp.run.access, shared.size - ROW_BYTES, shared.data - SHARED_START
    for first in range(0, count, LANES):
        part, wanted = rows + first, (1 << min(LANES, count - first)) - 1
        inside = wanted & lanes_inside(part, SHARED_START, last, 0) if last >= 0 else 0
        read_aligned(access, shared, part, SHARED_START, ROW_BYTES, inside, MANY_LANES)
        for index in range(min(LANES, count - first)):
            part[index] += host
        outside = wanted & ~inside
        while outside:
            index = lowest_bit(outside)
            outside &= outside - 1
            if part[index] - host != NO_ROW:
                address = SHARED_WINDOW + shared.start + part[index] - shared.data
                fault(warp, site, OUT_OF_BOUNDS, -1, address, ROW_BYTES)
            part[index] = warp.run.zeros.address
