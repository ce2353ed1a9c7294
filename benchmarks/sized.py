"""One launch of a chosen size. Prints `name seconds`, after a first launch that compiles it.

sized.py matmul M N K | softmax ROWS | gemm | attention | pair_gemm | fp8_gemm
"""

import sys
import time

import torch

from benchmarks.workloads import DEVICE, matmul_kernel, randn, softmax_kernel
from fencepost import kernels


def matmul(m, n, k):
    a, b, c = randn(m, k), randn(k, n), randn(m, n)
    grid = m // 128, n // 128
    return lambda: matmul_kernel[grid](a, b, c, m, n, k, 128, 128, 64, num_warps=4, num_stages=3)


def softmax(rows):
    x = torch.randn(rows, 1000, device=DEVICE)
    y = torch.empty_like(x)
    return lambda: softmax_kernel[(rows,)](x, y, 1000, 1024)


def gemm(size):
    a, b = randn(size, size), randn(size, size)
    return lambda: kernels.gemm(a, b)


def attention(length):
    q, k, v = (randn(1, length, 2, 256) for _ in range(3))
    return lambda: kernels.attention(q, k, v)


WORK = {work.__name__: work for work in (matmul, softmax, gemm, attention)}
# Sizes that compile to the same kernel as any other.
WARM_UP = {"matmul": (128, 128, 256), "softmax": (16,)}

if __name__ == "__main__":
    name, *words = sys.argv[1:]
    sizes = tuple(map(int, words))
    WORK[name](*WARM_UP.get(name, sizes))()
    launch, start = WORK[name](*sizes), time.perf_counter()
    launch()
    print(name, f"{time.perf_counter() - start:.4f}")
