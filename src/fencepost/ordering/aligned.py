"""A quicker `touch` for a warp's worth of accesses, each to an aligned power of two of bytes.

For each bit `n` of `lanes` there is an access at `addresses[n] - base` in the region.
"""

from fencepost.native.function import inline, native
from fencepost.native.memory import I64s
from fencepost.native.primitives import call, copy_bytes, lowest_bit
from fencepost.ordering.access import NO_CTA, PAGE_SHIFT, Access, Region
from fencepost.ordering.records import LANE_BITS
from fencepost.ordering.shadow import cell_at, mode_of, settles, touch, touch_cells, update_cell

STAGING_STRIDE = 32  # between the bytes that neighbouring lanes are to write


@native
def _resume(access: Access, region: Region, start: int, size: int, lane: int, at: int) -> None:
    """Finishes an access from the first cell that did not settle."""
    page, mode, access.start = region.pages[at >> PAGE_SHIFT], mode_of(access, region), start
    granule = 1 << page.shift
    if access.observer:
        call(access.observer.on_bytes, access, region, size << LANE_BITS | lane)
    update_cell(access, region, cell_at(page, at), mode, lane, at, granule)
    touch_cells(access, region, page, mode, lane, at + granule, start + size)


@inline
def _touch_each(
    access: Access,
    region: Region,
    addresses: I64s,
    base: int,
    size: int,
    lanes: int,
    least: int,
    staging: int,
) -> None:
    pages, records, serial, data = region.pages, access.records.all, access.serial, region.data
    mode, needs_journal = mode_of(access, region), staging != 0 and region.cta == NO_CTA
    while lanes:
        index = lowest_bit(lanes)
        lanes &= lanes - 1
        start, lane = addresses[index] - base, max(index, least)
        source = staging + index * STAGING_STRIDE if staging else 0
        page = pages[start >> PAGE_SHIFT]
        count = size >> page.shift
        if not count or not page.cells or (needs_journal and not page.saved):
            access.incoming = source
            touch(access, region, start, size, lane)
        else:
            cell = cell_at(page, start)
            while settles(cell, records, serial, mode, lane):
                cell, count = cell + 2, count - 1
                if not count:
                    break
            else:
                access.incoming = source
                _resume(access, region, start, size, lane, start + size - (count << page.shift))
        if staging:
            copy_bytes(data + start, source, size)


@native
def read_aligned(
    access: Access, region: Region, addresses: I64s, base: int, size: int, lanes: int, least: int
) -> None:
    """With MANY_LANES as `least`, the accesses belong to no lane in particular."""
    _touch_each(access, region, addresses, base, size, lanes, least, 0)


@native
def write_aligned(
    access: Access, region: Region, addresses: I64s, base: int, size: int, lanes: int, staging: int
) -> None:
    """Also moves the bytes. A constant size makes that one instruction."""
    if size == 16:
        _touch_each(access, region, addresses, base, 16, lanes, 0, staging)
    elif size == 8:
        _touch_each(access, region, addresses, base, 8, lanes, 0, staging)
    elif size == 4:
        _touch_each(access, region, addresses, base, 4, lanes, 0, staging)
    elif size == 2:
        _touch_each(access, region, addresses, base, 2, lanes, 0, staging)
    else:
        _touch_each(access, region, addresses, base, size, lanes, 0, staging)
