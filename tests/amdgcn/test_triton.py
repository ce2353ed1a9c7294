"""What Triton and Gluon compile for gfx1250 beyond the workloads, against PyTorch."""

import pytest
import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import gfx1250 as amd

import fencepost


@pytest.fixture
def gpu():
    torch.manual_seed(0)
    with fencepost.device("gfx1250", fail_on="warning") as gpu:
        yield gpu


@triton.jit
def locked_sum(X, Total, Lock, SEMANTICS: tl.constexpr):
    column = tl.arange(0, 128)
    x = tl.load(X + tl.program_id(0) * 128 + column)
    while tl.atomic_cas(Lock, 0, 1, sem=SEMANTICS) == 1:
        pass
    tl.store(Total + column, tl.load(Total + column) + x)
    tl.debug_barrier()
    tl.atomic_xchg(Lock, 0, sem=SEMANTICS)


@pytest.mark.parametrize(
    ("semantics", "rules"), [("acq_rel", set()), ("relaxed", {"sync-too-weak"})]
)
def test_a_lock_between_workgroups(gpu, semantics, rules):
    x, total, lock = torch.randint(9, (5, 128)).int(), torch.zeros(128).int(), torch.zeros(1).int()
    locked_sum[(5,)](x, total, lock, semantics)
    assert torch.equal(total, x.sum(0))
    assert {finding.rule for finding in gpu.report.findings} == rules and not gpu.report.gaps


@gluon.jit
def copy_in_steps(X, Y, WAITS: gl.constexpr):
    shared: gl.constexpr = gl.PaddedSharedLayout.with_identity_for([[32, 4]], [16, 32], [1, 0])
    blocked: gl.constexpr = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
    source = amd.tdm.make_tensor_descriptor(X, (48, 32), (32, 1), (16, 32), shared)
    tile = gl.allocate_shared_memory(gl.float32, [16, 32], shared)
    barrier = gl.allocate_shared_memory(gl.int64, [1], amd.mbarrier.MBarrierLayout())
    amd.mbarrier.init(barrier, count=4)
    gl.barrier()
    rows = gl.arange(0, 16, gl.SliceLayout(1, blocked))[:, None]
    places = rows * 32 + gl.arange(0, 32, gl.SliceLayout(0, blocked))[None, :]
    for step in range(3):
        amd.tdm.async_load(source, [step * 16, 0], tile, mbarrier=barrier)
        if WAITS:
            amd.mbarrier.wait(barrier, step & 1)
        gl.store(Y + step * 512 + places, tile.load(blocked))
        gl.barrier()
    amd.mbarrier.wait(barrier, 0)


@pytest.mark.parametrize(("waits", "rules"), [(True, set()), (False, {"async-dest-not-ready"})])
def test_tensor_copies_arrive_on_a_barrier_in_lds(gpu, waits, rules):
    x, y = torch.randn(48, 32), torch.zeros(48, 32)
    copy_in_steps[(1,)](x, y, waits)
    assert torch.equal(x, y)
    assert {finding.rule for finding in gpu.report.findings} == rules and not gpu.report.gaps


@triton.jit
def multiply(A, B, C, K):
    rows, steps = tl.arange(0, 128), tl.arange(0, 64)
    total = tl.zeros((128, 128), tl.float32)
    for k in range(0, K, 64):
        a = tl.load(A + rows[:, None] * K + k + steps[None, :])
        total = tl.dot(a, tl.load(B + (k + steps[:, None]) * 128 + rows[None, :]), total)
    tl.store(C + rows[:, None] * 128 + rows[None, :], total)


def test_an_fp8_product_with_transposing_loads(gpu):
    a, b = torch.randint(-4, 4, (128, 256)).float(), torch.randint(-4, 4, (256, 128)).float()
    c = torch.zeros(128, 128)
    kernel = multiply[(1,)](a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn), c, 256)
    gpu.report.assert_clean()
    assert torch.equal(c, a @ b) and "ds_load_tr8_b64" in kernel.asm["amdgcn"]


@gluon.jit
def gather(X, Rows, Y):
    shared: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    everywhere: gl.constexpr = gl.SliceLayout(0, gl.BlockedLayout([1, 16], [32, 1], [4, 1], [1, 0]))
    tile = gl.allocate_shared_memory(gl.float32, [16, 32], shared)
    source = amd.tdm.make_tensor_descriptor(X, (48, 32), (32, 1), (16, 32), shared)
    amd.tdm.async_gather(source, gl.load(Rows + gl.arange(0, 16, everywhere)), tile)
    amd.tdm.async_wait(0)
    target = amd.tdm.make_tensor_descriptor(Y, (16, 32), (32, 1), (16, 32), shared)
    amd.tdm.async_store(target, [0, 0], tile)
    amd.tdm.async_wait(0)


def test_a_gather(gpu):
    x, rows, y = torch.randn(48, 32), torch.randperm(48)[:16].int(), torch.zeros(16, 32)
    gather[(1,)](x, rows, y)
    gpu.report.assert_clean()
    assert torch.equal(y, x[rows])
