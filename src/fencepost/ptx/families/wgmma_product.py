"""The arithmetic of wgmma, done in place on the accumulators as each lane holds them."""

import functools

from fencepost.machine.formats import FORMATS, narrow, widen
from fencepost.machine.matrix import STRIP, sum_products
from fencepost.machine.op import LANES
from fencepost.native.memory import I32s, Struct
from fencepost.native.vector import (
    F32,
    S32,
    S64,
    U32,
    Kind,
    Traced,
    Vector,
    clamp,
    constant,
    load,
    repeat,
    select,
    store,
)

# A lane holds two neighbouring columns in two registers, so B's panel has the even ones first.
COLUMN_ORDER = tuple(
    8 * block + 2 * n + odd for block in (0, 1) for odd in (0, 1) for n in range(4)
)
_HALF = FORMATS["f16"]


def read_accumulator(bits: Vector, type: str) -> Vector:
    return widen(bits, _HALF) if type == "f16" else bits.view(S32 if type == "s32" else F32)


def sum_start(old: Vector, type: str, kind: Kind) -> Vector:
    """What the products are added to. Integer products are summed apart, which f32 does exactly."""
    return constant([0] * len(old), kind) if type == "s32" else old.to(kind)


def sum_end(total: Vector, old: Vector, type: str, saturates: bool) -> Vector:
    """The bits of the new accumulator."""
    if type == "f16":
        return narrow(total, _HALF)
    if type == "f32":
        return total.to(F32).view(U32)
    exact = old.to(S64) + total.to(S32).to(S64)
    return (clamp(exact, -(2**31), 2**31 - 1) if saturates else exact).to(U32)


@functools.cache
def product(type: str, kind: Kind, depth: int, negates: bool, saturates: bool) -> Traced:
    """A function of a `Product`'s fields that updates one warp's sixteen rows."""
    width = kind.bits // 8
    per_block = 2 if type == "f16" else 4

    def multiply(job: Vector, registers: Vector, a_panel: Vector) -> None:
        indices, blocks, keeps, b_panel, spread = (load(job + 8 * n, S64) for n in range(5))

        def spread_a(k: Vector, _: list[Vector]) -> list[Vector]:
            column = load(a_panel + k * STRIP * width, kind, STRIP)
            rows = column.pick([lane // 4 for lane in range(2 * LANES)])
            store(spread + k * 2 * LANES * width, -rows if negates else rows)
            return []

        def update_block(block: Vector, _: list[Vector]) -> list[Vector]:
            numbers = [load(indices + (block * per_block + n) * 4, S32) for n in range(per_block)]
            places = [registers + number.to(S64) * 4 for number in numbers]
            held = [select((keeps != 0).repeat(LANES), load(p, U32, LANES), 0) for p in places]
            if type == "f16":
                held = [pair >> shift for pair in held for shift in (0, 16)]
            old = [read_accumulator(bits, type) for bits in held]
            b_block = b_panel + ((block >> 1) * depth * STRIP + (block & 1) * 8) * width

            def factors(k: Vector, n: int) -> tuple[Vector, Vector]:
                a = load(spread + (2 * k + n // 2) * LANES * width, kind, LANES)
                return a, load(b_block + (k * STRIP + n % 2 * 4) * width, kind, 4).repeat(LANES)

            sums = sum_products(depth, [sum_start(o, type, kind) for o in old], factors)
            new = [sum_end(s, o, type, saturates) for s, o in zip(sums, old, strict=True)]
            if type == "f16":
                new = [new[0] | new[1] << 16, new[2] | new[3] << 16]
            for place, bits in zip(places, new, strict=True):
                store(place, bits)
            return []

        repeat(blocks.like(depth), spread_a)
        repeat(blocks, update_block)

    name = f"wgmma.{type}.{kind}.{depth}.{negates}.{saturates}"
    return Traced(name, __name__, [int] * 3, multiply)


class Product(Struct):
    accumulators: I32s
    blocks: int  # of eight columns
    keeps: bool  # adds to the accumulators rather than replacing them
    b_panel: int
    spread: int  # room for A, repeated across the lanes
