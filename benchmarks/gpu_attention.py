"""TFLOP/s of `fencepost.kernels.attention` on a Blackwell GPU, beside PyTorch's fused attention.

The tensors are bf16, with head dimension 256. The batch is as large as `--tokens` allows.
"""

import argparse
import itertools
from contextlib import suppress
from importlib.util import find_spec
from statistics import geometric_mean

LENGTHS = (1024, 2048, 4096, 8192, 16384)
HEAD_DIM = 256


def reason_to_skip():
    if not (find_spec("torch") and find_spec("triton")):
        return "PyTorch and Triton are not installed"
    import torch

    if not torch.cuda.is_available():
        return "there is no GPU"
    from fencepost.kernels.attention_checks import why_unavailable

    return why_unavailable()


def measure(batch, length, heads, causal):
    """Our TFLOP/s, and those of the fastest of PyTorch's fused backends, with its name."""
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.functional import scaled_dot_product_attention
    from triton.testing import do_bench

    from fencepost.kernels import attention

    q, k, v = torch.randn(3, batch, length, heads, HEAD_DIM, device="cuda").bfloat16()
    operations = 4 * batch * heads * length**2 * HEAD_DIM / (2 if causal else 1)

    def ours():
        return attention(q, k, v, causal=causal)

    def theirs():
        heads_first = (each.transpose(1, 2) for each in (q, k, v))
        return scaled_dot_product_attention(*heads_first, is_causal=causal).transpose(1, 2)

    def teraflops(attend):
        return operations / do_bench(attend, return_mode="median") / 1e9

    torch.testing.assert_close(ours(), theirs(), atol=2e-2, rtol=2e-2)
    speeds = {}
    for name in ("CUDNN", "FLASH", "EFFICIENT"):
        # A backend that does not take this head dimension on this GPU raises.
        with sdpa_kernel(getattr(SDPBackend, f"{name}_ATTENTION")), suppress(RuntimeError):
            speeds[name.lower()] = teraflops(theirs)
    fastest = max(speeds, key=speeds.get)
    return teraflops(ours), speeds[fastest], fastest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", type=int, nargs="+", default=LENGTHS)
    parser.add_argument("--tokens", type=int, default=32768)
    parser.add_argument("--heads", type=int, default=8)
    options = parser.parse_args()
    if min(*options.lengths, options.tokens, options.heads) <= 0:
        parser.error("lengths, tokens and heads must be positive")
    if reason := reason_to_skip():
        print(f"SKIPPED the attention benchmark: {reason}")
        return

    import torch

    print(f"bf16 attention with {options.heads} heads on {torch.cuda.get_device_name()}, TFLOP/s")
    print(*(f"{name:>9}" for name in ("batch", "length", "causal", "ours", "PyTorch", "backend")))
    ratios = []
    for causal, length in itertools.product((False, True), options.lengths):
        batch = max(options.tokens // length, 1)
        ours, theirs, backend = measure(batch, length, options.heads, causal)
        cells = (batch, length, str(causal), f"{ours:.1f}", f"{theirs:.1f}", backend)
        print(*(f"{cell:>9}" for cell in cells), flush=True)
        ratios.append(ours / theirs)
    print(f"Geometric mean: {geometric_mean(ratios):.2f}x PyTorch")


if __name__ == "__main__":
    main()
