"""Address spaces: turns the lanes' addresses into regions, and checks them against the shadow."""

from fencepost.machine.op import LANES
from fencepost.machine.state import Run, Warp, cta_at
from fencepost.native.arena import Arena, allocate, reserve
from fencepost.native.function import inline, native
from fencepost.native.memory import Array, I64s, Struct, U32s, sizeof, view
from fencepost.native.primitives import call, copy_bytes, lowest_bit
from fencepost.native.vector import S64, U32, U64, Kind, Traced, Vector, load, select, store, traced
from fencepost.ordering.access import NO_CTA, PAGE_SHIFT, PRIVATE, Page, Region
from fencepost.ordering.facts import MISALIGNED, NO_SITE, OUT_OF_BOUNDS, note
from fencepost.ordering.flags import Flags
from fencepost.ordering.shadow import mode_of, settles, touch

GLOBAL, OWN_SHARED, CLUSTER_SHARED, LOCAL, GENERIC = range(5)

# As on hardware, a shared address holds its CTA's rank above bit 24, and the first KiB is reserved.
SHARED_STRIDE = 1 << 24
SHARED_START = 1024
# Generic addresses of the other spaces, far above any address of the host.
WINDOW_SHIFT = 56
SHARED_WINDOW = 1 << WINDOW_SHIFT
LOCAL_WINDOW = 2 << WINDOW_SHIFT
PARAMETERS = 3 << WINDOW_SHIFT
MODULE_CONSTANTS = 4 << WINDOW_SHIFT
MODULE_VARIABLES = 5 << WINDOW_SHIFT

# The numbers of regions that are not buffers.
SHARED_REGION, TENSOR_REGION = -1, -2
# Requests to `run.host`.
FIND_BUFFER, COMPILE_VARIANT, FIRST_FREE_REQUEST = range(3)

Pages = Array[Page]


class Place(Struct):
    """An address operand."""

    space: int
    register: int
    is_wide: bool
    offset: int


@native
def new_region(arena: Arena, number: int, start: int, size: int, data: int, cta: int) -> Region:
    region = view(Region, allocate(arena, sizeof(Region)))
    region.number, region.start, region.size, region.data = number, start, size, data
    region.arena, region.cta, region.tracks_reads = arena, cta, True
    region.flags = view(Flags, allocate(arena, sizeof(Flags)))
    region.flags.arena = arena
    if cta >= 0:  # the shadow of a buffer may be huge, so the host maps it lazily
        pages = (size >> PAGE_SHIFT) + 1
        region.pages = view(Pages, allocate(arena, pages * sizeof(Page)))
        region.touched = view(U32s, reserve(arena, 4 * pages))
    return region


@inline
def _holds(region: Region, address: int, size: int) -> bool:
    return 0 <= address - region.start <= region.size - size


@native
def _search(run: Run, address: int) -> Region:
    low, high = 0, run.region_count
    while high - low > 1:
        middle = (low + high) >> 1
        if view(Region, run.regions[middle]).start <= address:
            low = middle
        else:
            high = middle
    region = view(Region, run.regions[low])
    return region if _holds(region, address, 1) else view(Region, 0)


@native
def region_at(warp: Warp, address: int) -> Region:
    """The memory at a generic address, or null."""
    run, window = warp.run, address >> WINDOW_SHIFT
    if window == SHARED_WINDOW >> WINDOW_SHIFT:
        rank = (address - SHARED_WINDOW) // SHARED_STRIDE
        return cta_at(warp.cluster, rank).shared if rank < run.ctas_per_cluster else view(Region, 0)
    if window == LOCAL_WINDOW >> WINDOW_SHIFT:
        return warp.local
    region = _search(run, address)
    if not region and call(run.host, FIND_BUFFER, address, 0):
        region = _search(run, address)
    return region


@inline
def generic_start(region: Region) -> int:
    if region.cta == PRIVATE:
        return LOCAL_WINDOW
    return region.start + (SHARED_WINDOW if region.cta >= 0 else 0)


@native
def to_generic(warp: Warp, space: int, address: int) -> int:
    if space in (OWN_SHARED, CLUSTER_SHARED):
        address &= 0xFFFFFFFF
        if space == OWN_SHARED and address < SHARED_STRIDE:
            address += warp.cta.rank * SHARED_STRIDE
        return SHARED_WINDOW + address
    return LOCAL_WINDOW + (address & 0xFFFFFFFF) if space == LOCAL else address


@inline
def address_of(warp: Warp, place: Place, lane: int) -> int:
    """One lane's generic address."""
    registers = warp.registers + place.register
    base = view(I64s, registers.address)[lane] if place.is_wide else registers[lane]
    return to_generic(warp, place.space, base + place.offset)


@native
def load_addresses(warp: Warp, place: Place) -> None:
    """Puts every lane's generic address in `run.addresses`."""
    addresses, offset = warp.run.addresses, place.offset
    narrow = warp.registers + place.register
    if place.is_wide:
        _add_wide(addresses, narrow, offset)
    else:
        _add_narrow(addresses, narrow, offset)
    if place.space != GLOBAL and place.space != GENERIC:
        window = LOCAL_WINDOW if place.space == LOCAL else SHARED_WINDOW
        own = warp.cta.rank * SHARED_STRIDE if place.space == OWN_SHARED else 0
        _enter_window(addresses, window, own)


def _adder(kind: Kind) -> Traced:
    def add(addresses: Vector, register: Vector, offset: Vector) -> None:
        store(addresses, load(register, kind, LANES).to(S64) + offset.repeat(LANES))

    return Traced(f"add_{kind}", __name__, [I64s, U32s, int], add)


def _into_window(addresses: Vector, window: Vector, own: Vector) -> None:
    low = load(addresses, S64, LANES) & 0xFFFFFFFF
    rank = select(low < SHARED_STRIDE, own.repeat(LANES), 0)
    store(addresses, low + rank + window.repeat(LANES))


def _lanes_inside(addresses: Vector, start: Vector, last: Vector, misalignment: Vector) -> Vector:
    address = load(addresses, U64, LANES)
    inside = address - start.to(U64).repeat(LANES) <= last.to(U64).repeat(LANES)
    return (inside & ((address & misalignment.to(U64).repeat(LANES)) == 0)).view(U32)


_add_wide, _add_narrow = _adder(S64), _adder(U32)
_enter_window = traced(_into_window, I64s, int, int)
lanes_inside = traced(_lanes_inside, I64s, int, int, int)


@native
def fault(warp: Warp, site: int, code: int, lane: int, address: int, size: int) -> None:
    fact = note(warp.run.facts, warp.actor, code, site, NO_SITE, 0)
    if fact.count == 1:
        fact.lane, fact.offset, fact.size = lane, address, size


@native
def find_range(
    warp: Warp, site: int, lane: int, address: int, size: int, alignment: int, space: int
) -> Region:
    """The region that holds all of a range in the given space. Reports it if there is none."""
    region = region_at(warp, address)
    fits = bool(region) and 0 <= address - generic_start(region) <= region.size - size
    if fits and space == OWN_SHARED:
        fits = region.cta == warp.cta.rank
    elif fits and space == GLOBAL:
        fits = region.cta == NO_CTA
    elif fits and space == CLUSTER_SHARED:
        fits = region.cta >= 0
    if fits and not address & (alignment - 1):
        if region.cta == NO_CTA:
            warp.run.touched_regions[site] |= 1 << (region.number & 63)
        return region
    fault(warp, site, MISALIGNED if fits else OUT_OF_BOUNDS, lane, address, size)
    return view(Region, 0)


@native
def next_group(warp: Warp, site: int, space: int, size: int, alignment: int, lanes: int) -> int:
    """Lanes whose `run.addresses` share a region, which becomes `run.region`: null at a fault."""
    run, lane = warp.run, lowest_bit(lanes)
    region = run.region = find_range(warp, site, lane, run.addresses[lane], size, alignment, space)
    if not region:
        return 1 << lane
    last = region.size - size
    lanes &= lanes_inside(run.addresses, generic_start(region), last, alignment - 1)
    if run.access.observer:
        call(run.access.observer.on_lanes, warp, size, lanes)
    return lanes


@inline
def same_address(run: Run, lanes: int) -> int:
    """Those of `lanes` whose `run.addresses` equal the first one's."""
    return lanes & lanes_inside(run.addresses, run.addresses[lowest_bit(lanes)], 0, 0)


@inline
def host_address(region: Region, address: int, lane: int) -> int:
    private = lane * region.size if region.cta == PRIVATE else 0
    return region.data + address - generic_start(region) + private


@native
def touch_lanes(run: Run, region: Region, size: int, lanes: int) -> None:
    """Checks a read by each lane at its `run.addresses`."""
    if region.cta != PRIVATE and not region.tracks_reads:
        region.has_untracked_reads = True
    elif region.cta != PRIVATE:
        access, addresses, start = run.access, run.addresses, generic_start(region)
        pages, records, serial = region.pages, access.records.all, access.serial
        mode = mode_of(access, region)
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            offset = addresses[lane] - start
            if not settles(pages[offset >> PAGE_SHIFT], records, serial, mode, offset, size, lane):
                touch(access, region, offset, size, lane)


@inline
def move(target: int, source: int, size: int) -> None:
    """A constant size makes the copy one instruction."""
    if size == 16:
        copy_bytes(target, source, 16)
    elif size == 4:
        copy_bytes(target, source, 4)
    elif size == 8:
        copy_bytes(target, source, 8)
    elif size == 2:
        copy_bytes(target, source, 2)
    else:
        copy_bytes(target, source, size)


STAGING_STRIDE = 32


@native
def store_lanes(run: Run, region: Region, size: int, lanes: int) -> None:
    """Checks and makes each lane's write of its `run.staging` bytes."""
    access, addresses, start = run.access, run.addresses, generic_start(region)
    staging, data, owner = run.staging.address, region.data, region.cta
    pages, records, serial = region.pages, access.records.all, access.serial
    mode = mode_of(access, region)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        offset, source = addresses[lane] - start, staging + lane * STAGING_STRIDE
        if owner == PRIVATE:
            offset += lane * region.size
        else:
            page = pages[offset >> PAGE_SHIFT]
            is_journaled = owner != NO_CTA or page.saved != 0
            if not (is_journaled and settles(page, records, serial, mode, offset, size, lane)):
                access.incoming = source
                touch(access, region, offset, size, lane)
        move(data + offset, source, size)
