# mypy: allow-untyped-decorators
"""The memory that attention's roles share, and the barriers by which they hand it over.

Tensor memory is full. In each CTA, a lane holds one query's row:

    columns    0..256   O, the weighted sum of values
             256..384   one S slot: the scores, and later P (64 columns) and the row statistics
             384..512   the other S slot
"""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import mbarrier, tma

from fencepost.kernels.attention_tiles import BLOCK_KEYS, HEAD_DIM, TILE_ROWS

CTAS = gl.constexpr(2)
# Of the rings for K, V and S.
SLOTS = gl.constexpr(2)
# The columns of an S slot that hold row statistics, just after P.
DECAY = gl.constexpr(BLOCK_KEYS // 2)
NORMALIZER = gl.constexpr(DECAY + 1)


class Ring(NamedTuple):
    """Slots that one role fills and another empties. Item n goes into slot n modulo their count."""

    slots: gl.base_value
    full: gl.shared_memory_descriptor
    empty: gl.shared_memory_descriptor


class Pipeline(NamedTuple):
    q: Ring
    k: Ring
    v: Ring
    s: Ring
    """Empty once the softmax has replaced the scores with P."""
    statistics: Ring
    """In the slots of `s`. Full once the decay is there."""
    normalizer_full: gl.shared_memory_descriptor
    """Once for each tile."""
    o: Ring
    """Full after each step's product. Empty once it has been rescaled, or read for the output."""


@gluon.jit
def at(ring: gl.base_value, item: gl.tensor) -> gl.base_value:
    """An item's slot or barrier."""
    return ring.index(item & (ring.shape[0] - 1))


@gluon.jit
def wait_for(barriers: gl.shared_memory_descriptor, item: gl.tensor) -> None:
    mbarrier.wait(at(barriers, item), (item & barriers.shape[0] != 0).to(gl.int32))


@gluon.jit
def wait_for_room(ring: Ring, item: gl.tensor) -> None:
    """Until the slot's previous item has been released. On the first turn, that is at once."""
    wait_for(ring.empty, item - ring.empty.shape[0])


@gluon.jit
def signal(barriers: gl.shared_memory_descriptor, item: gl.tensor) -> None:
    """Triton puts the tcgen05.wait for this role's loads and stores, and a barrier, before this."""
    mbarrier.arrive(at(barriers, item))


@gluon.constexpr_function
def row_per_lane(columns: int) -> blackwell.TensorMemoryLayout:
    block = (TILE_ROWS.value // CTAS.value, columns)
    return blackwell.TensorMemoryLayout(block, col_stride=1, cga_layout=((1, 0),), two_ctas=True)


@gluon.jit
def probabilities(pipeline: Pipeline, item: gl.tensor) -> gl.base_value:
    DTYPE: gl.constexpr = pipeline.v.slots.dtype
    columns = at(pipeline.s.slots, item).slice(0, BLOCK_KEYS // 2)
    return columns.reinterpret(DTYPE, [TILE_ROWS, BLOCK_KEYS], row_per_lane(BLOCK_KEYS))


@gluon.jit
def statistic(statistics: Ring, item: gl.tensor, COLUMN: gl.constexpr) -> gl.base_value:
    return at(statistics.slots, item).slice(COLUMN, 1).reinterpret(layout=row_per_lane(1))


@gluon.jit
def store_statistic(
    pipeline: Pipeline, item: gl.tensor, COLUMN: gl.constexpr, values: gl.tensor
) -> None:
    column = statistic(pipeline.statistics, item, COLUMN)
    column.store(gl.convert_layout(values[:, None], column.get_reg_layout(), assert_trivial=True))


@gluon.jit
def load_statistic(pipeline: Pipeline, item: gl.tensor, COLUMN: gl.constexpr) -> gl.tensor:
    return statistic(pipeline.statistics, item, COLUMN).load()


@gluon.jit
def allocate_barriers(COUNT: gl.constexpr, FOR_MMA: gl.constexpr) -> gl.shared_memory_descriptor:
    """The first CTA issues the MMAs of both, so what it waits for must hear from both."""
    barriers = mbarrier.allocate_mbarrier(COUNT, two_ctas=FOR_MMA)
    for slot in gl.static_range(COUNT):
        mbarrier.init(barriers.index(slot), 1)
    return barriers


@gluon.jit
def operand_ring(source: tma.tensor_descriptor, COUNT: gl.constexpr) -> Ring:
    """Shared memory that TMA fills and the MMA empties."""
    SHAPE: gl.constexpr = [COUNT, source.block_shape[2], HEAD_DIM]
    SPLIT: gl.constexpr = source.layout.cga_layout[0]
    LAYOUT: gl.constexpr = gl.NVMMASharedLayout(128, 16, cga_layout=[[SPLIT[2], SPLIT[3]]])
    slots = gl.allocate_shared_memory(source.dtype, SHAPE, LAYOUT)
    return Ring(slots, allocate_barriers(COUNT, True), allocate_barriers(COUNT, False))


@gluon.jit
def result_ring(slots: gl.base_value) -> Ring:
    """Tensor memory that the MMA must not overwrite until both CTAs have emptied it."""
    COUNT: gl.constexpr = slots.shape[0]
    return Ring(slots, allocate_barriers(COUNT, False), allocate_barriers(COUNT, True))


@gluon.jit
def allocate_accumulators(COUNT: gl.constexpr, COLUMNS: gl.constexpr) -> gl.base_value:
    SHAPE: gl.constexpr = [COUNT, TILE_ROWS, COLUMNS]
    return blackwell.allocate_tensor_memory(gl.float32, SHAPE, row_per_lane(COLUMNS))


@gluon.jit
def allocate_pipeline(
    q: tma.tensor_descriptor, k: tma.tensor_descriptor, v: tma.tensor_descriptor
) -> Pipeline:
    o = allocate_accumulators(1, HEAD_DIM)
    s = allocate_accumulators(SLOTS, BLOCK_KEYS)
    return Pipeline(
        operand_ring(q, 1),
        operand_ring(k, SLOTS),
        operand_ring(v, SLOTS),
        result_ring(s),
        result_ring(s),
        allocate_barriers(SLOTS, False),
        result_ring(o),
    )
