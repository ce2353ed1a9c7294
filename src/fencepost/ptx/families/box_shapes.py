"""What a tensor map and a copy's coordinates select: how many rows, where, and their swizzle."""

from fencepost.launch.tensor_map import ELEMENT_BITS, MAGIC, MAX_PIXELS, MODES, SPATIAL_BITS
from fencepost.machine.faults import complain, fault, unsupported
from fencepost.machine.state import Warp
from fencepost.native.function import inline, native
from fencepost.native.memory import Array, I32s, I64s, Struct, U8s, U32s, view
from fencepost.ptx.families.tensor_maps import (
    ATOMICITY,
    BOX,
    CORNERS,
    DIMENSIONS,
    INTERLEAVE,
    MODE,
    RANK,
    STEPS,
    SWIZZLE,
    TYPE,
)

TYPE_NAMES = tuple(ELEMENT_BITS)
BITS = tuple(ELEMENT_BITS.values())
PADDED_4 = TYPE_NAMES.index("16u4_align16b")
TILED, IM2COL, WIDE, WIDE_128 = range(len(MODES))
# By swizzle: the bytes of a row, those that it permutes, and those that it keeps together.
WIDTHS = (16, 32, 64, 128, 128, 128, 128, 96)
SPANS = (16, 32, 64, 128, 128, 128, 128, 32)
ATOMS = (16, 16, 16, 16, 32, 32, 64, 16)
FLIPPED = 5
HALO_LIMIT, WIDE_OFFSET_LIMIT = 512, 32
ENDLESS = 1 << 32

NOT_A_MAP = unsupported("with these 128 bytes: describe the tensor map in a launch file")
WRONG_RANK = unsupported("with a tensor map of another rank, or with an invalid box")
WRONG_MODE = unsupported("with a tensor map that was made for another mode")
INTERLEAVED = unsupported("with an interleaved tensor map")
ODD_SWIZZLE = unsupported("with rows that are not as wide as their swizzle")
FLIPPED_STORE = unsupported("with a flipped swizzle, which only loads can have")
SPREAD_HALO = unsupported("with a halo")

STARTS_OUTSIDE = fault(
    "out-of-bounds",
    "an im2col copy starts at {a} in dimension {b}, outside the map's bounding box",
    fix="correct the coordinate, or the corners of the map",
    here="starts the copy",
)
STORES_OUTSIDE = fault(
    "out-of-bounds",
    "an im2col store has a bounding box that leaves the tensor in dimension {a}",
    fix="give the map a lower corner of at least 0, and an upper corner of at most 0",
    here="starts the copy",
)
TOO_FAR = fault(
    "out-of-bounds",
    "an im2col copy has an offset or a halo of {a}, which must be below {b}",
    fix="move the rest into the coordinates and the corners of the map",
    here="starts the copy",
)


class Walk(Struct):
    """The indices along one dimension. Each time that they run out, the next takes a step."""

    step: int
    start: int
    first_count: int
    restart: int
    count: int


Walks = Array[Walk]


class Box(Struct):
    map: int  # its host address; 0 for a copy of `row_bytes` at `start`
    start: int
    coordinates: I64s
    offsets: I64s  # of an im2col copy; the halo and the offset of a wide one
    walks: Walks
    rank: int
    mode: int
    is_scattered: bool  # four rows, each at its own coordinate
    is_store: bool
    type: int
    rows: int
    row_bytes: int  # in global memory
    pitch: int  # in shared memory
    span: int
    atom: int
    flips: bool  # every other 128 bytes have the halves of each 16 exchanged


@inline
def map_words(box: Box, field: int) -> U32s:
    return view(U32s, box.map + field)


@inline
def _steps_in(length: int, step: int) -> int:
    return max((length + step - 1) // step, 1)


@inline
def _walk_evenly(box: Box, axis: int, count: int) -> None:
    walk = box.walks[axis]
    walk.start = walk.restart = box.coordinates[axis]
    walk.first_count = walk.count = count


@native
def _measure_tile(box: Box) -> int:
    sizes = map_words(box, BOX)
    box.rows = 4 if box.is_scattered else 1
    for axis in range(1, box.rank):
        if not 0 < sizes[axis] <= 256:
            return WRONG_RANK
        _walk_evenly(box, axis, _steps_in(sizes[axis], box.walks[axis].step))
        box.rows *= box.walks[axis].count
    return WRONG_RANK if box.is_scattered and box.rows != 4 else 0


@native
def _below(warp: Warp, site: int, value: int, limit: int) -> int:
    if value >= limit:
        complain(warp, TOO_FAR, site, value, limit)
    return value % limit


@native
def _walk_bounding_box(warp: Warp, site: int, box: Box, axis: int, offset: int) -> None:
    """The filter's base goes from its coordinate to the box's end, then from the box's start."""
    walk, base = box.walks[axis], box.coordinates[axis]
    corners = view(I32s, box.map + CORNERS)[axis - 1]
    lower, upper = (corners + 0x8000 & 0xFFFF) - 0x8000, corners >> 16
    end = map_words(box, DIMENSIONS)[axis] + upper
    if base >= end or (base < lower and box.mode == IM2COL):
        complain(warp, STARTS_OUTSIDE, site, base, axis)
    if box.is_store and (lower < 0 or upper > 0):
        complain(warp, STORES_OUTSIDE, site, axis, 0)
    walk.start, walk.first_count = base + offset, _steps_in(end - base, walk.step)
    walk.restart, walk.count = lower + offset, _steps_in(end - lower, walk.step)


@native
def _measure_column(warp: Warp, site: int, box: Box) -> int:
    """A row for each pixel. PTX ISA, "im2col mode"."""
    box.rows = map_words(box, BOX)[1]
    if not 0 < box.rows <= MAX_PIXELS:
        return WRONG_RANK
    _walk_evenly(box, box.rank - 1, ENDLESS)
    if box.mode == IM2COL:
        for axis in range(1, box.rank - 1):
            offset = _below(warp, site, box.offsets[axis - 1], 1 << SPATIAL_BITS[box.rank - 3])
            _walk_bounding_box(warp, site, box, axis, offset)
        return 0
    if box.mode == WIDE_128 and box.offsets[0]:
        return SPREAD_HALO  # only a figure of the ISA shows where it goes
    box.rows += _below(warp, site, box.offsets[0], HALO_LIMIT)
    _walk_bounding_box(warp, site, box, 1, _below(warp, site, box.offsets[1], WIDE_OFFSET_LIMIT))
    for axis in range(2, box.rank - 1):
        _walk_evenly(box, axis, 1)
    return 0


@native
def _read_swizzle(box: Box) -> int:
    fields = view(U8s, box.map)
    swizzle = fields[SWIZZLE] + (fields[ATOMICITY] if fields[SWIZZLE] == 3 else 0)
    if swizzle >= len(SPANS):
        return NOT_A_MAP
    box.span, box.atom, box.flips = SPANS[swizzle], ATOMS[swizzle], swizzle == FLIPPED
    if box.flips and box.is_store:
        return FLIPPED_STORE
    return 0 if box.span == 16 or box.pitch == WIDTHS[swizzle] or box.rows == 1 else ODD_SWIZZLE


@native
def measure(warp: Warp, site: int, box: Box) -> int:
    """Fills in the shape from the map. Returns why it cannot be copied, or 0."""
    fields, width = view(U8s, box.map), map_words(box, BOX)[0]
    if map_words(box, 0)[0] != MAGIC or fields[TYPE] >= len(BITS):
        return NOT_A_MAP
    if fields[MODE] != box.mode:
        return WRONG_MODE
    if fields[INTERLEAVE]:
        return INTERLEAVED
    box.type = fields[TYPE]
    box.row_bytes = width * BITS[box.type] // 8
    box.pitch = width if box.type >= PADDED_4 else box.row_bytes
    if fields[RANK] != box.rank or not 0 < width <= 256 or box.pitch % 16:
        return WRONG_RANK
    for axis in range(box.rank):
        box.walks[axis].step = map_words(box, STEPS)[axis]
        if not 0 < box.walks[axis].step <= 8:
            return WRONG_RANK
    obstacle = _measure_tile(box) if box.mode == TILED else _measure_column(warp, site, box)
    return obstacle or _read_swizzle(box)


@inline
def index_along(walk: Walk, steps: int) -> int:
    if steps < walk.first_count:
        return walk.start + steps * walk.step
    return walk.restart + (steps - walk.first_count) % walk.count * walk.step


@inline
def restarts(walk: Walk, steps: int) -> int:
    return 0 if steps < walk.first_count else 1 + (steps - walk.first_count) // walk.count
