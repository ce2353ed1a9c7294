"""TFLOP/s of `fencepost.kernels.gemm` on a Hopper GPU, beside cuBLAS and Triton's `tl.dot`.

Each fence placement is also timed against no fence: the consumer placement with the fence deleted
from its PTX. A is row-major, and B is row-major (NN) or column-major (NT).
"""

import argparse
import itertools
import tempfile
from importlib.util import find_spec
from statistics import geometric_mean

SIZES = (512, 1024, 2048, 4096, 8192)
# By the bytes that rows are aligned to: the elements that N and K fall short of the size.
SHORTFALLS = {16: 0, 8: 4, 4: 2}
LAYOUTS = ("NN", "NT")
LARGEST_SIZES = 3


def reason_to_skip():
    if not (find_spec("torch") and find_spec("triton")):
        return "PyTorch and Triton are not installed"
    import torch

    if not torch.cuda.is_available() or torch.cuda.get_device_capability()[0] != 9:
        return "there is no Hopper GPU"
    return None


def measure(size, alignment, layout, folder):
    import torch
    from gemm_contenders import contenders
    from triton.testing import do_bench

    m, n, k = size, size - SHORTFALLS[alignment], size - SHORTFALLS[alignment]
    a = torch.randn(m, k, device="cuda").half()
    b = torch.randn(k, n, device="cuda").half()
    b = b.T.contiguous().T if layout == "NT" else b
    expected = a.float() @ b.float()
    out = a.new_empty(m, n)

    def teraflops(name, multiply):
        out.fill_(torch.nan)
        milliseconds = do_bench(multiply, return_mode="median")
        error = (out - expected).abs().max() / expected.abs().max()
        # With no fence, the result may well be wrong.
        assert error < 1e-2 or name == "no fence", f"{name} is wrong by {error:.2g}"
        return 2 * m * n * k / milliseconds / 1e9

    return {
        name: max(teraflops(name, multiply) for multiply in ways)
        for name, ways in contenders(a, b, out, alignment // 2, folder).items()
    }


def summarize(alignment, results):
    def ratio(name, baseline):
        return geometric_mean(result[name] / result[baseline] for result in results)

    print(
        f"{alignment:2}-byte rows: {ratio('producer', 'cuBLAS'):.2f}x cuBLAS, "
        f"{ratio('producer', 'tl.dot'):.2f}x tl.dot; time over no fence: "
        f"producer {ratio('no fence', 'producer') - 1:+.1%}, "
        f"consumer {ratio('no fence', 'consumer') - 1:+.1%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="multiples of 8")
    parser.add_argument("--alignments", type=int, nargs="+", default=SHORTFALLS, choices=SHORTFALLS)
    parser.add_argument("--layouts", nargs="+", default=LAYOUTS, choices=LAYOUTS)
    options = parser.parse_args()
    if any(size <= 0 or size % 8 for size in options.sizes):
        parser.error("sizes must be positive multiples of 8")
    if reason := reason_to_skip():
        print(f"SKIPPED the GEMM benchmark: {reason}")
        return

    import torch

    print(f"fp16 GEMM on {torch.cuda.get_device_name()}, TFLOP/s")
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for case in itertools.product(options.sizes, options.alignments, options.layouts):
            results[case] = measure(*case, folder)
            if len(results) == 1:
                print(*(f"{name:>9}" for name in ("size", "row bytes", "layout", *results[case])))
            cells = (*case, *(f"{speed:.1f}" for speed in results[case].values()))
            print(*(f"{cell:>9}" for cell in cells), flush=True)

    large = sorted(options.sizes)[-LARGEST_SIZES:]
    print("Geometric means for sizes", *large)
    for alignment in options.alignments:
        cases = itertools.product(large, [alignment], options.layouts)
        summarize(alignment, [results[case] for case in cases])


if __name__ == "__main__":
    main()
