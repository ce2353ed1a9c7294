"""What the ISA leaves open about `mma`, and the executor fixes."""

import math

from tests.instructions.form import Batch, on_executor
from tests.instructions.matrix_forms import LANES, WarpForm, encode, group


def check(mnemonic, a, b, c, expected, last=""):
    """Every lane has the same registers, so every element of D is the same."""
    operands = [group("=", "f32", 4), *(group("$", "b32", len(x)) for x in (a, b, [c] * 4))]
    lanes = [[*a, *b, *[encode("f32", c)] * 4]] * LANES
    text = f"{mnemonic} {', '.join(operands)}{last}"
    batch = Batch([WarpForm(text, reference=[[expected] * 4] * LANES, lanes=lanes)])
    assert batch.faults(batch.run(on_executor, "sm_90")) == []


def test_fp8_products_are_rounded_once():
    ones = encode("e4m3", 1) * 0x01010101
    mnemonic = "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32"
    check(mnemonic, [ones] * 4, [ones] * 2, 2**26, 2**26 + 32)  # one at a time, each 1 is lost


def test_a_sparse_product_does_not_read_what_its_zeros_would_multiply():
    one, infinity = encode("f16", 1), encode("f16", math.inf)
    mnemonic = "mma.sp.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
    # A has the even columns, and B is infinite in the odd rows.
    check(mnemonic, [one << 16 | one] * 2, [infinity << 16 | one] * 2, 0, 8, ", 0x88888888, 0")
