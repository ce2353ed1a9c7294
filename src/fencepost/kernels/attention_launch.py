"""Attention's host side: checks the tensors, describes them to TMA and launches the kernel."""

import math
from typing import Any

import torch
from torch import Tensor
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from fencepost.kernels.attention_checks import check_offsets, check_tensors
from fencepost.kernels.attention_pipeline import CTAS
from fencepost.kernels.attention_sm100 import attention_kernel
from fencepost.kernels.attention_tiles import BLOCK_KEYS, HEAD_DIM, TILE_ROWS

TMA_ALIGNMENT = 16
# Which dimension of a block is halved between the two CTAs. An MMA's second operand is split
# along the result's columns: by key for Q K^T, and by feature for P V.
SPLIT_ROWS = [[0, 0, 1, 0]]
SPLIT_FEATURES = [[0, 0, 0, 1]]


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    causal: bool = False,
    softmax_scale: float | None = None,
    return_lse: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """`softmax(q k^T * softmax_scale) v` for fp16 or bf16 `[batch, length, heads, 256]` tensors.

    `k` and `v` may have fewer heads than `q`. A causal mask is aligned to the bottom right.
    The LSE is f32 `[batch, heads, length]`. No gradient is recorded.
    """
    check_tensors(q, k, v, ("batch", "length", "heads"), softmax_scale)
    out, lse = _attend(q, k, v, None, None, causal, softmax_scale)
    return (out, lse) if return_lse else out


def attention_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int | None = None,
    max_seqlen_k: int | None = None,
    *,
    causal: bool = False,
    softmax_scale: float | None = None,
    return_lse: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """`attention` for sequences packed into `[rows, heads, 256]` tensors.

    Sequence i has the rows from `cu_seqlens[i]` up to `cu_seqlens[i + 1]`. The LSE is
    `[heads, rows]`. The longest lengths are not needed, and only keep FlashAttention's signature.
    """
    check_tensors(q, k, v, ("rows", "heads"), softmax_scale)
    check_offsets(cu_seqlens_q, cu_seqlens_k, q)
    offsets = cu_seqlens_q.contiguous(), cu_seqlens_k.contiguous()
    out, lse = _attend(q, k, v, *offsets, causal, softmax_scale)
    return (out, lse) if return_lse else out


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    query_offsets: Tensor | None,
    key_offsets: Tensor | None,
    causal: bool,
    scale: float | None,
) -> tuple[Tensor, Tensor]:
    *outer, rows, heads, _ = q.shape
    out = q.new_empty(q.shape)
    lse = q.new_empty((*outer, heads, rows), dtype=torch.float32)
    batch = len(q) if query_offsets is None else len(query_offsets) - 1
    if 0 in (batch, q.numel(), k.numel()):
        return out.zero_(), lse.fill_(-math.inf)
    scale = HEAD_DIM.value**-0.5 if scale is None else float(scale)
    # The kernel scales after it has masked and taken the maximum, which needs a positive scale.
    if scale <= 0:
        q, scale = (-q, -scale) if scale else (q * 0, 1.0)
    clusters, run = _schedule(q, k, batch, causal)
    with torch.cuda.device(q.device):
        attention_kernel[(clusters,)](
            _describe(q, TILE_ROWS.value, SPLIT_ROWS),
            _describe(k, BLOCK_KEYS.value, SPLIT_ROWS),
            _describe(v, BLOCK_KEYS.value, SPLIT_FEATURES),
            out,
            lse,
            query_offsets,
            rows,
            key_offsets,
            k.shape[-3],
            batch,
            heads,
            heads // k.shape[-2],
            int(bool(causal)),
            run,
            scale * math.log2(math.e),
            num_warps=4,
            num_ctas=CTAS.value,
            enable_fp_fusion=True,  # Triton 3.9 warns if it is left open.
        )
    return out, lse


def _schedule(q: Tensor, k: Tensor, batch: int, causal: bool) -> tuple[int, int]:
    """How many clusters to launch, and how many consecutive tiles each takes at a time."""
    rows, heads, _ = q.shape[-3:]
    whole_tiles = -(-rows // TILE_ROWS.value)
    # For packed sequences this is an upper bound. A cluster that gets no tile leaves at once.
    tiles = heads * (whole_tiles * batch if q.dim() == 4 else whole_tiles + batch - 1)
    sms = torch.cuda.get_device_properties(q.device).multi_processor_count
    clusters = min(tiles, max(sms // CTAS.value, 1))
    # Runs of two even out long and short tiles, but only coarsen the split of equal ones.
    are_uneven = causal and whole_tiles > 1 and k.shape[-3] < 2 * rows
    return clusters, 2 if are_uneven and tiles > clusters else 1


def _describe(tensor: Tensor, block_rows: int, split: list[list[int]]) -> Any:
    """As `[origin, head, row, feature]`. Packed rows are a batch with an origin at every row."""
    *outer_strides, feature_stride = tensor.stride()
    offsets = (tensor.data_ptr(), *(stride * tensor.element_size() for stride in outer_strides))
    if feature_stride != 1 or any(offset % TMA_ALIGNMENT for offset in offsets):
        tensor = tensor.detach().clone(memory_format=torch.contiguous_format)
    order = (0, -2, -3, -1)
    return TensorDescriptor(
        tensor,
        [tensor.shape[dimension] for dimension in order],
        [tensor.stride(dimension) for dimension in order],
        [1, 1, block_rows, HEAD_DIM.value],
        gl.NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=16, rank=4, cga_layout=split),
    )
