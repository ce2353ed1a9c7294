"""A warp-specialized Gluon matmul for sm_100a, with `cta_group::2` MMAs and multicast loads.

A cluster has two pairs of CTAs. Each pair shares its MMAs, and both get B from the same copies.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from benchmarks.workloads import main, randn

CTAS = 4
BM, BN, BK, STAGES = map(gl.constexpr, (512, 256, 64, 4))
# For each bit of a CTA's rank, how far it moves the CTA's part of a block.
SPLIT_ROWS = gl.constexpr(((1, 0), (2, 0)))
SPLIT_COLUMNS_IN_PAIR = ((0, 1), (0, 0))


@gluon.jit
def load(a, b, a_slots, b_slots, full, empty, steps):
    for step in range(steps + STAGES):
        # The last turn only waits, so that no release reaches a CTA that has exited.
        slot = step % STAGES
        mbarrier.wait(empty.index(slot), (step // STAGES + 1) % 2)
        if step < steps:
            m, n, k = gl.program_id(0) * BM, gl.program_id(1) * BN, step * BK
            mbarrier.expect(full.index(slot), a.nbytes_per_cta + b.nbytes_per_cta)
            tma.async_load(a, [m, k], full.index(slot), a_slots.index(slot))
            tma.async_load(b, [k, n], full.index(slot), b_slots.index(slot), multicast=True)


@gluon.jit
def multiply(a_slots, b_slots, total, full, empty, done, steps):
    for step in range(steps):
        slot = step % STAGES
        mbarrier.wait(full.index(slot), step // STAGES % 2)
        a, b, release = a_slots.index(slot), b_slots.index(slot), [empty.index(slot)]
        blackwell.tcgen05_mma(a, b, total, use_acc=step > 0, multicast=True, mbarriers=release)
    blackwell.tcgen05_commit(done.index(0))


@gluon.jit
def store(c, total, done):
    mbarrier.wait(done.index(0), 0)
    tile = gl.allocate_shared_memory(c.dtype, [BM, BN], c.layout, total.load().to(c.dtype))
    blackwell.fence_async_shared()
    tma.async_store(c, [gl.program_id(0) * BM, gl.program_id(1) * BN], tile)
    tma.store_wait(0)


@gluon.jit
def barriers(COUNT: gl.constexpr, ARRIVALS: gl.constexpr, PER_PAIR: gl.constexpr = False):
    allocated = mbarrier.allocate_mbarrier(COUNT, two_ctas=PER_PAIR)
    for index in gl.static_range(COUNT):
        mbarrier.init(allocated.index(index), ARRIVALS)
    return allocated


@gluon.jit
def two_cta_matmul_kernel(a, b, c):
    a_slots = gl.allocate_shared_memory(a.dtype, [STAGES, BM, BK], a.layout)
    b_slots = gl.allocate_shared_memory(b.dtype, [STAGES, BK, BN], b.layout)
    LAYOUT: gl.constexpr = blackwell.TensorMemoryLayout((128, BN), 1, SPLIT_ROWS, two_ctas=True)
    total = blackwell.allocate_tensor_memory(gl.float32, [BM, BN], LAYOUT)
    # A slot is free once the MMAs of both pairs have read it.
    full, empty, done = barriers(STAGES, 1, PER_PAIR=True), barriers(STAGES, 2), barriers(1, 1)
    steps = gl.cdiv(a.shape[1], BK)
    gl.warp_specialize(
        [
            (store, (c, total, done)),
            (multiply, (a_slots, b_slots, total, full, empty, done, steps)),
            (load, (a, b, a_slots, b_slots, full, empty, steps)),
        ],
        [1, 1],
        [40, 40],
    )


def describe(tensor, rows, columns, split):
    layout = gl.NVMMASharedLayout(128, 16, cga_layout=[*map(list, split)])
    return TensorDescriptor.from_tensor(tensor, [rows.value, columns.value], layout)


def two_cta_matmul(large):
    m, n, k = (512, 256, 4096) if large else (608, 208, 592)
    a, b, c = randn(m, k), randn(k, n), randn(m, n)
    maps = (
        describe(a, BM, BK, SPLIT_ROWS.value),
        describe(b, BK, BN, SPLIT_COLUMNS_IN_PAIR),
        describe(c, BM, BN, SPLIT_ROWS.value),
    )
    grid = -(-m // BM.value), -(-n // BN.value)
    return lambda: two_cta_matmul_kernel[grid](*maps, num_ctas=CTAS), c, a.float() @ b.float()


if __name__ == "__main__":
    main({"two_cta_matmul": two_cta_matmul})
