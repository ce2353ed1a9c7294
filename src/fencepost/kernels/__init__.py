"""Tensor-core kernels that Fencepost has checked. Each loads PyTorch and Triton on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fencepost.kernels.attention_launch import attention as attention
    from fencepost.kernels.attention_launch import attention_varlen as attention_varlen
    from fencepost.kernels.gemm_launch import gemm as gemm

_MODULES = {
    "attention": "attention_launch",
    "attention_varlen": "attention_launch",
    "gemm": "gemm_launch",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
