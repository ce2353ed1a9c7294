"""Floating-point arithmetic in every precision: f64, f32, f16, bf16, packed and mixed."""

import functools
import math
from collections.abc import Callable, Sequence

from fencepost.machine.elementary import cos, exp2, log2, sin, tanh
from fencepost.machine.formats import Rounding, format_of
from fencepost.machine.rounding import add, divide, multiply, multiply_add, square_root
from fencepost.native.vector import BOOL, F64, U64, Vector, clamp, intrinsic, select
from fencepost.ptx.arithmetic.float_types import (
    FLOAT_TYPES,
    HALF_TYPES,
    ROUNDINGS,
    FloatType,
    float_type,
    relu,
    take_float_type,
)
from fencepost.ptx.arithmetic.overloads import overloads
from fencepost.ptx.decoding import Decoding, decodes
from fencepost.ptx.types import kind_of

_SCALAR_TYPES = ("f32", "f64")
_UNPACKED_OR_HALF = (*_SCALAR_TYPES, *HALF_TYPES)
_EXACT: dict[str, tuple[int, Callable[..., Vector]]] = {
    "add": (2, add),
    "sub": (2, lambda a, b, rounding: add(a, -b, rounding)),
    "mul": (2, multiply),
    "fma": (3, multiply_add),
    "mad": (3, multiply_add),
    "div": (2, divide),
    "rcp": (1, lambda a, rounding: divide(a.like(1), a, rounding)),
    "sqrt": (1, square_root),
}
_APPROXIMATE: dict[str, tuple[tuple[str, ...], Callable[[Vector], Vector]]] = {
    "rcp": (("f32",), lambda a: 1 / a),
    "sqrt": (("f32",), lambda a: intrinsic("sqrt", a)),
    "rsqrt": (_SCALAR_TYPES, lambda a: 1 / intrinsic("sqrt", a)),
    "sin": (("f32",), sin),
    "cos": (("f32",), cos),
    "lg2": (("f32",), log2),
    "ex2": (("f32", *HALF_TYPES), exp2),
    "tanh": (("f32", *HALF_TYPES), tanh),
}


def _emit(
    decoding: Decoding,
    operation: Callable[..., Vector],
    result: FloatType,
    sources: Sequence[FloatType],
) -> None:
    def compute(*registers: Vector) -> Vector:
        return result.write(operation(*map(FloatType.read, sources, registers)))

    decoding.lanewise(compute, [result.kind], [source.kind for source in sources])


def _add_exact_product(a: Vector, b: Vector, c: Vector, rounding: Rounding) -> Vector:
    return add(a * b, c, rounding)


@decodes("fma")
@overloads("add", "sub", "mul", "mad", floats=True)
def _sum_or_product(decoding: Decoding) -> None:
    arity, operation = _EXACT[decoding.opcode]
    type = take_float_type(decoding, *FLOAT_TYPES)
    sources = [type] * arity
    if type == float_type("f32") and (narrower := decoding.take("f16", "bf16")):
        sources[:-1] = [float_type(narrower)] * (arity - 1)
    if type.is_half:
        decoding.take("rn")
        # f32 has the bits to round a half's sum or product twice without harm, but not its fma.
        rounding = Rounding.ODD if arity == 3 else Rounding.NEAREST_EVEN
        if arity == 3 and type.format.name == "f16":
            operation = _add_exact_product
    else:
        rounding = ROUNDINGS[decoding.take(*ROUNDINGS) or "rn"]
    limit = decoding.take("sat", "relu") if type.is_half else decoding.take("sat")

    def limited(*values: Vector) -> Vector:
        value = operation(*values, rounding)
        return clamp(value, 0, 1) if limit == "sat" else relu(value) if limit else value

    _emit(decoding, limited, type, sources)


@overloads("div", floats=True)
def _divide(decoding: Decoding) -> None:
    mode = decoding.take("approx", "full")
    if not mode:
        return _rounded(decoding)

    def quotient(a: Vector, b: Vector) -> Vector:
        # The fast form multiplies by a reciprocal, which is flushed to zero if it is subnormal.
        vanishes = (abs(b) > 2.0**126) & (mode == "approx")
        return a / select(vanishes, b * math.inf, b)

    type = take_float_type(decoding, "f32")
    _emit(decoding, quotient, type, [type, type])


def _rounded(decoding: Decoding) -> None:
    arity, operation = _EXACT[decoding.opcode]
    rounding = ROUNDINGS[decoding.need(*ROUNDINGS)]
    type = take_float_type(decoding, *_SCALAR_TYPES)
    _emit(decoding, lambda *values: operation(*values, rounding), type, [type] * arity)


@decodes(*_APPROXIMATE)
def _function(decoding: Decoding) -> None:
    if decoding.opcode in _EXACT and "approx" not in decoding.modifiers:
        return _rounded(decoding)
    decoding.need("approx")
    types, function = _APPROXIMATE[decoding.opcode]
    if decoding.opcode in ("rcp", "rsqrt") and {"ftz", "f64"} <= set(decoding.modifiers):
        return _upper_word_function(decoding, function)
    type = take_float_type(decoding, *types)
    _emit(decoding, function, type, [type])


def _upper_word_function(decoding: Decoding, function: Callable[[Vector], Vector]) -> None:
    """`.approx.ftz.f64` reads and writes only the upper 32 bits."""
    type = float_type(decoding.need("f64"), bool(decoding.take("ftz")))

    def compute(a: Vector) -> Vector:
        value = function(type.read(a >> 32 << 32))
        rounded = type.write((value.as_bits() + (1 << 31)).view(F64))
        return select(value.is_nan(), type.format.all_ones, rounded) >> 32 << 32

    decoding.lanewise(compute, [U64], [U64])


@overloads("abs", "neg", floats=True)
def _sign(decoding: Decoding) -> None:
    type, negates = take_float_type(decoding, *_UNPACKED_OR_HALF), decoding.opcode == "neg"

    def compute(a: Vector) -> Vector:
        bits, magnitude = type.elements(a), type.format.all_ones
        return (bits ^ ~magnitude if negates else bits & magnitude).view(type.kind)

    decoding.lanewise(compute, [type.kind], [type.kind])


@decodes("copysign")
def _copysign(decoding: Decoding) -> None:
    kind = kind_of(decoding.need(*_SCALAR_TYPES))
    decoding.lanewise(lambda a, b: intrinsic("copysign", b, a), [kind], [kind, kind])


@overloads("min", "max", floats=True)
def _extreme(decoding: Decoding) -> None:
    decoding.expect_operands(3, 4)
    type, is_min = take_float_type(decoding, *_UNPACKED_OR_HALF), decoding.opcode == "min"
    keeps_nan, of_magnitudes = decoding.take("NaN"), decoding.take("abs")
    xors_signs = of_magnitudes and decoding.take("xorsign")

    def of_two(a: Vector, b: Vector) -> Vector:
        nan_picks_a = (a if keeps_nan else b).is_nan()
        chosen = select((a < b if is_min else a > b) | nan_picks_a, a, b)
        # Equal numbers differ only as -0 and +0, of which -0 is the smaller.
        merged = a.as_bits() | b.as_bits() if is_min else a.as_bits() & b.as_bits()
        return select(a == b, merged.view(a.kind), chosen)

    def of_all(*values: Vector) -> Vector:
        result = functools.reduce(of_two, [abs(v) if of_magnitudes else v for v in values])
        if xors_signs:
            sign = (values[0].as_bits() ^ values[1].as_bits()).view(result.kind)
            return intrinsic("copysign", result, sign)
        return result

    _emit(decoding, of_all, type, [type] * (len(decoding.operands) - 1))


def _is_subnormal(a: Vector) -> Vector:
    return (abs(a) < 2.0 ** (1 - format_of(a).bias)) & (a != 0)


_PROPERTIES: dict[str, Callable[[Vector], Vector]] = {
    "finite": lambda a: abs(a) < math.inf,
    "infinite": lambda a: abs(a) == math.inf,
    "number": lambda a: ~a.is_nan(),
    "notanumber": lambda a: a.is_nan(),
    "normal": lambda a: (abs(a) < math.inf) & ~_is_subnormal(a),
    "subnormal": _is_subnormal,
}


@decodes("testp")
def _testp(decoding: Decoding) -> None:
    test = _PROPERTIES[decoding.need(*_PROPERTIES)]
    decoding.lanewise(test, [BOOL], [kind_of(decoding.need(*_SCALAR_TYPES))])
