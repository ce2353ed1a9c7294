"""Tensor-core kernels that Fencepost has checked. Each loads its compiler on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fencepost.kernels.attention_launch import attention as attention
    from fencepost.kernels.attention_launch import attention_varlen as attention_varlen
    from fencepost.kernels.fp8.gemm import gemm_fp8 as gemm_fp8
    from fencepost.kernels.fp8.launchers import launch_gemm_a8w8 as launch_gemm_a8w8
    from fencepost.kernels.fp8.launchers import launch_gemm_a8w8_splitk as launch_gemm_a8w8_splitk
    from fencepost.kernels.fp8.quantize import preshuffle_weights as preshuffle_weights
    from fencepost.kernels.fp8.quantize import quantize_activations as quantize_activations
    from fencepost.kernels.fp8.quantize import quantize_weights as quantize_weights
    from fencepost.kernels.fp8.selectors import (
        select_gemm_a8w8_decode_config as select_gemm_a8w8_decode_config,
    )
    from fencepost.kernels.fp8.selectors import (
        select_gemm_a8w8_prefill_config as select_gemm_a8w8_prefill_config,
    )
    from fencepost.kernels.gemm_launch import gemm as gemm

_MODULES = {
    "attention": "attention_launch",
    "attention_varlen": "attention_launch",
    "gemm": "gemm_launch",
    "gemm_fp8": "fp8.gemm",
    "launch_gemm_a8w8": "fp8.launchers",
    "launch_gemm_a8w8_splitk": "fp8.launchers",
    "preshuffle_weights": "fp8.quantize",
    "quantize_activations": "fp8.quantize",
    "quantize_weights": "fp8.quantize",
    "select_gemm_a8w8_decode_config": "fp8.selectors",
    "select_gemm_a8w8_prefill_config": "fp8.selectors",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
