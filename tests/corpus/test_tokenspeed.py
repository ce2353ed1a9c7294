"""tokenspeed-kernel-amd's Gluon kernels for gfx1250, against the same mathematics in PyTorch."""

import importlib
import sys
import types

import pytest
import torch

import fencepost

pytestmark = pytest.mark.corpus

FP8 = torch.float8_e4m3fn


@pytest.fixture(autouse=True)
def stock_triton(monkeypatch):
    """The package takes its compiler from this one module, which names a private build."""
    import triton
    from triton.experimental import gluon

    module = types.ModuleType("tokenspeed_kernel_amd._triton")
    module.triton, module.tl, module.gluon = triton, triton.language, gluon
    module.gl = importlib.import_module("triton.experimental.gluon.language")
    module.aggregate, module.gluon_builtin = module.tl.core._aggregate, module.gl._core.builtin
    monkeypatch.setitem(sys.modules, module.__name__, module)


@pytest.fixture
def gpu():
    torch.manual_seed(0)
    with fencepost.device("gfx1250") as gpu:
        yield gpu


def kernels(name):
    return importlib.import_module(f"tokenspeed_kernel_amd.ops.gfx1250.{name}")


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn(*shape, device="cuda").to(dtype)


def integers(*values):
    return torch.tensor(values, dtype=torch.int32, device="cuda")


def verify(gpu, result, expected, tolerance=1e-2, faults=()):
    assert {finding.rule for finding in gpu.report.findings} == set(faults)
    if not faults:
        gpu.report.assert_clean()
    error = (result.float() - expected).abs().max() / expected.abs().max()
    assert error < tolerance


def attend(q, k, v, scale, causal=False):
    """Each is [tokens, heads, width]."""
    q, k, v = (each.float().transpose(0, 1) for each in (q, k, v))
    k, v = (each.repeat_interleave(len(q) // len(each), 0) for each in (k, v))
    scores = q @ k.mT * scale
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -torch.inf)
    return (scores.softmax(-1) @ v).transpose(0, 1)


@pytest.mark.parametrize("split_k", [1, 4])
def test_small_m_gemm(gpu, split_k):
    a, b = randn(13, 7168), randn(768, 7168)
    result = kernels("gemm.fp16.mm").gluon_wmma_tdm_dense_gfx1250(a, b, split_k=split_k)
    verify(gpu, result, a.float() @ b.float().T)


def test_large_m_gemm(gpu):
    a, b = randn(600, 1536), randn(2304, 1536)
    verify(
        gpu, kernels("gemm.fp16.mm").gluon_mm_a16w16_largem_gfx1250(a, b), a.float() @ b.float().T
    )


def test_mxfp8_gemm(gpu):
    a, b = randn(9, 5120, dtype=FP8), randn(576, 5120, dtype=FP8)
    scales = [torch.randint(124, 130, (len(m), 160), device="cuda").byte() for m in (a, b)]
    launch = kernels("gemm.mxfp8.decode_mm").launch_gluon_mm_mxfp8_ue8m0_gfx1250
    result = launch(a, b, *scales, torch.bfloat16, block_size=[1, 32])
    a, b = (
        m.float() * (s.float() - 127).exp2().repeat_interleave(32, 1)
        for m, s in zip((a, b), scales, strict=True)
    )
    verify(gpu, result, a @ b.T)


def test_block_scaled_fp8_gemm(gpu):
    a, b = randn(5, 7168, dtype=FP8), randn(2048, 7168, dtype=FP8)
    a_scales, b_scales = torch.rand(5, 56, device="cuda"), torch.rand(16, 56, device="cuda")
    launch = kernels("gemm.mxfp8.decode_mm").launch_gluon_mm_fp8_blockscale_gfx1250
    result = launch(a, b, a_scales, b_scales, torch.bfloat16, block_size=[128, 128])
    b_scales = b_scales.repeat_interleave(128, 0)
    a, b = (m.float() * s.repeat_interleave(128, 1) for m, s in ((a, a_scales), (b, b_scales)))
    verify(gpu, result, a @ b.T)


def test_attention_prefill(gpu):
    q, k, v, ends = randn(500, 4, 128), randn(500, 2, 128), randn(500, 2, 128), [0, 130, 500]
    launch = kernels("attention.mha.prefill").launch_gluon_mha_prefill_gfx1250
    result = launch(q, k, v, integers(*ends), ends, 370)
    parts = [attend(q[s], k[s], v[s], 128**-0.5, True) for s in map(slice, ends, ends[1:])]
    verify(gpu, result, torch.cat(parts))


@pytest.mark.parametrize("tokens", [192, 256])
def test_attention_decode(gpu, tokens):
    """From four tiles on, it picks a kernel that waits for at most four tensor copies when only
    three are in flight. That wait covers nothing, so the tile is read while it may be arriving."""
    q, k, v, lengths = (
        randn(2, 8, 128),
        randn(8, 64, 2, 128),
        randn(8, 64, 2, 128),
        (tokens - 6, 70),
    )
    pages = integers((5, 0, 7, 2), (1, 6, 3, 4))
    launch = kernels("attention.mha.decode").launch_gluon_mha_decode_gfx1250
    result = launch(q, k, v, pages, integers(*lengths), tokens)
    parts = [
        attend(q[n, None], *(each[pages[n]].flatten(0, 1)[:length] for each in (k, v)), 128**-0.5)
        for n, length in enumerate(lengths)
    ]
    verify(gpu, result, torch.cat(parts), faults={"async-dest-not-ready"} if tokens == 256 else ())


def test_latent_attention_prefill(gpu):
    q, k, v, ends = randn(300, 2, 192), randn(300, 2, 192), randn(300, 2, 128), integers(0, 300)
    launch = kernels("attention.mla.prefill").launch_gluon_mla_prefill_gfx1250
    verify(gpu, launch(q, k, v, ends, ends, 300, 300, 0.07), attend(q, k, v, 0.07, True))


@pytest.mark.parametrize("dtype", [torch.bfloat16, FP8])
def test_latent_attention_decode(gpu, dtype):
    q, cache = randn(1, 1, 16, 576, dtype=dtype), randn(4, 64, 1, 576, dtype=dtype)
    launch = kernels("attention.mla.decode").launch_gluon_mla_decode_gfx1250
    result = launch(q, cache, integers((2, 0, 3, 1)), integers(200), 256, 128, 512, 64, 0.04)
    keys = cache.float()[[2, 0, 3, 1]].flatten(0, 1)[:200]
    verify(
        gpu, result[0], attend(q[0], keys, keys[..., :512], 0.04), 5e-2 if dtype == FP8 else 1e-2
    )


def test_argmax(gpu):
    logits = randn(3, 50_000, dtype=torch.float32)
    result = kernels("sampling.argmax").launch_gluon_argmax_gfx1250(logits, out=None)
    gpu.report.assert_clean()
    assert torch.equal(result, logits.argmax(1))
