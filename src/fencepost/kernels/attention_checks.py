"""What attention accepts, and what it says about anything else."""

import math

import torch
import triton
from torch import Tensor

from fencepost.kernels.attention_tiles import HEAD_DIM, TILE_ROWS

CAPABILITIES = ((10, 0), (10, 3))
OLDEST_TRITON = (3, 9)
# The kernel counts rows, tiles and the elements of one tile in 32 bits.
ROW_LIMIT = 2**31 - 2**16
HEAD_LIMIT = 2**31 // (TILE_ROWS.value * HEAD_DIM.value)


def check_tensors(
    q: Tensor, k: Tensor, v: Tensor, dimensions: tuple[str, ...], scale: float | None
) -> None:
    """`dimensions` names all but the last."""
    for name, tensor in {"q": q, "k": k, "v": v}.items():
        _check_on_gpu(name, tensor, q, (torch.float16, torch.bfloat16))
        if tensor.dtype != q.dtype:
            raise TypeError(f"q is {q.dtype}, but {name} is {tensor.dtype}")
        if tensor.dim() != len(dimensions) + 1 or tensor.shape[-1] != HEAD_DIM.value:
            wanted = f"[{', '.join(dimensions)}, {HEAD_DIM.value}]"
            raise ValueError(f"{name} must have the shape {wanted}, not {[*tensor.shape]}")
        if tensor.shape[-3] >= ROW_LIMIT or tensor.shape[-2] >= HEAD_LIMIT:
            raise ValueError(
                f"{name} is {[*tensor.shape]}, but must have under {ROW_LIMIT} rows "
                f"and under {HEAD_LIMIT} heads"
            )
    if k.shape != v.shape:
        raise ValueError(f"k is {[*k.shape]}, but v is {[*v.shape]}")
    if q.shape[:-3] != k.shape[:-3]:
        raise ValueError(f"q has a batch of {len(q)}, but k and v have one of {len(k)}")
    if k.shape[-2] == 0 or q.shape[-2] % k.shape[-2]:
        raise ValueError(f"q's {q.shape[-2]} heads must be a multiple of k's {k.shape[-2]}")
    if scale is not None and not math.isfinite(scale):
        raise ValueError(f"softmax_scale must be finite, not {scale}")
    if reason := why_unavailable(q.device):
        raise ValueError(reason)


def why_unavailable(device: torch.device | None = None) -> str | None:
    major, minor = capability = torch.cuda.get_device_capability(device)
    if capability not in CAPABILITIES:
        return f"attention needs a Blackwell GPU, sm_100a or sm_103a, and this is sm_{major}{minor}"
    if tuple(map(int, triton.__version__.split(".")[:2])) < OLDEST_TRITON:
        return "attention needs Triton {}.{}, and this is {}".format(
            *OLDEST_TRITON, triton.__version__
        )
    return None


def check_offsets(query_offsets: Tensor, key_offsets: Tensor, q: Tensor) -> None:
    """Their values are not read, since that would wait for the GPU."""
    for name, offsets in {"cu_seqlens_q": query_offsets, "cu_seqlens_k": key_offsets}.items():
        _check_on_gpu(name, offsets, q, (torch.int32,))
        if offsets.dim() != 1 or len(offsets) == 0:
            raise ValueError(f"{name} must have the shape [batch + 1], not {[*offsets.shape]}")
    if len(query_offsets) != len(key_offsets):
        raise ValueError(
            f"cu_seqlens_q has {len(query_offsets)} entries, "
            f"but cu_seqlens_k has {len(key_offsets)}"
        )


def _check_on_gpu(name: str, tensor: Tensor, q: Tensor, dtypes: tuple[torch.dtype, ...]) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
    if tensor.dtype not in dtypes:
        raise TypeError(f"{name} must be {' or '.join(map(str, dtypes))}, not {tensor.dtype}")
    if not tensor.is_cuda:
        raise ValueError(
            f"{name} is on {tensor.device}; use a CUDA tensor, "
            'on a Blackwell GPU or inside fencepost.device("sm_100a")'
        )
    if tensor.device != q.device:
        raise ValueError(f"q is on {q.device}, but {name} is on {tensor.device}")
