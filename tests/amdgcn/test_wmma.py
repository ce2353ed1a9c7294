"""WMMA on operands laid out as the tables of the ISA guide's section 7.12 show them."""

from itertools import pairwise

import ml_dtypes
import numpy as np
import pytest

from tests.amdgcn.assembling import on_registers

TYPES = {
    "f32": (np.float32, 32),
    "f16": (np.float16, 16),
    "bf16": (ml_dtypes.bfloat16, 16),
    "fp8": (ml_dtypes.float8_e4m3fn, 8),
    "bf8": (ml_dtypes.float8_e5m2, 8),
    "fp6": (ml_dtypes.float6_e2m3fn, 6),
    "fp4": (ml_dtypes.float4_e2m1fn, 4),
    "i8": (np.int8, 8),
    "i32": (np.int32, 32),
}


def registers(matrix, name, run):
    """Lane r + 16h holds the hth of each two runs of row r."""
    dtype, bits = TYPES[name]
    held = matrix.astype(dtype).reshape(16, -1, 2, run).transpose(2, 0, 1, 3).reshape(32, -1, 1)
    stream = np.unpackbits(held.copy().view(np.uint8), axis=2, bitorder="little")[..., :bits]
    return np.packbits(stream.reshape(32, -1), axis=1, bitorder="little").view(np.uint32).T


@pytest.mark.parametrize(
    ("shape", "a_type", "b_type", "runs", "modifiers"),
    [
        ("f32_16x16x4_f32", "f32", "f32", (2, 2), ""),
        ("f32_16x16x32_bf16", "bf16", "bf16", (8, 8), ""),
        ("f16_16x16x32_f16", "f16", "f16", (8, 8), ""),
        ("f32_16x16x64_fp8_bf8", "fp8", "bf8", (8, 8), "matrix_a_reuse"),
        ("i32_16x16x64_iu8", "i8", "i8", (8, 8), "neg_lo:[1,1,0]"),
        ("f32_16x16x128_f8f6f4", "fp8", "fp6", (16, 32), "matrix_b_fmt:MATRIX_FMT_FP6"),
        ("scale_f32_16x16x128_f8f6f4", "fp4", "fp8", (32, 16), "matrix_a_fmt:MATRIX_FMT_FP4"),
    ],
)
def test_product(shape, a_type, b_type, runs, modifiers):
    random, (result, size) = np.random.default_rng(0), shape.removeprefix("scale_").split("_")[:2]
    a, b = random.choice([-2, -1, 0, 1, 3], (2, 16, int(size.split("x")[2])))
    c, scales = random.integers(-9, 9, (16, 16)), random.integers(125, 130, (32, 4), np.uint8)
    parts = [
        registers(c.T, result, 8),
        registers(a, a_type, runs[0]),
        registers(b, b_type, runs[1]),
    ]
    ends = np.cumsum([0, *map(len, parts)])
    d, *operands = (f"v[{first + 1}:{last}]" for first, last in pairwise(ends))
    operands.append(d)
    if "scale" in shape:
        operands += [f"v{ends[-1] + 1}", "0 matrix_a_scale:MATRIX_SCALE_ROW1"]
        a = a * np.exp2(scales[16:] - 127.0).repeat(32, 1)
    code = f"v_wmma_{shape} {d}, {', '.join(operands)} {modifiers}"
    given = np.concatenate([*parts, scales.view(np.uint32).T])
    after = on_registers(code, given, results=len(parts[0]))
    np.testing.assert_array_equal(after, registers((a @ b.T + c).T, result, 8))
