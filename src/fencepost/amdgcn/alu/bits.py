"""Integer operations that the scalar, vector and packed tables share."""

import operator
from collections.abc import Callable

from fencepost.native.vector import U32, Kind, Vector, intrinsic, maximum, minimum, select

Binary = Callable[[Vector, Vector], Vector]

LOGIC: dict[str, Binary] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "and_not1": lambda a, b: a & ~b,
    "or_not1": lambda a, b: a | ~b,
}
EXTREMES: dict[str, Binary] = {"min": minimum, "max": maximum}


def type_of(suffix: str) -> str:
    """A mnemonic's `i32` or `b32` as a signature spells it."""
    return {"i": "s", "b": "u"}.get(suffix[0], suffix[0]) + suffix[1:]


def shift_left(value: Vector, amount: Vector) -> Vector:
    return value << (amount & value.kind.bits - 1).to(value.kind)


def shift_right(value: Vector, amount: Vector) -> Vector:
    return value >> (amount & value.kind.bits - 1).to(value.kind)


def doubled(value: Vector) -> Vector:
    return value.to(Kind(value.kind.family, 2 * value.kind.bits))


def multiply_high(a: Vector, b: Vector) -> Vector:
    return (doubled(a) * doubled(b) >> a.kind.bits).to(a.kind)


def saturating(name: str) -> Binary:
    return lambda a, b: intrinsic(f"{a.kind.family[0]}{name}.sat", a, b)


def add_with_carry(a: Vector, b: Vector, carry: Vector | None = None) -> tuple[Vector, Vector]:
    total = a + b
    if carry is None:
        return total, total < a
    return total + carry.to(a.kind), (total < a) | (carry & (total == -1))


def subtract_with_borrow(
    a: Vector, b: Vector, borrow: Vector | None = None
) -> tuple[Vector, Vector]:
    if borrow is None:
        return a - b, a < b
    return a - b - borrow.to(a.kind), (a < b) | (borrow & (a == b))


def extract(value: Vector, first: Vector, width: Vector) -> Vector:
    """Sign-extended if `value` is signed."""
    bits = value.kind.bits
    unused = (bits - minimum(width, bits)).to(value.kind) & bits - 1
    return select(width == 0, 0, shift_right(value, first) << unused >> unused)


def low_ones(width: Vector, first: Vector, kind: Kind = U32) -> Vector:
    return shift_left(shift_left(width.like(1).to(kind), width) - 1, first)


def count_zeros(name: str, value: Vector) -> Vector:
    """`ctlz` or `cttz`, and -1 if no bit is set."""
    return select(value == 0, -1, intrinsic(name, value, False).to(U32))


def count_sign_bits(value: Vector) -> Vector:
    return count_zeros("ctlz", value ^ value >> value.kind.bits - 1)
