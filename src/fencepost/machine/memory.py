"""Address spaces: turns the lanes' addresses into regions, and checks them against the shadow."""

from fencepost.machine.op import ALL_LANES, LANES
from fencepost.machine.state import Run, Warp, cta_at
from fencepost.native.arena import Arena, allocate, reserve
from fencepost.native.function import inline, native
from fencepost.native.memory import Array, I64s, Struct, U32s, sizeof, view
from fencepost.native.primitives import call, copy_bytes, lowest_bit
from fencepost.native.vector import (
    S64,
    U32,
    U64,
    Kind,
    Traced,
    Vector,
    constant,
    load,
    select,
    store,
    traced,
    when,
)
from fencepost.ordering.access import NO_CTA, PAGE_SHIFT, PRIVATE, Page, Region
from fencepost.ordering.aligned import STAGING_STRIDE, read_aligned, write_aligned
from fencepost.ordering.facts import MISALIGNED, NO_SITE, OUT_OF_BOUNDS, note
from fencepost.ordering.flags import Flags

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
    addresses, register = warp.run.addresses, warp.registers + place.register
    if place.space == GLOBAL or place.space == GENERIC:
        window = own = 0
    else:
        window = LOCAL_WINDOW if place.space == LOCAL else SHARED_WINDOW
        own = warp.cta.rank * SHARED_STRIDE if place.space == OWN_SHARED else 0
    if place.is_wide:
        _add_wide(addresses, register, place.offset, window, own)
    else:
        _add_narrow(addresses, register, place.offset, window, own)


def _adder(kind: Kind) -> Traced:
    def add(
        addresses: Vector, register: Vector, offset: Vector, window: Vector, own: Vector
    ) -> None:
        base = load(register, kind, LANES)
        with when(window == 0):
            store(addresses, base.to(S64) + offset.repeat(LANES))
        with when(window != 0):
            low = base.to(U32) + offset.to(U32).repeat(LANES)
            low += select(low < SHARED_STRIDE, own.to(U32).repeat(LANES), 0)
            store(addresses, low.to(S64) + window.repeat(LANES))

    return Traced(f"add_{kind}", __name__, [I64s, U32s, int, int, int], add)


def _lanes_inside(addresses: Vector, start: Vector, last: Vector, misalignment: Vector) -> Vector:
    address = load(addresses, U64, LANES)
    inside = address - start.to(U64).repeat(LANES) <= last.to(U64).repeat(LANES)
    return (inside & ((address & misalignment.to(U64).repeat(LANES)) == 0)).view(U32)


def _all_inside(addresses: Vector, start: Vector, last: Vector, misalignment: Vector) -> Vector:
    signs = bits = constant([0] * 4, S64)
    for first in range(0, LANES, 4):
        address = load(addresses + 8 * first, S64, 4)
        offset = address - start.repeat(4)
        signs, bits = signs | offset | last.repeat(4) - offset, bits | address
    return ((signs < 0) | (bits & misalignment.repeat(4) != 0)).view(Kind("unsigned", 4)) == 0


_add_wide, _add_narrow = _adder(S64), _adder(U32)
_each_inside, _are_all_inside = (
    traced(f, I64s, int, int, int) for f in (_lanes_inside, _all_inside)
)


@inline
def lanes_inside(addresses: I64s, start: int, last: int, misalignment: int) -> int:
    """The lanes from `start` to `start + last`. Usually all are, which is quicker to see."""
    if _are_all_inside(addresses, start, last, misalignment):
        return ALL_LANES
    return _each_inside(addresses, start, last, misalignment)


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
    return lanes & _each_inside(run.addresses, run.addresses[lowest_bit(lanes)], 0, 0)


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
        read_aligned(run.access, region, run.addresses, generic_start(region), size, lanes, 0)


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


@inline
def _copy_lanes(staging: int, data: int, addresses: I64s, size: int, lanes: int) -> None:
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        copy_bytes(staging + lane * STAGING_STRIDE, data + addresses[lane], size)


@native
def fetch_lanes(run: Run, region: Region, size: int, lanes: int) -> None:
    """Checks each lane's read of memory that is not private, and puts it in `run.staging`."""
    touch_lanes(run, region, size, lanes)
    staging, data = run.staging.address, region.data - generic_start(region)
    if size == 16:
        _copy_lanes(staging, data, run.addresses, 16, lanes)
    elif size == 8:
        _copy_lanes(staging, data, run.addresses, 8, lanes)
    elif size == 4:
        _copy_lanes(staging, data, run.addresses, 4, lanes)
    elif size == 2:
        _copy_lanes(staging, data, run.addresses, 2, lanes)
    else:
        _copy_lanes(staging, data, run.addresses, size, lanes)


@native
def store_lanes(run: Run, region: Region, size: int, lanes: int) -> None:
    """Checks and makes each lane's write of its `run.staging` bytes."""
    addresses, staging = run.addresses, run.staging.address
    if region.cta != PRIVATE:
        write_aligned(run.access, region, addresses, generic_start(region), size, lanes, staging)
        return
    for lane in range(LANES):
        if lanes >> lane & 1:
            move(host_address(region, addresses[lane], lane), staging + lane * STAGING_STRIDE, size)
