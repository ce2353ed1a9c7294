from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fencepost.engine import run_launch
from tests.execution.kernel import TILE_BYTES, build, random_bits, registers
from tests.execution.layouts import (
    NARROW_BITS,
    TYPES,
    encode,
    offsets,
    pack,
    pack_and_pad,
    place,
    set_descriptor,
    small_values,
)
from tests.execution.tensor_memory import COLUMNS, by_one_thread, descriptor_bits, run_on_cells

TYPE_CODES = {"f16": 0, "bf16": 1, "tf32": 2, "u8": 0, "s8": 1}
TYPE_CODES |= {"e4m3": 0, "e5m2": 1, "e2m3": 3, "e3m2": 4, "e2m1": 5}
DEPTHS = {"f16": 16, "tf32": 8, "mxf4": 64, "mxf4nvf4": 64}
B_START = 16384
A_COLUMN, A_SCALES, B_SCALES, METADATA = 96, 104, 112, 120
# For each dense K of a sparse product: the lane and bit of each row, then of each k, as layouts.
# After CUTLASS's tmem_e_frg, in which an offset is the lane plus 128 times the bit.
METADATA_LAYOUTS = {
    16: (((8, 2, 8), (1, 2048, 16)), ((8, 2), (256, 8))),
    32: (((8, 2, 8), (1, 2048, 16)), ((16, 2), (128, 8))),
    64: (((128,), (1,)), ((64,), (128,))),
    128: (((128,), (1,)), ((2, 64), (0, 128))),
}
# The nibbles that the ISA allows. The lower index is that of the first stored unit.
CHUNKS = [0b0100, 0b1000, 0b1100, 0b1001, 0b1101, 0b0110, 0b1110]


@dataclass(frozen=True)
class Form:
    kind: str = "f16"
    types: str = "f32.f16.f16"
    m: int = 128
    n: int = 32
    group: int = 1
    swizzle: str = "128b"
    transposed: str = ""
    negated: str = ""
    a_in_tensor_memory: bool = False
    keeps: int = 1
    lane: int = 0
    ws: bool = False
    shrink: int = 0
    disabled: int = 0
    """Bits for each 32 lanes."""
    scale: str = ""
    scales: int = 0
    """For each row."""
    scale_bytes: tuple[int, int] = (0, 0)
    selector: int | None = None
    """It makes A sparse."""

    def __str__(self):
        changed = (f"{k}={v}" for k, v in vars(self).items() if v != getattr(Form, k))
        return ",".join(changed)

    @property
    def is_fp4(self):
        return self.kind.startswith("mxf4")

    @property
    def is_sparse(self):
        return self.selector is not None

    def descriptor(self):
        d, a, b = self.types.split(".")
        a, b = (1 if self.is_fp4 else TYPE_CODES[type] for type in (a, b))
        bits = a << 7 | b << 10 | self.n >> 3 << 17 | self.m >> 4 << 24
        bits |= 4 | self.selector if self.is_sparse else 0
        for n, name in enumerate("ab"):
            bits |= (name in self.negated) << 13 + n | (name in self.transposed) << 15 + n
        if not self.scale:
            return bits | ["f16", "f32", "s32"].index(d) << 4
        a_byte, b_byte = self.scale_bytes
        return bits | b_byte << 4 | (self.scale == "ue8m0") << 23 | a_byte << 29

    def instruction(self):
        name = f"tcgen05.mma{'.ws' * self.ws}{'.sp' * self.is_sparse}"
        name += f".cta_group::{self.group}.kind::{self.kind}"
        a = f"[%tmem+{self.lane << 16 | A_COLUMN}]" if self.a_in_tensor_memory else "%x0"
        operands = [f"[%tmem+{self.lane << 16}]", a, "%x1", self.descriptor()]
        if self.is_sparse:
            operands.insert(3, f"[%tmem+{self.lane << 16 | METADATA}]")
        if self.scale:
            name += f".block_scale.scale_vec::{self.scales}X"
            operands += [f"[%tmem+{A_SCALES}]", f"[%tmem+{B_SCALES}]"]
        if self.disabled:
            operands.append(registers(4 * self.group))
        operands += [self.keeps, *[self.shrink] * bool(self.shrink)]
        masks = "".join(f"mov.u32 %r{n}, {self.disabled << n};" for n in range(8))
        return f"{masks} {name} {', '.join(map(str, operands))};"

    def accumulator(self):
        """The CTA, lane and column of each element of D, after CUTLASS's tmem_frg."""
        rows, (m, n) = self.m // self.group, np.indices((self.m, self.n))
        cta, m = np.divmod(m, rows)
        if rows == 64 and (self.group == 1 or self.is_sparse) and not self.ws:
            return cta, self.lane + m % 16 + m // 16 * 32, n
        part, column = np.divmod(n, self.n * rows // 128)
        return cta, m + part * rows, column


FORMS = [
    *(Form(swizzle=s, transposed=t) for s in ("none", "32b", "64b", "128b") for t in ("", "ab")),
    Form(types="f32.bf16.bf16", n=96, negated="a", transposed="b", keeps=0),
    Form(types="f16.f16.f16", n=16, negated="ab", a_in_tensor_memory=True),
    Form(shrink=2, disabled=0x10203),
    Form(m=64, n=8),
    Form(m=64, n=24, lane=16, a_in_tensor_memory=True),
    *(Form(m=m, n=64, ws=True) for m in (32, 64, 128)),
    Form(m=256, n=96, group=2, disabled=0x501),
    Form(m=256, n=48, group=2, a_in_tensor_memory=True),
    Form(m=128, n=96, group=2, transposed="ab"),
    Form(m=128, n=32, group=2, a_in_tensor_memory=True),
    Form("tf32", "f32.tf32.tf32"),
    Form("tf32", "f32.tf32.tf32", n=64, swizzle="128b_atom_32b", transposed="ab"),
    Form("i8", "s32.s8.u8", transposed="b"),
    Form("f8f6f4", "f32.e4m3.e5m2", transposed="a"),
    Form("f8f6f4", "f16.e2m3.e2m1"),
    Form("f8f6f4", "f32.e2m1.e3m2", a_in_tensor_memory=True),
    Form("mxf8f6f4", "f32.e4m3.e2m1", n=72, scale="ue8m0", scales=1, scale_bytes=(3, 1)),
    Form("mxf8f6f4", "f32.e3m2.e4m3", a_in_tensor_memory=True, scale="ue8m0", scales=1),
    Form("mxf8f6f4", "f32.e4m3.e4m3", 256, 80, 2, scale="ue8m0", scales=1, scale_bytes=(1, 2)),
    Form("mxf8f6f4", "f32.e4m3.e4m3", 128, 128, 2, scale="ue8m0", scales=1),
    Form("mxf4", "f32.e2m1.e2m1", negated="b", scale="ue8m0", scales=2, scale_bytes=(2, 0)),
    Form("mxf4nvf4", "f32.e2m1.e2m1", 256, 64, 2, scale="ue4m3", scales=4),
    Form("mxf4nvf4", "f32.e2m1.e2m1", a_in_tensor_memory=True, scale="ue8m0", scales=4),
    Form(selector=0, negated="a"),
    Form(selector=1, swizzle="none", transposed="ab", keeps=0),
    Form(selector=1, m=64, lane=16, a_in_tensor_memory=True),
    Form(selector=0, m=32, n=64, ws=True),
    Form(selector=1, m=256, n=48, group=2, swizzle="64b", disabled=0x501),
    Form(selector=0, m=128, n=48, group=2, lane=16),
    Form("tf32", "f32.tf32.tf32", selector=1),
    Form("i8", "s32.s8.u8", selector=0, transposed="b"),
    Form("f8f6f4", "f16.e2m1.e4m3", selector=0, a_in_tensor_memory=True),
    Form("mxf8f6f4", "f32.e4m3.e2m1", selector=0, scale="ue8m0", scales=1, scale_bytes=(3, 1)),
    Form("mxf4", "f32.e2m1.e2m1", selector=0, scale="ue8m0", scales=2, scale_bytes=(2, 0)),
    Form("mxf4nvf4", "f32.e2m1.e2m1", 256, 80, 2, selector=0, scale="ue4m3", scales=4),
]


def share_out(form, tiles, name, values, type):
    """Gives each CTA its rows of an operand, and returns the descriptor."""
    is_k_major = name not in form.transposed
    for tile, rows in zip(tiles, np.split(values, form.group), strict=True):
        data = encode(rows if is_k_major else rows.T, type)
        data = pack(data, 4) if form.is_fp4 else pack_and_pad(data, NARROW_BITS.get(type, 8))
        descriptor = place(tile, B_START * (name == "b"), data, form.swizzle, is_k_major)
    return descriptor | descriptor_bits(form.swizzle)


def hold_a(form, cells, a, type):
    """Each lane of D holds its row of A, with a 4-bit element in the middle of its byte."""
    data, (cta, lane, _) = encode(a, type), form.accumulator()
    data = pack(data, 4) if form.is_fp4 else data << 2 * (type == "e2m1")
    cells[cta, lane, A_COLUMN : A_COLUMN + 8] = data.view(np.uint32)[:, None]


def hold_scales(form, cells, depth):
    """Returns the factors of A's elements and of B's. After CUTLASS's tmem_sf_frg."""
    rng, rows = np.random.default_rng(4), form.m // form.group
    a, b = (2.0 ** rng.integers(-2, 3, (count, form.scales)) for count in (form.m, form.n))
    b *= 1.5 if form.scale == "ue4m3" else 1
    held = cells.view(np.uint8).reshape(form.group, 4, 32, COLUMNS, 4)
    a_bytes, b_bytes = (slice(first, first + form.scales) for first in form.scale_bytes)
    for index, factors in enumerate(encode(a, form.scale)):
        cta, m = divmod(index, rows)
        held[cta, :, m % 32, A_SCALES + m // 32, a_bytes] = factors
    for index, factors in enumerate(encode(b, form.scale)):
        half, n = divmod(index, form.n * rows // 128)
        warps = slice(2 * half, 2 * half + rows // 32)
        held[:, warps, n % 32, B_SCALES + n // 32, b_bytes] = factors
    return (np.repeat(factors, depth // form.scales, 1) for factors in (a, b))


def hold_metadata(form, cells, depth):
    """Draws a pattern, and returns the k of each element that A stores."""
    chunk = {"tf32": 2}.get(form.kind, 8 if form.is_fp4 else 4)
    allowed = [0b0100, 0b1110] if form.kind == "tf32" else CHUNKS
    nibbles = np.random.default_rng(5).choice(allowed, (form.m, depth // chunk))
    (cta, lane, _), (rows, ks) = form.accumulator(), METADATA_LAYOUTS[depth]
    bit, lane = np.divmod(offsets(*rows)[lane][..., None] + offsets(*ks)[::chunk], 128)
    bits = np.zeros((form.group, 128, 64), np.uint8)
    for n in range(4):
        bits[cta[..., None], lane, bit + n] = nibbles[:, None] >> n & 1
    words, first = pack(bits, 1).view(np.uint32), METADATA + form.selector
    cells[..., first : first + bit.max() // 32 + 1] = words[..., : bit.max() // 32 + 1]
    units = np.stack([nibbles & 3, nibbles >> 2], -1) + 4 * np.arange(depth // chunk)[:, None]
    units = units.reshape(form.m, -1)
    if form.is_fp4:
        return np.stack([2 * units, 2 * units + 1], -1).reshape(form.m, -1)
    return units[:, ::2] // 2 if form.kind == "tf32" else units


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_product(run, form):
    check_product(run, form)


def test_a_sparse_product_passes_over_an_infinity_in_b(run):
    check_product(run, Form(selector=0), first_of_b=np.inf)


@pytest.mark.parametrize(
    ("instruction", "complaint"),
    [
        (Form(selector=2).instruction(), "this sparsity selector"),
        (Form("i8", "s32.s8.s8", selector=1).instruction(), "this sparsity selector"),
        (Form(selector=0).instruction().replace(f"+{METADATA}]", "+121]"), "an odd column"),
        (Form(selector=0).instruction().replace(f"+{METADATA}]", "+0x100078]"), "at lane 16"),
    ],
    ids=["f16 selector", "i8 selector", "column", "lane"],
)
def test_misplaced_metadata_is_named(instruction, complaint):
    result = run_launch(build(f".reg .b32 %tmem; mov.u32 %tmem, 0; {instruction}", "sm_100a"))
    assert complaint in " ".join(each.message for each in (*result.findings, *result.gaps))


def check_product(run, form, first_of_b=1):
    (d_type, a_type, b_type), stored = form.types.split("."), DEPTHS.get(form.kind, 32)
    depth = stored << form.is_sparse
    a, b = small_values(a_type, (form.m, stored), 1), small_values(b_type, (form.n, depth), 2)
    b[0, 0] = first_of_b
    c, where = small_values(d_type, (form.m, form.n), 3), form.accumulator()
    cells = random_bits((form.group, 128, COLUMNS))
    tiles = np.zeros((form.group, TILE_BYTES), np.uint8)
    bits = np.uint16 if d_type == "f16" else np.uint32
    cells[where] = c.astype(TYPES[d_type]).view(bits)

    body = set_descriptor("%x1", share_out(form, tiles, "b", b, b_type))
    if form.a_in_tensor_memory:
        hold_a(form, cells, a, a_type)
    else:
        body += set_descriptor("%x0", share_out(form, tiles, "a", a, a_type))
    ks = hold_metadata(form, cells, depth) if form.is_sparse else np.indices(a.shape)[1]
    if form.scale:
        a_factors, b_factors = hold_scales(form, cells, depth)
        a, b = a * np.take_along_axis(a_factors, ks, 1), b * b_factors
    after = run_on_cells(run, by_one_thread(body + form.instruction(), form.group), cells, tiles)

    product = np.einsum("mk,nmk->mn", a, b[:, ks])
    product = (-1) ** len(form.negated) * product + form.keeps * c / 2**form.shrink
    cta, lane, _ = where
    is_disabled = form.disabled << 4 * cta + lane // 32 >> lane % 32 & 1
    got = after[where].astype(bits).view(TYPES[d_type])
    assert_array_equal(got, np.where(is_disabled, c, product))
    after[where] = cells[where]
    assert_array_equal(after, cells)
