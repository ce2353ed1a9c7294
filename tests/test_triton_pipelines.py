"""Pipelines that Triton's compiler builds: each gives PyTorch's result, with no finding."""

import re
from contextlib import contextmanager

import pytest
import torch
import triton
import triton.language as tl
from triton.runtime import _allocation
from triton.tools.mxfp import MXFP4Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

import fencepost
from benchmarks.two_ctas import two_cta_matmul
from benchmarks.untuned import specialized_matmul


@pytest.fixture
def allocator():
    """Descriptors that a kernel makes need global memory."""
    previous = _allocation._allocator.get()
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    yield
    triton.set_allocator(previous)


@contextmanager
def clean_on(arch):
    torch.manual_seed(0)
    with fencepost.device(arch) as gpu:
        yield
    gpu.report.assert_clean()
    assert not gpu.report.findings


def integers(*shape, dtype=torch.half):
    """Small enough that every sum of products is exact, in whatever order it is taken."""
    return torch.randint(-2, 3, shape, device="cuda").to(dtype)


def assert_uses(kernel, *patterns):
    for pattern in patterns:
        assert re.search(pattern, kernel.asm["ptx"]), f"the compiler emitted no {pattern}"


@pytest.mark.parametrize(("arch", "rows"), [("sm_90a", 64), ("sm_100a", 128)])
def test_warp_specialized_matmul(arch, rows):
    with clean_on(arch):
        m, n, k = 304, 208, 336
        a, b, c = integers(m, k), integers(n, k), integers(m, n)
        blocks = (a, [rows, 64]), (b, [128, 64]), (c, [rows, 128])
        maps = [TensorDescriptor.from_tensor(*each) for each in blocks]
        kernel = specialized_matmul[(2,)](*maps, m, n, k, rows, 128, 64, num_stages=3)
        assert torch.equal(c.float(), a.float() @ b.float().T)
    assert_uses(kernel, "setmaxnreg", r"cp\.async\.bulk\.tensor")


@triton.jit
def describe_and_multiply(A, B, C, M, N, K):
    a = tl.make_tensor_descriptor(A, [M, K], [K, 1], [128, 64])
    b = tl.make_tensor_descriptor(B, [N, K], [K, 1], [128, 64])
    c = tl.make_tensor_descriptor(C, [M, N], [N, 1], [128, 128])
    specialized_matmul(a, b, c, M, N, K, 128, 128, 64)


def test_warp_specialized_matmul_with_two_consumers(allocator):
    """Triton splits a tile between two warpgroups only if the kernel makes the descriptors."""
    with clean_on("sm_90a"):
        m, n, k = 304, 208, 336
        a, b, c = integers(m, k), integers(n, k), integers(m, n)
        kernel = describe_and_multiply[(2,)](a, b, c, m, n, k, num_stages=3)
        assert torch.equal(c.float(), a.float() @ b.float().T)
    assert_uses(kernel, "setmaxnreg", r"tensormap\.replace")


@pytest.mark.parametrize("large", [False, True], ids=["ragged", "512x256x4096"])
def test_matmul_with_two_ctas_and_multicast(large):
    with clean_on("sm_100a"):
        launch, out, expected = two_cta_matmul(large)
        kernel = launch()
        torch.testing.assert_close(out, expected.half(), atol=1e-3, rtol=1e-3)
    assert_uses(kernel, r"tcgen05\.mma\.cta_group::2", r"cp\.async\.bulk\.tensor\S*multicast")


@triton.jit
def split_k_matmul(A, B, C, Locks, N, K, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(tl.program_id(1) * BLOCK, K, tl.num_programs(1) * BLOCK):
        inner = k + tl.arange(0, BLOCK)
        a, b = tl.load(A + rows * K + inner[None, :]), tl.load(B + inner[:, None] * N + columns)
        total = tl.dot(a, b, total)
    lock, out = Locks + tl.program_id(0), C + rows * N + columns
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(out, tl.load(out) + total)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@pytest.mark.parametrize("arch", ["sm_90a", "sm_100a"])
def test_split_k_behind_a_spin_lock(arch):
    with clean_on(arch):
        a, b = integers(128, 768), integers(768, 64)
        c = torch.zeros(128, 64, device="cuda")
        locks = torch.zeros(2, dtype=torch.int32, device="cuda")
        split_k_matmul[2, 6](a, b, c, locks, 64, 768, 64)
        assert torch.equal(c, a.float() @ b.float()) and not locks.any()


@triton.jit
def double(X, BLOCK: tl.constexpr):
    block = X + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(block, 2 * tl.load(block))


@pytest.mark.parametrize("block", [1, 16, 64])
def test_updating_a_block_smaller_than_its_cta_in_place(block):
    with clean_on("sm_90a"):
        x = torch.randn(3 * block, device="cuda")
        expected = 2 * x
        double[(3,)](x, block, num_warps=4)
        assert torch.equal(x, expected)


@triton.jit
def grouped_matmul(A, B, C, Starts, groups, N, K, BLOCK: tl.constexpr):
    """Each CTA rewrites its descriptors for every group of rows."""
    for group in range(tl.program_id(0), groups, tl.num_programs(0)):
        start = tl.load(Starts + group)
        rows = tl.load(Starts + group + 1) - start
        a = tl.make_tensor_descriptor(A + start * K, [rows, K], [K, 1], [BLOCK, BLOCK])
        b = tl.make_tensor_descriptor(B + group * N * K, [N, K], [K, 1], [BLOCK, BLOCK])
        c = tl.make_tensor_descriptor(C + start * N, [rows, N], [N, 1], [BLOCK, BLOCK])
        for m in range(0, rows, BLOCK):
            total = tl.zeros((BLOCK, BLOCK), tl.float32)
            for k in range(0, K, BLOCK):
                total = tl.dot(a.load([m, k]), b.load([0, k]).T, total)
            c.store([m, 0], total.to(tl.float16))


@pytest.mark.parametrize("arch", ["sm_90a", "sm_100a"])
def test_descriptors_made_in_the_kernel(arch, allocator):
    with clean_on(arch):
        sizes = [70, 1, 64, 130, 9]
        starts = torch.tensor([0, *sizes], device="cuda").cumsum(0).int()
        a, b, c = integers(sum(sizes), 208), integers(5, 48, 208), integers(sum(sizes), 48)
        kernel = grouped_matmul[(2,)](a, b, c, starts, 5, 48, 208, 64)
        products = [x.float() @ w.float().T for x, w in zip(a.split(sizes), b, strict=True)]
        assert torch.equal(c.float(), torch.cat(products))
    assert_uses(kernel, r"tensormap\.replace", r"fence\.proxy\.tensormap")


@triton.jit
def move_rows(Source, Target, From, To, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows, column = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1) * COLUMNS
    Target.scatter(Source.gather(tl.load(From + rows), column) + 1, tl.load(To + rows), column)


def test_gather_and_scatter():
    with clean_on("sm_100a"):
        source, target = integers(50, 104), integers(80, 104)
        # Rows past the end are read as zeros, and not written.
        from_rows = torch.randint(0, 60, (64,), dtype=torch.int32, device="cuda")
        to_rows = torch.randperm(90, dtype=torch.int32, device="cuda")[:64]
        expected = torch.cat([target, integers(10, 104)])
        expected[to_rows] = torch.cat([source, 0 * integers(10, 104)])[from_rows] + 1
        maps = [TensorDescriptor.from_tensor(each, [1, 64]) for each in (source, target)]
        kernel = move_rows[2, 2](*maps, from_rows, to_rows, 32, 64)
        assert torch.equal(target, expected[:80])
    assert_uses(kernel, "tile::gather4", "tile::scatter4")


@triton.jit
def reduce_blocks(Parts, Result, OPERATION: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK
    block = Parts.load([tl.program_id(1), row, 0]).reshape(BLOCK, BLOCK)
    getattr(Result, OPERATION)([row, 0], block)


@pytest.mark.parametrize(
    ("arch", "operation", "dtype", "reduce"),
    [
        ("sm_90a", "atomic_add", torch.float32, torch.sum),
        ("sm_90a", "atomic_min", torch.int32, torch.amin),
        ("sm_100a", "atomic_add", torch.bfloat16, torch.sum),
        ("sm_100a", "atomic_max", torch.float16, torch.amax),
    ],
)
def test_reductions_from_many_ctas(arch, operation, dtype, reduce):
    with clean_on(arch):
        parts, result = integers(3, 40, 24, dtype=dtype), integers(40, 24, dtype=dtype)
        expected = reduce(torch.cat([parts, result[None]]), 0)
        source = TensorDescriptor.from_tensor(parts, [1, 32, 32])
        target = TensorDescriptor.from_tensor(result, [32, 32])
        kernel = reduce_blocks[2, 3](source, target, operation, 32)
        assert torch.equal(result, expected)
    assert_uses(kernel, r"cp\.reduce\.async\.bulk\.tensor")


@triton.jit
def scaled_matmul(
    A, AScales, B, BScales, C, K, FORMAT: tl.constexpr, GROUP: tl.constexpr, BLOCK: tl.constexpr
):
    PER_BYTE: tl.constexpr = 2 if FORMAT == "e2m1" else 1
    rows = tl.arange(0, BLOCK)[:, None]
    values = rows * (K // PER_BYTE) + tl.arange(0, BLOCK // PER_BYTE)[None, :]
    scales = rows * (K // GROUP) + tl.arange(0, BLOCK // GROUP)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(0, K, BLOCK):
        a, a_scales = tl.load(A + values + k // PER_BYTE), tl.load(AScales + scales + k // GROUP)
        b, b_scales = tl.load(B + values + k // PER_BYTE), tl.load(BScales + scales + k // GROUP)
        total = tl.dot_scaled(a, a_scales, FORMAT, b.T, b_scales, FORMAT, total)
    tl.store(C + rows * BLOCK + tl.arange(0, BLOCK)[None, :], total)


def scaled_operand(element, group, rows, columns):
    """Its elements and scales as the kernel takes them, and the numbers that they stand for."""
    if element == "e2m1":
        nibbles = MXFP4Tensor(size=(rows, columns), device="cuda").random()
        stored, values = nibbles.to_packed_tensor(dim=1), nibbles.to(torch.float32)
    else:
        stored = torch.randn(rows, columns, device="cuda").to(torch.float8_e4m3fn)
        values = stored.float()
    if group == 16:
        scales = (torch.rand(rows, columns // group, device="cuda") + 0.5).to(torch.float8_e4m3fn)
        factors = scales.float()
    else:
        scales = torch.randint(125, 130, (rows, columns // group), device="cuda").byte()
        factors = torch.exp2(scales.float() - 127)
    return stored, scales, values.double() * factors.repeat_interleave(group, 1)


@pytest.mark.parametrize(
    ("element", "group", "kind"),
    [("e4m3", 32, "mxf8f6f4"), ("e2m1", 32, "mxf4"), ("e2m1", 16, "mxf4nvf4")],
    ids=["mxfp8", "mxfp4", "nvfp4"],
)
def test_block_scaled_matmul(element, group, kind):
    with clean_on("sm_100a"):
        (*a, left), (*b, right) = (scaled_operand(element, group, 128, 640) for _ in range(2))
        c = torch.empty(128, 128, device="cuda")
        kernel = scaled_matmul[(1,)](*a, *b, c, 640, element, group, 128)
        torch.testing.assert_close(c, (left @ right.T).float(), atol=1e-3, rtol=1e-5)
    assert_uses(kernel, rf"tcgen05\.mma\S*kind::{kind}\.block_scale")


@triton.jit
def count_remainders(Counts):
    tl.atomic_add(Counts + tl.arange(0, 32) % 3, 1.0, sem="relaxed")


@pytest.mark.parametrize("arch", ["sm_80", "gfx1250"])
def test_a_narrow_atomic_on_the_last_element_of_an_odd_tensor(arch):
    with clean_on(arch):
        counts = torch.zeros(3, device="cuda", dtype=torch.bfloat16)
        count_remainders[(1,)](counts)
    assert counts.tolist() == [11, 11, 10]
