"""The global side of a bulk copy: the rows of a box, to and from a tile laid out row after row."""

from fencepost.machine.memory import GLOBAL, find_range
from fencepost.machine.state import Warp
from fencepost.native.function import native
from fencepost.native.memory import I64s, U8s, U16s, U32s, view
from fencepost.native.primitives import call, copy_bytes, fill_bytes
from fencepost.ordering.shadow import touch
from fencepost.ptx.families.box_shapes import (
    BITS,
    TYPE_NAMES,
    Box,
    index_along,
    map_words,
    restarts,
)
from fencepost.ptx.families.dependent_launch import check_dependency
from fencepost.ptx.families.tensor_maps import ADDRESS, DIMENSIONS, FILL, STRIDES

TF32, TF32_FTZ = map(TYPE_NAMES.index, ("tfloat32", "tfloat32_ftz"))
# A NaN in every float format. The ISA does not say which one hardware uses.
NAN_HALF = 0x7FF7


@native
def _row_start(box: Box, row: int) -> int:
    """The address of element 0 of the tensor's row, or 0 if that row is outside the tensor."""
    address, strides = view(I64s, box.map + ADDRESS)[0], view(I64s, box.map + STRIDES)
    for axis in range(1, box.rank):
        walk = box.walks[axis]
        index = box.coordinates[1 + row] if box.is_scattered else index_along(walk, row)
        row = restarts(walk, row)
        if not 0 <= index < map_words(box, DIMENSIONS)[axis]:
            return 0
        address += index * strides[axis]
    return address


@native
def _move(
    warp: Warp, site: int, lane: int, address: int, tile: int, size: int, how: int, step: int
) -> None:
    """`how` is LOAD, STORE or the address of a reduction of `step` bytes."""
    region = find_range(warp, site, lane, address, size, 16, GLOBAL)
    if not region:
        return
    if region.is_dependent:
        check_dependency(warp, site, region)
    warp.run.access.incoming = tile if how == STORE else 0
    touch(warp.run.access, region, address - region.start, size, lane)
    data = region.data + address - region.start
    if how == LOAD:
        copy_bytes(tile, data, size)
    elif how == STORE:
        copy_bytes(data, tile, size)
    else:
        for offset in range(0, size, step):
            call(how, data + offset, tile + offset, 0)


LOAD, STORE = range(2)


@native
def move_box(warp: Warp, site: int, lane: int, box: Box, tile: int, how: int) -> None:
    """Moves the box as part of the access that has begun. The tile's rows are `row_bytes` apart."""
    bits = BITS[box.type]
    if not box.map:
        _move(warp, site, lane, box.start, tile, box.row_bytes, how, bits // 8)
        return
    first = box.coordinates[0] * bits // 8
    low = min(max(-first, 0), box.row_bytes)
    high = max(min(map_words(box, DIMENSIONS)[0] * bits // 8 - first, box.row_bytes), low)
    for row in range(box.rows):
        start, line = _row_start(box, row), tile + row * box.row_bytes
        if how == LOAD and (not start or high - low < box.row_bytes):
            filler = NAN_HALF if view(U8s, box.map)[FILL] else 0
            for half in range(box.row_bytes // 2):
                view(U16s, line)[half] = filler
        if start and high > low:
            _move(warp, site, lane, start + first + low, line + low, high - low, how, bits // 8)
    if how == LOAD and box.type in (TF32, TF32_FTZ):
        words = view(U32s, tile)
        for index in range(box.rows * box.row_bytes // 4):
            word = words[index]
            if word & 0x7F800000 != 0x7F800000:
                words[index] = word + 0xFFF + (word >> 13 & 1) & ~0x1FFF


@native
def spread_out(box: Box, tile: int) -> None:
    """Gives each sixteen narrow elements 16 bytes of their own, in place."""
    packed = 2 * BITS[box.type]
    for group in range(box.rows * box.pitch // 16 - 1, -1, -1):
        source, target = view(U8s, tile + group * packed), view(U8s, tile + group * 16)
        for byte in range(packed - 1, -1, -1):
            target[byte] = source[byte]
        fill_bytes(target.address + packed, 0, 16 - packed)


@native
def pack_fields(target: int, source: int, count: int, bits: int, shift: int) -> None:
    """Packs `count` fields, each held in a byte at `shift`. It may work in place."""
    pending = held = written = 0
    for index in range(count):
        pending |= (view(U8s, source)[index] >> shift & (1 << bits) - 1) << held
        held += bits
        if held >= 8:
            view(U8s, target)[written] = pending
            pending, held, written = pending >> 8, held - 8, written + 1


@native
def swizzle(box: Box, shared: int, offset: int, tile: int, to_shared: bool) -> None:
    """Copies between a tile and shared memory, whose host address at `offset` 0 is `shared`."""
    mask, atom, size = (box.span - 1) & -box.atom, box.atom, box.rows * box.pitch
    for plain in range(0, size, 16):
        at = offset + plain
        at ^= (at >> 7) * atom & mask
        if box.flips and at & 128:
            copy_bytes(shared + at, tile + plain + 8, 8)
            copy_bytes(shared + at + 8, tile + plain, 8)
        elif to_shared:
            copy_bytes(shared + at, tile + plain, 16)
        else:
            copy_bytes(tile + plain, shared + at, 16)
