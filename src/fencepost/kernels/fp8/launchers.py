"""The FP8 GEMM on raw memory, with the caller's own config."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import flydsl.compiler as flyc
import flydsl.expr as fx
import torch
from flydsl.compiler.backends import get_backend

from fencepost.kernels.fp8.config import SIZE_LIMIT, Config, Layout, check_config, check_fit
from fencepost.kernels.fp8.kernel import build

Buffer: TypeAlias = Any
"""A tensor, an address, or a pointer from `flydsl.compiler.from_c_void_p`."""
Stream: TypeAlias = Any
"""PyTorch's or FlyDSL's, or None for the default stream."""

WORKSPACE_ALIGNMENT = 16


def _address(buffer: Buffer) -> int:
    if isinstance(buffer, torch.Tensor):
        return buffer.data_ptr()
    return buffer if isinstance(buffer, int) else buffer.pointer.value or 0


@cache
def _compiled(layout: Layout, out_is_f16: bool, device: tuple[int, str]) -> Callable[..., None]:
    """A handle skips FlyDSL's tracing on every call. It holds code loaded on one device."""
    arch = get_backend().target.arch
    if not arch.startswith("gfx1250"):
        raise ValueError(f"the FP8 GEMM needs gfx1250, and FlyDSL is compiling for {arch}")
    # Given null pointers, FlyDSL compiles and launches nothing.
    placeholders = [*[flyc.from_c_void_p(fx.Uint8, None)] * 6, *[1] * 8, fx.Stream(None)]
    handle: Callable[..., None] = flyc.compile(build(layout, out_is_f16), *placeholders)
    return handle


def _current_device() -> tuple[int, str]:
    """The UUID tells a simulated GPU from the real one with its index."""
    index = torch.cuda.current_device()
    return index, str(torch.cuda.get_device_properties(index).uuid)


def _check_stride(name: str, stride: int, least: int) -> None:
    if not least <= stride < SIZE_LIMIT:
        raise ValueError(f"{name} must be from {least} to {SIZE_LIMIT - 1}, not {stride}")


def _check_workspace(workspace: Buffer, size: int) -> None:
    address = 0 if workspace is None else _address(workspace)
    is_short = isinstance(workspace, torch.Tensor) and workspace.nbytes < size
    if not address or address % WORKSPACE_ALIGNMENT or is_short:
        raise ValueError(
            f"this split needs a workspace of {size} bytes, aligned to {WORKSPACE_ALIGNMENT}"
        )


def launch_gemm_a8w8_splitk(
    C: Buffer, A: Buffer, B: Buffer, scale_a: Buffer, scale_b: Buffer,
    M: int, stream: Stream, N: int, K: int, stride_ascale_k: int, lda: int, ldc: int,
    tile_m: int, tile_n: int, tile_k: int, m_warp: int, n_warp: int, out_is_f16: int,
    num_buffers: int, cluster_m: int, cluster_n: int, is_bsc: bool,
    split_k: int, workspace: Buffer,
) -> None:  # fmt: skip
    """`launch_gemm_a8w8` with K cut into `split_k` slices, which the same launch adds up.

    The workspace has `Config.workspace_bytes(M, N)` bytes of any content. Launches that may
    overlap need one each.
    """
    config = Config(
        tile_m, tile_n, tile_k, m_warp, n_warp, num_buffers, cluster_m, cluster_n, split_k
    )
    check_config(config, is_bsc)
    check_fit(config, M, N, K)
    _check_stride("lda", lda, K)
    _check_stride("ldc", ldc, N)
    if is_bsc:
        _check_stride("stride_ascale_k", stride_ascale_k, M)
    if split_k > 1:
        _check_workspace(workspace, config.workspace_bytes(M, N))
    buffers = (C, A, B, scale_a, scale_b, workspace if split_k > 1 else 0)
    launch = _compiled(Layout(config, bool(is_bsc)), bool(out_is_f16), _current_device())
    launch(
        *map(_address, buffers), M, N, K, stride_ascale_k, lda, ldc, *config.grid(M, N)[:2], stream
    )


def launch_gemm_a8w8(
    C: Buffer, A: Buffer, B: Buffer, scale_a: Buffer, scale_b: Buffer,
    M: int, stream: Stream, N: int, K: int, stride_ascale_k: int, lda: int, ldc: int,
    tile_m: int, tile_n: int, tile_k: int, m_warp: int, n_warp: int, out_is_f16: int,
    num_buffers: int, cluster_m: int, cluster_n: int, is_bsc: bool,
) -> None:  # fmt: skip
    """C = A x B^T for E4M3 operands, B preshuffled. `is_bsc` says that the scales are E8M0 blocks
    and not f32 per token and channel. docs/gemm-fp8.md gives the layouts."""
    launch_gemm_a8w8_splitk(
        C, A, B, scale_a, scale_b, M, stream, N, K, stride_ascale_k, lda, ldc,
        tile_m, tile_n, tile_k, m_warp, n_warp, out_is_f16,
        num_buffers, cluster_m, cluster_n, is_bsc, split_k=1, workspace=None,
    )  # fmt: skip
