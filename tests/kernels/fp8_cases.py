"""Operands for the FP8 GEMM and its f64 reference, made without the product's helpers."""

from typing import NamedTuple

import pytest
import torch

from fencepost.kernels import launch_gemm_a8w8, launch_gemm_a8w8_splitk

UNTOUCHED = 77.0

both_scales = pytest.mark.parametrize("block_scales", [True, False], ids=["block", "row"])


def clustered(config, cluster_m=2, cluster_n=2, split_k=1):
    return config._replace(cluster_m=cluster_m, cluster_n=cluster_n, split_k=split_k)


def name(value):
    return "-".join(map(str, value)) if isinstance(value, tuple) else None


def expand(scales, height, shape):
    """One f64 factor for each element."""
    if scales.dtype == torch.float32:
        return scales.double()[:, None]
    factors = 2 ** (scales.view(torch.uint8).double() - 127)
    return factors.repeat_interleave(height, 0).repeat_interleave(128, 1)[: shape[0]]


def shuffled_positions(n, k):
    row, column = torch.arange(n)[:, None], torch.arange(k)
    return row // 16 * 16 * k + column // 16 * 256 + row % 16 * 16 + column % 16


class Case(NamedTuple):
    a: torch.Tensor
    b: torch.Tensor
    scale_a: torch.Tensor
    scale_b: torch.Tensor
    exact: torch.Tensor
    magnitude: torch.Tensor
    """The sum of the products' magnitudes, which bounds the error of summing in f32."""

    def check(self, out):
        rounding = torch.finfo(out.dtype).eps / 2
        allowed = rounding * self.exact.abs() + 2**-21 * self.magnitude
        assert out.shape == self.exact.shape
        assert ((out.cpu().double() - self.exact).abs() <= allowed).all()


def make_case(m, n, k, block_scales):
    """Each buffer ends where its data does, so the executor reports any access past it."""
    torch.manual_seed(0)
    a, b = (torch.randn(rows, k).to(torch.float8_e4m3fn) for rows in (m, n))
    if block_scales:
        scale_a = torch.randint(124, 130, (k // 128, m), dtype=torch.uint8).T
        scale_b = torch.randint(124, 130, (-(-n // 128), k // 128), dtype=torch.uint8)
    else:
        scale_a, scale_b = torch.rand(m) + 0.5, torch.rand(n) + 0.5
    x, w = a.double() * expand(scale_a, 1, a.shape), b.double() * expand(scale_b, 128, b.shape)
    shuffled = torch.empty(n * k, dtype=torch.uint8)
    shuffled[shuffled_positions(n, k)] = b.view(torch.uint8)
    operands = (a, shuffled.view(b.dtype).view(n, k), scale_a, scale_b)
    return Case(*(each.cuda() for each in operands), x @ w.T, x.abs() @ w.abs().T)


def multiply(case, config, dtype=torch.bfloat16):
    """Through the launchers, into the middle of a larger matrix whose frame must not change."""
    (m, k), n = case.a.shape, len(case.b)
    frame = torch.full((m + 2, n + 3), UNTOUCHED, dtype=dtype, device="cuda")
    out = frame[1:-1, 1:-2]
    is_bsc = case.scale_a.dtype != torch.float32
    arguments = (out, *case[:4], m, None, n, k, m, k, n + 3, *config[:5])
    arguments += (dtype == torch.float16, *config[5:8], is_bsc)
    if config.split_k == 1:
        launch_gemm_a8w8(*arguments)
    else:
        workspace = torch.full((config.workspace_bytes(m, n) // 4,), torch.nan, device="cuda")
        launch_gemm_a8w8_splitk(*arguments, config.split_k, workspace)
    result = out.clone()
    out.fill_(UNTOUCHED)
    assert (frame == UNTOUCHED).all()
    return result
