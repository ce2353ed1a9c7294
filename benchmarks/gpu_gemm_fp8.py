"""Microseconds for the FP8 GEMM on a gfx1250 card, beside AITER where that is installed.

`cluster` is the prefill selector's config and `no cluster` the same tile alone. `gemm_fp8` uses
the cost model's config, and `modelled` is what the model expects of it.
"""

import argparse
from importlib.util import find_spec
from statistics import geometric_mean, median

from fp8_published import PUBLISHED

# Where the published kernel lost to AITER's split K.
SPLIT_K_SHAPE = (512, 7168, 16384, True)
CHECKED_ROWS = 16
BALLAST = 1 << 22
"""Sorting so many floats keeps the GPU busy, and leaves most of L2 as it was."""
TOLERANCE = 0.08
"""Of the result's norm. Rounding both operands to E4M3 alone costs 0.04."""


def reason_to_skip():
    if not (find_spec("torch") and find_spec("flydsl")):
        return "PyTorch and FlyDSL are not installed"
    import torch

    name = torch.cuda.is_available() and torch.cuda.get_device_properties(0).gcnArchName
    return None if name and name.startswith("gfx1250") else "there is no gfx1250 GPU"


def contenders(operands, block_scales, cus):
    import torch

    from fencepost.kernels import gemm_fp8, select_gemm_a8w8_prefill_config
    from fencepost.kernels.fp8.config import Config
    from fencepost.kernels.fp8.gemm import launch

    (m, k), n = operands[0].shape, len(operands[1])

    def with_config(config):
        out = operands[0].new_empty(m, n, dtype=torch.bfloat16)
        launch(*operands, out, config)
        return out

    clustered = Config(*select_gemm_a8w8_prefill_config(m, n, k, block_scales, cus))
    ways = {
        "cluster": lambda: with_config(clustered),
        "no cluster": lambda: with_config(clustered._replace(cluster_m=1, cluster_n=1)),
        "gemm_fp8": lambda: gemm_fp8(*operands),
    }
    if find_spec("aiter"):
        import aiter

        a, b, scale_a, scale_b = operands
        ways["AITER"] = lambda: (
            aiter.gemm_a8w8_blockscale_bpreshuffle(*operands, dtype=torch.bfloat16)
            if block_scales
            else aiter.gemm_a8w8_bpreshuffle(
                a, b, scale_a[:, None], scale_b[:, None], dtype=torch.bfloat16
            )
        )
    return ways


def time_on_device(multiply, ballast):
    """The host queues the launch while the GPU is still busy, so its own time is not counted."""
    import torch

    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    ballast.sort()
    start.record()
    multiply()
    end.record()
    end.synchronize()
    return 1000 * start.elapsed_time(end)


def measure(m, n, k, block_scales, samples):
    import torch

    from fencepost.kernels import quantize_activations, quantize_weights
    from fencepost.kernels.fp8.cost_model import choose_config, estimate_microseconds

    x, w = torch.randn(m, k, device="cuda"), torch.randn(n, k, device="cuda")
    scales = "block" if block_scales else "row"
    (a, scale_a), (b, scale_b) = quantize_activations(x, scales), quantize_weights(w, scales)
    rows = slice(None, None, max(1, m // CHECKED_ROWS))
    expected = x[rows] @ w.T
    cus = torch.cuda.get_device_properties(0).multi_processor_count
    ways = contenders((a, b, scale_a, scale_b), block_scales, cus)
    for name, multiply in ways.items():
        error = (multiply()[rows] - expected).norm() / expected.norm()
        assert error < TOLERANCE, f"{name} is wrong by {error:.2g}"

    # Interleaved, so that a drifting clock affects every contender alike.
    ballast = torch.rand(BALLAST, device="cuda")
    times = {name: [] for name in ways}
    for _ in range(samples):
        for name, multiply in ways.items():
            times[name].append(time_on_device(multiply, ballast))
    shape = (m, n, k, block_scales, cus)
    modelled = estimate_microseconds(choose_config(*shape), *shape)
    return {**{name: median(each) for name, each in times.items()}, "modelled": modelled}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=3, metavar=("M", "N", "K"), help="block scales")
    parser.add_argument("--samples", type=int, default=20)
    options = parser.parse_args()
    if options.samples < 1:
        parser.error("--samples must be positive")
    if reason := reason_to_skip():
        print(f"SKIPPED the FP8 GEMM benchmark: {reason}")
        return

    import torch

    published = {row[:4]: row.microseconds for row in PUBLISHED}
    shapes = [(*options.shape, True)] if options.shape else [*published, SPLIT_K_SHAPE]
    print(f"FP8 GEMM on {torch.cuda.get_device_name()}, median microseconds")
    results = []
    for shape in shapes:
        try:
            results.append(measure(*shape, options.samples))
        except ValueError as error:
            parser.error(str(error))
        if len(results) == 1:
            print(*(f"{name:>10}" for name in ("M", "N", "K", "scales", *results[0], "published")))
        times = (f"{each:.2f}" for each in results[-1].values())
        cells = (*shape[:3], "block" if shape[3] else "row", *times, published.get(shape, ""))
        print(*(f"{cell:>10}" for cell in cells), flush=True)
    for name, baseline in (("cluster", "no cluster"), ("gemm_fp8", "AITER")):
        if baseline in results[0]:
            speedup = geometric_mean(result[baseline] / result[name] for result in results)
            print(f"{name} against {baseline}: {speedup:.2f}x in geometric mean")


if __name__ == "__main__":
    main()
