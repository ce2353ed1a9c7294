"""Tensor maps in memory: changing one, fencing it, and fetching it for a copy."""

from fencepost.launch.tensor_map import MAGIC, MAX_RANK, SWIZZLES
from fencepost.machine.faults import complain, fault
from fencepost.machine.memory import (
    GENERIC,
    GLOBAL,
    MODULE_VARIABLES,
    OWN_SHARED,
    PARAMETERS,
    Place,
    address_of,
    find_range,
    generic_start,
    region_at,
)
from fencepost.machine.op import NEXT, Op
from fencepost.machine.state import Warp
from fencepost.native.arena import allocate
from fencepost.native.function import inline, native
from fencepost.native.memory import I32s, Struct, U8s, U32s, sizeof, view
from fencepost.native.primitives import copy_bytes, lowest_bit
from fencepost.ordering.access import NO_CTA, Region, begin, distance_to
from fencepost.ordering.actor import tick
from fencepost.ordering.clocks import EXECUTED, GPU, MAP_RELEASED, VISIBLE, knows, lift
from fencepost.ordering.facts import note
from fencepost.ordering.records import LANE_BITS, MAP, READS, SOME_LANE, WRITES, Record
from fencepost.ordering.shadow import last_write, touch
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, integer_of
from fencepost.ptx.families.completions import begin_async, queues_of, slot_or_new
from fencepost.ptx.families.convergence import take_aligned
from fencepost.ptx.families.dependent_launch import check_dependency
from fencepost.ptx.qualifiers import SCOPES, place, take_space
from fencepost.ptx.state import PtxWarp, block_of
from fencepost.ptx.syntax import Immediate, Instruction

MAP_BYTES = 128
MAP_ALIGNMENT = 64
# Byte offsets in `launch.tensor_map.ENCODING`. Only a kernel sets the atomicity apart.
TYPE, RANK, INTERLEAVE, SWIZZLE, FILL, ATOMICITY, MODE = range(4, 11)
ADDRESS, DIMENSIONS, STRIDES, BOX, STEPS = 16, 24, 48, 88, 108
CORNERS = BOX + 8  # of an im2col map, whose box has only two sizes

_FIELDS = {
    "global_address": (ADDRESS, 8),
    "rank": (RANK, 1),
    "elemtype": (TYPE, 1),
    "interleave_layout": (INTERLEAVE, 1),
    "swizzle_mode": (SWIZZLE, 1),
    "swizzle_atomicity": (ATOMICITY, 1),
    "fill_mode": (FILL, 1),
}
_ARRAYS = {
    "box_dim": (BOX, 4),
    "global_dim": (DIMENSIONS, 4),
    "global_stride": (STRIDES + 8, 8),
    "element_stride": (STEPS, 4),
}
# Where PTX numbers things differently from the driver, which has no 96-byte swizzle.
_RENUMBERED = {"elemtype": {8: 10, 9: 8, 10: 9}, "swizzle_mode": {4: len(SWIZZLES)}}

_FIX = "run fence.proxy.tensormap::generic.acquire on the map, in each CTA that uses it"
NOT_ACQUIRED = fault(
    "tensormap-fence-missing",
    "a copy uses a tensor map that this kernel wrote, with no acquire fence after the write",
    fix=_FIX,
    here="uses the map",
    earlier="writes the map",
)
HOST_MAP_NOT_ACQUIRED = fault(
    "tensormap-fence-missing",
    "a copy uses a tensor map in global memory with no acquire fence",
    fix=f"{_FIX}, or pass the map as a __grid_constant__ parameter",
    here="uses the map",
    level="warning",
)
SCOPE_TOO_NARROW = fault(
    "tensormap-fence-missing",
    "a tensor map comes from another CTA, which the scope of its release or acquire leaves out",
    fix="give both fences a scope that holds both CTAs, such as .gpu",
    here="acquires the map",
    earlier="writes the map",
)


class Acquisition(Struct):
    next: "Acquisition"
    map: int
    warp: int
    time: int
    version: int  # of the map then


class MapOp(Op):
    map: Place
    source: Place
    offset: int
    size: int
    register: int
    added: int
    scope: int


@inline
def _offset(region: Region, address: int) -> int:
    return address - generic_start(region)


@inline
def _writer(warp: Warp, region: Region, address: int) -> Record:
    return warp.run.access.records.all[last_write(region, _offset(region, address)) >> LANE_BITS]


@inline
def _blame(warp: Warp, code: int, site: int, writer: Record) -> None:
    fact = note(warp.run.facts, warp.actor, code, site, writer.site, 0)
    if fact.count == 1:
        fact.earlier_cluster, fact.earlier_warp = writer.cluster, writer.warp


@native
def _version(warp: Warp, region: Region, address: int) -> int:
    """Changes whenever the kernel writes the map; 0 if it never has."""
    version = 0
    for offset in range(_offset(region, address), _offset(region, address) + MAP_BYTES, 4):
        index = last_write(region, offset) >> LANE_BITS
        writer = warp.run.access.records.all[index]
        if index:
            version = (
                version * 31 + writer.cluster
            ) * 1000003 + writer.time * 1009 + writer.site | 1
    return version


@native
def _check_acquired(warp: Warp, site: int, region: Region, address: int) -> None:
    version, entry = (
        _version(warp, region, address),
        view(Acquisition, block_of(warp).acquired_maps),
    )
    while entry and not (
        entry.map == address
        and entry.version == version
        and knows(warp.actor.clock, EXECUTED, entry.warp, entry.time)
    ):
        entry = entry.next
    if not entry and version:
        writer = _writer(warp, region, address)
        _blame(warp, NOT_ACQUIRED, site, writer)
    elif not entry:
        complain(warp, HOST_MAP_NOT_ACQUIRED, site, 0, 0)


@native
def fetch_map(warp: PtxWarp, site: int, lane: int, address: int) -> int:
    """The host address of a map that a copy is about to use, or 0 after a fault."""
    region = find_range(warp, site, lane, address, MAP_BYTES, MAP_ALIGNMENT, GLOBAL)
    if not region:
        return 0
    if not PARAMETERS <= address < MODULE_VARIABLES:
        if region.is_dependent:
            check_dependency(warp, site, region)
        _check_acquired(warp, site, region, address)
        queues = queues_of(warp, lane)
        queues.map_fetches = slot_or_new(warp, queues.map_fetches)
        begin_async(warp, site, lane, READS | MAP, queues.map_fetches, warp.actor.time)
        touch(warp.run.access, region, _offset(region, address), MAP_BYTES, lane)
    return region.data + _offset(region, address)


@native
def _access(warp: Warp, site: int, where: Place, lanes: int, kind: int) -> int:
    """Checks an access to all of a map. Returns its host address, or 0 after a fault."""
    lane = lowest_bit(lanes)
    address = address_of(warp, where, lane)
    region = find_range(warp, site, lane, address, MAP_BYTES, MAP_ALIGNMENT, where.space)
    if not region:
        return 0
    begin(warp.run.access, warp.actor, warp.cluster.mail, site, kind, lanes)
    viewer = SOME_LANE if lanes & (lanes - 1) else lane  # a whole warp makes just one copy
    touch(warp.run.access, region, _offset(region, address), MAP_BYTES, viewer)
    return region.data + _offset(region, address)


@native
def _replace(warp: Warp, op: MapOp, lanes: int) -> int:
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        target = _access(warp, op.site, op.map, 1 << lane, WRITES)
        if target:
            value = warp.registers + (op.register + lane * (2 if op.size == 8 else 1))
            copy_bytes(target + op.offset, value.address, op.size)
            if view(U32s, target)[0] != MAGIC:  # a kernel can make only tiled maps
                view(U32s, target)[0], view(U8s, target)[MODE] = MAGIC, 0
            view(I32s, target + (op.offset & -4))[0] += op.added << 8 * (op.offset & 3)
    return NEXT


@native
def _copy(warp: Warp, op: MapOp, lanes: int) -> int:
    source = _access(warp, op.site, op.source, lanes, READS)
    target = _access(warp, op.site, op.map, lanes, WRITES)
    if source and target:
        copy_bytes(target, source, MAP_BYTES)
    return NEXT


@native
def _release(warp: Warp, op: Op, lanes: int) -> int:
    lift(warp.cluster.timeline.slots, warp.actor.clock, MAP_RELEASED, warp.actor.clock, VISIBLE)
    tick(warp.actor)
    return NEXT


@native
def _acquire(warp: Warp, op: MapOp, lanes: int) -> int:
    cta, actor = block_of(warp), warp.actor
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        address = address_of(warp, op.map, lane)
        region = region_at(warp, address)
        # A fence is no access: CUTLASS runs it on a null pointer in warps that have no map.
        if not region or _offset(region, address) > region.size - MAP_BYTES or region.cta != NO_CTA:
            continue
        version = _version(warp, region, address)
        entry = view(Acquisition, cta.acquired_maps)
        while entry and not (entry.map == address and entry.warp == actor.warp):
            entry = entry.next
        if not entry:
            entry = view(Acquisition, allocate(warp.cluster.arena, sizeof(Acquisition)))
            entry.next, cta.acquired_maps = view(Acquisition, cta.acquired_maps), entry.address
        if not entry.time or entry.version != version:
            entry.map, entry.warp, entry.time, entry.version = (
                address,
                actor.warp,
                actor.time,
                version,
            )
            if version:
                _access(warp, op.site, op.map, 1 << lane, READS | MAP)
                writer = _writer(warp, region, address)
                if writer.kind and distance_to(warp.run.access, writer) > op.scope:
                    _blame(warp, SCOPE_TOO_NARROW, op.site, writer)
    return NEXT


@decodes("tensormap.replace")
def _decode_replace(decoding: Decoding) -> None:
    for modifier in ("tile", "b1024"):
        decoding.need(modifier)
    decoding.need("b32", "b64")
    field = decoding.need(*_FIELDS, *_ARRAYS)
    decoding.expect_operands(2 if field in _FIELDS else 3)
    (offset, size), value = (_FIELDS | _ARRAYS)[field], decoding.operands[-1]
    if field in _ARRAYS:
        if not 0 <= (axis := integer_of(decoding.operands[1])) < MAX_RANK:
            raise UnsupportedError(f"a tensor has no dimension {axis}")
        if field == "global_stride" and axis == MAX_RANK - 1:
            return  # the last dimension has no stride after it
        offset += axis * size
    elif field in _RENUMBERED:
        value = Immediate(_RENUMBERED[field].get(integer_of(value), integer_of(value)))
    op = MapOp(
        map=place(decoding, decoding.operands[0], take_space(decoding)),
        offset=offset,
        size=size,
        register=decoding.wide(value) if size == 8 else decoding.word(value),
        added=field == "rank",
    )
    decoding.emit(_replace, op)


@decodes("tensormap.cp_fenceproxy")
def _decode_copy(decoding: Decoding) -> None:
    take_aligned(decoding)
    for modifier in ("global", "shared::cta", "tensormap::generic", "release"):
        decoding.need(modifier)
    decoding.need(*SCOPES)
    decoding.expect_operands(3)
    target, source, _ = decoding.operands
    decoding.emit(
        _copy,
        MapOp(map=place(decoding, target, GLOBAL), source=place(decoding, source, OWN_SHARED)),
    )
    decoding.emit(_release, Op())


def _widest_release(decoding: Decoding) -> int:
    """Clocks do not hold a map's scope, so every release gets the benefit of the widest."""
    body = (item for item in decoding.storage.kernel.body if isinstance(item, Instruction))
    releases = (i for i in body if {"tensormap::generic", "release"} <= set(i.modifiers))
    return max((SCOPES[m] for i in releases for m in i.modifiers if m in SCOPES), default=GPU)


@decodes("fence.proxy.tensormap::generic")
def _decode_fence(decoding: Decoding) -> None:
    scope = SCOPES[decoding.need(*SCOPES)]
    if decoding.need("release", "acquire") == "release":
        decoding.emit(_release, Op())
    else:
        decoding.expect_operands(2)
        map = place(decoding, decoding.operands[0], GENERIC)
        decoding.emit(_acquire, MapOp(map=map, scope=min(scope, _widest_release(decoding))))
