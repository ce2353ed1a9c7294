"""The FP8 GEMM on PyTorch tensors: checks them, picks a config and launches."""

import torch
from torch import Tensor

from fencepost.kernels.fp8.config import BLOCK, SIZE_LIMIT, Config, ceil_div
from fencepost.kernels.fp8.cost_model import choose_config
from fencepost.kernels.fp8.launchers import launch_gemm_a8w8_splitk

BLOCK_SCALE_DTYPES = (torch.float8_e8m0fnu, torch.uint8)


def _check_types(tensors: dict[str, Tensor], out_dtype: torch.dtype) -> None:
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
    for name in ("a", "b"):
        if tensors[name].dtype != torch.float8_e4m3fn:
            raise TypeError(f"{name} must be float8_e4m3fn, not {tensors[name].dtype}")
    scales = tensors["scale_a"].dtype, tensors["scale_b"].dtype
    if set(scales) != {torch.float32} and not set(scales) <= set(BLOCK_SCALE_DTYPES):
        raise TypeError(
            "the scales must both be float8_e8m0fnu or uint8 (blocks), or both float32 "
            f"(per token and channel), not {scales[0]} and {scales[1]}"
        )
    if out_dtype not in (torch.bfloat16, torch.float16):
        raise TypeError(f"out_dtype must be bfloat16 or float16, not {out_dtype}")


def _check_shapes(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor) -> None:
    if a.dim() != 2 or b.dim() != 2 or a.shape[1] != b.shape[1]:
        raise ValueError(f"a must be [M, K] and b [N, K], not {[*a.shape]} and {[*b.shape]}")
    if not b.is_contiguous():
        raise ValueError("b must be contiguous, as preshuffle_weights returns it")
    (m, k), n = a.shape, len(b)
    if scale_a.dtype in BLOCK_SCALE_DTYPES:
        a_shapes, b_shapes = ([[rows, ceil_div(k, BLOCK)]] for rows in (m, ceil_div(n, BLOCK)))
    else:
        a_shapes, b_shapes = [[m], [m, 1]], [[n], [n, 1], [1, n]]
    for name, scale, shapes in (("scale_a", scale_a, a_shapes), ("scale_b", scale_b, b_shapes)):
        if [*scale.shape] not in shapes:
            raise ValueError(f"{name} must be {shapes[0]}, not {[*scale.shape]}")


def _check_device(tensors: dict[str, Tensor]) -> None:
    device = tensors["a"].device
    for name, tensor in tensors.items():
        if not tensor.is_cuda:
            raise ValueError(
                f"{name} is on {tensor.device}; use a GPU tensor, "
                'on a gfx1250 card or inside fencepost.device("gfx1250")'
            )
        if tensor.device != device:
            raise ValueError(f"a is on {device}, but {name} is on {tensor.device}")
    properties = torch.cuda.get_device_properties(device)
    if not properties.gcnArchName.startswith("gfx1250"):
        raise ValueError(f"gemm_fp8 needs a gfx1250 GPU, and this one is {properties.name}")


def _as_rows(matrix: Tensor) -> tuple[Tensor, int]:
    """The matrix and its row stride, after a copy if its rows overlap or have gaps."""
    width = matrix.shape[1]
    if matrix.stride(1) == 1 and width <= matrix.stride(0) < SIZE_LIMIT:
        return matrix, matrix.stride(0)
    return matrix.contiguous(), width


def gemm_fp8(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    *,
    out_dtype: torch.dtype = torch.bfloat16,
) -> Tensor:
    """`a @ b.T` with both scaled, for E4M3 `a` [M, K] and preshuffled `b` [N, K], summed in f32.

    E8M0 scales are [M, K / 128] and [N / 128, K / 128]; float32 scales are [M] and [N].
    """
    tensors = {"a": a, "b": b, "scale_a": scale_a, "scale_b": scale_b}
    _check_types(tensors, out_dtype)
    _check_shapes(a, b, scale_a, scale_b)
    _check_device(tensors)
    (m, k), n = a.shape, len(b)
    if 0 in (m, n, k):
        return a.new_zeros(m, n, dtype=out_dtype)
    cus = torch.cuda.get_device_properties(a.device).multi_processor_count
    config = choose_config(m, n, k, scale_a.dtype in BLOCK_SCALE_DTYPES, cus)
    out = a.new_empty(m, n, dtype=out_dtype)
    launch(a, b, scale_a, scale_b, out, config)
    return out


def launch(
    a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, out: Tensor, config: Config
) -> None:
    """Takes checked tensors and a row-major `out`."""
    (m, k), n = a.shape, len(b)
    block_scales = scale_a.dtype in BLOCK_SCALE_DTYPES
    a, lda = _as_rows(a)
    scale_a, scale_a_stride = _as_rows(scale_a.T) if block_scales else (scale_a.contiguous(), 0)
    workspace = a.new_empty(config.workspace_bytes(m, n)) if config.split_k > 1 else None
    with torch.cuda.device(a.device):
        launch_gemm_a8w8_splitk(
            out, a, b, scale_a, scale_b.contiguous(), m, torch.cuda.current_stream(), n, k,
            scale_a_stride, lda, out.stride(0),
            out_is_f16=out.dtype == torch.float16, is_bsc=block_scales, workspace=workspace,
            **config._asdict(),
        )  # fmt: skip
