"""Kinds of work that the executor was not tuned for. The command line is that of workloads.py."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from benchmarks import workloads
from benchmarks.workloads import DEVICE, randn


@triton.jit
def specialized_matmul(A, B, C, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    columns = tl.cdiv(N, BN)
    tiles = tl.cdiv(M, BM) * columns
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), warp_specialize=True):
        m, n = tile // columns * BM, tile % columns * BN
        total = tl.zeros((BM, BN), tl.float32)
        for k in range(0, K, BK):
            total = tl.dot(A.load([m, k]), B.load([n, k]).T, total)
        C.store([m, n], total.to(tl.float16))


def persistent_gemm(large):
    size, ctas = (1024 if large else 256), 4
    a, b, c = (randn(size, size) for _ in range(3))
    blocks = (a, [64, 64]), (b, [128, 64]), (c, [64, 128])  # Triton 3.9 fails on 128 rows
    maps = [TensorDescriptor.from_tensor(*each) for each in blocks]

    def launch():
        specialized_matmul[(ctas,)](*maps, size, size, size, 64, 128, 64, num_stages=3)

    return launch, c, a.float() @ b.float().T


@triton.jit
def sort_kernel(X, Y, N: tl.constexpr):
    places = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(Y + places, tl.sort(tl.load(X + places)))


def sort(large):
    rows, n = (32 if large else 1), 128
    x, y = randn(rows, n, dtype=torch.float32), randn(rows, n, dtype=torch.float32)
    return lambda: sort_kernel[(rows,)](x, y, n), y, x.sort(1).values


@triton.jit
def histogram_kernel(X, Counts, BLOCK: tl.constexpr):
    values = tl.load(X + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
    tl.atomic_add(Counts + values, 1)


def histogram(large):
    size, bins = (1 << 20 if large else 1 << 11), 256
    x = torch.randint(bins, (size,), dtype=torch.int32).to(DEVICE)
    counts = torch.zeros(bins, dtype=torch.int32, device=DEVICE)
    return (
        lambda: histogram_kernel[(size // 1024,)](x, counts, 1024),
        counts,
        x.bincount(minlength=bins),
    )


@triton.jit
def add_kernel(X, N: tl.constexpr):
    places = X + tl.arange(0, N)
    tl.store(places, tl.load(places) + 1)


def tiny_launches(large):
    launches, x = (1000 if large else 1), torch.zeros(128, device=DEVICE)

    def launch():
        for _ in range(launches):
            add_kernel[(1,)](x, 128)

    return launch, x, torch.full_like(x, launches)


if __name__ == "__main__":
    workloads.main({f.__name__: f for f in (persistent_gemm, sort, histogram, tiny_launches)})
