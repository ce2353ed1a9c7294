"""`mma`, dense, sparse and block-scaled, and `movmatrix`."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fencepost.machine.matrix import MultiplyAdd
from fencepost.machine.rounding import multiply_add
from fencepost.native.vector import F32, F64, S32, U16, U32, Kind, Vector, intrinsic
from fencepost.ptx.arithmetic.float_types import ROUNDINGS, float_type
from fencepost.ptx.arithmetic.logic import CONNECTIVES
from fencepost.ptx.arithmetic.move import pack
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, flatten, integer_of
from fencepost.ptx.mma.fragments import (
    BAND_ROWS,
    QUAD,
    Element,
    expand_sparse,
    scale_of_tile,
    transpose,
)
from fencepost.ptx.mma.product import (
    QUAD_PAIR_LAYOUTS,
    Multiplicand,
    accumulate,
    quad_pair_product,
)

_SHAPES = {f"m{m}n8k{k}": (m, k) for m in (8, 16) for k in (4, 8, 16, 32, 64, 128, 256)}
STRIDES = {
    "f64": 64,
    "tf32": 32,
    "f16": 16,
    "bf16": 16,
    "u4": 4,
    "s4": 4,
    "e2m1": 4,
    "b1": 1,
} | dict.fromkeys(("e4m3", "e5m2", "e3m2", "e2m3", "u8", "s8"), 8)
_BYTE_KINDS = ("kind::f8f6f4", "kind::mxf8f6f4")
_DEFAULT_SCALE_COUNTS = {"kind::mxf8f6f4": 1, "kind::mxf4": 2, "kind::mxf4nvf4": 0}
_SCALE_COUNTS = {f"scale_vec::{count}X": count for count in (1, 2, 4)}


class Accumulator(NamedTuple):
    name: str

    def registers(self, elements: int) -> list[Kind]:
        kind = {"f16": U32, "f32": F32, "f64": F64, "s32": S32}[self.name]
        return [kind] * (elements // 2 if self.name == "f16" else elements)

    def read(self, registers: Sequence[Vector]) -> list[Vector]:
        if self.name != "f16":
            return list(registers)
        return [value for pair in registers for value in float_type("f16x2").read_each(pair)]

    def write(self, values: Sequence[Vector]) -> Sequence[Vector]:
        if self.name == "s32":
            return values
        bits = [float_type(self.name).write(value) for value in values]
        return (
            [pack(bits[n : n + 2], U32) for n in range(0, len(bits), 2)]
            if self.name == "f16"
            else bits
        )


@dataclass(frozen=True)
class _Scaling:
    format: str
    count: int
    """Scales for each row of A and column of B."""

    def of_tiles(self, operands: Sequence[Vector], steps: int, bands: int) -> list[Vector]:
        data, byte, member = operands
        return [
            scale_of_tile(data, byte, member * bands + band, self.format, self._blocks(step, steps))
            for step in range(steps)
            for band in range(bands)
        ]

    def _blocks(self, step: int, steps: int) -> list[int]:
        return [(step * QUAD + member) * self.count // (steps * QUAD) for member in range(QUAD)]


class Product(NamedTuple):
    d: Accumulator
    a: Element
    b: Element
    c: Accumulator
    bands: int
    steps: int
    add_product: MultiplyAdd
    saturates: bool
    selector: int | None
    """Which lanes have the metadata, if A is sparse."""
    scaling: _Scaling | None

    def source_groups(self) -> list[list[Kind]]:
        """The registers of A, B, C, the metadata, and the scales of A and of B."""
        sparse, scale = self.selector is not None, [U32, U16, U16] if self.scaling else []
        a = [self.a.register] * (self.bands * self.steps // (2 if sparse else 1))
        b = [self.b.register] * self.steps
        return [a, b, self.c.registers(2 * self.bands), [U32] if sparse else [], scale, scale]

    def compute(self, *sources: Vector) -> Sequence[Vector]:
        rest = iter(sources)
        a, b, c, metadata, a_scales, b_scales = (
            list(itertools.islice(rest, len(group))) for group in self.source_groups()
        )
        stored = None
        if self.selector is not None:
            a, ones = (
                expand_sparse(registers, metadata[0], self.selector, self.a)
                for registers in (a, [register.like(-1) for register in a])
            )
            stored = Multiplicand(Element(f"u{self.a.stride}", self.a.stride), ones)
        if self.scaling:
            a_scales = self.scaling.of_tiles(a_scales, self.steps, self.bands)
            b_scales = self.scaling.of_tiles(b_scales, self.steps, 1)
        left, right = Multiplicand(self.a, a, a_scales), Multiplicand(self.b, b, b_scales)
        start = [value.to(self.a.summed_as) for value in self.c.read(c)]
        totals = accumulate(left, right, start, self.add_product, stored)
        if self.saturates:  # the products alone never overflow
            totals = [intrinsic("sadd.sat", s, t - s) for s, t in zip(start, totals, strict=True)]
        return self.d.write(totals)


def _take_scaling(decoding: Decoding, kind: str | None) -> _Scaling | None:
    if kind not in _DEFAULT_SCALE_COUNTS:
        return None
    decoding.need("block_scale")
    default = _DEFAULT_SCALE_COUNTS[kind]
    size = (decoding.take if default else decoding.need)(*_SCALE_COUNTS)
    return _Scaling(decoding.need("ue8m0", "ue4m3"), _SCALE_COUNTS[size] if size else default)


def _take_element(decoding: Decoding, kind: str | None) -> Element:
    name = decoding.need(*STRIDES)
    if name == "e2m1" and kind in _BYTE_KINDS:
        return Element(name, stride=8, offset=2)
    return Element(name, STRIDES[name])


def take_multiply_add(decoding: Decoding, element: Element) -> MultiplyAdd:
    if element.name == "b1":
        decoding.need("popc")
        connective = CONNECTIVES[decoding.need("and", "xor")]
        return lambda a, b, c: c + intrinsic("ctpop", connective(a, b))
    if element.summed_as == S32:
        return lambda a, b, c: c + a * b
    mode = decoding.take(*ROUNDINGS) if element.name == "f64" else None
    return functools.partial(multiply_add, rounding=ROUNDINGS[mode or "rn"])


def expect_groups(decoding: Decoding, *groups: Sequence[Kind]) -> None:
    for operand, group in zip(decoding.operands, groups, strict=False):
        if len(flatten([operand])) != len(group):
            raise UnsupportedError("its registers do not match its shape")


@decodes("mma")
def _mma(decoding: Decoding) -> None:
    decoding.need("sync")
    decoding.need("aligned")
    sparse = decoding.take("sp", "sp::ordered_metadata")
    m, k = _SHAPES[decoding.need(*_SHAPES)]
    kind = decoding.take(*_BYTE_KINDS, *_DEFAULT_SCALE_COUNTS)
    d = Accumulator(decoding.need("f16", "f32", "f64", "s32"))
    a, b = _take_element(decoding, kind), _take_element(decoding, kind)
    sums = ["f64"] if a.name == "f64" else ["s32"] if a.summed_as == S32 else ["f16", "f32"]
    c = Accumulator(decoding.need(*sums))
    if (a.stride, a.summed_as) != (b.stride, b.summed_as) or d.name not in sums:
        raise UnsupportedError("its types do not go together")
    if (m, k, a.name) == (8, 4, "f16") and not sparse:
        return _quad_pairs(decoding, d, c)
    decoding.need("row")
    decoding.need("col")
    bands, steps = m // BAND_ROWS, k // (QUAD * a.per_register)
    most_steps = 1 if m == 8 else 4 if sparse or a.name == "f64" else 2
    if not (2 if sparse else 1) <= steps <= most_steps or (sparse and a.name in ("f64", "b1")):
        raise UnsupportedError("its shape does not go with its types")
    scaling = _take_scaling(decoding, kind)
    if scaling and (a.stride > 8 or a.summed_as != F64):
        raise UnsupportedError("its types cannot be scaled")
    decoding.expect_operands(4 + 2 * bool(sparse) + 4 * bool(scaling))
    operands = list(decoding.operands)
    selector = integer_of(operands.pop(5)) % QUAD if sparse else None
    saturates = d.name == "s32" and bool(decoding.take("satfinite"))
    add_product = take_multiply_add(decoding, a)
    product = Product(d, a, b, c, bands, steps, add_product, saturates, selector, scaling)
    results, groups = d.registers(2 * bands), product.source_groups()
    expect_groups(decoding, results, *groups[:3])
    sources = [kind for group in groups for kind in group]
    decoding.lanewise(product.compute, results, sources, flatten(operands), f"#{selector}")


def _quad_pairs(decoding: Decoding, d: Accumulator, c: Accumulator) -> None:
    names = [f"{matrix}.{decoding.need('row', 'col')}" for matrix in "ab"]
    *layouts, result = (QUAD_PAIR_LAYOUTS[n] for n in (*names, f"c.{c.name}", f"c.{d.name}"))
    halves = Accumulator("f16")
    expect_groups(decoding, d.registers(8), [U32] * 2, [U32] * 2, c.registers(8))

    def compute(*sources: Vector) -> Sequence[Vector]:
        matrices = halves.read(sources[:2]), halves.read(sources[2:4]), c.read(sources[4:])
        return d.write(quad_pair_product(matrices, layouts, result))

    decoding.lanewise(compute, d.registers(8), [U32] * 4 + c.registers(8))


@decodes("movmatrix")
def _movmatrix(decoding: Decoding) -> None:
    for modifier in ("sync", "aligned", "m8n8", "trans", "b16"):
        decoding.need(modifier)
    decoding.lanewise(lambda a: transpose(a.view(U16)).view(U32), [U32], [U32])
