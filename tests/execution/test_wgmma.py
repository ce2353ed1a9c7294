from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.execution.kernel import TILE_BYTES, fill_tile, load_rows, registers, store_rows
from tests.execution.layouts import TYPES, encode, place, set_descriptor, small_values

SWIZZLE_CODES = {"none": 0, "128b": 1, "64b": 2, "32b": 3}
DEPTHS = {"f16": 16, "bf16": 16, "tf32": 8}
B_START = 8192


@dataclass(frozen=True)
class Form:
    types: str = "f32.f16.f16"
    n: int = 24
    swizzle: str = "128b"
    transposed: str = ""
    a_in_registers: bool = False
    keeps: int = 1
    signs: tuple[int, int] = (1, 1)
    skip: int = 0
    """Bytes along K that the descriptors step into their swizzled rows."""

    def __str__(self):
        return "-".join(str(value) for value in vars(self).values())


FORMS = [
    *(Form(swizzle=s, transposed=t, n=80) for s in SWIZZLE_CODES for t in ("", "ab")),
    Form(transposed="a", n=8, keeps=0),
    Form(transposed="b", n=8, swizzle="none", signs=(-1, 1)),
    Form("f32.bf16.bf16", n=256, skip=96, signs=(-1, -1)),
    Form("f32.bf16.bf16", transposed="b", a_in_registers=True, signs=(1, -1)),
    Form("f16.f16.f16", swizzle="64b", skip=32),
    *(
        Form(types, a_in_registers=in_registers)
        for types in ("f32.tf32.tf32", "f32.e4m3.e5m2", "s32.s8.u8")
        for in_registers in (False, True)
    ),
    Form("f16.e5m2.e4m3", swizzle="32b"),
]


def fragments(matrix, per_lane):
    """A warp has 16 rows. Four lanes share a row, `per_lane` neighbours at a time."""
    split = matrix.reshape(4, 2, 8, -1, 4, per_lane)  # warp, half, row, repeat, lane, neighbour
    by_thread = np.ascontiguousarray(split.transpose(0, 2, 4, 3, 1, 5)).reshape(128, -1)
    return np.ascontiguousarray(by_thread.view(np.uint32).T)


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_product(run, form):
    d_type, a_type, b_type = form.types.split(".")
    depth, tile = DEPTHS.get(a_type, 32), np.zeros(TILE_BYTES, np.uint8)
    a, b = small_values(a_type, (64, depth), 1), small_values(b_type, (form.n, depth), 2)
    c = small_values(d_type, (64, form.n), 3)
    held, d = fragments(encode(a, a_type), 4), fragments(c.astype(TYPES[d_type]), 2)

    body = fill_tile("image", TILE_BYTES) + load_rows("d", d) + load_rows("held", held, 200)
    for n, (name, values, type) in enumerate([("a", a, a_type), ("b", b, b_type)]):
        is_k_major = name not in form.transposed
        data = encode(values if is_k_major else values.T, type)
        descriptor = place(tile, n * B_START + form.skip, data, form.swizzle, is_k_major)
        body += set_descriptor(f"%x{n}", descriptor | SWIZZLE_CODES[form.swizzle] << 62)
    operands = [registers(len(d)), registers(4, 200) if form.a_in_registers else "%x0", "%x1"]
    operands += [form.keeps, *(form.signs if d_type != "s32" else ())]
    if depth == 16:
        operands += [int(name in form.transposed) for name in "ab"[form.a_in_registers :]]
    body += f"""wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n{form.n}k{depth}.{form.types}
        {", ".join(map(str, operands))};
    wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"""
    run(body + store_rows("d", d), block=128, image=tile, d=d, held=held)

    expected = (np.prod(form.signs) * a @ b.T + form.keeps * c).astype(TYPES[d_type])
    assert_array_equal(d.view(TYPES[d_type]), fragments(expected, 2).view(TYPES[d_type]))


@pytest.mark.parametrize(("type", "selector"), [("f16", 0), ("bf16", 1), ("tf32", 1), ("e4m3", 0)])
def test_a_sparse_product_agrees_with_mma_sp(run, type, selector):
    depth, tile = 2 * DEPTHS.get(type, 32), np.zeros(TILE_BYTES, np.uint8)
    held = fragments(encode(small_values(type, (64, depth // 2), 1), type), 4)
    pairs = [0b0100, 0b1110] + [0b1000, 0b1100, 0b1001, 0b1101] * (type != "tf32")
    nibbles = np.random.default_rng(0).choice(pairs, (8, 1, 128))
    metadata = sum(nibbles[n] << 4 * n for n in range(8)).astype(np.uint32)
    b = encode(small_values(type, (8, depth), 2), type)
    b_held = np.tile(b.view(np.uint32).reshape(8, 4, 4).transpose(1, 0, 2).reshape(4, 32), 4)
    descriptor = place(tile, 0, b, "none", True)
    d = np.zeros((8, 128), np.uint32)

    body = fill_tile("image", TILE_BYTES) + load_rows("d", d) + load_rows("held", held, 200)
    body += load_rows("b", b_held, 204) + load_rows("metadata", metadata, 208)
    e, a, small = registers(1, 208).strip("{}"), registers(4, 200), registers(4, 4)
    body += f"""{set_descriptor("%x1", descriptor)}
    mma.sp::ordered_metadata.sync.aligned.m16n8k{depth}.row.col.f32.{type}.{type}.f32
        {small}, {a}, {registers(4, 204)}, {small}, {e}, {selector};
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sp.sync.aligned.m64n8k{depth}.f32.{type}.{type}
        {registers(4)}, {a}, %x1, {e}, {selector}, 0, 1, 1{", 0" * (depth == 32)};
    wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"""
    buffers = {"image": tile, "d": d, "held": held, "b": b_held, "metadata": metadata}
    run(body + store_rows("d", d), block=128, **buffers)
    assert d.any()
    assert_array_equal(d[:4].view(np.float32), d[4:].view(np.float32))
