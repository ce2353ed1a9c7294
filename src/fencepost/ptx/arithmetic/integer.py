"""Integer arithmetic, with the carry chains of extended precision."""

from collections.abc import Callable

from fencepost.machine.formats import bit_field
from fencepost.native.vector import (
    BOOL,
    F64,
    S32,
    U32,
    U64,
    Kind,
    Vector,
    constant,
    intrinsic,
    maximum,
    minimum,
    repeat,
    select,
)
from fencepost.ptx.arithmetic.overloads import overloads
from fencepost.ptx.decoding import Decoding, decodes
from fencepost.ptx.operands import CARRY
from fencepost.ptx.types import kind_of

_SIGNED = ("s16", "s32", "s64")
INTEGER_TYPES = ("u16", "u32", "u64", *_SIGNED)
_PACKED = ("u16x2", "s16x2", "u8x4", "s8x4")
_WORDS = ("u32", "s32")


def _elementwise(
    decoding: Decoding, type: str, operation: Callable[..., Vector], arity: int
) -> None:
    element = kind_of(type.partition("x")[0])
    kind = U32 if type in _PACKED else element

    def compute(*registers: Vector) -> Vector:
        return operation(*(register.view(element) for register in registers)).view(kind)

    decoding.lanewise(compute, [kind], [kind] * arity)


def _saturating(opcode: str, a: Vector, b: Vector) -> Vector:
    return intrinsic(f"{a.kind.family[0]}{opcode}.sat", a, b)


def _uses_carry(decoding: Decoding) -> bool:
    return decoding.opcode.endswith("c") or "cc" in decoding.modifiers


def _carry_chain(
    decoding: Decoding, kind: Kind, arity: int, terms: Callable[..., tuple[Vector, Vector]]
) -> None:
    """Adds or subtracts the two `terms` of the sources, through the carry flag.

    The ISA calls the flag a borrow after a subtraction, but ptxas adds the complement, which sets
    it when nothing is borrowed. nvcc's 128-bit division reads it that way with `addc`.
    """
    decoding.expect_operands(arity + 1)
    carry_in = [CARRY] if decoding.opcode.endswith("c") else []
    carry_out = [CARRY] if decoding.take("cc") else []
    subtracts = decoding.opcode.startswith("sub")

    def compute(*sources: Vector) -> list[Vector]:
        a, b = (term.as_bits() for term in terms(*sources[:arity]))
        partial = a + (~b if subtracts else b)
        total = partial + (sources[arity].to(a.kind) if carry_in else subtracts)
        return [total, (partial < a) | (total < partial)] if carry_out else [total]

    result, *sources = decoding.operands
    decoding.lanewise(
        compute,
        [kind] + [BOOL] * len(carry_out),
        [kind] * arity + [BOOL] * len(carry_in),
        [result, *carry_out, *sources, *carry_in],
    )


@decodes("addc", "subc")
@overloads("add", "sub", floats=False)
def _add(decoding: Decoding) -> None:
    if _uses_carry(decoding):
        return _carry_chain(
            decoding, kind_of(decoding.need(*INTEGER_TYPES)), 2, lambda a, b: (a, b)
        )
    opcode, saturates = decoding.opcode, decoding.take("sat")

    def total(a: Vector, b: Vector) -> Vector:
        return _saturating(opcode, a, b) if saturates else a + b if opcode == "add" else a - b

    _elementwise(decoding, decoding.need(*INTEGER_TYPES, *_PACKED), total, 2)


def _doubled(kind: Kind) -> Kind:
    return Kind(kind.family, 2 * kind.bits)


def _high_product(a: Vector, b: Vector) -> Vector:
    if a.kind.bits < 64:
        return (a.to(_doubled(a.kind)) * b.to(_doubled(a.kind)) >> a.kind.bits).to(a.kind)
    # CPUs have no vectors of 128-bit lanes, so multiply by halves.
    a_low, a_high, b_low, b_high = a & 0xFFFFFFFF, a >> 32, b & 0xFFFFFFFF, b >> 32
    middle = a_high * b_low + ((a_low * b_low).view(U64) >> 32)
    return a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & 0xFFFFFFFF) >> 32)


def _product_24(a: Vector, b: Vector) -> Vector:
    return (a << 8 >> 8).to(_doubled(a.kind)) * (b << 8 >> 8).to(_doubled(a.kind))


_PRODUCTS: dict[str, Callable[[Vector, Vector], Vector]] = {
    "lo": lambda a, b: a * b,
    "hi": _high_product,
    "wide": lambda a, b: a.to(_doubled(a.kind)) * b.to(_doubled(a.kind)),
}
_PRODUCTS_24: dict[str, Callable[[Vector, Vector], Vector]] = {
    "lo": lambda a, b: _product_24(a, b).to(a.kind),
    "hi": lambda a, b: (_product_24(a, b) >> 16).to(a.kind),
}


@decodes("madc", "mul24", "mad24")
@overloads("mul", "mad", floats=False)
def _multiply(decoding: Decoding) -> None:
    is_24 = decoding.opcode.endswith("24")
    kind = kind_of(decoding.need(*(_WORDS if is_24 else INTEGER_TYPES)))
    may_widen = not is_24 and kind.bits < 64 and not _uses_carry(decoding)
    mode = decoding.need("lo", "hi", *["wide"] * may_widen)
    product = (_PRODUCTS_24 if is_24 else _PRODUCTS)[mode]
    result = _doubled(kind) if mode == "wide" else kind
    if decoding.opcode.startswith("mul"):
        decoding.lanewise(product, [result], [kind, kind])
    elif _uses_carry(decoding):
        _carry_chain(decoding, kind, 3, lambda a, b, c: (product(a, b), c))
    elif kind == S32 and mode == "hi" and decoding.take("sat"):
        decoding.lanewise(lambda a, b, c: _saturating("add", product(a, b), c), [S32], [S32] * 3)
    else:
        decoding.lanewise(lambda a, b, c: product(a, b) + c, [result], [kind, kind, result])


@decodes("clmad")
def _carryless_multiply_add(decoding: Decoding) -> None:
    decoding.need("u64")
    high = decoding.need("lo", "hi") == "hi"

    def compute(a: Vector, b: Vector, c: Vector) -> list[Vector]:
        def add_row(index: Vector, total: list[Vector]) -> list[Vector]:
            bit = index.repeat(len(a))
            row = b >> 1 >> 63 - bit if high else b << bit
            return [total[0] ^ row & -(a >> bit & 1)]

        return repeat(constant([64], U64), add_row, [c])

    decoding.lanewise(compute, [U64], [U64] * 3)


def _quotient(a: Vector, b: Vector) -> Vector:
    """The CPU would trap on a divisor of 0, and on the least integer over -1."""
    negates = (b == -1) & (a.kind.family == "signed")
    safe = select((b == 0) | negates, 1, b)
    # Only floats divide as vectors, and f64 is exact enough for 32 bits.
    quotient = a // safe if a.kind.bits == 64 else (a.to(F64) / safe.to(F64)).to(a.kind)
    return select(negates, -a, quotient)


@decodes("rem")
@overloads("div", floats=False)
def _divide(decoding: Decoding) -> None:
    wants_remainder = decoding.opcode == "rem"

    def divide(a: Vector, b: Vector) -> Vector:
        quotient = _quotient(a, b)
        return select(b == 0, -1, a - quotient * b if wants_remainder else quotient)

    _elementwise(decoding, decoding.need(*INTEGER_TYPES), divide, 2)


@overloads("abs", "neg", floats=False)
def _sign(decoding: Decoding) -> None:
    negates = decoding.opcode == "neg"
    _elementwise(decoding, decoding.need(*_SIGNED, "s8x4"), lambda a: -a if negates else abs(a), 1)


@overloads("min", "max", floats=False)
def _extreme(decoding: Decoding) -> None:
    extreme, relu = minimum if decoding.opcode == "min" else maximum, decoding.take("relu")

    def choose(a: Vector, b: Vector) -> Vector:
        return maximum(extreme(a, b), 0) if relu else extreme(a, b)

    _elementwise(decoding, decoding.need(*INTEGER_TYPES, *_PACKED), choose, 2)


@decodes("sad")
def _sad(decoding: Decoding) -> None:
    type = decoding.need(*INTEGER_TYPES)
    _elementwise(decoding, type, lambda a, b, c: c + maximum(a, b) - minimum(a, b), 3)


@decodes("dp2a", "dp4a")
def _dot_product(decoding: Decoding) -> None:
    count = 4 if decoding.opcode == "dp4a" else 2
    first_byte = 2 if count == 2 and decoding.need("lo", "hi") == "hi" else 0
    a_signed, b_signed = (decoding.need(*_WORDS) == "s32" for _ in "ab")

    def compute(a: Vector, b: Vector, c: Vector) -> Vector:
        for n in range(count):
            c += bit_field(a, n, 32 // count, a_signed) * bit_field(b, first_byte + n, 8, b_signed)
        return c

    decoding.lanewise(compute, [U32], [U32] * 3)
