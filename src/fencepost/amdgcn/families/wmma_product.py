"""The arithmetic of WMMA. A and B are first widened into *panels*: for each k, sixteen numbers.

No source gives the order of the hardware's sum. Ours is `machine.matrix`'s: in order of k, from C.
"""

import functools

from fencepost.amdgcn.alu.values import Form, bits_of, decode, encode, field, pack, read_all
from fencepost.machine.formats import FORMATS, Rounding, widen
from fencepost.machine.matrix import STRIP, sum_products
from fencepost.machine.op import LANES
from fencepost.native.vector import (
    F32,
    S32,
    S64,
    U32,
    Kind,
    Traced,
    Vector,
    clamp,
    concatenate,
    constant,
    load,
    repeat,
    store,
)

REGISTER_BYTES = 4 * LANES
ROWS = 8  # of the result, in each half of the wave
MOST_DEPTH = 128
PANEL_BYTES = MOST_DEPTH * STRIP * 8


def _half(value: Vector, half: int) -> Vector:
    return value.pick(range(STRIP * half, STRIP * (half + 1)))


@functools.cache
def panel_loader(type: str, run: int, depth: int, kind: Kind) -> Traced:
    """A function (registers, panel, 0). The wave's halves take turns to hold `run` values of k."""
    bits, step = bits_of(type), STRIP * kind.bits // 8
    per_trip = min(run, 16 if bits == 6 else 32 // bits)
    words = per_trip * bits // 32

    def load_panel(registers: Vector, panel: Vector, _: Vector) -> None:
        def load_words(trip: Vector, _: list[Vector]) -> list[Vector]:
            held = [
                load(registers + (trip * words + n) * REGISTER_BYTES, U32, LANES)
                for n in range(words)
            ]
            first = trip * per_trip // run * 2 * run + trip * per_trip % run
            for index in range(per_trip):
                values = decode(field(held, index * bits, bits), type).to(kind)
                for half in (0, 1):
                    store(panel + (first + (half * run + index)) * step, _half(values, half))
            return []

        repeat(panel.like(depth // 2 // per_trip), load_words)

    return Traced(f"panel.{type}.{run}.{depth}.{kind}", __name__, [int] * 3, load_panel)


@functools.cache
def panel_scaler(type: str, block: int, half: int | None, kind: Kind) -> Traced:
    """A function (scales, panel, 0). With no `half` of the wave to hold them, one SGPR does."""
    step = STRIP * kind.bits // 8

    def scale_panel(scales: Vector, panel: Vector, _: Vector) -> None:
        def scale_block(index: Vector, _: list[Vector]) -> list[Vector]:
            if half is None:
                encoded = load(scales, U32).repeat(STRIP)
            else:
                words = load(scales + index // 4 * REGISTER_BYTES + 4 * STRIP * half, U32, STRIP)
                encoded = words >> (index % 4 * 8).to(U32).repeat(STRIP)
            factors = widen(encoded, FORMATS[type]).to(kind)

            def scale_row(k: Vector, _: list[Vector]) -> list[Vector]:
                place = panel + (index * block + k) * step
                store(place, load(place, kind, STRIP) * factors)
                return []

            return repeat(index.like(block), scale_row)

        repeat(panel.like(MOST_DEPTH // block), scale_block)

    return Traced(f"scale.{type}.{block}.{half}.{kind}", __name__, [int] * 3, scale_panel)


@functools.cache
def product(addend: Form, result: str, depth: int, kind: Kind, saturates: bool) -> Traced:
    """A function (result's registers, addend's registers, A's panel), with B's panel after A's."""
    width, is_integer = kind.bits // 8, result == "s32"

    def multiply(results: Vector, addends: Vector, panels: Vector) -> None:
        if addend.is_uniform:
            old = read_all(addend._replace(length=1), [load(addends, U32)], LANES) * ROWS
        else:
            words = [load(addends + n * REGISTER_BYTES, U32, LANES) for n in range(addend.words)]
            old = read_all(addend, words, LANES)
        starts = [constant([0] * LANES, kind) if is_integer else each.to(kind) for each in old]

        def sum_half(half: int) -> list[Vector]:
            def factors(k: Vector, n: int) -> tuple[Vector, Vector]:
                a = load(panels + (k * STRIP + ROWS * half + n) * width, kind).repeat(STRIP)
                return a, load(panels + PANEL_BYTES + k * STRIP * width, kind, STRIP)

            return sum_products(depth, [_half(start, half) for start in starts], factors)

        totals = [concatenate(halves) for halves in zip(sum_half(0), sum_half(1), strict=True)]
        if is_integer:  # f32 sums these products exactly
            exact = [o.to(S64) + t.to(S32).to(S64) for o, t in zip(old, totals, strict=True)]
            totals = [(clamp(e, -(2**31), 2**31 - 1) if saturates else e).to(S32) for e in exact]
        elif result == "f32":
            totals = [total.to(F32) for total in totals]
        encodings = [encode(total, result, Rounding.NEAREST_EVEN, saturates) for total in totals]
        for n, word in enumerate(pack(Form(result, False, ROWS), encodings, None)):
            store(results + n * REGISTER_BYTES, word)

    name = f"product.{'.'.join(map(str, addend))}.{result}.{depth}.{kind}.{saturates}"
    return Traced(name, __name__, [int] * 3, multiply)
