"""Comparison and selection."""

from collections.abc import Callable

from fencepost.native.vector import BOOL, F32, S32, Kind, Vector, select
from fencepost.ptx.arithmetic.float_types import HALF_TYPES, FloatType, float_type, take_float_type
from fencepost.ptx.arithmetic.integer import INTEGER_TYPES
from fencepost.ptx.arithmetic.logic import BIT_TYPES, CONNECTIVES
from fencepost.ptx.arithmetic.move import pack
from fencepost.ptx.decoding import Decoding, decodes, flatten
from fencepost.ptx.types import kind_of

Relation = Callable[[Vector, Vector], Vector]

_FLOATS = ("f32", "f64", *HALF_TYPES)
_INTEGERS = (*BIT_TYPES, *INTEGER_TYPES)
RELATIONS: dict[str, Relation] = {
    "eq": lambda a, b: a == b,
    "ne": lambda a, b: (a < b) | (a > b),
    "lt": lambda a, b: a < b,
    "le": lambda a, b: a <= b,
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
}
_UNSIGNED_RELATIONS = RELATIONS | {
    alias: RELATIONS[name]
    for alias, name in {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}.items()
}
_FLOAT_RELATIONS: dict[str, Relation] = RELATIONS | {
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": lambda a, b: a != b,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(a.is_nan() | b.is_nan()),
    "nan": lambda a, b: a.is_nan() | b.is_nan(),
}


class _Comparison:
    """What `set` and `setp` share."""

    def __init__(self, decoding: Decoding) -> None:
        self.float_type: FloatType | None = None
        if any(modifier in _FLOATS for modifier in decoding.modifiers):
            self.float_type = take_float_type(decoding, *_FLOATS)
            kind, relations = self.float_type.kind, _FLOAT_RELATIONS
        else:
            kind = kind_of(decoding.need(*_INTEGERS))
            relations = _UNSIGNED_RELATIONS if kind.family == "unsigned" else RELATIONS
        self.relation = relations[decoding.need(*relations)]
        self.connective = decoding.take(*CONNECTIVES)
        self.sources = [kind, kind, BOOL] if self.connective else [kind, kind]

    def outcomes(self, a: Vector, b: Vector) -> list[Vector]:
        """One for each element of a packed type."""
        if not self.float_type:
            return [self.relation(a, b)]
        return list(map(self.relation, self.float_type.read_each(a), self.float_type.read_each(b)))

    def joined(self, outcome: Vector, *c: Vector) -> Vector:
        return CONNECTIVES[self.connective](outcome, *c) if self.connective else outcome


@decodes("setp")
def _setp(decoding: Decoding) -> None:
    comparison = _Comparison(decoding)
    count = 2 if len(flatten(decoding.operands[:1])) == 2 else 1

    def compute(a: Vector, b: Vector, *c: Vector) -> list[Vector]:
        outcomes = comparison.outcomes(a, b)
        return [comparison.joined(outcome, *c) for outcome in [*outcomes, ~outcomes[0]][:count]]

    decoding.lanewise(compute, [BOOL] * count, comparison.sources)


@decodes("set")
def _set(decoding: Decoding) -> None:
    name = decoding.need("u16", "s16", "u32", "s32", "f32", *HALF_TYPES)
    comparison, kind = _Comparison(decoding), Kind("unsigned", kind_of(name).bits)
    true = -1
    if name in _FLOATS:
        format = float_type(name).format
        true = format.bias << format.mantissa_bits

    def compute(a: Vector, b: Vector, *c: Vector) -> Vector:
        outcomes = comparison.outcomes(a, b)
        part = Kind("unsigned", kind.bits // len(outcomes))
        return pack([comparison.joined(outcome, *c).to(part) * true for outcome in outcomes], kind)

    decoding.lanewise(compute, [kind], comparison.sources)


def _take_selected_kind(decoding: Decoding) -> Kind:
    return kind_of(decoding.need(*_INTEGERS, "f32", "f64"))


@decodes("selp")
def _selp(decoding: Decoding) -> None:
    kind = _take_selected_kind(decoding)
    decoding.lanewise(lambda a, b, c: select(c, a, b), [kind], [kind, kind, BOOL])


@decodes("slct")
def _slct(decoding: Decoding) -> None:
    kind = _take_selected_kind(decoding)
    if decoding.take("s32"):
        decoding.lanewise(lambda a, b, c: select(c >= 0, a, b), [kind], [kind, kind, S32])
    else:
        read = take_float_type(decoding, "f32").read
        decoding.lanewise(lambda a, b, c: select(read(c) >= 0, a, b), [kind], [kind, kind, F32])
