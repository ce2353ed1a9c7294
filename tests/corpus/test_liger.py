"""liger-kernel's operations, forward and backward, against the same mathematics in PyTorch."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F

import fencepost

pytestmark = pytest.mark.corpus

# None is a power of two, so that every mask matters.
ROWS, WIDTH, CLASSES = 37, 200, 1100
EPS = 1e-6


@dataclass
class Operation:
    liger: Callable
    """Takes `liger_kernel.transformers.functional`, then the inputs."""
    reference: Callable
    shapes: list[tuple[int, ...]]
    """Of the inputs, all of which get gradients."""


def seeded(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(1), device="cuda")


def labels():
    """Every fifth is ignored."""
    rows = torch.arange(ROWS, device="cuda")
    return torch.where(rows % 5 == 0, -100, rows * 97 % CLASSES)


def target(like):
    return seeded(ROWS, CLASSES).softmax(-1).to(like.dtype)


def rms(x):
    return F.rms_norm(x, x.shape[-1:], eps=EPS)


def jensen_shannon(log_q, log_p):
    mixture = ((log_q.exp() + log_p.exp()) / 2).log()
    return sum((log.exp() * (log - mixture)).sum() for log in (log_q, log_p)) / (2 * ROWS)


def teacher(like):
    return seeded(ROWS, 40).to(like.dtype), (seeded(CLASSES, 40) / 8).to(like.dtype)


def sparsemax(x):
    ranks = torch.arange(1, x.shape[-1] + 1, device=x.device)
    thresholds = (x.sort(descending=True).values.cumsum(-1) - 1) / ranks
    return (x - thresholds.amax(-1, keepdim=True)).relu()


def angles(q, *leading):
    half = seeded(*leading, q.shape[-2], q.shape[-1] // 2).to(q.dtype)
    return half.cos().tile(2), half.sin().tile(2)


def rotated(q, k, cos, sin):
    def turned(x):
        low, high = x.chunk(2, -1)
        return torch.cat((-high, low), -1)

    return tuple(x * cos[:, None] + turned(x) * sin[:, None] for x in (q, k))


SECTIONS = [4, 8, 12]


def rotated_by_section(q, k):
    def chosen(table):
        return torch.cat([p[n % 3] for n, p in enumerate(table.split(SECTIONS * 2, -1))], -1)

    return rotated(q, k, *map(chosen, angles(q, 3, 2)))


def phases(q):
    return torch.exp(1j * seeded(q.shape[1], q.shape[-1] // 2))


def rotated_in_pairs(q, k):
    pairs = (torch.view_as_complex(x.unflatten(-1, (-1, 2))) for x in (q, k))
    return tuple(torch.view_as_real(x * phases(q)[:, None]).flatten(-2) for x in pairs)


def multi_token_attention(scores, weight, bias):
    causal = torch.ones_like(scores, dtype=torch.bool).tril()
    attention = scores.masked_fill(~causal, -torch.inf).softmax(-1)
    return F.conv2d(F.pad(attention, (1, 1, 2, 0)), weight, bias) * causal


def neighborhood_attention(q, k, v):
    positions = torch.arange(q.shape[-2], device=q.device)
    return F.scaled_dot_product_attention(q, k, v, (positions[:, None] - positions).abs() <= 3)


def liger(module):
    return importlib.import_module(f"liger_kernel.{module}")


X, W, LOGITS = (ROWS, WIDTH), (WIDTH,), (ROWS, CLASSES)
HEADS = [(2, 6, 11, 48), (2, 3, 11, 48)]
LINEAR = [(ROWS, 40), (CLASSES, 40)]
STREAMS = (2, 5, 4, WIDTH)
OPERATIONS = {
    "rms_norm": Operation(
        lambda L, x, w: L.liger_rms_norm(x, w, EPS), lambda x, w: rms(x) * w, [X, W]
    ),
    "fused_add_rms_norm": Operation(
        lambda L, x, r, w: L.liger_fused_add_rms_norm(x, r, w, EPS),
        lambda x, r, w: (rms(x + r) * w, x + r),
        [X, X, W],
    ),
    "modulated_rms_norm": Operation(
        lambda L, *inputs: L.liger_modulated_rms_norm(*inputs, EPS),
        lambda x, w, scale, shift: rms(x) * w * (1 + scale) + shift,
        [X, W, X, X],
    ),
    "layer_norm": Operation(
        lambda L, x, w, b: L.liger_layer_norm(x, w, b, EPS),
        lambda x, w, b: F.layer_norm(x, W, w, b, EPS),
        [X, W, W],
    ),
    "group_norm": Operation(
        lambda L, x, w, b: L.liger_group_norm(x, w, b, 6, 3, EPS),
        lambda x, w, b: F.group_norm(x, 3, w, b, EPS),
        [(3, 6, WIDTH), (6,), (6,)],
    ),
    "poly_norm": Operation(
        lambda L, x, w, b: L.liger_poly_norm(x, w, b, EPS),
        lambda x, w, b: sum(w[n] * rms(x ** (3 - n)) for n in range(3)) + b,
        [X, (3,), ()],
    ),
    "dyt": Operation(
        lambda L, *inputs: L.liger_dyt(*inputs),
        lambda x, alpha, gamma, beta: gamma * (alpha * x).tanh() + beta,
        [X, (1,), W, W],
    ),
    "swiglu": Operation(lambda L, a, b: L.liger_swiglu(a, b), lambda a, b: F.silu(a) * b, [X, X]),
    "geglu": Operation(
        lambda L, a, b: L.liger_geglu(a, b), lambda a, b: F.gelu(a, approximate="tanh") * b, [X, X]
    ),
    "relu_squared": Operation(lambda L, x: L.liger_relu_squared(x), lambda x: x.relu() ** 2, [X]),
    "softmax": Operation(lambda L, x: L.liger_softmax(x), lambda x: x.softmax(-1), [X]),
    "sparsemax": Operation(lambda L, x: L.liger_sparsemax(x), sparsemax, [X]),
    "rope": Operation(
        lambda L, q, k: L.liger_rope(q, k, *angles(q, 1)),
        lambda q, k: rotated(q, k, *angles(q, 1)),
        HEADS,
    ),
    "qwen2vl_mrope": Operation(
        lambda L, q, k: L.liger_qwen2vl_mrope(q, k, *angles(q, 3, 2), SECTIONS),
        rotated_by_section,
        HEADS,
    ),
    "llama4_rope": Operation(
        lambda L, q, k: liger("ops").LigerLlama4RopeFunction.apply(q, k, phases(q)),
        rotated_in_pairs,
        [(2, 11, 6, 48), (2, 11, 3, 48)],
    ),
    "cross_entropy": Operation(
        lambda L, x: L.liger_cross_entropy(x, labels(), label_smoothing=0.1),
        lambda x: F.cross_entropy(x, labels(), label_smoothing=0.1),
        [LOGITS],
    ),
    "fused_linear_cross_entropy": Operation(
        lambda L, x, w: L.liger_fused_linear_cross_entropy(x, w / 8, labels()),
        lambda x, w: F.cross_entropy(x @ w.T / 8, labels()),
        LINEAR,
    ),
    "kl_div": Operation(
        lambda L, x: L.liger_kl_div(x.log_softmax(-1), target(x), reduction="batchmean"),
        lambda x: F.kl_div(x.log_softmax(-1), target(x), reduction="batchmean"),
        [LOGITS],
    ),
    "fused_linear_kl_div": Operation(
        lambda L, x, w: L.liger_fused_linear_kl_div(x, w / 8, target(x)),
        lambda x, w: F.kl_div((x @ w.T / 8).log_softmax(-1), target(x), reduction="batchmean"),
        LINEAR,
    ),
    "jsd": Operation(
        lambda L, x: L.liger_jsd(x.log_softmax(-1), target(x).log()),
        lambda x: jensen_shannon(x.log_softmax(-1), target(x).log()),
        [LOGITS],
    ),
    "fused_linear_jsd": Operation(
        lambda L, x, w: L.liger_fused_linear_jsd(x, w / 8, *teacher(x)),
        lambda x, w: jensen_shannon(
            (x @ w.T / 8).log_softmax(-1), F.linear(*teacher(x)).log_softmax(-1)
        ),
        LINEAR,
    ),
    "tvd": Operation(
        lambda L, x: L.liger_tvd(x, target(x.bfloat16()).to(x.dtype), reduction="batchmean"),
        lambda x: (x - target(x.bfloat16())).abs().sum() / (2 * ROWS),
        [LOGITS],
    ),
    "embedding": Operation(
        lambda L, table: liger("ops").LigerEmbeddingFunction.apply(table, labels() % 7),
        lambda table: table[labels() % 7],
        [(7, WIDTH)],
    ),
    "multi_token_attention": Operation(
        lambda L, *inputs: L.liger_multi_token_attention(*inputs, padding=1),
        multi_token_attention,
        [(2, 2, 21, 21), (2, 2, 3, 3), (2,)],
    ),
    "neighborhood_attention": Operation(
        lambda L, q, k, v: L.liger_fused_neighborhood_attention(q, k, v, 7),
        neighborhood_attention,
        [(1, 2, 80, 64)] * 3,
    ),
    "attn_res": Operation(
        lambda L, v, query, w: L.liger_attn_res(v, query / 16, w, EPS),
        lambda v, query, w: ((rms(v) * w @ query / 16).softmax(0)[..., None] * v).sum(0),
        [(3, 2, 5, WIDTH), W, W],
    ),
    "mhc_pre": Operation(
        lambda L, x, h: L.liger_mhc_pre(x, h.float()),
        lambda x, h: (x * h[..., None]).sum(-2),
        [STREAMS, STREAMS[:-1]],
    ),
    "mhc_post_res": Operation(
        lambda L, x, f, post, mix: L.liger_mhc_post_res(x, f, post.float(), mix.float()),
        lambda x, f, post, mix: mix @ x + post[..., None] * f[..., None, :],
        [STREAMS, (2, 5, WIDTH), STREAMS[:-1], (2, 5, 4, 4)],
    ),
}


def results_and_gradients(function, inputs):
    leaves = [x.clone().requires_grad_() for x in inputs]
    results = function(*(x.clone() for x in leaves))  # liger works in place where it can
    results = results if isinstance(results, tuple) else (results,)
    kept = [result.detach().float().clone() for result in results]
    torch.autograd.backward(results, [seeded(*r.shape).to(r.dtype) for r in results])
    return [*kept, *(x.grad.float() for x in leaves)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])
@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("arch", ["sm_90a", "sm_100a", "gfx1250"])
def test_operation(arch, name, dtype):
    operation = OPERATIONS[name]
    with fencepost.device(arch, fail_on="warning") as gpu:
        liger("utils").infer_device_arch.cache_clear()
        functional = liger("transformers.functional")
        torch.manual_seed(0)
        inputs = [torch.randn(shape, device="cuda").to(dtype) for shape in operation.shapes]
        got = results_and_gradients(lambda *x: operation.liger(functional, *x), inputs)
        expected = results_and_gradients(operation.reference, [x.float() for x in inputs])
    gpu.report.assert_clean()
    uses_tf32 = name == "neighborhood_attention"
    tolerance = 3e-2 if dtype == torch.bfloat16 else 5e-3 if uses_tf32 else 1e-5
    for ours, theirs in zip(got, expected, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * theirs.abs().max().item())
