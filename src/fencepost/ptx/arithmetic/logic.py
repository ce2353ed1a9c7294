"""Bitwise logic, shifts and byte permutation."""

from collections.abc import Callable

from fencepost.native.vector import BOOL, U32, Vector, intrinsic, minimum, select
from fencepost.ptx.decoding import Decoding, decodes, flatten, integer_of
from fencepost.ptx.syntax import Immediate
from fencepost.ptx.types import kind_of

BIT_TYPES = ("b16", "b32", "b64")
CONNECTIVES: dict[str, Callable[[Vector, Vector], Vector]] = {
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
}
# Each mode's four choices, as selectors of the generic form.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def shift_left(value: Vector, count: Vector) -> Vector:
    """By a U32 of any size."""
    return select(count < value.kind.bits, value << count.to(value.kind), 0)


def shift_right(value: Vector, count: Vector) -> Vector:
    """By a U32 of any size."""
    if value.kind.family == "signed":
        return value >> minimum(count, value.kind.bits - 1).to(value.kind)
    return select(count < value.kind.bits, value >> count.to(value.kind), 0)


def take_count_limit(decoding: Decoding) -> Callable[[Vector], Vector]:
    """What `.clamp` or `.wrap` makes of a count of bits."""
    if decoding.need("clamp", "wrap") == "clamp":
        return lambda count: minimum(count, 32)
    return lambda count: count & 31


@decodes(*CONNECTIVES)
def _connective(decoding: Decoding) -> None:
    kind = kind_of(decoding.need("pred", *BIT_TYPES))
    decoding.lanewise(CONNECTIVES[decoding.opcode], [kind], [kind, kind])


@decodes("not")
def _not(decoding: Decoding) -> None:
    kind = kind_of(decoding.need("pred", *BIT_TYPES))
    decoding.lanewise(lambda a: ~a, [kind], [kind])


@decodes("cnot")
def _cnot(decoding: Decoding) -> None:
    kind = kind_of(decoding.need(*BIT_TYPES))
    decoding.lanewise(lambda a: (a == 0).to(kind), [kind], [kind])


def _look_up(table: int, first: Vector, *rest: Vector) -> Vector:
    """Each bit of the result is the entry of a truth table that the inputs' bits index."""
    half = 1 << len(rest)
    if_set, if_clear = (_look_up(t, *rest) if rest else -(t & 1) for t in (table >> half, table))
    return first & if_set | ~first & if_clear


@decodes("lop3")
def _lop3(decoding: Decoding) -> None:
    decoding.need("b32")
    connective = decoding.take("and", "or")
    predicate = [BOOL] if connective else []
    decoding.expect_operands(5 + len(predicate))
    table = integer_of(decoding.operands[4]) & 0xFF

    def compute(a: Vector, b: Vector, c: Vector, *q: Vector) -> list[Vector]:
        d = _look_up(table, a, b, c)
        return [d, CONNECTIVES[connective](d != 0, *q)] if connective else [d]

    operands = flatten(decoding.operands[:4] + decoding.operands[5:])
    decoding.lanewise(
        compute, [U32, *predicate], [U32, U32, U32, *predicate], operands, f"#{table}"
    )


@decodes("shl", "shr")
def _shift(decoding: Decoding) -> None:
    kind = kind_of(decoding.need(*(f"{family}{bits}" for family in "bus" for bits in (16, 32, 64))))
    decoding.lanewise(shift_left if decoding.opcode == "shl" else shift_right, [kind], [kind, U32])


@decodes("shf")
def _funnel_shift(decoding: Decoding) -> None:
    decoding.need("b32")
    left, limit = decoding.need("l", "r") == "l", take_count_limit(decoding)

    def compute(low: Vector, high: Vector, count: Vector) -> Vector:
        shifted = intrinsic("fshl" if left else "fshr", high, low, count)
        return select(limit(count) == 32, low if left else high, shifted)

    decoding.lanewise(compute, [U32], [U32] * 3)


def _permute(a: Vector, b: Vector, selectors: Vector) -> Vector:
    result = a.like(0)
    for place in range(4):
        selector = selectors >> 4 * place
        byte = select(selector & 4 == 0, a, b) >> (selector & 3) * 8 & 0xFF
        result |= select(selector & 8 == 0, byte, (byte >> 7) * 0xFF) << 8 * place
    return result


@decodes("prmt")
def _prmt(decoding: Decoding) -> None:
    decoding.need("b32")
    decoding.expect_operands(4)
    mode, last = decoding.take(*_PERMUTATIONS), decoding.operands[3]
    known = integer_of(last) if isinstance(last, Immediate) else None

    def compute(a: Vector, b: Vector, c: Vector) -> Vector:
        selectors = c = c if known is None else c.like(known)
        for choice, generic in enumerate(_PERMUTATIONS[mode] if mode else ()):
            selectors = select(c & 3 == choice, generic, selectors)
        return _permute(a, b, selectors)

    decoding.lanewise(compute, [U32], [U32] * 3, variant=f"#{known}")
