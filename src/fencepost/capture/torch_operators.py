"""Operators that libraries use around their kernels, and that PyTorch has differently on a CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm")


def _product_as(
    product: Callable[..., Tensor], *arguments: Any, out: Tensor | None = None, **scales: float
) -> Tensor:
    """A product with `out_dtype`, which is the last argument. It is summed in float32 or more."""
    *matrices, dtype = arguments
    wide = torch.promote_types(dtype, torch.float32)
    result = product(*(matrix.to(wide) for matrix in matrices), **scales).to(dtype)
    return result if out is None else out.resize_as_(result).copy_(result)


def layer_norm(input: Tensor, normalized_shape: Any, **options: Any) -> Tensor:
    """The CPU sums a 16-bit weight's gradient in 16 bits, too coarsely to serve as a reference."""
    wide = torch.promote_types(input.dtype, torch.float32)
    options = {name: x.to(wide) if isinstance(x, Tensor) else x for name, x in options.items()}
    return torch.layer_norm(input.to(wide), normalized_shape, **options).to(input.dtype)


@contextmanager
def cuda_only_operators() -> Iterator[None]:
    with torch.library._scoped_library("aten", "IMPL") as library:
        for name in _PRODUCTS:
            for operator in (f"aten::{name}.dtype", f"aten::{name}.dtype_out"):
                # An enclosing simulation has registered it already.
                if not torch._C._dispatch_has_kernel_for_dispatch_key(operator, "CPU"):
                    library.impl(operator, partial(_product_as, getattr(torch, name)), "CPU")
        yield
