"""The ways to multiply two matrices that `gpu_gemm.py` times."""

import re
from functools import partial
from pathlib import Path

import torch
import triton
import triton.language as tl

from fencepost.kernels.gemm_launch import launch

# Rows, columns and warps.
DOT_TILES = ((128, 256, 8), (128, 128, 4), (64, 64, 4))


@triton.jit
def dot_kernel(
    A,
    B,
    C,
    M,
    N,
    K,
    B_K_MAJOR: tl.constexpr,
    VECTOR: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
):
    # N and K come in vectors, or Triton would take any size but a multiple of 16 to be odd.
    N *= VECTOR
    K *= VECTOR
    row, column = tl.swizzle2d(
        tl.program_id(1), tl.program_id(0), tl.num_programs(1), tl.num_programs(0), 8
    )
    rm = row * BM + tl.arange(0, BM)[:, None]
    rn = column * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, 64):
        rk = k + tl.arange(0, 64)
        b_offsets = rk[:, None] + rn * K if B_K_MAJOR else rk[:, None] * N + rn
        a = tl.load(A + rm * K + rk[None, :], (rm < M) & (rk[None, :] < K), other=0.0)
        b = tl.load(B + b_offsets, (rk[:, None] < K) & (rn < N), other=0.0)
        total = tl.dot(a, b, total)
    tl.store(C + rm * N + rn, total, (rm < M) & (rn < N))


def triton_dot(a, b, out, vector, block_m, block_n, warps):
    (m, k), n = a.shape, b.shape[1]
    grid = triton.cdiv(n, block_n), triton.cdiv(m, block_m)
    sizes = m, n // vector, k // vector
    dot_kernel[grid](a, b, out, *sizes, b.stride(0) == 1, vector, block_m, block_n, num_warps=warps)


def without_fence(kernel, folder):
    """The launch option that runs a compiled kernel with the proxy fences deleted from its PTX."""
    ptx, fences = re.subn(r"fence\.proxy\.async[\w.:]*;", "", kernel.asm["ptx"])
    assert fences > 0
    path = Path(folder, f"{kernel.hash}.ptx")
    path.write_text(ptx)
    return {"ir_override": str(path)}


def contenders(a, b, out, vector, folder):
    """Names, each with the functions that put `a @ b` in `out`. The fastest of them counts."""
    ours = partial(launch, a, b, out)
    return {
        "cuBLAS": [partial(torch.matmul, a, b, out=out)],
        "tl.dot": [partial(triton_dot, a, b, out, vector, *tile) for tile in DOT_TILES],
        "producer": [partial(ours, "producer")],
        "consumer": [partial(ours, "consumer")],
        "no fence": [partial(ours, "consumer", **without_fence(ours("consumer"), folder))],
    }
