"""The lanes' addresses in each kind of memory (ISA 9.4, 10.2), and the bytes that move there."""

from fencepost.amdgcn.counters import begin_access, end_access
from fencepost.amdgcn.decoding import SRC0, Decoding, is_absent
from fencepost.amdgcn.families.waits import SCOPES
from fencepost.amdgcn.registers import MOVED, ZEROS
from fencepost.amdgcn.state import FLAT_SOURCES, LDS, LDS_SOURCES, OTHER_SOURCES, Wave
from fencepost.amdgcn.syntax import Operand, Register
from fencepost.machine.faults import UnsupportedError, complain, fault, unsupported
from fencepost.machine.memory import (
    GENERIC,
    GLOBAL,
    LOCAL_WINDOW,
    SHARED_WINDOW,
    fetch_lanes,
    find_range,
    generic_start,
    host_address,
    lanes_inside,
    next_group,
    store_lanes,
)
from fencepost.machine.op import LANES, NEXT, STOP, Op
from fencepost.native.function import inline, native
from fencepost.native.memory import I64s, Struct, view
from fencepost.native.primitives import copy_bytes, fill_bytes, lowest_bit
from fencepost.ordering.access import PRIVATE, Region
from fencepost.ordering.aligned import STAGING_STRIDE
from fencepost.ordering.records import SCOPE_SHIFT, UNUSED, WRITES
from fencepost.ordering.shadow import touch

IN_LDS, IN_GLOBAL, IN_FLAT, IN_SCRATCH, IN_BUFFER = range(5)
# Compilers switch off a lane by giving it an LDS address near 2**31.
_MASKED_FROM, _MASKED_TO = 1 << 30, 3 << 30

PAST_LDS = fault(
    "out-of-bounds",
    "a lane accesses LDS at byte {a}, and the workgroup has {b}: loads give zero, stores are lost",
    fix="correct the address, or the size of the LDS",
    here="accesses LDS[{a}]",
    level="warning",
)
SWIZZLED = unsupported("on a swizzled buffer, or on a resource that is not a buffer")


class Where(Struct):
    memory: int
    vector: int  # each lane's part: an offset, or with `is_wide` a whole address
    is_wide: bool
    scale: int
    scalar: int  # a base, or a buffer's descriptor
    offset: int
    index: int  # for a buffer, as is the next
    scalar_offset: int


class Access(Op):
    where: Where
    size: int
    kind: int
    queue: int


@inline
def scalar_pair(wave: Wave, register: int) -> int:
    return view(I64s, (wave.registers + register).address)[0]


@inline
def status_of(wave: Wave) -> int:
    return STOP if wave.run.unsupported else NEXT


@inline
def _clip(wave: Wave, lane: int, room: int, size: int) -> None:
    """Each dword of a wide access is checked alone."""
    if size > 4 and room >= 4:
        wave.clipped |= 1 << lane
        wave.lengths[lane] = room & -4


@native
def _locate_in_lds(wave: Wave, site: int, size: int, lanes: int) -> int:
    """`run.addresses` holds the lanes' offsets in its low words."""
    addresses, lds = wave.run.addresses, wave.cta.shared
    start, last, inside = generic_start(lds), lds.size - size, 0
    for lane in range(LANES):
        if lanes >> lane & 1:
            addresses[lane] = start + (addresses[lane] & 0xFFFFFFFF)
    if last >= 0:
        inside = lanes & lanes_inside(addresses, start, last, 0)
    outside = lanes & ~inside
    while outside:
        lane = lowest_bit(outside)
        outside &= outside - 1
        offset = addresses[lane] - start
        if not _MASKED_FROM <= offset < _MASKED_TO:
            complain(wave, PAST_LDS, site, offset, lds.size)
            _clip(wave, lane, lds.size - offset, size)
    return inside


@native
def _locate_in_buffer(wave: Wave, where: Where, size: int, lanes: int) -> int:
    registers, addresses = wave.registers, wave.run.addresses
    low, high = scalar_pair(wave, where.scalar), scalar_pair(wave, where.scalar + 2)
    base, records = low & (1 << 57) - 1, low >> 57 & 127 | (high & (1 << 38) - 1) << 7
    stride = (high >> 44 & 0x3FFF) * (1, 4, 8, 32)[high >> 58 & 3]
    if high >> 60 & 13:
        wave.run.unsupported = SWIZZLED
        return 0
    fixed, inside = registers[where.scalar_offset] + where.offset, 0
    for lane in range(LANES):
        offset = fixed + registers[where.vector + lane]
        total = offset + stride * registers[where.index + lane]
        room = min(records - total, stride - offset) if high >> 61 & 1 else records - total
        addresses[lane] = base + total
        inside |= (room >= size) << lane
        if room < size and lanes >> lane & 1:
            _clip(wave, lane, room, size)
    return inside & lanes


@native
def locate(wave: Wave, site: int, where: Where, size: int, lanes: int) -> int:
    """Fills `run.addresses` and `wave.clipped`. Returns the lanes that nothing clips."""
    wave.clipped = 0
    if where.memory == IN_BUFFER:
        return _locate_in_buffer(wave, where, size, lanes)
    addresses, vector, scale = wave.run.addresses, wave.registers + where.vector, where.scale
    if where.memory == IN_SCRATCH:
        base = wave.registers[where.scalar] + where.offset
        for lane in range(LANES):
            addresses[lane] = LOCAL_WINDOW + (base + vector[lane] * scale & 0xFFFFFFFF)
        return lanes
    base = scalar_pair(wave, where.scalar) + where.offset
    if where.is_wide:
        for lane in range(LANES):
            addresses[lane] = base + (vector[lane] | vector[LANES + lane] << 32)
    else:
        for lane in range(LANES):
            addresses[lane] = base + (vector[lane] << 32 >> 32) * scale
    in_lds = lanes if where.memory == IN_LDS else 0
    if where.memory == IN_FLAT:
        in_lds = lanes & lanes_inside(addresses, SHARED_WINDOW, 0xFFFFFFFF, 0)
    return lanes & ~in_lds | (_locate_in_lds(wave, site, size, in_lds) if in_lds else 0)


@inline
def space_of(wave: Wave, where: Where, lane: int) -> int:
    """Keeps a wild global address out of the windows of the other memories."""
    is_local = where.memory == IN_LDS or where.memory == IN_SCRATCH
    in_lds = wave.run.addresses[lane] >> 32 == SHARED_WINDOW >> 32
    return GENERIC if is_local or (where.memory == IN_FLAT and in_lds) else GLOBAL


@inline
def queue_for(where: Where, queue: int, region: Region) -> int:
    return LDS if where.memory == IN_FLAT and region.cta >= 0 else queue


@native
def _move_lane(wave: Wave, region: Region, writes: bool, size: int, lane: int) -> None:
    """Of any size and alignment."""
    run = wave.run
    address, staged = run.addresses[lane], run.staging.address + lane * STAGING_STRIDE
    if region.cta != PRIVATE and not (writes or region.tracks_reads):
        region.has_untracked_reads = True
    elif region.cta != PRIVATE:
        run.access.incoming = staged if writes else 0
        touch(run.access, region, address - generic_start(region), size, lane)
    data = host_address(region, address, lane)
    copy_bytes(data if writes else staged, staged if writes else data, size)


@native
def _move_group(wave: Wave, region: Region, writes: bool, size: int, lanes: int) -> None:
    run, start = wave.run, generic_start(region)
    aligned = 0
    if not (size | start) & (size - 1) and region.cta != PRIVATE:
        aligned = lanes & lanes_inside(run.addresses, start, region.size, size - 1)
    others = lanes & ~aligned
    if aligned and writes:
        store_lanes(run, region, size, aligned)
    elif aligned:
        fetch_lanes(run, region, size, aligned)
    while others:
        _move_lane(wave, region, writes, size, lowest_bit(others))
        others &= others - 1


@native
def transfer(wave: Wave, op: Access, where: Where, kind: int, lanes: int) -> int:
    """Moves the lanes' bytes between `run.staging` and memory. Returns those that moved whole."""
    run, writes, moved = wave.run, kind & WRITES != 0, 0
    inside = locate(wave, op.site, where, op.size, lanes)
    if not writes:
        fill_bytes(run.staging.address, 0, LANES * STAGING_STRIDE)
    pending = inside | wave.clipped
    while pending:
        lane = lowest_bit(pending)
        group, size, space = 1 << lane, op.size, space_of(wave, where, lane)
        if inside & group:
            group = next_group(wave, op.site, space, size, 1, pending & inside)
            region = run.region
        else:
            size = wave.lengths[lane]
            region = find_range(wave, op.site, lane, run.addresses[lane], size, 1, space)
        unused = run.unused_lanes[op.site * LANES + wave.index] if run.unused_lanes else 0
        is_unused = unused >> lane & 1
        group &= unused if is_unused else ~unused
        pending &= ~group
        if region:
            queue = queue_for(where, op.queue, region)
            is_checked = region.cta != PRIVATE and (writes or region.tracks_reads)
            if is_checked:
                begin_access(wave, op.site, queue, kind | UNUSED * is_unused, group)
            _move_group(wave, region, writes, size, group)
            if is_checked:
                end_access(wave, queue)
            moved |= group
    wave.registers[MOVED] = moved
    return moved & inside


_MEMORIES = {
    "ds": IN_LDS,
    "global": IN_GLOBAL,
    "cluster": IN_GLOBAL,
    "flat": IN_FLAT,
    "scratch": IN_SCRATCH,
    "buffer": IN_BUFFER,
}


def memory_of(decoding: Decoding) -> int:
    return _MEMORIES[decoding.name.partition("_")[0]]


def take_scope(decoding: Decoding) -> int:
    """As it goes in an access's kind. Takes the hints that change nothing too."""
    decoding.modifiers.pop("th", None)
    decoding.flag("nv")
    decoding.effects.scope = decoding.choice("scope", SCOPES)
    return decoding.effects.scope << SCOPE_SHIFT


def in_lds(decoding: Decoding, address: Operand, slot: int, offset: int) -> Where:
    return Where(memory=IN_LDS, vector=decoding.vector(address, 1, slot), scale=1, offset=offset)


def take_address(decoding: Decoding, operands: list[Operand], size: int) -> Where:
    """`operands` are those that are not data: the vector address, then the scalar ones."""
    memory, effects = memory_of(decoding), decoding.effects
    counts = {IN_LDS: (1,), IN_FLAT: (1, 2), IN_BUFFER: (3,)}.get(memory, (2,))
    if len(operands) not in counts:
        raise UnsupportedError(f"it has {len(decoding.operands)} operands")
    vector, scalar, scalar_offset = [*operands, "off", "off"][:3]
    effects.offset = decoding.number("offset")
    effects.unit = {IN_LDS: LDS_SOURCES, IN_BUFFER: OTHER_SOURCES}.get(memory, FLAT_SOURCES)
    effects.translates = "" if memory == IN_LDS else "vector"
    where = Where(memory=memory, offset=effects.offset, scale=1)
    if memory == IN_BUFFER:
        has_index, has_offset = decoding.flag("idxen"), decoding.flag("offen")
        first = (
            decoding.vector(vector, has_index + has_offset, SRC0) if has_index or has_offset else 0
        )
        where.index = first if has_index else ZEROS
        where.vector = first + has_index * LANES if has_offset else ZEROS
        where.scalar, where.scalar_offset = (
            decoding.scalar(scalar, 4),
            decoding.scalar(scalar_offset),
        )
    else:
        where.is_wide = is_wide = memory in (IN_GLOBAL, IN_FLAT) and is_absent(scalar)
        if isinstance(vector, Register) or memory != IN_SCRATCH:
            where.vector = decoding.vector(vector, 1 + is_wide, SRC0)
        where.scalar = decoding.scalar(scalar, 1 if memory == IN_SCRATCH else 2)
        where.scale = size if memory != IN_LDS and decoding.flag("scale_offset") else 1
    decoding.reads_steer()
    return where
