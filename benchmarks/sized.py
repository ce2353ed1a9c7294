"""One launch of a chosen size. Prints `name seconds`, after a first launch that compiles it.

sized.py matmul M N K | gemm SIZE | attention LENGTH | gemm_fp8 SIZE
"""

import sys
import time

from benchmarks.workloads import matmul_kernel, randn
from fencepost import kernels


def matmul(m, n, k):
    a, b, c = randn(m, k), randn(k, n), randn(m, n)
    grid = m // 128, n // 128
    return lambda: matmul_kernel[grid](a, b, c, m, n, k, 128, 128, 64, num_warps=4, num_stages=3)


def gemm(size):
    a, b = randn(size, size), randn(size, size)
    return lambda: kernels.gemm(a, b)


def attention(length):
    q, k, v = (randn(1, length, 2, 256) for _ in range(3))
    return lambda: kernels.attention(q, k, v)


def gemm_fp8(size):
    a, scale_a = kernels.quantize_activations(randn(size, size))
    b, scale_b = kernels.quantize_weights(randn(size, size))
    return lambda: kernels.gemm_fp8(a, b, scale_a, scale_b)


WORK = {work.__name__: work for work in (matmul, gemm, attention, gemm_fp8)}
# Sizes that compile to the same kernel as any other.
WARM_UP = {"matmul": (128, 128, 256)}

if __name__ == "__main__":
    name, *words = sys.argv[1:]
    sizes = tuple(map(int, words))
    WORK[name](*WARM_UP.get(name, sizes))()
    launch, start = WORK[name](*sizes), time.perf_counter()
    launch()
    print(name, f"{time.perf_counter() - start:.4f}")
