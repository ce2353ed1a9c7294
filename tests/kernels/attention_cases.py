"""Inputs for attention, and FlashAttention's way of judging the results."""

import itertools
import math
from typing import NamedTuple

import torch

from fencepost.kernels import attention, attention_varlen

HEAD_DIM = 256


class Case(NamedTuple):
    lengths: tuple[tuple[int, int], ...]
    """The queries and keys of each sequence."""
    causal: bool = False
    heads: int = 1
    key_heads: int = 1
    rising: bool = False
    """Whether later keys score so much higher that every step rescales O."""
    scale: float | None = None

    def __str__(self):
        lengths = "+".join(f"{queries}x{keys}" for queries, keys in self.lengths)
        traits = [name for name in ("causal", "rising") if getattr(self, name)]
        traits += [] if self.scale is None else [f"scale{self.scale}"]
        return "-".join([lengths, f"{self.heads}over{self.key_heads}", *traits])


# The simulated GPU has two clusters, so three tiles or more make one of them loop.
DENSE = [
    Case(((1, 1),)),
    Case(((1, 700),), causal=True, heads=3),
    Case(((256, 128),) * 2, heads=3, key_heads=3),
    Case(((300, 700),), heads=2, rising=True),
    Case(((770, 770),), causal=True, heads=2, key_heads=2, rising=True),
    Case(((130, 385),) * 2, causal=True, heads=4, key_heads=2),
    # A tile that sees no key, and another of which only some rows do.
    Case(((600, 200),), causal=True, heads=2),
    Case(((40, 150),), causal=True, scale=-0.3),
    Case(((40, 150),), causal=True, scale=0.0),
]
PACKED = [
    Case(((1, 1),) * 7),
    Case(((0, 0), (300, 70), (0, 5), (7, 0), (129, 640), (0, 0)), heads=2, rising=True),
    Case(((300, 70), (0, 5), (7, 0), (520, 600), (1, 129)), causal=True, heads=4, key_heads=2),
]


def random_case(generator, packed):
    def length():
        edge = 128 * generator.randint(1, 8) + generator.randint(-1, 1)
        return generator.choice([0, 1, edge, edge, generator.randint(2, 1100)])

    batch, key_heads = generator.randint(1, 3), generator.randint(1, 2)
    first = max(length(), 1), max(length(), 1)
    lengths = [(length(), length()) if packed else first for _ in range(batch - 1 + 2 * packed)]
    lengths.insert(generator.randint(0, len(lengths)), first)
    causal, rising = (generator.random() < 0.5 for _ in range(2))
    return Case(tuple(lengths), causal, key_heads * generator.randint(1, 3), key_heads, rising)


def sequences(case, dtype):
    """Seeded `(q, k, v)` for each, on the host."""
    generator = torch.Generator().manual_seed(0)
    for queries, keys in case.lengths:
        q = torch.randn(queries, case.heads, HEAD_DIM, generator=generator)
        k, v = torch.randn(2, keys, case.key_heads, HEAD_DIM, generator=generator)
        if case.rising:
            # For some rows, scores rise by about 8 in each block of keys. For others they fall.
            q[..., 0] = torch.linspace(8, -2, queries)[:, None]
            k[..., 0] = torch.arange(keys)[:, None] / 8
        yield q.to(dtype), k.to(dtype), v.to(dtype)


def plain_attention(q, k, v, case):
    """One sequence's output and LSE, computed in the dtype of its tensors."""
    (queries, heads, _), keys = q.shape, len(k)
    k, v = (each.repeat_interleave(heads // each.shape[1], 1) for each in (k, v))
    scale = HEAD_DIM**-0.5 if case.scale is None else case.scale

    def product(equation, a, b):  # As tensor cores do it, and far faster than a CPU's fp16.
        return torch.einsum(equation, a.float(), b.float()).to(q.dtype)

    scores = product("qhd,khd->hqk", q * scale, k)
    if case.causal:
        hidden = torch.ones(queries, keys, dtype=torch.bool).triu(keys - queries + 1)
        scores = scores.masked_fill(hidden, -math.inf)
    return product("hqk,khd->qhd", scores.softmax(-1).nan_to_num(0), v), scores.logsumexp(-1)


def run(case, inputs, packed):
    """The kernel's output and LSE for each sequence."""
    options = {"causal": case.causal, "softmax_scale": case.scale, "return_lse": True}
    tensors = [
        (torch.cat if packed else torch.stack)(each).cuda() for each in zip(*inputs, strict=True)
    ]
    if not packed:
        out, lse = attention(*tensors, **options)
        return zip(out.cpu(), lse.cpu(), strict=True)
    queries, keys = zip(*case.lengths, strict=True)
    out, lse = attention_varlen(*tensors, offsets(queries), offsets(keys), **options)
    return zip(out.cpu().split(queries), lse.cpu().split(queries, 1), strict=True)


def offsets(lengths):
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device="cuda")


def largest_error(results, exact):
    """An infinity has no error only where the exact result has the same one."""
    result, exact = (torch.cat([each.flatten() for each in part]) for part in (results, exact))
    errors = torch.where(result == exact, 0, result - exact).abs()
    return errors.max().item() if errors.numel() else 0.0


def verify(case, dtype, packed):
    """Asserts at most twice the error of plain PyTorch. Returns both errors, of output and LSE."""
    inputs = list(sequences(case, dtype))
    ours = zip(*run(case, inputs, packed), strict=True)
    plain = zip(*(plain_attention(*each, case) for each in inputs), strict=True)
    in_f32 = ([tensor.float() for tensor in each] for each in inputs)
    exact = zip(*(plain_attention(*each, case) for each in in_f32), strict=True)
    errors = {}
    for name, our, its, right in zip(("output", "LSE"), ours, plain, exact, strict=True):
        error, plain_error = errors[name] = largest_error(our, right), largest_error(its, right)
        assert error <= 2 * plain_error, f"{name} is off by {error}, and PyTorch's by {plain_error}"
    return errors
