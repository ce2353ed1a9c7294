"""Shadow memory: byte-exact, but no finer on any page than the accesses to that page."""

from fencepost.native.arena import allocate, reserve
from fencepost.native.function import inline, native
from fencepost.native.memory import I64s, U8s, U32s, view
from fencepost.native.primitives import copy_bytes, lowest_bit
from fencepost.ordering.access import NO_CTA, PAGE_SHIFT, Access, Page, Region
from fencepost.ordering.conflicts import join_cell, write_cell
from fencepost.ordering.records import LANE_BITS, STRONG, WRITES, Records, mark

PAGE_BYTES = 1 << PAGE_SHIFT
COARSEST_SHIFT = 7
CELL_BYTES = 8


@native
def _invent(region: Region, number: int) -> None:
    """Seeded bytes with bit 6 clear, so no float of 8 bits or more is infinite or NaN."""
    words = view(I64s, region.data + (number << PAGE_SHIFT))
    for index in range(PAGE_BYTES // 8):
        state = (region.start + (number << PAGE_SHIFT) + 8 * index + 1) * 0x2545F4914F6CDD1D
        state = (state ^ state >> 29 & 0x7FFFFFFFF) * 0x5851F42D4C957F2D
        state = (state ^ state >> 32 & 0xFFFFFFFF) * 0x2545F4914F6CDD1D
        state ^= state >> 29 & 0x7FFFFFFFF
        words[index] = state & ~0x4040404040404040 | 0x2020202020202020


@native
def _refine(access: Access, region: Region, number: int, shift: int) -> None:
    page = region.pages[number]
    count = PAGE_BYTES >> shift
    cells = view(I64s, allocate(region.arena, count * CELL_BYTES))
    if page.cells:
        coarse = view(I64s, page.cells.address)
        for index in range(count):
            cells[index] = coarse[index >> (page.shift - shift)]
    else:
        region.touched[region.touched_count] = number
        region.touched_count += 1
        if region.is_invented:
            _invent(region, number)
    page.cells, page.shift = view(U32s, cells.address), shift


@inline
def _page_size(region: Region, number: int) -> int:
    return min(PAGE_BYTES, region.size - (number << PAGE_SHIFT))


@native
def _save(access: Access, region: Region, number: int) -> None:
    """Journals a global page before its first write, so that the launch can be replayed."""
    page = region.pages[number]
    page.saved = reserve(region.arena, PAGE_BYTES)
    copy_bytes(page.saved, region.data + (number << PAGE_SHIFT), _page_size(region, number))
    access.fresh_writes += 1
    access.wants_replay |= region.has_untracked_reads
    region.is_written = region.tracks_reads = True


@native
def restore(region: Region) -> None:
    for index in range(region.touched_count):
        number = region.touched[index]
        saved = region.pages[number].saved
        if saved:
            copy_bytes(region.data + (number << PAGE_SHIFT), saved, _page_size(region, number))


@native
def digest_writes(region: Region) -> int:
    """A hash of the written pages, whatever the order in which they were written."""
    total = 0
    for index in range(region.touched_count):
        number = region.touched[index]
        if region.pages[number].saved:
            data, state = view(U8s, region.data + (number << PAGE_SHIFT)), number
            for byte in range(_page_size(region, number)):
                state = (state ^ data[byte]) * 0x100000001B3
            total += state
    return total


@native
def mark_live(records: Records, region: Region) -> int:
    """Marks the records that the region refers to. Returns how many cells it has."""
    total = 0
    for index in range(region.touched_count):
        page = region.pages[region.touched[index]]
        count = PAGE_BYTES >> page.shift
        total += count
        for reference in range(2 * count):
            record = page.cells[reference] >> LANE_BITS
            if record and not records.all[record].is_marked:
                mark(records, record)
    return total


@inline
def _cell(page: Page, at: int) -> U32s:
    return page.cells + 2 * ((at & (PAGE_BYTES - 1)) >> page.shift)


@inline
def _visit(access: Access, cell: U32s, lane: int, region: Region, at: int, size: int) -> None:
    """Settles a cell at once if this access has met its records before."""
    records, serial = access.records.all, access.serial
    writer, others = cell[0] >> LANE_BITS, records[cell[1] >> LANE_BITS]
    if access.record.kind & (WRITES | STRONG) == WRITES:
        if (not writer or records[writer].met_by == serial) and (
            not cell[1] or others.met_by == serial
        ):
            cell[0], cell[1] = access.index << LANE_BITS | lane, 0
        else:
            write_cell(access, cell, lane, region, at, size)
    elif (
        (records[writer].met_by == serial if writer else region.cta == NO_CTA)
        and others.met_by == serial
        and not others.merges_lanes
    ):
        cell[1] = others.successor << LANE_BITS | lane
    else:
        join_cell(access, cell, lane, region, at, size)


@native
def touch_range(access: Access, region: Region, start: int, size: int, lane: int) -> None:
    """Checks and records bytes that lie inside the region. Call it before moving the data."""
    writes = access.record.kind & WRITES
    if not writes and not region.tracks_reads:
        region.has_untracked_reads = True
        return
    access.start = start
    shift = lowest_bit(start | size | 1 << COARSEST_SHIFT)
    at, end = start, start + size
    while at < end:
        number = at >> PAGE_SHIFT
        page = region.pages[number]
        if not page.cells or page.shift > shift:
            _refine(access, region, number, shift)
        if writes and not page.saved and region.cta == NO_CTA:
            _save(access, region, number)
        granule, stop = 1 << page.shift, min(end, (number + 1) << PAGE_SHIFT)
        while at < stop:
            _visit(access, _cell(page, at), lane, region, at, granule)
            at += granule


@inline
def touch(access: Access, region: Region, start: int, size: int, lane: int) -> None:
    """The same for a power of two of bytes, aligned. Quick when that is one granule."""
    page = region.pages[start >> PAGE_SHIFT]
    if not region.tracks_reads and not access.record.kind & WRITES:
        region.has_untracked_reads = True
    elif (
        1 << page.shift == size
        and page.cells
        and (page.saved or region.cta != NO_CTA or not access.record.kind & WRITES)
    ):
        access.start = start
        _visit(access, _cell(page, start), lane, region, start, size)
    else:
        touch_range(access, region, start, size, lane)


@native
def last_write(region: Region, at: int) -> int:
    """A reference to the last plain write of a byte, or 0."""
    page = region.pages[at >> PAGE_SHIFT]
    return _cell(page, at)[0] if page.cells else 0
