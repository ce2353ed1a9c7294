"""What a tcgen05.mma says of its product: in the instruction, and in its descriptor."""

from fencepost.machine.faults import unsupported
from fencepost.machine.matrix import STRIP
from fencepost.machine.memory import Place
from fencepost.machine.state import word
from fencepost.machine.variants import variant
from fencepost.native.function import inline, native
from fencepost.native.memory import F64s, I32s, I64s, Struct, view
from fencepost.ptx.families.tensor_memory import TENSOR_LANES, TensorOp, tensor_address
from fencepost.ptx.families.tensor_product import BLOCK, F32_RESULT, NEGATED, SATURATED, TRANSPOSED
from fencepost.ptx.families.tensor_sparsity import metadata_columns
from fencepost.ptx.state import PtxWarp

STRIPS = TENSOR_LANES // STRIP
# In `run.workspace`, after the tile and its rows.
SHAPE, UPDATE, A_BYTES = 3 << 12, (3 << 12) + 256, 1 << 14
A_PANEL, DENSE_STRIP, B_PANEL = 1 << 15, 3 << 15, 1 << 17

BAD_INSTRUCTION = unsupported(
    "with this instruction descriptor: its sparsity, shape or types are unknown"
)
BAD_METADATA = unsupported("with metadata at an odd column, or with this sparsity selector")


class Multiply(TensorOp):
    d: Place
    a: Place  # null if A is in shared memory
    a_descriptor: int
    b_descriptor: int
    metadata: Place  # null if A is dense
    descriptor: int
    disabled: I32s  # null, or four registers of lanes for each CTA
    keeps: int  # a predicate
    keeps_flip: int
    shrink: int
    is_stationary: bool
    per_row: int
    is_wide: bool  # its panels hold f64
    a_depth: int  # the elements that are stored for each row
    depth: int
    a_loaders: I64s
    b_loaders: I64s
    products: I64s
    scales: int  # for each row; 0 without block scaling
    a_scales: Place
    b_scales: Place
    scale_values: F64s


class Shape(Struct):
    """What the instruction descriptor says, and where that puts the accumulator."""

    bits: int
    rows: int  # in each CTA
    columns: int
    parts: int  # the columns are dealt out over this many groups of lanes
    stride: int  # 2 if only every other strip of lanes is used
    load_a: int
    load_b: int
    multiply: int
    b_blocks: int  # of each CTA's share of B
    a_bytes: int  # of a strip of its panel
    b_bytes: int
    metadata: int  # its first column


@inline
def column_of(warp: PtxWarp, where: Place, lane: int) -> int:
    return tensor_address(warp, where, lane) & 0xFFFF


@native
def read_shape(warp: PtxWarp, op: Multiply, lane: int, group: int) -> Shape:
    """Null if it is not supported."""
    run, shape, bits = (
        warp.run,
        view(Shape, warp.run.workspace + SHAPE),
        word(warp, op.descriptor, lane),
    )
    total_rows = (bits >> 27 & 3) << 7 if op.scales else (bits >> 24 & 31) << 4
    rows = shape.rows = total_rows // op.group
    shape.bits, shape.columns = bits, (bits >> 17 & 63) << 3
    is_sparse = bool(op.metadata)
    is_halved = rows == 64 and (op.group == 1 or is_sparse) and not op.is_stationary
    shape.stride, shape.parts = 1 + is_halved, 1 if is_halved or not rows else TENSOR_LANES // rows
    shape.b_blocks = shape.columns // (BLOCK * op.group)
    k_bytes = STRIP * (8 if op.is_wide else 4)
    shape.a_bytes, shape.b_bytes = op.a_depth * k_bytes, op.depth * k_bytes
    result = F32_RESULT if op.scales else bits >> 4 & 3 | (bits >> 3 & 1) * SATURATED
    shape.multiply = variant(run, op.products, result | ((bits >> 13 ^ bits >> 14) & 1) * NEGATED)
    shape.load_a = variant(
        run, op.a_loaders, bits >> 7 & 7 | (bits >> 15 & 1 and not op.a) * TRANSPOSED
    )
    shape.load_b = variant(run, op.b_loaders, bits >> 10 & 7 | (bits >> 16 & 1) * TRANSPOSED)
    is_shaped = rows in (32, 64, 128) and 0 < shape.columns <= 256 and group == op.group
    is_plain = bool(bits & 4) == is_sparse and not (op.scales and (bits >> 31 or is_halved))
    is_known = shape.multiply != 0 and shape.load_a != 0 and shape.load_b != 0
    is_whole = shape.columns % (BLOCK * max(shape.parts, group)) == 0
    if not (is_shaped and is_plain and is_known and is_whole):
        run.unsupported = BAD_INSTRUCTION
        return view(Shape, 0)
    if is_sparse:
        column, selector = column_of(warp, op.metadata, lane), 0 if op.scales else bits & 3
        if column % 2 or selector + metadata_columns(op.a_depth) > 2:
            run.unsupported = BAD_METADATA
            return view(Shape, 0)
        shape.metadata = column + selector
    return shape
