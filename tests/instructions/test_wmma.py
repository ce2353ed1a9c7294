"""Fragments are opaque, so each test loads, multiplies and stores."""

import ml_dtypes
import numpy as np
import pytest

from tests.launching import launch_ptx
from tests.ptxas import assert_assembles

KERNEL = """.version 8.0
.target sm_80
.address_size 64
.visible .entry product(.param .u64 pa, .param .u64 pb, .param .u64 pc, .param .u64 pd)
{{
.reg .{register} a<8>, b<8>, c<8>, d<8>;
.reg .u64 p;
{body}
ret;
}}
"""
BITS = {"f16": 16, "bf16": 16, "tf32": 32, "f32": 32, "s32": 32, "f64": 64, "b1": 1}
BITS |= {"s8": 8, "u8": 8, "s4": 4, "u4": 4}
DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "tf32": np.float32, "f32": np.float32}
DTYPES |= {"s32": np.int32, "f64": np.float64, "s8": np.int8, "u8": np.uint8}
PADDING_BYTES = 32
# Shape, the type of A and B, of C, of D, and whether A, B, C and D lie by row or by column.
FORMS = [
    ((16, 16, 16), "f16", "f32", "f32", "rcrr"),
    ((16, 16, 16), "f16", "f16", "f16", "crcr"),
    ((8, 32, 16), "f16", "f16", "f32", "rrrc"),
    ((32, 8, 16), "f16", "f32", "f16", "ccrc"),
    ((8, 32, 16), "bf16", "f32", "f32", "ccrr"),
    ((32, 8, 16), "bf16", "f32", "f32", "rrcc"),
    ((16, 16, 8), "tf32", "f32", "f32", "rrrr"),
    ((16, 16, 16), "u8", "s32", "s32", "rcrr"),
    ((32, 8, 16), "s8", "s32", "s32", "crcr"),
    ((8, 32, 16), "s8", "s32", "s32", "crrc"),
    ((8, 8, 4), "f64", "f64", "f64", "ccrc"),
    ((8, 8, 32), "s4", "s32", "s32", "rcrr"),
    ((8, 8, 128), "b1", "s32", "s32", "rccc"),
]


def kernel(shape, element, c, d, layouts, padding):
    m, n, k = shape
    sizes = {"a": (m, k), "b": (k, n), "c": (m, n), "d": (m, n)}
    name, lines, fragments = f"m{m}n{n}k{k}", [], {}
    words = [{"r": "row", "c": "col"}[letter] for letter in layouts]
    for matrix, type, layout in zip("abcd", (element, element, c, d), words, strict=True):
        rows, columns = sizes[matrix]
        count = rows * columns * BITS[type] // (32 * max(BITS[type], 32))
        count = 8 if type == "f16" and matrix in "ab" else count
        fragment = fragments[matrix] = "{" + ", ".join(f"{matrix}{i}" for i in range(count)) + "}"
        stride = (columns if layout == "row" else rows) + 8 * padding // BITS[type]
        verb, operands = (
            ("store", f"[p], {fragment}") if matrix == "d" else ("load", f"{fragment}, [p]")
        )
        lines.append(
            f"ld.param.u64 p, [p{matrix}];\nwmma.{verb}.{matrix}.sync.aligned.{layout}.{name}"
            f".global.{type} {operands}{f', {stride}' if padding else ''};"
        )
    types = f"{d}.{c}" if element == "f16" else f"{d}.{element}.{element}.{c}"
    lines.insert(
        3,
        f"wmma.mma{'.and.popc' * (element == 'b1')}.sync.aligned.{words[0]}.{words[1]}.{name}"
        f".{types} {', '.join(fragments[matrix] for matrix in 'dabc')};",
    )
    return KERNEL.format(register="f64" if element == "f64" else "b32", body="\n".join(lines))


def stored(matrix, type, layout, padding):
    lines = np.ascontiguousarray(matrix if layout == "r" else matrix.T)
    if type == "b1":
        data = np.packbits(lines, axis=1, bitorder="little")
    elif type == "s4":
        data = (lines[:, ::2] & 15 | lines[:, 1::2] << 4).astype(np.uint8)
    else:
        data = lines.astype(DTYPES[type]).view(np.uint8)
    return np.ascontiguousarray(np.pad(data, ((0, 0), (0, padding)), constant_values=0x55))


@pytest.mark.parametrize("padding", [0, PADDING_BYTES])
@pytest.mark.parametrize(("shape", "element", "c", "d", "layouts"), FORMS)
def test_product(shape, element, c, d, layouts, padding):
    text, (m, n, k) = kernel(shape, element, c, d, layouts, padding), shape
    assert_assembles(text)
    low, high = {"b1": (0, 2), "u8": (0, 256)}.get(element, (-8, 8))
    random = np.random.default_rng(0)
    left, right, start = (random.integers(low, high, size) for size in ((m, k), (k, n), (m, n)))
    matrices = zip((left, right, start, 0 * start), (element, element, c, d), layouts, strict=True)
    buffers = [stored(*each, padding) for each in matrices]
    result = launch_ptx(text, *buffers)
    assert (result.findings, result.gaps) == ((), ())
    assert (buffers[3] == stored(left @ right + start, d, layouts[3], padding)).all()


def test_each_access_is_checked():
    text = kernel(*FORMS[0], 0)
    a, b, c, d = (np.zeros(256, type) for type in (np.float16, np.float16, np.float32, np.float32))
    c[:] = np.arange(256)
    assert [each.rule for each in launch_ptx(text, a[1:].copy(), b, c, d).findings] == [
        "out-of-bounds"
    ]
    assert "data-race" in [each.rule for each in launch_ptx(text, a, b, c, c, block=64).findings]
