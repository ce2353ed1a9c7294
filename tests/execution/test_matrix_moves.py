import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.execution.kernel import (
    dump_tile,
    fill_tile,
    load_rows,
    random_bits,
    registers,
    store_rows,
)
from tests.execution.layouts import pack_and_pad

ROWS = np.arange(32) * 5 % 32  # the row that each lane names
ADDRESS = "mul.lo.u32 %at, %t, 5; and.b32 %at, %at, 31; mad.lo.u32 %at, %at, 16, %tile;"


def fragments(matrices):
    """Four lanes hold a row of 16 bytes, and a register holds eight rows."""
    return np.ascontiguousarray(matrices).view(np.uint32).reshape(-1, 32)


def load(run, form, count, tile, target):
    out = np.zeros((count, 32), np.uint32)
    body = f"{ADDRESS} ldmatrix.sync.aligned.{form} {registers(count)}, [%at];"
    run(fill_tile("rows", 512) + body + store_rows("out", out), target, rows=tile, out=out)
    return out


def store(run, form, values, target):
    tile = np.zeros((32, 16), np.uint8)
    body = fill_tile("rows", 512) + load_rows("values", values) + ADDRESS
    body += f"stmatrix.sync.aligned.{form} [%at], {registers(len(values))};"
    run(body + dump_tile("rows", 512), target, rows=tile, values=values)
    assert not tile[ROWS[8 * len(values) :]].any()
    return tile[ROWS[: 8 * len(values)]]


@pytest.mark.parametrize("trans", ["", ".trans"])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_m8n8(run, count, trans):
    tile, form = random_bits((32, 8), np.uint16), f"m8n8.x{count}{trans}.shared.b16"
    matrices = tile[ROWS].reshape(4, 8, 8)[:count]
    held = fragments(matrices.swapaxes(1, 2) if trans else matrices)
    assert_array_equal(load(run, form, count, tile, "sm_90a"), held)
    assert_array_equal(store(run, form, held, "sm_90a").view(np.uint16), matrices.reshape(-1, 8))


@pytest.mark.parametrize(
    ("form", "count", "bits"),
    [
        ("m16n16.x1.trans.shared.b8", 2, 8),
        ("m16n16.x2.trans.shared.b8x16.b6x16_p32", 4, 6),
        ("m8n16.x1.shared.b8x16.b6x16_p32", 1, 6),
        ("m8n16.x4.shared.b8x16.b4x16_p64", 4, 4),
    ],
)
def test_ldmatrix_of_narrow_elements(run, form, count, bits):
    codes = random_bits((32, 16), np.uint8) >> 8 - bits
    matrices = codes[ROWS[: 8 * count]]
    held = fragments(matrices.reshape(-1, 16, 16).swapaxes(1, 2) if "trans" in form else matrices)
    assert_array_equal(load(run, form, count, pack_and_pad(codes, bits), "sm_100a"), held)


@pytest.mark.parametrize("count", [1, 4])
def test_stmatrix_of_bytes(run, count):
    matrices = random_bits((count, 16, 8), np.uint8)
    # As in an accumulator, a lane holds two neighbours in each of two rows, eight apart.
    held = fragments(matrices.reshape(count, 2, 8, 4, 2).transpose(0, 2, 3, 1, 4).reshape(-1, 16))
    stored = store(run, f"m16n8.x{count}.trans.shared.b8", held, "sm_100a")
    assert_array_equal(stored, matrices.swapaxes(1, 2).reshape(-1, 16))
