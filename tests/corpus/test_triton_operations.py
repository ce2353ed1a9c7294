"""Triton's operations in each type on gfx1250, against PyTorch."""

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

import fencepost

pytestmark = pytest.mark.corpus

SIZE = 256
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64)
FP8 = (torch.float8_e4m3fn, torch.float8_e5m2)


@pytest.fixture(autouse=True)
def clean_gpu():
    torch.manual_seed(0)
    with fencepost.device("gfx1250", fail_on="warning") as gpu:
        yield
    gpu.report.assert_clean()


@triton.jit
def apply(X, Y, Out, FUNCTION: tl.constexpr):
    index = tl.arange(0, 256)
    results = FUNCTION(tl.load(X + index), tl.load(Y + index))
    for n in tl.static_range(len(results)):
        tl.store(Out[n] + index, results[n])


def compare(function, x, y, expected, fuses=True, **tolerances):
    results = tuple(torch.zeros_like(each) for each in expected)
    apply[(1,)](x, y, results, function, num_warps=2, enable_fp_fusion=fuses)
    for index, (ours, theirs) in enumerate(zip(results, expected, strict=True)):
        ours, theirs = (each.float() if each.dtype in FP8 else each for each in (ours, theirs))
        torch.testing.assert_close(ours, theirs, **tolerances, msg=lambda m, n=index: f"{n}: {m}")


def draw(dtype):
    if dtype.is_floating_point:
        return (torch.randn(SIZE, dtype=torch.float64) * 3).to(dtype)
    limits = torch.iinfo(dtype)
    return torch.randint(limits.min + 1, limits.max, (SIZE,), dtype=dtype)


@triton.jit
def common(x, y):
    return (
        x + y, x - y, x * y, tl.minimum(x, y), tl.maximum(x, y), tl.abs(x), tl.where(x < y, x, -y),
        x == y, x >= y, tl.sort(x), tl.flip(x, 0), tl.max(x) + tl.zeros_like(x),
        tl.argmin(x, 0) + tl.zeros(x.shape, tl.int32), tl.trans(x.reshape(16, 16)).reshape(256),
    )  # fmt: skip


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
def test_common(dtype):
    x, y = draw(dtype), draw(dtype)
    expected = [x + y, x - y, x * y, x.minimum(y), x.maximum(y), x.abs(), x.where(x < y, -y)]
    expected += [x == y, x >= y, x.sort()[0], x.flip(0), x.max().repeat(SIZE)]
    expected += [x.argmin().repeat(SIZE), x.view(16, 16).T.flatten()]
    compare(common, x, y, expected, rtol=0, atol=0)


@triton.jit
def integer(x, y):
    index = (y & 127).to(tl.int32)
    return (
        x // y,
        x % y,
        x & y,
        x ^ ~y,
        x << (y & 7),
        x >> (y & 7),
        tl.cumsum(x),
        tl.gather(x, index, 0),
    )


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer(dtype):
    x, y = draw(dtype), draw(dtype) >> 4 * dtype.itemsize | 1
    expected = [x.div(y, rounding_mode="trunc"), x.fmod(y), x & y, x ^ ~y, x << (y & 7)]
    compare(integer, x, y, [*expected, x >> (y & 7), x.cumsum(0).to(dtype), x[(y & 127).long()]])


@triton.jit
def mathematics(x, y):
    size = tl.abs(x)
    return (
        x / y, x % y, tl.exp(x), tl.log(size), tl.sqrt(size), tl.rsqrt(size), tl.floor(x),
        tl.erf(x), tl.sin(x), tl.cos(x), tl.sigmoid(x), libdevice.tanh(x),
        libdevice.pow(size, y), libdevice.atan2(x, y), libdevice.log1p(size), libdevice.expm1(x),
    )  # fmt: skip


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_mathematics(dtype):
    x, y = draw(dtype), draw(dtype)
    size = x.abs()
    expected = [
        x / y,
        x.fmod(y),
        x.exp(),
        size.log(),
        size.sqrt(),
        size.rsqrt(),
        x.floor(),
        x.erf(),
    ]
    expected += [x.sin(), x.cos(), x.sigmoid(), x.tanh(), size**y, x.atan2(y), size.log1p()]
    compare(mathematics, x, y, [*expected, x.expm1()], rtol=2e-5, atol=2e-5)


@triton.jit
def sine(x, y):
    return (tl.sin(x),)


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_sine_of_large_angles(dtype):
    x = torch.logspace(1, 38 if dtype == torch.float32 else 308, SIZE, dtype=torch.float64).to(
        dtype
    )
    compare(sine, x, x, [x.sin()], fuses=False)  # fusion spoils the library's exact products


@triton.jit
def nine_times(x, y):
    return x, x, x, x, x, x, x, x, x


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS + FP8, ids=str)
def test_conversions(dtype):
    """A store converts to the type of its pointer."""
    x = draw(dtype) if dtype in INTEGERS else draw(torch.float32).abs().to(dtype)
    targets = {True: FLOATS[:3] * 3, False: FLOATS + INTEGERS}[dtype in FP8]
    targets = (*FP8, *targets[2:]) if dtype in FLOATS[:3] else targets
    compare(nine_times, x, x, [x.to(target) for target in targets])


@triton.jit
def accumulate(X, Totals, Largest):
    index = tl.arange(0, 64)
    x = tl.load(X + tl.program_id(0) * 64 + index)
    tl.atomic_add(Totals + index, x, sem="relaxed")
    if x.dtype.primitive_bitwidth >= 32:
        tl.atomic_max(Largest + index, x, sem="relaxed")


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS[3:], ids=str)
def test_atomics(dtype):
    x, (totals, largest) = torch.randint(-9, 9, (4, 64)).to(dtype), torch.zeros(2, 64, dtype=dtype)
    accumulate[(4,)](x, totals, largest)
    assert torch.equal(totals, x.sum(0))
    assert dtype.itemsize < 4 or torch.equal(largest, x.amax(0).clamp(min=0))


@triton.jit
def histogram(x, y):
    return (tl.histogram(x, 256),)


def test_histogram():
    x = draw(torch.uint8).int()
    compare(histogram, x, x, [x.bincount(minlength=SIZE)])
