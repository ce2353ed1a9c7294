"""The GEMM problems that run on the executor and on a GPU."""

import random
from typing import NamedTuple

import torch

from fencepost.kernels.gemm_configs import CONFIGS
from fencepost.kernels.gemm_launch import launch
from fencepost.kernels.gemm_sm90 import BAND_ROWS


class Variant(NamedTuple):
    """One compiled kernel."""

    config: str
    fence: str
    dtype: torch.dtype
    layouts: str
    """Of A and B: `r` for row-major, `c` for column-major."""
    vectors: tuple[int, int, int]
    """The elements that the rows of A, B and C are aligned to."""

    def __str__(self):
        return f"{self.config}-{self.fence}"


# Every config with either fence. The narrowest accesses need the most registers.
VARIANTS = [
    Variant("large", "producer", torch.float16, "rc", (2, 2, 1)),
    Variant("large", "consumer", torch.bfloat16, "cr", (8, 4, 8)),
    Variant("a_in_registers", "producer", torch.bfloat16, "cc", (4, 8, 4)),
    Variant("a_in_registers", "consumer", torch.float16, "rr", (2, 2, 2)),
    Variant("medium", "producer", torch.float16, "rr", (8, 8, 8)),
    Variant("medium", "consumer", torch.bfloat16, "cc", (2, 2, 1)),
    Variant("small", "producer", torch.bfloat16, "cr", (2, 2, 2)),
    Variant("small", "consumer", torch.float16, "rc", (4, 8, 1)),
]


def shapes(variant):
    config = CONFIGS[variant.config]
    m, n, k = config.block_m, config.block_n, config.block_k
    yield 8, 8, 8
    yield m, n, k * (config.stages + 1)  # Whole tiles, and the ring wraps.
    yield BAND_ROWS.value + m + 8, n + 8, k  # Many tiles of one step each, and a short last band.
    generator = random.Random(str(variant))
    grain = max(variant.vectors)
    for _ in range(3):
        yield tuple(generator.randrange(8, most, grain) for most in (3 * m, 3 * n, 6 * k))


def integers(*shape, dtype=torch.float16):
    """Every sum of their products is exact in f32, so a product has only one right answer."""
    return torch.randint(-4, 5, shape, device="cpu").to("cuda", dtype)


def framed(values, layout, vector):
    """A copy whose rows are aligned to `vector` elements and no more, and the NaNs around it."""
    if layout == "c":
        view, frame = framed(values.T, "r", vector)
        return view.T, frame
    rows, columns = values.shape
    frame = values.new_full((rows + 2, columns + -columns % 8 + 16), torch.nan)
    return frame[1:-1, vector : vector + columns].copy_(values), frame


def product(a, b):
    return (a.cpu().float() @ b.cpu().float()).to(a.dtype)


def multiply(variant, m, n, k, **options):
    """Checks one product, and returns it with the compiled kernel."""
    torch.manual_seed(0)
    (a, _), (b, _), (out, frame) = (
        framed(integers(*shape, dtype=variant.dtype), layout, vector)
        for shape, layout, vector in zip(
            ((m, k), (k, n), (m, n)), variant.layouts + "r", variant.vectors, strict=True
        )
    )
    kernel = launch(a, b, out, variant.fence, CONFIGS[variant.config], **options)
    assert torch.equal(out.cpu(), product(a, b)), (m, n, k)
    assert (~frame.isnan()).sum() == m * n
    return out.cpu(), kernel
