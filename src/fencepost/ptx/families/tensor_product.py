"""The arithmetic of tcgen05.mma, and the functions that its instruction descriptor selects."""

import functools
import math

from fencepost.machine.matrix import STRIP, Element, panel_loader, sum_products
from fencepost.machine.variants import variants
from fencepost.native.memory import F64s, I64s, Struct
from fencepost.native.vector import (
    BOOL,
    F32,
    S64,
    U16,
    U32,
    Kind,
    Traced,
    Vector,
    fma,
    load,
    repeat,
    select,
    store,
)
from fencepost.ptx.families.tensor_memory import COLUMN_BYTES
from fencepost.ptx.families.wgmma_product import read_accumulator, sum_end, sum_start

BLOCK = 8  # columns that are summed together
_NARROW = {0: "e4m3", 1: "e5m2", 3: "e2m3", 4: "e3m2", 5: "e2m1"}
# For each kind: the elements in 16 bytes, and the type that each code of the descriptor stands for.
KINDS = {
    "kind::f16": (8, {0: "f16", 1: "bf16"}),
    "kind::tf32": (4, {2: "tf32"}),
    "kind::i8": (16, {0: "u8", 1: "s8"}),
    "kind::f8f6f4": (16, _NARROW),
    "kind::mxf8f6f4": (16, _NARROW),
    "kind::mxf4": (32, {1: "e2m1"}),
    "kind::mxf4nvf4": (32, {1: "e2m1"}),
}
_RESULTS = ("f16", "f32", "s32")
F32_RESULT = _RESULTS.index("f32")
TRANSPOSED, NEGATED, SATURATED = 8, 4, 8  # bits of the keys of `loaders` and `products`


class Update(Struct):
    """Sixteen lanes of the accumulator, and the columns of B that go with them."""

    blocks: int
    first_block: int  # of B's panel
    keeps: bool
    shrink: int  # the old value is divided by 2 to this power
    disabled: int  # a bit per lane
    b_panel: int


def _elements(kind: str) -> dict[int, Element]:
    per_row, names = KINDS[kind]
    return {code: Element(name, per_row) for code, name in names.items()}


@functools.cache
def loaders(kind: str, depth: int) -> I64s:
    def choose(key: int) -> Traced | None:
        element, is_k_major = _elements(kind).get(key % TRANSPOSED), key < TRANSPOSED
        is_valid = element and (is_k_major or element.per_row <= STRIP)
        return panel_loader(element, depth, is_k_major) if element and is_valid else None

    return variants(2 * TRANSPOSED, choose)


@functools.cache
def products(kind: str, is_sparse: bool) -> I64s:
    element = next(iter(_elements(kind).values()))
    depth = 2 * element.per_row << is_sparse

    def choose(key: int) -> Traced | None:
        result = dict(enumerate(_RESULTS)).get(key % NEGATED)
        if not result or (result == "s32") != (kind == "kind::i8"):
            return None
        return _product(
            result, element.sum_kind, depth, bool(key & NEGATED), key >= SATURATED, is_sparse
        )

    return variants(2 * SATURATED, choose)


@functools.cache
def scale_values() -> F64s:
    """What each byte means as ue4m3, then as ue8m0."""
    fields = (divmod(byte & 0x7F, 8) for byte in range(256))
    small = [
        math.ldexp(8 * bool(e) + m, max(e, 1) - 10) if (e, m) != (15, 7) else math.nan
        for e, m in fields
    ]
    return F64s([*small, *(2.0 ** (byte - 127) for byte in range(255)), math.nan])


@functools.cache
def _product(
    type: str, kind: Kind, depth: int, negates: bool, saturates: bool, is_sparse: bool
) -> Traced:
    """A function of an `Update`, the accumulator's first cell and A's panel."""
    width = kind.bits // 8

    def multiply_add(a: Vector, b: Vector, total: Vector) -> Vector:
        new = fma(-a if negates else a, b, total)
        # Where a sparse A has no element, even an infinity in B is passed over.
        return select(a.as_signed() != -1, new, total) if is_sparse else new

    def multiply(update: Vector, cells: Vector, a_panel: Vector) -> None:
        blocks, first, keeps, shrink, disabled, b_panel = (
            load(update + 8 * n, S64) for n in range(6)
        )
        factor = (127 - shrink << 23).to(U32).view(F32).repeat(STRIP)

        def update_block(block: Vector, _: list[Vector]) -> list[Vector]:
            places = [cells + (block * BLOCK + n) * COLUMN_BYTES for n in range(BLOCK)]
            held = [load(place, U32, STRIP) for place in places]
            old = [
                read_accumulator(select((keeps != 0).repeat(STRIP), bits, 0), type) for bits in held
            ]
            old = old if type == "s32" else [value * factor for value in old]
            b_block = (
                b_panel
                + ((first + block >> 1) * depth * STRIP + (first + block & 1) * BLOCK) * width
            )

            def factors(k: Vector, n: int) -> tuple[Vector, Vector]:
                a = load(a_panel + k * STRIP * width, kind, STRIP)
                return a, load(b_block + (k * STRIP + n) * width, kind).repeat(STRIP)

            starts = [sum_start(value, type, kind) for value in old]
            sums = sum_products(depth, starts, factors, multiply_add)
            for place, bits, value, total in zip(places, held, old, sums, strict=True):
                new = sum_end(total, value, type, saturates)
                store(place, select(disabled.to(U16).view(BOOL), bits, new))
            return []

        repeat(blocks, update_block)

    name = f"mma.{type}.{kind}.{depth}.{negates}.{saturates}.{is_sparse}"
    return Traced(name, __name__, [int] * 3, multiply)
