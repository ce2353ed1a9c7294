# mypy: allow-untyped-decorators
"""A persistent, warp-specialized fp16 and bf16 GEMM for Hopper, fed by cp.async.

Two producers take turns to fill a ring of shared-memory slots, and the consumer
warpgroups multiply each slot with wgmma. cp.async writes through the generic proxy and wgmma reads
through the async proxy, so a proxy fence must lie between them, on one side or the other.
"""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.ampere import async_copy
from triton.experimental.gluon.language.nvidia.hopper import mbarrier

from fencepost.kernels.gemm_memory import Matrix, copy_block, store_tile

# Renamed since Triton 3.6.
barrier = getattr(gl, "barrier", None) or gl.thread_barrier

# While one producer waits for its copies and fences them, the other issues the next slot's.
# The two make one warpgroup: with a fourth, a 256-column wgmma would not have enough registers.
PRODUCERS = gl.constexpr(2)
PRODUCER_WARPS = gl.constexpr(2)
PRODUCER_REGISTERS = gl.constexpr(120)
# Rows of C in a band of tiles. One wave of tiles is then about square, and loads the least.
BAND_ROWS = gl.constexpr(2048)


class Ring(NamedTuple):
    a: gl.shared_memory_descriptor
    b: gl.shared_memory_descriptor
    full: gl.shared_memory_descriptor
    empty: gl.shared_memory_descriptor


@gluon.jit
def tile_origin(tile: gl.tensor, c: Matrix, CONFIG: gl.constexpr) -> tuple[gl.tensor, gl.tensor]:
    """Tiles go down each column of a band, so that those which run together share L2."""
    BAND: gl.constexpr = BAND_ROWS // CONFIG.block_m
    tiles_per_band = BAND * gl.cdiv(c.columns, CONFIG.block_n)
    top = tile // tiles_per_band * BAND
    height = gl.minimum(gl.cdiv(c.rows, CONFIG.block_m) - top, BAND)
    within = tile % tiles_per_band
    return (top + within % height) * CONFIG.block_m, within // height * CONFIG.block_n


@gluon.jit
def count_tiles(c: Matrix, CONFIG: gl.constexpr) -> gl.tensor:
    return gl.cdiv(c.rows, CONFIG.block_m) * gl.cdiv(c.columns, CONFIG.block_n)


@gluon.jit
def produce(
    a: Matrix,
    b: Matrix,
    c: Matrix,
    ring: Ring,
    steps: gl.tensor,
    turn: gl.tensor,
    CONFIG: gl.constexpr,
    FENCE: gl.constexpr,
) -> None:
    """Fills every other slot. One flat loop, since what is hoisted from an inner one spills."""
    position = turn
    tile, step = carry(gl.program_id(0), turn, steps)
    m, n = 0, 0
    while tile < count_tiles(c, CONFIG):
        if step < PRODUCERS:
            m, n = tile_origin(tile, c, CONFIG)
        slot = position % CONFIG.stages
        mbarrier.wait(ring.empty.index(slot), (position // CONFIG.stages + 1) % 2)
        copy_block(ring.a.index(slot), a, m, step * CONFIG.block_k)
        copy_block(ring.b.index(slot), b, n, step * CONFIG.block_k)
        if FENCE == "producer":
            async_copy.commit_group()
            async_copy.wait_group(0)
            hopper.fence_async_shared()
            signal(ring.full.index(slot))
        else:
            async_copy.mbarrier_arrive(ring.full.index(slot), increment_count=False)
        position += PRODUCERS
        tile, step = carry(tile, step + PRODUCERS, steps)


@gluon.jit
def carry(tile: gl.tensor, step: gl.tensor, steps: gl.tensor) -> tuple[gl.tensor, gl.tensor]:
    """Steps past the end of a tile belong to this CTA's next ones."""
    for _ in gl.static_range(PRODUCERS):
        is_past = step >= steps
        tile += gl.where(is_past, gl.num_programs(0), 0)
        step -= gl.where(is_past, steps, 0)
    return tile, step


@gluon.jit
def signal(target: gl.shared_memory_descriptor, pred: gl.tensor = True) -> None:
    """One thread arrives for all, so all must have got here."""
    barrier()
    mbarrier.arrive(target, pred=pred)


@gluon.jit
def consume(
    a: Matrix,
    b: Matrix,
    c: Matrix,
    ring: Ring,
    steps: gl.tensor,
    CONFIG: gl.constexpr,
    FENCE: gl.constexpr,
) -> None:
    LAYOUT: gl.constexpr = gl.NVMMADistributedLayout(
        [3, 0], [gl.num_warps(), 1], [16, CONFIG.block_n, 16]
    )
    position = 0
    for tile in range(gl.program_id(0), count_tiles(c, CONFIG), gl.num_programs(0)):
        zeros = gl.full([CONFIG.block_m, CONFIG.block_n], 0, gl.float32, LAYOUT)
        total = hopper.warpgroup_mma_init(zeros)
        for step in range(steps):
            slot = position % CONFIG.stages
            mbarrier.wait(ring.full.index(slot), position // CONFIG.stages % 2)
            if FENCE == "consumer":
                hopper.fence_async_shared()
            left = ring.a.index(slot) if a.k_major else ring.a.index(slot).permute([1, 0])
            right = ring.b.index(slot).permute([1, 0]) if b.k_major else ring.b.index(slot)
            if CONFIG.a_in_registers:
                # One half is loaded while the other is multiplied.
                HALF: gl.constexpr = CONFIG.block_k // 2
                for half in gl.static_range(2):
                    fragment = left.slice(half * HALF, HALF, 1).load(
                        gl.DotOperandLayout(0, LAYOUT, 2)
                    )
                    total = multiply(fragment, right.slice(half * HALF, HALF, 0), total)
            else:
                total = multiply(left, right, total)
            # The previous step's products have finished, so its slot is free.
            signal(ring.empty.index((position + CONFIG.stages - 1) % CONFIG.stages), step > 0)
            position += 1
        product = hopper.warpgroup_mma_wait(0, deps=(total,))
        signal(ring.empty.index((position - 1) % CONFIG.stages))
        m, n = tile_origin(tile, c, CONFIG)
        store_tile(c, m, n, product.to(c.base.dtype.element_ty))


@gluon.jit
def multiply(
    a: gl.base_value, b: gl.shared_memory_descriptor, total: gl.base_value
) -> gl.base_value:
    """Starts one product, and waits for the one before it."""
    total = hopper.warpgroup_mma(a, b, total, is_async=True)
    return hopper.warpgroup_mma_init(hopper.warpgroup_mma_wait(1, deps=(total,)))


@gluon.jit
def allocate_slots(
    matrix: Matrix, BLOCK_MN: gl.constexpr, CONFIG: gl.constexpr
) -> gl.shared_memory_descriptor:
    ROWS: gl.constexpr = BLOCK_MN if matrix.k_major else CONFIG.block_k
    COLUMNS: gl.constexpr = CONFIG.block_k if matrix.k_major else BLOCK_MN
    LAYOUT: gl.constexpr = gl.NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=16, rank=2)
    return gl.allocate_shared_memory(
        matrix.base.dtype.element_ty, [CONFIG.stages, ROWS, COLUMNS], LAYOUT
    )


@gluon.jit
def allocate_barriers(STAGES: gl.constexpr, ARRIVALS: gl.constexpr) -> gl.shared_memory_descriptor:
    barriers = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    for slot in gl.static_range(STAGES):
        mbarrier.init(barriers.index(slot), ARRIVALS)
    return barriers


@gluon.jit
def run_pipeline(
    a: Matrix, b: Matrix, c: Matrix, steps: gl.tensor, CONFIG: gl.constexpr, FENCE: gl.constexpr
) -> None:
    ring = Ring(
        allocate_slots(a, CONFIG.block_m, CONFIG),
        allocate_slots(b, CONFIG.block_n, CONFIG),
        allocate_barriers(CONFIG.stages, 1 if FENCE == "producer" else 32 * PRODUCER_WARPS),
        allocate_barriers(CONFIG.stages, 1),
    )
    gl.warp_specialize(
        [
            (consume, (a, b, c, ring, steps, CONFIG, FENCE)),
            (produce, (a, b, c, ring, steps, gl.to_tensor(0), CONFIG, FENCE)),
            (produce, (a, b, c, ring, steps, gl.to_tensor(1), CONFIG, FENCE)),
        ],
        [PRODUCER_WARPS, PRODUCER_WARPS],
        [PRODUCER_REGISTERS, PRODUCER_REGISTERS],
    )


# No size, stride or address is specialized on, so a new shape does not compile a new kernel.
@gluon.jit(do_not_specialize=range(13))
def gemm_kernel(
    a: gl.tensor, a_stride: gl.tensor, a_rows: gl.tensor, a_columns: gl.tensor,
    b: gl.tensor, b_stride: gl.tensor, b_rows: gl.tensor, b_columns: gl.tensor,
    c: gl.tensor, c_stride: gl.tensor, c_rows: gl.tensor, c_columns: gl.tensor,
    k: gl.tensor,
    A_VECTOR: gl.constexpr, B_VECTOR: gl.constexpr, C_VECTOR: gl.constexpr,
    A_K_MAJOR: gl.constexpr, B_K_MAJOR: gl.constexpr,
    CONFIG: gl.constexpr, FENCE: gl.constexpr,
) -> None:  # fmt: skip
    # Not named first, since an assignment would turn their constants into tensors.
    run_pipeline(
        Matrix(a, a_stride, a_rows, a_columns, A_VECTOR, A_K_MAJOR),
        Matrix(b, b_stride, b_rows, b_columns, B_VECTOR, B_K_MAJOR),
        Matrix(c, c_stride, c_rows, c_columns, C_VECTOR, False),
        gl.cdiv(k, CONFIG.block_k),
        CONFIG,
        FENCE,
    )
