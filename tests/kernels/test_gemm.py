import subprocess
import sys

import pytest
import torch

import fencepost
from benchmarks.gemm_contenders import without_fence
from fencepost.capture import run_program
from fencepost.kernels import gemm
from fencepost.kernels.gemm_configs import CONFIGS, LARGE, MEDIUM, SMALL, choose_config
from tests.kernels.gemm_cases import VARIANTS, framed, integers, multiply, product, shapes


@pytest.fixture
def gpu():
    with fencepost.device("sm_90a", strict=True, fail_on="warning") as device:
        yield device


def rules(report):
    return {each.rule for each in report.findings}


def test_the_variants_cover_every_config_and_fence():
    assert len({(variant.config, variant.fence) for variant in VARIANTS}) == 2 * len(CONFIGS)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_right_clean_and_without_spills(variant):
    is_strict = variant.fence == "producer"
    with fencepost.device("sm_90a", strict=is_strict) as gpu:
        (kernel,) = {multiply(variant, *shape)[1] for shape in shapes(variant)}
    gpu.report.assert_clean()
    assert not gpu.report.findings
    assert kernel.n_spills == 0


@pytest.mark.parametrize("variant", [VARIANTS[2], VARIANTS[4], VARIANTS[7]], ids=str)
def test_deleting_the_fence_is_reported(variant, tmp_path):
    with fencepost.device("sm_90a") as gpu:
        _, kernel = multiply(variant, 8, 8, 8)
        multiply(variant, 8, 8, 8, **without_fence(kernel, tmp_path))
    assert gpu.report.verdict == "faulty"
    assert rules(gpu.report) == {"proxy-fence-missing-cp-async"}


AWKWARD_OPERANDS = {
    "1x1x1": lambda: (integers(1, 1), integers(1, 1)),
    "odd sizes": lambda: (integers(33, 137), integers(65, 137).T),
    "odd address": lambda: (framed(integers(8, 16), "r", 1)[0], integers(3, 16).T),
    "odd size in aligned rows": lambda: (framed(integers(9, 7), "r", 8)[0], integers(3, 7).T),
    "no unit stride": lambda: (integers(10, 32)[::2, ::2], integers(3, 32)[:, ::2].T),
    "broadcast": lambda: (integers(1, 16).expand(5, 16), integers(1, 1).expand(16, 3)),
}


@pytest.mark.parametrize("make", AWKWARD_OPERANDS.values(), ids=AWKWARD_OPERANDS)
def test_awkward_operands(gpu, make):
    a, b = make()
    assert torch.equal(gemm(a, b).cpu(), product(a, b))
    gpu.report.assert_clean()


AWKWARD_OUTPUTS = {
    "column-major": lambda a: integers(7, 7).T,
    "no unit stride": lambda a: integers(14, 14)[::2, ::2],
    "an operand": lambda a: a[:, :7],
    "needs a gradient": lambda a: integers(14, 14)[::2, ::2].requires_grad_(),
}


@pytest.mark.parametrize("make", AWKWARD_OUTPUTS.values(), ids=AWKWARD_OUTPUTS)
def test_awkward_outputs(gpu, make):
    a, b = integers(7, 16), integers(7, 16).T
    expected, out = product(a, b), make(a)
    assert gemm(a, b, out=out) is out
    assert torch.equal(out.cpu(), expected)
    gpu.report.assert_clean()


def test_autograd_sees_that_out_was_overwritten(gpu):
    out = integers(7, 7)
    loss = (integers(7, 7).requires_grad_() * out).sum()
    gemm(integers(7, 16), integers(7, 16).T, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_sums_are_kept_in_f32(gpu):
    a, b = (torch.rand(rows, 4096, device="cuda").half() for rows in (4, 3))
    torch.testing.assert_close(gemm(a, b.T).cpu(), product(a, b.T))


@pytest.mark.parametrize(("m", "n", "k"), [(0, 3, 2), (3, 0, 2), (3, 2, 0)])
def test_empty_operands(gpu, m, n, k):
    assert torch.equal(gemm(integers(m, k), integers(k, n)), torch.zeros(m, n))


BAD_CALLS = {
    "b must be a tensor, not list": lambda x: gemm(x, [[1]]),
    "a must be float16 or bfloat16, not torch.float32": lambda x: gemm(x.float(), x),
    "a is torch.float16, but out is torch.bfloat16": lambda x: gemm(x, x, out=x.bfloat16()),
    "b must be a dense 2-D tensor": lambda x: gemm(x, x[0]),
    "sizes must be under": lambda x: gemm(x[:1].expand(2**31, 4), x),
    "b is on cpu": lambda x: gemm(x, x.cpu()),
    r"cannot multiply \[4, 4\] by \[3, 4\]": lambda x: gemm(x, x[:3]),
    r"out is \[3, 4\], but the product is \[4, 4\]": lambda x: gemm(x, x, out=x[:3]),
    "fence must be .* not 'none'": lambda x: gemm(x, x, fence="none"),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_arguments(gpu, message):
    with pytest.raises((TypeError, ValueError), match=message):
        BAD_CALLS[message](integers(4, 4))


def test_another_architecture_is_refused():
    with fencepost.device("sm_100a"), pytest.raises(ValueError, match=r"Hopper.*sm_100"):
        gemm(integers(4, 4), integers(4, 4))


@pytest.mark.parametrize(("size", "config"), [(512, SMALL), (1280, MEDIUM), (4096, LARGE)])
def test_tiles_grow_with_the_problem(size, config):
    assert choose_config(size, size, sms=132) == config


def test_importing_the_package_is_light():
    script = "import sys, fencepost.kernels; print({'torch', 'triton', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize(("arch", "expected"), [("sm_90a", "16-byte rows: "), ("sm_80", "SKIPPED")])
def test_the_benchmark_runs_or_skips(arch, expected, pytestconfig, capsys):
    script = str(pytestconfig.rootpath / "benchmarks/gpu_gemm.py")
    with fencepost.device(arch):
        status = run_program([script, "--sizes=64", "--alignments=16", "--layouts=NT"], False)
    assert status == 0 and expected in capsys.readouterr().out
