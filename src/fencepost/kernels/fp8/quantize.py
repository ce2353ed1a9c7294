"""Makes the FP8 GEMM's operands from floating-point tensors, on any device."""

from typing import Literal, get_args

import torch
from torch import Tensor

from fencepost.kernels.fp8.config import BLOCK, FRAGMENT

Scales = Literal["block", "row"]

E4M3 = torch.float8_e4m3fn
E4M3_MAX = torch.finfo(E4M3).max
E8M0_BIAS = 127
E8M0_NAN = 255
SMALLEST_SCALE = torch.finfo(torch.float32).tiny


def _check_matrix(matrix: Tensor, row_unit: int, column_unit: int) -> None:
    if matrix.dim() != 2:
        raise ValueError(f"expected a matrix, not a tensor of shape {[*matrix.shape]}")
    for name, size, unit in zip(
        ("rows", "columns"), matrix.shape, (row_unit, column_unit), strict=True
    ):
        if size % unit:
            raise ValueError(f"the number of {name} must be a multiple of {unit}, not {size}")


def _by_rows(matrix: Tensor) -> tuple[Tensor, Tensor]:
    scales = (matrix.abs().amax(1) / E4M3_MAX).clamp(min=SMALLEST_SCALE)
    return (matrix / scales[:, None]).to(E4M3), scales


def _by_blocks(matrix: Tensor, height: int) -> tuple[Tensor, Tensor]:
    rows, columns = matrix.shape
    padded = torch.nn.functional.pad(matrix, (0, 0, 0, -rows % height))
    blocks = padded.reshape(len(padded) // height, height, columns // BLOCK, BLOCK)
    least = (blocks.abs().amax((1, 3), keepdim=True) / E4M3_MAX).clamp(min=SMALLEST_SCALE)
    # Rounded up to a power of two, so that no value overflows.
    mantissa, exponent = torch.frexp(least)
    exponent -= (mantissa == 0.5).int()
    values = torch.ldexp(blocks, -exponent).reshape(padded.shape)[:rows].to(E4M3)
    scales = torch.where(least.isfinite(), exponent + E8M0_BIAS, E8M0_NAN)[:, 0, :, 0]
    return values, scales.to(torch.uint8).view(torch.float8_e8m0fnu)


def _quantize(matrix: Tensor, scales: Scales, block_height: int) -> tuple[Tensor, Tensor]:
    if scales not in get_args(Scales):
        raise ValueError(f'scales must be "block" or "row", not {scales!r}')
    _check_matrix(matrix, 1, BLOCK)
    matrix = matrix.detach().float().contiguous()
    return _by_blocks(matrix, block_height) if scales == "block" else _by_rows(matrix)


def quantize_activations(x: Tensor, scales: Scales = "block") -> tuple[Tensor, Tensor]:
    """`a` and `scale_a` for `x` [M, K]: a scale for each 128 values of a row, or for each row."""
    values, factors = _quantize(x, scales, block_height=1)
    # The kernel reads block scales column by column.
    return values, factors.t().contiguous().t()


def quantize_weights(w: Tensor, scales: Scales = "block") -> tuple[Tensor, Tensor]:
    """`b`, preshuffled, and `scale_b` for `w` [N, K]: a scale for each 128 x 128 block, or row."""
    values, factors = _quantize(w, scales, block_height=BLOCK)
    return preshuffle_weights(values), factors


def preshuffle_weights(b: Tensor) -> Tensor:
    """Reorders quantized weights [N, K] so that each 16 x 16 square is contiguous."""
    if b.element_size() != 1:
        raise TypeError(f"the weights must already be quantized to one byte, not {b.dtype}")
    _check_matrix(b, FRAGMENT, FRAGMENT)
    n, k = b.shape
    squares = b.reshape(n // FRAGMENT, FRAGMENT, k // FRAGMENT, FRAGMENT).transpose(1, 2)
    return squares.contiguous().view(n, k)
