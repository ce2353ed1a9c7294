import random

import pytest
import torch
import triton

import fencepost
from fencepost.capture import run_program
from fencepost.kernels import attention, attention_varlen
from fencepost.kernels.attention_checks import why_unavailable
from fencepost.kernels.attention_sm100 import attention_kernel
from tests.kernels.attention_cases import DENSE, PACKED, Case, offsets, random_case, verify

# Each is one compilation. Between them, the first three have every value of every column.
VARIANTS = [
    ("sm_100a", torch.bfloat16, False),
    ("sm_100a", torch.float16, True),
    ("sm_103a", torch.float16, False),
]
EVERY_VARIANT = [
    (arch, dtype, packed)
    for arch in ("sm_100a", "sm_103a")
    for dtype in (torch.float16, torch.bfloat16)
    for packed in (False, True)
]


def compiled_kernels():
    kernels, *_ = attention_kernel.device_caches[triton.runtime.driver.active.get_current_device()]
    return list(kernels.values())


def verify_on_executor(arch, dtype, packed, case, **options):
    with fencepost.device(arch, strict_rule=["tcgen05-wait-missing"], **options) as gpu:
        verify(case, dtype, packed)
    gpu.report.assert_clean()
    assert not gpu.report.findings


@pytest.fixture
def gpu():
    with fencepost.device("sm_100a") as device:
        yield device


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0)).to("cuda", dtype)


@pytest.mark.parametrize(
    ("arch", "dtype", "packed", "case"),
    [(*variant, case) for variant in VARIANTS for case in (PACKED if variant[2] else DENSE)],
    ids=str,
)
def test_right_and_clean(arch, dtype, packed, case):
    verify_on_executor(arch, dtype, packed, case)


@pytest.mark.corpus
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("arch", "dtype", "packed"), EVERY_VARIANT, ids=str)
def test_random_cases(arch, dtype, packed, seed):
    generator = random.Random(f"{arch} {dtype} {packed} {seed}")
    case = random_case(generator, packed)
    verify_on_executor(arch, dtype, packed, case, sms=generator.choice([2, 4, 6, 10]))


@pytest.mark.parametrize(
    ("arch", "dtype", "packed"),
    [
        pytest.param(*variant, marks=() if variant in VARIANTS else pytest.mark.corpus)
        for variant in EVERY_VARIANT
    ],
    ids=str,
)
def test_one_kernel_without_spills_serves_every_shape(arch, dtype, packed):
    with fencepost.device(arch):
        verify(Case(((1, 1),)), dtype, packed)
        kernels = compiled_kernels()
        verify(Case(((16, 32),) * 2, causal=True, heads=2), dtype, packed)
        assert compiled_kernels() == kernels
    for kernel in (each for each in kernels if hasattr(each, "n_spills")):
        assert (kernel.n_spills, kernel.metadata.tmem_size) == (0, 512)
        assert "tcgen05.mma.cta_group::2" in kernel.asm["ptx"]


def test_other_sequences_cannot_leak_in(gpu):
    """A masked weight is zero, but zero times a neighbour's NaN would not be."""
    lengths = offsets([130, 3, 130])
    rows = torch.full((263, 1, 256), torch.nan, dtype=torch.float16, device="cuda")
    rows[130:133] = 1
    out = attention_varlen(rows, rows, rows, lengths, lengths, 130, 130)
    assert torch.equal(out[130:133], rows[130:133])
    gpu.report.assert_clean()


def test_wrong_offsets_stay_inside_the_tensors(gpu):
    rows = randn(40, 1, 256, dtype=torch.float16)
    attention_varlen(rows, rows, rows, offsets([-9, 29, 10**6]), offsets([900, -890, 20]))
    gpu.report.assert_clean()


AWKWARD_LAYOUTS = {
    "heads first": lambda: randn(2, 3, 20, 256).transpose(1, 2),
    "part of a fused projection": lambda: randn(2, 20, 3, 3, 256)[:, :, 1],
    "broadcast": lambda: randn(1, 20, 1, 256).expand(2, 20, 3, 256),
    "odd address": lambda: randn(2, 20, 3, 264)[..., 1:257],
    "odd stride": lambda: randn(2, 20, 3, 257)[..., :256],
    "odd stride of a single head": lambda: randn(1, 1, 1, 257)[..., :256],
    "no unit stride": lambda: randn(2, 20, 256, 3).transpose(2, 3),
    "needs a gradient": lambda: randn(2, 20, 3, 256).requires_grad_(),
}


@pytest.mark.parametrize("make", AWKWARD_LAYOUTS.values(), ids=AWKWARD_LAYOUTS)
def test_awkward_layouts(gpu, make):
    x = make()
    plain = x.detach().clone(memory_format=torch.contiguous_format)
    assert torch.equal(
        attention(x, x, x, softmax_scale=0.01), attention(*[plain] * 3, softmax_scale=0.01)
    )
    gpu.report.assert_clean()


@pytest.mark.parametrize(("batch", "queries", "keys"), [(0, 3, 2), (1, 0, 2), (1, 3, 0)])
def test_empty_tensors(gpu, batch, queries, keys):
    q, k = randn(batch, queries, 2, 256), randn(batch, keys, 2, 256)
    out, lse = attention(q, k, k, return_lse=True)
    assert torch.equal(out, torch.zeros_like(q))
    assert torch.equal(lse, torch.full((batch, 2, queries), -torch.inf))


BAD_CALLS = {
    "k must be a tensor, not list": lambda x, n: attention(x, [], x),
    "q must be .*float16 or .*bfloat16, not torch.float32": lambda x, n: attention(x.float(), x, x),
    "q is torch.bfloat16, but v is torch.float16": lambda x, n: attention(x, x, x.half()),
    r"\[batch, length, heads, 256\], not \[2, 4, 3, 128\]": lambda x, n: attention(
        x[..., :128], x, x
    ),
    "must have under .* rows": lambda x, n: attention(x[:, :1].expand(2, 2**31, 3, 256), x, x),
    "v is on cpu": lambda x, n: attention(x, x, x.cpu()),
    r"but v is \[2, 1, 3, 256\]": lambda x, n: attention(x, x, x[:, :1]),
    "q has a batch of 1": lambda x, n: attention(x[:1], x, x),
    "2 heads must be a multiple of k's 3": lambda x, n: attention(x[:, :, :2], x, x),
    "softmax_scale must be finite": lambda x, n: attention(x, x, x, softmax_scale=torch.nan),
    r"q must have the shape \[rows, heads, 256\]": lambda x, n: attention_varlen(x, x, x, n, n),
    "cu_seqlens_k must be torch.int32": lambda x, n: attention_varlen(*[x[0]] * 3, n, n.long()),
    r"the shape \[batch \+ 1\], not \[0\]": lambda x, n: attention_varlen(*[x[0]] * 3, n[:0], n),
    "cu_seqlens_q has 3 entries": lambda x, n: attention_varlen(*[x[0]] * 3, n, n[:2]),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_arguments(gpu, message):
    with pytest.raises((TypeError, ValueError), match=message):
        BAD_CALLS[message](randn(2, 4, 3, 256), offsets([1, 3]))


@pytest.mark.parametrize("arch", ["sm_90", "sm_120"])
def test_another_architecture_is_refused(arch):
    with fencepost.device(arch), pytest.raises(ValueError, match=f"Blackwell.*{arch}"):
        attention(*[randn(1, 1, 1, 256)] * 3)


def test_an_older_triton_is_refused(gpu, monkeypatch):
    monkeypatch.setattr(triton, "__version__", "3.6.0")
    with pytest.raises(ValueError, match=r"needs Triton 3\.9, and this is 3\.6\.0"):
        attention(*[randn(1, 1, 1, 256)] * 3)


@pytest.mark.parametrize(("arch", "expected"), [("sm_100a", "x PyTorch"), ("sm_90a", "SKIPPED")])
def test_the_benchmark_runs_or_skips(arch, expected, pytestconfig, capsys):
    script = str(pytestconfig.rootpath / "benchmarks/gpu_attention.py")
    with fencepost.device(arch):
        status = run_program([script, "--lengths=64", "--tokens=64", "--heads=2"], False)
    assert status == 0 and expected in capsys.readouterr().out


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("case", DENSE + PACKED, ids=str)
def test_right_on_a_gpu(case, dtype):
    if not torch.cuda.is_available() or why_unavailable():
        pytest.skip("needs a Blackwell GPU and Triton 3.9")
    verify(case, dtype, packed=case in PACKED)
