"""Ops that compute registers from registers: all of an instruction set's arithmetic."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from fencepost.machine.op import LANES, Op, Registers
from fencepost.native.memory import I32s, layout
from fencepost.native.vector import (
    BOOL,
    S32,
    S64,
    U32,
    Kind,
    Traced,
    Vector,
    load,
    store,
    store_where,
)

UNIFORM = 0  # as `stored_bits`: one word for the whole warp, written whichever lanes are active

Compute = Callable[..., Vector | Sequence[Vector]]


class Slot(NamedTuple):
    """How an operand is kept in its register, and how the computation sees it."""

    register: int
    stored_bits: int
    kind: Kind
    negated: bool = False


class Lanewise(Op):
    operands: I32s  # results, then sources


_variants: dict[Hashable, Traced] = {}


def lanewise_op(
    name: str, compute: Compute, results: Sequence[Slot], sources: Sequence[Slot]
) -> Lanewise:
    """`name` must determine what `compute` does: the compiled code is shared by name."""
    slots = (*results, *sources)
    key = (name, len(results), *[slot[1:] for slot in slots])
    if key not in _variants:

        def body(warp: Vector, op: Vector, lanes: Vector) -> None:
            _run(compute, results, sources, warp, op, lanes.to(U32))

        forms = ",".join(f"{s.kind}@{s.stored_bits}{'!' * s.negated}" for s in slots)
        symbol = f"{name}({len(results)}:{forms})"
        _variants[key] = Traced(symbol, compute.__module__, [Registers, Op, int], body)
    return Lanewise(run=_variants[key].address, operands=I32s([slot.register for slot in slots]))


def _run(
    compute: Compute,
    results: Sequence[Slot],
    sources: Sequence[Slot],
    warp: Vector,
    op: Vector,
    active: Vector,
) -> None:
    registers = load(warp + layout(Registers).fields["registers"].offset, S64)
    operands = load(op + layout(Lanewise).fields["operands"].offset, S64)
    count = len(results) + len(sources)
    places = [registers + load(operands + 4 * n, S32).to(S64) * 4 for n in range(count)]
    values = compute(*map(_read, places[len(results) :], sources))
    values = [values] if isinstance(values, Vector) else values
    for place, slot, value in zip(places[: len(results)], results, values, strict=True):
        assert value.kind.bits == slot.kind.bits, f"computed {value.kind}, not {slot.kind}"
        bits = value.view(_integer(slot.kind)).to(_stored(slot))
        if slot.stored_bits == UNIFORM:
            store(place, bits)
        elif slot.stored_bits == 1:  # without AVX-512, LLVM stores a vector of bits one at a time
            store(place, bits.view(U32) & active | load(place, U32) & ~active)
        else:
            store_where(active, place, bits)


def _integer(kind: Kind) -> Kind:
    return Kind("unsigned", kind.bits) if kind.family == "float" else kind


def _stored(slot: Slot) -> Kind:
    return BOOL if slot.stored_bits == 1 else Kind("unsigned", max(slot.stored_bits, 32))


def _load(place: Vector, slot: Slot) -> Vector:
    words = 1 if slot.stored_bits == UNIFORM else _stored(slot).bits * LANES // 32
    return load(place, U32, words).view(_stored(slot))


def _read(place: Vector, slot: Slot) -> Vector:
    value = _load(place, slot).to(_integer(slot.kind)).view(slot.kind)
    return ~value if slot.negated else value
