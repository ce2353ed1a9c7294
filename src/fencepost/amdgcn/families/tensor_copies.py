"""The tensor data mover (ISA 10.11)."""

from fencepost.amdgcn.counters import begin_access, end_access
from fencepost.amdgcn.decoding import Decoding, decodes
from fencepost.amdgcn.families.addresses import IN_GLOBAL, IN_LDS, status_of, take_scope
from fencepost.amdgcn.families.lds_barriers import arrive
from fencepost.amdgcn.families.multicast import request
from fencepost.amdgcn.state import OTHER_SOURCES, TENSORS, Wave
from fencepost.machine.faults import complain, fault, unsupported
from fencepost.machine.memory import GLOBAL, find_range
from fencepost.machine.op import ALL_LANES, NEXT, Op
from fencepost.native.function import inline, native
from fencepost.native.memory import I32s, I64s, Struct, U32s, sizeof, view
from fencepost.native.primitives import copy_bytes, fill_bytes
from fencepost.ordering.records import IN_FLIGHT, MANY_LANES, READS, WRITES
from fencepost.ordering.shadow import touch

RANKS = 5
# The first bit of each group, when the four are laid end to end.
GROUP_1, GROUP_2, GROUP_3 = 128, 384, 512
_GROUP_WORDS = (4, 8, 4, 4)
_EXTENTS = (GROUP_1 + 48, GROUP_1 + 80, GROUP_2, GROUP_2 + 32, GROUP_3 + 48)
_SIZES = (GROUP_1 + 112, GROUP_1 + 128, GROUP_1 + 144, GROUP_2 + 112, GROUP_3 + 80)
_STRIDES = (0, GROUP_1 + 160, GROUP_1 + 208, GROUP_2 + 64, GROUP_3)

PAST_LDS = fault(
    "out-of-bounds",
    "a tensor copy's tile reaches LDS byte {a}, and the workgroup has {b}",
    fix="correct the tile's address, size or padding, or the size of the LDS",
    here="copies",
)
MASK_WITHOUT_CLUSTER = fault(
    "multicast-mismatch",
    "a tensor load has the multicast mask {a:#x}, which must be 0 outside a cluster",
    fix="launch it in a cluster, or clear the mask",
    here="asks with the mask {a:#x}",
)
ITERATES = unsupported("with descriptor iteration")
UNPOLLED_BARRIER = unsupported("with an LDS barrier, in a kernel that has no s_sleep to wait by")


class TensorCopy(Op):
    groups: I32s
    loads: bool
    scope: int
    may_arrive: bool


class Tile(Struct):
    """Sizes, extents and strides go by dimension; those of dimension 0 are in bytes."""

    words: U32s
    sizes: I64s
    extents: I64s
    strides: I64s
    rows: int
    origin: int
    lds: int
    pad_interval: int
    pad_bytes: int
    index_bits: int  # 0 unless it gathers


@inline
def _bits(words: U32s, first: int, count: int) -> int:
    return view(I64s, words.address + (first >> 3))[0] >> (first & 7) & (1 << count) - 1


@native
def _read_descriptor(wave: Wave, op: TensorCopy) -> Tile:
    memory = wave.run.workspace
    tile, numbers = view(Tile, memory), view(I64s, memory + sizeof(Tile))
    tile.sizes, tile.extents, tile.strides = numbers, numbers + RANKS, numbers + 2 * RANKS
    words = tile.words = view(U32s, (numbers + 3 * RANKS).address)
    for group in range(4):
        first = (0, GROUP_1, GROUP_2, GROUP_3)[group] // 32
        copy_bytes(
            (words + first).address,
            (wave.registers + op.groups[group]).address,
            4 * _GROUP_WORDS[group],
        )
    shift, tile.rows = _bits(words, GROUP_1 + 16, 2), 1
    tile.index_bits = 16 << _bits(words, 30, 1) if _bits(words, 31, 1) else 0
    for rank in range(RANKS):
        size, extent = _bits(words, _SIZES[rank], 16), _bits(words, _EXTENTS[rank], 32)
        if rank == 0:
            size, extent = size << shift, extent << shift
        elif tile.index_bits and rank == 1:
            size = min(size, 256 // tile.index_bits)
        elif size == 0 or tile.index_bits:  # the tile has no such dimension
            size = extent = 1
        tile.sizes[rank], tile.extents[rank] = size, extent
        tile.strides[rank] = _bits(words, _STRIDES[rank], 48) << shift
        tile.rows = min(tile.rows * (size if rank else 1), 1 << 32)
    tile.lds, tile.origin = words[1], _bits(words, 64, 57)
    tile.pad_interval, tile.pad_bytes = 1 << 62, 0
    if op.loads and _bits(words, GROUP_1 + 20, 1):
        tile.pad_interval = 8 << _bits(words, GROUP_1 + 22, 3)
        tile.pad_bytes = 4 * (_bits(words, GROUP_1 + 25, 7) + 1)
    return tile


@inline
def _row_offset(tile: Tile, row: int) -> int:
    """In global memory, or -1 if the row lies past an extent."""
    offset = 0
    for rank in range(1, RANKS):
        row, index = row // tile.sizes[rank], row % tile.sizes[rank]
        if tile.index_bits and rank == 1:
            index = _bits(tile.words, GROUP_2 + index * tile.index_bits, tile.index_bits)
        if index >= tile.extents[rank]:
            return -1
        offset += index * tile.strides[rank]
    return offset


@inline
def _in_lds(tile: Tile, dense: int) -> int:
    return tile.lds + dense + dense // tile.pad_interval * tile.pad_bytes


@native
def _touch_lds(wave: Wave, op: TensorCopy, tile: Tile, start: int, size: int, data: int) -> None:
    """Bytes of the dense tile. They come from `data` or go there; a load of null gives zeros."""
    lds, end = wave.cta.shared, start + size
    while start < end:
        length = min(end - start, tile.pad_interval - start % tile.pad_interval)
        at = _in_lds(tile, start)
        if not data:
            touch(wave.run.access, lds, at, length, MANY_LANES)
            if op.loads:
                fill_bytes(lds.data + at, 0, length)
        elif op.loads:
            copy_bytes(lds.data + at, data, length)
        else:
            copy_bytes(data, lds.data + at, length)
        start, data = start + length, data + length if data else 0


@native
def _copy_rows(wave: Wave, op: TensorCopy, tile: Tile) -> None:
    width, inside, access = tile.sizes[0], min(tile.sizes[0], tile.extents[0]), wave.run.access
    begin_access(wave, op.site, TENSORS, IN_FLIGHT | (WRITES if op.loads else READS), ALL_LANES)
    for row in range(tile.rows):
        if op.loads or _row_offset(tile, row) != -1:
            _touch_lds(wave, op, tile, row * width, width if op.loads else inside, 0)
    kind = IN_FLIGHT | op.scope | (READS if op.loads else WRITES)
    begin_access(wave, op.site, TENSORS, kind, ALL_LANES)
    for row in range(tile.rows if inside else 0):
        offset = _row_offset(tile, row)
        if offset != -1:
            region = find_range(wave, op.site, -1, tile.origin + offset, inside, 1, GLOBAL)
            if region:
                offset += tile.origin - region.start
                access.incoming = 0 if op.loads else wave.cta.shared.data + tile.lds + row * width
                touch(access, region, offset, inside, MANY_LANES)
                _touch_lds(wave, op, tile, row * width, inside, region.data + offset)
    end_access(wave, TENSORS)


@native
def _lds_end(op: TensorCopy, tile: Tile) -> int:
    """Past the last byte that it touches. A store does not read what its extents clip."""
    width, row = tile.sizes[0], tile.rows - 1
    if op.loads or width * tile.rows > 1 << 24:
        return _in_lds(tile, width * tile.rows - 1) + 1
    while row >= 0 and _row_offset(tile, row) == -1:
        row -= 1
    return (
        tile.lds + row * width + min(width, tile.extents[0]) if row >= 0 and tile.extents[0] else 0
    )


@native
def _copy(wave: Wave, op: TensorCopy, lanes: int) -> int:
    tile, room = _read_descriptor(wave, op), wave.cta.shared.size
    words = tile.words
    if not _bits(words, 0, 2):
        return NEXT
    mask, arrives = _bits(words, GROUP_1, 16) * op.loads, _bits(words, GROUP_1 + 18, 1)
    if _bits(words, GROUP_1 + 19, 1) or (arrives and not op.may_arrive):
        wave.run.unsupported = ITERATES if _bits(words, GROUP_1 + 19, 1) else UNPOLLED_BARRIER
        return status_of(wave)
    if mask and wave.run.ctas_per_cluster == 1:
        complain(wave, MASK_WITHOUT_CLUSTER, op.site, mask, 0)
    else:
        request(wave, op.site, mask, (tile.origin * 31 + tile.rows) * 0x100000001B3 + tile.sizes[0])
    if tile.rows and tile.sizes[0]:
        if _lds_end(op, tile) > room:
            complain(wave, PAST_LDS, op.site, _lds_end(op, tile) - 1, room)
        else:
            _copy_rows(wave, op, tile)
    barrier = 8 * _bits(words, GROUP_1 + 32, 16)
    if arrives and barrier + 8 > room:
        complain(wave, PAST_LDS, op.site, barrier, room)
    elif arrives:
        arrive(wave, op.site, barrier, 1, TENSORS)
    return NEXT


@decodes("tensor_load_to_lds", "tensor_store_from_lds")
def _decode(decoding: Decoding) -> None:
    operands, effects = [*decoding.expect_operands(2, 4), "off", "off"], decoding.effects
    groups = I32s(map(decoding.scalar, operands, _GROUP_WORDS))
    op = TensorCopy(groups=groups, loads="load" in decoding.name, scope=take_scope(decoding))
    op.may_arrive = "lds barriers" in decoding.features
    decoding.reads_steer()
    effects.unit, effects.queues, effects.translates = OTHER_SOURCES, (TENSORS,), "copy"
    effects.source, effects.target = (IN_GLOBAL, IN_LDS) if op.loads else (IN_LDS, IN_GLOBAL)
    decoding.emit(_copy, op)
