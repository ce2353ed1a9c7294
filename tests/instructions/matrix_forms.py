"""`mma` and `movmatrix`, against NumPy's products of whole matrices.

The elements are chosen so that every partial sum is exact, and any order gives the same result.
"""

import random
from dataclasses import dataclass
from itertools import product

import numpy as np

from tests.instructions.form import Form
from tests.instructions.number_types import FLOATS, type_named

LANES = 32


@dataclass(frozen=True, kw_only=True)
class WarpForm(Form):
    """The lanes work together, so their sources and their results are given as tables."""

    reference: list
    lanes: list
    threads = LANES

    def sources(self):
        return self.lanes

    def expected(self, rows):
        return self.reference


def encode(name, value):
    if name not in FLOATS:
        return int(value) % 2 ** type_named(name).bits
    if name in ("f16", "f32", "f64"):
        return int(np.array(value, f"f{int(name[1:]) // 8}").view(f"u{int(name[1:]) // 8}"))
    if name in ("tf32", "bf16"):  # tf32 ignores its low bits
        return encode("f32", value) | 0x1001 if name == "tf32" else encode("f32", value) >> 16
    return next(bits for bits in range(256) if FLOATS[name].decode(bits) == value)


def draw(rng, name, rows, columns):
    """A matrix, and the encodings of its elements."""
    if name in ("ue8m0", "ue4m3"):
        choices = [0.5, 1, 2] + [1.5] * (name == "ue4m3")
    elif name in FLOATS:
        choices = [0, 0.5, -0.5, 1, -1, 1.5, -1.5, 2, -2]
    else:
        type = type_named(name)
        choices = [type.lowest, type.highest, *(type.wrap(type.random(rng)) for _ in range(30))]
    bits = {value: encode(name, value) for value in choices}
    values = [rng.choices(choices, k=columns) for _ in range(rows)]
    return np.array(values, float), np.array([[bits[v] for v in row] for row in values], object)


# The row and column of a lane's element `i`, by the ISA's formulas for each width of element, in
# its `groupID` and `threadID_in_group`.
A_PLACES = {
    64: lambda g, t, i: (g + 8 * (i % 2), t + 4 * (i // 2)),
    32: lambda g, t, i: (g + 8 * (i % 2), t + 4 * (i // 2)),
    16: lambda g, t, i: (g + 8 * (i % 4 >= 2), 2 * t + (i & 1) + 8 * (i >= 4)),
    8: lambda g, t, i: (g + 8 * (i % 8 >= 4), 4 * t + (i & 3) + 16 * (i >= 8)),
    4: lambda g, t, i: (g + 8 * (i % 16 >= 8), 8 * t + (i & 7) + 32 * (i >= 16)),
    1: lambda g, t, i: (g + 8 * (i % 64 >= 32), 32 * t + (i & 31) + 128 * (i >= 64)),
}
B_PLACES = {
    64: lambda g, t, i: (t + 4 * i, g),
    32: lambda g, t, i: (t + 4 * i, g),
    16: lambda g, t, i: (2 * t + (i & 1) + 8 * (i // 2), g),
    8: lambda g, t, i: (4 * t + (i & 3) + 16 * (i // 4), g),
    4: lambda g, t, i: (8 * t + (i & 7) + 32 * (i // 8), g),
    1: lambda g, t, i: (32 * t + (i & 31) + 128 * (i // 32), g),
}


def c_place(g, t, i):
    return g + 8 * (i >= 2), 2 * t + (i & 1)


def spread(matrix, place):
    """Each lane's elements."""
    count = matrix.size // LANES
    return [[matrix[place(*divmod(lane, 4), i)] for i in range(count)] for lane in range(LANES)]


def join(elements, width):
    """Registers of 32 bits, or of 64 for such elements."""
    count = max(32 // width, 1)
    groups = (elements[n : n + count] for n in range(0, len(elements), count))
    return [sum(bits << width * n for n, bits in enumerate(group)) for group in groups]


def group(role, name, count):
    return "{" + ", ".join([role + name] * count) + "}"


def accumulator(role, name, elements):
    return group(role, "f16x2", elements // 2) if name == "f16" else group(role, name, elements)


def results(name, elements):
    values = [int(value) if name == "s32" else float(value) + 0.0 for value in elements]
    return list(zip(values[::2], values[1::2], strict=True)) if name == "f16" else values


def thin_out(rng, a, a_bits, width, selector):
    """Zeroes half of A. Returns the encodings that are kept, and each lane's metadata."""
    size = {32: 1, 16: 1, 8: 1, 4: 2}[width]
    chunk = 2 if width == 32 else 4 * size
    kept, metadata = [[] for _ in a], [rng.getrandbits(32) for _ in range(LANES)]
    chunks = a.shape[1] // chunk
    for row, n in product(range(16), range(chunks)):
        if width == 32:
            columns = [rng.randrange(2)]
            code = (0b0100, 0b1110)[columns[0]]
        else:
            first, second = sorted(rng.sample(range(4), 2))
            columns = [index * size + offset for index in (first, second) for offset in range(size)]
            code = second << 2 | first
        kept[row] += [a_bits[row, n * chunk + column] for column in columns]
        a[row, [n * chunk + column for column in range(chunk) if column not in columns]] = 0
        if width >= 16:
            member, start = selector * chunks // 4 + n // 4, row // 8 * 16 + n % 4 * 4
        else:
            member, start = 2 * selector + n // 8 * 2 + row // 8, n % 8 * 4
        lane = row % 8 * 4 + member
        metadata[lane] = metadata[lane] & ~(15 << start) | code << start
    return np.array(kept, object), metadata


def scale_words(rng, bits, byte, lane_of_row):
    words = [rng.getrandbits(32) & 0x3F3F3F3F for _ in range(LANES)]
    for row, scales in enumerate(bits):
        (field,), lane = join(list(scales), 8), lane_of_row(row)
        words[lane] = words[lane] & ~(256 ** len(scales) - 1 << 8 * byte) | field << 8 * byte
    return words


def mma(shape, types, targets="sm_80", kind="", options="", selector=None, scaling=None, tail=""):
    """`selector` makes it sparse. `scaling` is the scales' type, their count, and their byte."""
    m, k = shape
    d_type, a_type, b_type = types.split(".")
    in_bytes = "f8f6f4" in kind
    width = 8 if in_bytes else 32 if a_type == "tf32" else type_named(a_type).bits
    rng = random.Random(f"{shape}{types}{kind}{options}")
    (a, a_bits), (b, b_bits) = draw(rng, a_type, m, k), draw(rng, b_type, k, 8)
    c, c_bits = draw(rng, d_type, m, 8)
    a_bits, b_bits = (
        bits << 2 * (in_bytes and name == "e2m1")
        for bits, name in ((a_bits, a_type), (b_bits, b_type))
    )
    extras, last = [], ""
    if selector is not None:
        a_bits, metadata = thin_out(rng, a, a_bits, width, selector)
        extras.append(metadata)
        last = f", $b32, {selector}"
    if scaling:
        name, count, byte = scaling
        (a_scale, a_words), (b_scale, b_words) = (draw(rng, name, n, count) for n in (m, 8))
        a, b = a * a_scale.repeat(k // count, 1), b * b_scale.repeat(k // count, 1).T
        extras.append(scale_words(rng, a_words, byte, lambda row: row % 8 * 4 + 2 + row // 8))
        extras.append(scale_words(rng, b_words, 0, lambda column: column * 4 + 3))
        last, tail = f"{last}, $b32, {{{byte}, 1}}, $b32, {{0, 3}}", f".{name}"
    d = c + (a @ (1 - b) + (1 - a) @ b if "xor" in tail else a @ b)
    if "satfinite" in options:
        d = d.clip(-(2**31), 2**31 - 1)

    a_words = [join(lane, width) for lane in spread(a_bits, A_PLACES[width])]
    b_words = [join(lane, width) for lane in spread(b_bits, B_PLACES[width])]
    c_words = [join(lane, type_named(d_type).bits) for lane in spread(c_bits, c_place)]
    register = f"b{max(width, 32)}"
    sparse = "" if selector is None else ".sp::ordered_metadata" if kind or selector else ".sp"
    text = (
        f"mma{sparse}.sync.aligned.m{m}n8k{k}.row.col{kind}{options}.{types}.{d_type}{tail} "
        f"{accumulator('=', d_type, m // 4)}, {group('$', register, len(a_words[0]))}, "
        f"{group('$', register, len(b_words[0]))}, {accumulator('$', d_type, m // 4)}{last}"
    )
    lanes = zip(a_words, b_words, c_words, *extras, strict=True)
    sources = [[*a, *b, *c, *more] for a, b, c, *more in lanes]
    expected = [results(d_type, lane) for lane in spread(d, c_place)]
    return WarpForm(text, targets, reference=expected, lanes=sources)


def dense():
    for k, types in product((8, 16), ("f32.f16.f16", "f16.f16.f16", "f32.bf16.bf16")):
        yield mma((16, k), types)
    yield from (mma((16, k), "f32.tf32.tf32") for k in (4, 8))
    yield mma((8, 4), "f64.f64.f64")
    yield from (mma((16, k), "f64.f64.f64", "sm_90") for k in (4, 8, 16))
    for k, types in product((16, 32), ("f32.e4m3.e5m2", "f16.e5m2.e4m3")):
        yield mma((16, k), types, "sm_89")
    for shape in ((8, 16), (16, 16), (16, 32)):
        yield mma(shape, "s32.s8.u8")
        yield mma(shape, "s32.u8.s8", options=".satfinite")
        yield mma((shape[0], 2 * shape[1]), "s32.s4.u4")
        yield mma((shape[0], 8 * shape[1]), "s32.b1.b1", tail=".and.popc")
    yield mma((16, 256), "s32.b1.b1", tail=".xor.popc")
    for types in ("f32.e2m1.e3m2", "f16.e2m3.e2m1", "f32.e4m3.e2m3"):
        yield mma((16, 32), types, "sm_120a", ".kind::f8f6f4")
    yield from _block_scaled(32, None)
    for a, b, d, c in (("row", "col", "f32", "f32"), ("col", "row", "f32", "f16")):
        yield _quad_pairs(a, b, d, c)
    yield _quad_pairs("row", "row", "f16", "f16")
    yield _movmatrix()


def _block_scaled(k, selector):
    for depth, kind, size, types, scaling in (
        (k, "mxf8f6f4", "", "f32.e4m3.e2m1", ("ue8m0", 1, 3)),
        (k, "mxf8f6f4", ".scale_vec::1X", "f32.e3m2.e5m2", ("ue8m0", 1, 0)),
        (2 * k, "mxf4", "", "f32.e2m1.e2m1", ("ue8m0", 2, 2)),
        (2 * k, "mxf4nvf4", ".scale_vec::4X", "f32.e2m1.e2m1", ("ue4m3", 4, 0)),
    ):
        options = ".block_scale" + size
        yield mma((16, depth), types, "sm_120a", f".kind::{kind}", options, selector, scaling)


def sparse():
    for k, types, selector in (
        (16, "f32.f16.f16", 3),
        (16, "f16.f16.f16", 0),
        (32, "f32.bf16.bf16", 1),
        (8, "f32.tf32.tf32", 2),
        (16, "f32.tf32.tf32", 1),
        (32, "s32.s8.u8", 1),
        (64, "s32.u8.s8", 0),
        (64, "s32.s4.s4", 1),
        (128, "s32.u4.s4", 0),
    ):
        yield mma((16, k), types, selector=selector)
    yield mma((16, 64), "f32.e4m3.e5m2", "sm_89", selector=0)
    yield mma((16, 64), "f32.e2m1.e2m3", "sm_120a", ".kind::f8f6f4", selector=0)
    yield from _block_scaled(64, 0)


def _quad_pairs(a_layout, b_layout, d_type, c_type):
    """`m8n8k4` on f16: four products, each in the lanes 4n to 4n + 3 and the four 16 above."""

    def lane_of(matrices, layout, lane):
        t, high = lane % 4, 4 * (lane >= 16)
        matrix = matrices[lane % 16 // 4]
        if layout == "f32":
            rows = [(lane & 1) + (i & 2) + high for i in range(8)]
            return matrix[rows, [(i & 4) + (lane & 2) + (i & 1) for i in range(8)]].tolist()
        return (matrix[high : high + 4, t] if layout == "col" else matrix[t + high]).tolist()

    rng = random.Random(a_layout + b_layout)
    (a, a_bits), (b, b_bits), (c, c_bits) = (
        zip(*(draw(rng, name, 8, columns) for _ in range(4)), strict=True)
        for name, columns in (("f16", 4), ("f16", 4), (c_type, 8))
    )
    d = np.array(a) @ np.transpose(b, (0, 2, 1)) + c  # B is drawn transposed
    lanes = [
        join(lane_of(a_bits, a_layout, lane), 16)
        + join(lane_of(b_bits, "row" if b_layout == "col" else "col", lane), 16)
        + join(lane_of(c_bits, c_type, lane), type_named(c_type).bits)
        for lane in range(LANES)
    ]
    text = (
        f"mma.sync.aligned.m8n8k4.{a_layout}.{b_layout}.{d_type}.f16.f16.{c_type} "
        f"{accumulator('=', d_type, 8)}, {{$b32, $b32}}, {{$b32, $b32}}, "
        + accumulator("$", c_type, 8)
    )
    expected = [results(d_type, lane_of(d, d_type, lane)) for lane in range(LANES)]
    return WarpForm(text, reference=expected, lanes=lanes)


def _movmatrix():
    matrix = np.arange(64).reshape(8, 8) * 1001
    return WarpForm(
        "movmatrix.sync.aligned.m8n8.trans.b16 =u16x2, $b32",
        reference=[[tuple(pair)] for pair in matrix.T.reshape(LANES, 2).tolist()],
        lanes=[join(pair, 16) for pair in matrix.reshape(LANES, 2).tolist()],
    )
