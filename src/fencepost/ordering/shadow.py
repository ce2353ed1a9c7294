"""Shadow memory: byte-exact, but no finer on any page than the accesses to that page."""

from fencepost.native.arena import allocate, reserve
from fencepost.native.function import inline, native
from fencepost.native.memory import Array, I64s, U8s, U32s, view
from fencepost.native.primitives import call, copy_bytes, lowest_bit
from fencepost.ordering.access import NO_CTA, PAGE_SHIFT, Access, Page, Region
from fencepost.ordering.conflicts import join_cell, write_cell
from fencepost.ordering.records import (
    IN_GLOBAL,
    LANE_BITS,
    LANE_MASK,
    MAX_RECORDS,
    STRONG,
    WRITES,
    Record,
    Records,
    mark,
)

PAGE_BYTES = 1 << PAGE_SHIFT
COARSEST_SHIFT = 7
CELL_BYTES = 8
_HOST_PAGE_BYTES = 4096
_READS_GLOBAL, _READS_SHARED = -1, -2  # only the second cares whether anything wrote the bytes


@native
def _invent(region: Region, number: int) -> None:
    """Seeded bytes with bit 6 clear, so no float of 8 bits or more is infinite or NaN."""
    # A page on its own takes a whole page of the host, and another for its entry in `pages`.
    is_alone = not number or not region.pages[number - 1].cells
    region.arena.total += 2 * _HOST_PAGE_BYTES if is_alone else PAGE_BYTES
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
        cells, last = view(I64s, page.cells.address), 0
        for cell in range(count):
            pair = cells[cell] & ~(LANE_MASK << 32 | LANE_MASK)
            if pair != last:
                mark(records, pair >> LANE_BITS & MAX_RECORDS - 1)
                mark(records, pair >> 32 + LANE_BITS & MAX_RECORDS - 1)
            last = pair
    return total


@inline
def cell_at(page: Page, at: int) -> U32s:
    return page.cells + 2 * ((at & (PAGE_BYTES - 1)) >> page.shift)


@inline
def settles(cell: U32s, records: Array[Record], serial: int, mode: int, lane: int) -> bool:
    """Updates a cell at once if this access has met its records before. `mode` is `mode_of`."""
    writer, others = cell[0] >> LANE_BITS, records[cell[1] >> LANE_BITS]
    is_met = records[writer].met_by == serial if writer else mode != _READS_SHARED
    if mode > 0:
        if is_met and (not cell[1] or others.met_by == serial):
            cell[0], cell[1] = mode << LANE_BITS | lane, 0
            return True
    elif is_met and others.met_by == serial and not others.merges_lanes:
        cell[1] = others.successor << LANE_BITS | lane
        return True
    return False


@inline
def update_cell(
    access: Access, region: Region, cell: U32s, mode: int, lane: int, at: int, size: int
) -> None:
    if mode > 0:
        write_cell(access, cell, lane, region, at, size)
    else:
        join_cell(access, cell, lane, region, at, size)


@inline
def touch_cells(
    access: Access, region: Region, page: Page, mode: int, lane: int, at: int, stop: int
) -> None:
    """The bytes from `at` to `stop`, which are whole cells of the page."""
    records, serial = access.records.all, access.serial
    cell, granule = cell_at(page, at), 1 << page.shift
    while at < stop:
        if not settles(cell, records, serial, mode, lane):
            update_cell(access, region, cell, mode, lane, at, granule)
        cell, at = cell + 2, at + granule


@inline
def mode_of(access: Access, region: Region) -> int:
    """Precedes any update of cells. The record of a plain write, else a negative number."""
    access.record.marks |= IN_GLOBAL * (region.cta == NO_CTA)
    if access.record.kind & (WRITES | STRONG) == WRITES:
        return access.index
    return _READS_GLOBAL if region.cta == NO_CTA else _READS_SHARED


@native
def touch(access: Access, region: Region, start: int, size: int, lane: int) -> None:
    """Checks and records bytes that lie inside the region. Call it before moving the data."""
    writes, access.start = access.record.kind & WRITES, start
    if access.observer:
        call(access.observer.on_bytes, access, region, size << LANE_BITS | lane)
    if not writes and not region.tracks_reads:
        region.has_untracked_reads = True
        return
    mode = mode_of(access, region)
    shift = lowest_bit(start | size | 1 << COARSEST_SHIFT)
    at, end = start, start + size
    while at < end:
        number = at >> PAGE_SHIFT
        page = region.pages[number]
        if not page.cells or page.shift > shift:
            _refine(access, region, number, shift)
        if writes and not page.saved and region.cta == NO_CTA:
            _save(access, region, number)
        stop = min(end, (number + 1) << PAGE_SHIFT)
        touch_cells(access, region, page, mode, lane, at, stop)
        at = stop


@native
def last_write(region: Region, at: int) -> int:
    """A reference to the last plain write of a byte, or 0."""
    page = region.pages[at >> PAGE_SHIFT]
    return cell_at(page, at)[0] if page.cells else 0
