"""The GEMM's host side: checks the tensors, describes their layout and launches the kernel."""

import math
from typing import Any, Literal, NamedTuple, get_args

import torch
from torch import Tensor

from fencepost.kernels.gemm_configs import Config, choose_config, count_tiles
from fencepost.kernels.gemm_sm90 import gemm_kernel

Fence = Literal["producer", "consumer"]

# In elements: cp.async copies 4, 8 or 16 bytes.
NARROWEST_COPY = 2
WIDEST_VECTOR = 8
# The kernel holds sizes and strides in 32 bits, and rounds sizes up to whole tiles.
SIZE_LIMIT = 2**31 - 2**10
ROWS_PER_WARP = 16
# What each of 384 threads has at the start, before the roles trade registers.
REGISTERS_AT_LAUNCH = 168


class _Rows(NamedTuple):
    """A matrix whose rows are contiguous."""

    base: Tensor
    stride: int
    rows: int
    columns: int

    @property
    def vector(self) -> int:
        """The elements in the widest access that is always aligned and within one row."""
        return math.gcd(WIDEST_VECTOR, self.base.data_ptr() // 2, self.stride, self.columns)


def _as_rows(matrix: Tensor) -> _Rows | None:
    rows, columns = matrix.shape
    stride = matrix.stride(0) if rows > 1 else 0
    is_contiguous = columns == 1 or matrix.stride(1) == 1
    return _Rows(matrix, stride, rows, columns) if is_contiguous and stride < SIZE_LIMIT else None


def _padded(matrix: Tensor) -> _Rows:
    rows, columns = matrix.shape
    width = columns + -columns % WIDEST_VECTOR
    copy = matrix.new_empty(rows, width)
    copy[:, :columns] = matrix.detach()
    copy[:, columns:] = 0
    return _Rows(copy, width, rows, width)


def _operand(matrix: Tensor) -> tuple[_Rows, bool]:
    """Takes a matrix whose second dimension is K, and says whether the rows run along it."""
    for k_major in (True, False):
        rows = _as_rows(matrix if k_major else matrix.T)
        if rows and rows.vector >= NARROWEST_COPY:
            return rows, k_major
    k_major = matrix.stride(1) <= matrix.stride(0)
    return _padded(matrix if k_major else matrix.T), k_major


def _output(out: Tensor, *inputs: Tensor) -> _Rows | None:
    """None if the kernel cannot write it directly, by rows."""
    rows = _as_rows(out)
    overlaps_itself = rows and rows.rows > 1 and rows.stride < rows.columns
    storages = {each.untyped_storage().data_ptr() for each in inputs}
    return None if overlaps_itself or out.untyped_storage().data_ptr() in storages else rows


def _check(a: Tensor, b: Tensor, out: Tensor | None, fence: str) -> None:
    for name, tensor in {"a": a, "b": b, **({} if out is None else {"out": out})}.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
        if tensor.dtype not in (torch.float16, torch.bfloat16):
            raise TypeError(f"{name} must be float16 or bfloat16, not {tensor.dtype}")
        if tensor.dtype != a.dtype:
            raise TypeError(f"a is {a.dtype}, but {name} is {tensor.dtype}")
        if tensor.dim() != 2 or tensor.layout != torch.strided:
            raise ValueError(f"{name} must be a dense 2-D tensor; its shape is {[*tensor.shape]}")
        if max(tensor.shape) >= SIZE_LIMIT:
            raise ValueError(f"{name} is {[*tensor.shape]}, but sizes must be under {SIZE_LIMIT}")
        if not tensor.is_cuda:
            raise ValueError(
                f"{name} is on {tensor.device}; use a CUDA tensor, "
                'on a Hopper GPU or inside fencepost.device("sm_90a")'
            )
        if tensor.device != a.device:
            raise ValueError(f"a is on {a.device}, but {name} is on {tensor.device}")
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"cannot multiply {[*a.shape]} by {[*b.shape]}")
    if out is not None and out.shape != (a.shape[0], b.shape[1]):
        raise ValueError(f"out is {[*out.shape]}, but the product is {[a.shape[0], b.shape[1]]}")
    if fence not in get_args(Fence):
        raise ValueError(f'fence must be "producer" or "consumer", not {fence!r}')
    major, minor = torch.cuda.get_device_capability(a.device)
    if major != 9:
        raise ValueError(f"gemm needs a Hopper GPU (sm_90a), and this one is sm_{major}{minor}")


def gemm(a: Tensor, b: Tensor, *, out: Tensor | None = None, fence: Fence = "producer") -> Tensor:
    """`a @ b` for fp16 or bf16 matrices of any shape and layout, accumulated in f32.

    `fence` says which side orders cp.async's writes before wgmma's reads. No gradient is recorded.
    """
    _check(a, b, out, fence)
    if out is None:
        out = a.new_empty(a.shape[0], b.shape[1])
    # So that a backward pass which saved the old contents fails, as after any in-place write.
    torch.autograd.graph.increment_version(out)
    if a.numel() == 0 or b.numel() == 0:
        out.detach().zero_()
    elif _output(out, a, b):
        launch(a, b, out, fence)
    elif _output(out.T, a, b):
        launch(b.T, a.T, out.T, fence)
    else:
        out.detach().copy_(gemm(a, b, fence=fence))
    return out


def launch(
    a: Tensor, b: Tensor, out: Tensor, fence: Fence, config: Config | None = None, **options: object
) -> Any:
    """Takes checked tensors, a row-major `out` and Triton's options. Returns the kernel."""
    c = _as_rows(out)
    assert c is not None
    a_rows, a_k_major = _operand(a)
    b_rows, b_k_major = _operand(b.T)
    sms = torch.cuda.get_device_properties(a.device).multi_processor_count
    config = config or choose_config(c.rows, c.columns, sms)
    with torch.cuda.device(a.device):
        return gemm_kernel[(min(count_tiles(config, c.rows, c.columns), sms),)](
            *a_rows,
            *b_rows,
            *c,
            a.shape[1],
            a_rows.vector,
            b_rows.vector,
            c.vector,
            a_k_major,
            b_k_major,
            config,
            fence,
            num_warps=config.block_m // ROWS_PER_WARP,
            maxnreg=REGISTERS_AT_LAUNCH,
            enable_fp_fusion=False,  # Nothing to fuse, and Triton 3.9 warns if it is left open.
            **options,
        )
