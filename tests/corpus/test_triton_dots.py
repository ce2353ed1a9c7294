"""Triton's matrix products reach `mma` through layouts that we did not write."""

import pytest
import torch
import triton
import triton.language as tl

import fencepost

pytestmark = pytest.mark.corpus


@triton.jit
def tile(pointer, rows: tl.constexpr, columns: tl.constexpr):
    return pointer + tl.arange(0, rows)[:, None] * columns + tl.arange(0, columns)


@triton.jit
def dot(a, b, out, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    left, right = tl.load(tile(a, M, K)), tl.load(tile(b, N, K)).T
    tl.store(tile(out, M, N), tl.dot(left, right, out_dtype=out.dtype.element_ty))


@triton.jit
def scaled_dot(a, a_scale, b, b_scale, out, SHAPE: tl.constexpr, FORMAT: tl.constexpr):
    M: tl.constexpr = SHAPE[0]
    BYTES: tl.constexpr = SHAPE[1]
    BLOCKS: tl.constexpr = SHAPE[2]
    left, right = tl.load(tile(a, M, BYTES)), tl.load(tile(b, M, BYTES)).T
    left_scale, right_scale = tl.load(tile(a_scale, M, BLOCKS)), tl.load(tile(b_scale, M, BLOCKS))
    tl.store(tile(out, M, M), tl.dot_scaled(left, left_scale, FORMAT, right, right_scale, FORMAT))


def draw(choices, *shape):
    return torch.tensor(choices)[torch.randint(len(choices), shape)]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("architecture", "dtype", "result", "instruction"),
    [
        ("sm_80", torch.float16, torch.float32, "m16n8k16.row.col.f32.f16"),
        ("sm_80", torch.float16, torch.float16, "m16n8k16.row.col.f16.f16"),
        ("sm_80", torch.bfloat16, torch.float32, "m16n8k16.row.col.f32.bf16"),
        ("sm_80", torch.float32, torch.float32, "m16n8k8.row.col.f32.tf32"),
        ("sm_80", torch.float64, torch.float64, "row.col.f64"),
        ("sm_80", torch.int8, torch.int32, "s32.s8.s8"),
        ("sm_89", torch.float8_e4m3fn, torch.float32, "m16n8k32.row.col.f32.e4m3"),
        ("sm_89", torch.float8_e5m2, torch.float32, "m16n8k32.row.col.f32.e5m2"),
        ("sm_120a", torch.bfloat16, torch.float32, "m16n8k16.row.col.f32.bf16"),
        ("sm_120a", torch.float8_e4m3fn, torch.float32, "f32.e4m3"),
        ("gfx1250", torch.float16, torch.float32, "v_wmma_f32_16x16x32_f16"),
        ("gfx1250", torch.bfloat16, torch.float32, "v_wmma_f32_16x16x32_bf16"),
        ("gfx1250", torch.float32, torch.float32, "v_wmma_f32_16x16x4_f32"),
        ("gfx1250", torch.float64, torch.float64, "_f64"),
        ("gfx1250", torch.int8, torch.int32, "v_wmma_i32_16x16x64_iu8"),
        ("gfx1250", torch.float8_e4m3fn, torch.float32, "16x16x64_fp8_fp8"),
        ("gfx1250", torch.float8_e5m2, torch.float32, "16x16x64_bf8_bf8"),
    ],
)
def test_dot(architecture, dtype, result, instruction):
    a, b = draw([-3, -1, 0, 2, 4], 2, 32, 64)
    out = torch.zeros(32, 32, dtype=result)
    with fencepost.device(architecture) as gpu:
        kernel = dot[(1,)](a.to(dtype), b.to(dtype), out, 32, 32, 64)
    gpu.report.assert_clean()
    assert instruction in kernel.asm.get("ptx", kernel.asm.get("amdgcn"))
    assert torch.equal(out.long(), a @ b.T)


E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


@pytest.mark.parametrize(
    ("architecture", "format", "block", "instruction"),
    [
        ("sm_120a", "e4m3", 32, "kind::mxf8f6f4"),
        ("sm_120a", "e2m1", 32, "scale_vec::2X"),
        ("sm_120a", "e2m1", 16, "scale_vec::4X"),
        ("sm_89", "e4m3", 32, "f32.bf16"),
        ("sm_80", "e2m1", 32, "f32.bf16"),
        ("gfx1250", "e4m3", 32, "v_wmma_scale_f32"),
        ("gfx1250", "e2m1", 32, "v_wmma_scale_f32"),
        ("gfx1250", "e2m1", 16, "v_wmma_scale16_f32"),
    ],
)
def test_dot_scaled(architecture, format, block, instruction):
    codes = torch.randint(16, (2, 128, 128))
    values = torch.tensor(E2M1 + [-value for value in E2M1])[codes]
    if format == "e2m1":
        operands = (codes[..., ::2] | codes[..., 1::2] << 4).to(torch.uint8)
    else:
        operands = values.to(torch.float8_e4m3fn)
    factors = draw([0.25, 0.5, 1, 2], 2, 128, 128 // block)
    scales = factors.to(torch.float8_e4m3fn) if block == 16 else (factors.log2() + 127).byte()
    out, shape = torch.zeros(128, 128), (128, operands.shape[-1], 128 // block)
    with fencepost.device(architecture) as gpu:
        kernel = scaled_dot[(1,)](
            operands[0], scales[0], operands[1], scales[1], out, shape, format
        )
    gpu.report.assert_clean()
    assert instruction in kernel.asm.get("ptx", kernel.asm.get("amdgcn"))
    a, b = values * factors.repeat_interleave(block, -1)
    assert torch.equal(out, a @ b.T)
