"""IEEE 754 arithmetic on F32 and F64 lanes in any direction of rounding.

The CPU's rounding mode is never changed. Each operation rounds to nearest, works out exactly on
which side of that the true result lies, and steps to the neighbouring number if it must.
"""

from fencepost.machine.formats import Rounding
from fencepost.native.vector import F32, F64, S64, U32, Kind, Vector, clamp, fma, intrinsic, select

_INFINITY = float("inf")
# A term this many binary places from a product can only matter by its sign.
_FAR = 200


def add(a: Vector, b: Vector, rounding: Rounding) -> Vector:
    if rounding is Rounding.NEAREST_EVEN:
        return a + b
    if rounding is Rounding.DOWN:  # which also makes x - x a negative zero
        return -add(-a, -b, Rounding.UP)
    total, error = _two_sum(a, b)
    return _step(total, error, _finite(a) & _finite(b), rounding)


def multiply(a: Vector, b: Vector, rounding: Rounding) -> Vector:
    product = a * b
    if rounding is Rounding.NEAREST_EVEN:
        return product
    return _step(product, _excess(a, b, a.like(0), product), _finite(a) & _finite(b), rounding)


def multiply_add(a: Vector, b: Vector, c: Vector, rounding: Rounding) -> Vector:
    if rounding is Rounding.DOWN:
        return -multiply_add(-a, b, -c, Rounding.UP)
    result = fma(a, b, c)
    if rounding is Rounding.NEAREST_EVEN:
        return result
    return _step(result, _excess(a, b, c, result), _finite(a) & _finite(b) & _finite(c), rounding)


def divide(a: Vector, b: Vector, rounding: Rounding) -> Vector:
    quotient = a / b
    if rounding is Rounding.NEAREST_EVEN:
        return quotient
    error = -_excess(quotient, abs(b), a.like(0), select(b < 0, -a, a))
    return _step(quotient, error, _finite(a) & _finite(b) & (b != 0), rounding)


def square_root(a: Vector, rounding: Rounding) -> Vector:
    root = intrinsic("sqrt", a)
    if rounding is Rounding.NEAREST_EVEN:
        return root
    return _step(root, -_excess(root, root, a.like(0), a), _finite(root), rounding)


def from_integer(integer: Vector, kind: Kind, rounding: Rounding) -> Vector:
    if rounding is Rounding.NEAREST_EVEN:
        return integer.to(kind)
    if integer.kind.bits < 64:
        high, low = integer.to(F64), integer.like(0).to(F64)
    else:
        high, low = (integer >> 32).to(F64) * 2.0**32, integer.to(U32).to(F64)
    nearest = integer.to(kind)
    return _step(nearest, high - nearest.to(F64) + low, _finite(nearest), rounding)


def _finite(value: Vector) -> Vector:
    return abs(value) < _INFINITY


def _step(nearest: Vector, error: Vector, may_round: Vector, rounding: Rounding) -> Vector:
    """`error` has the sign of the true result minus `nearest`, unless that overflowed."""
    bits, negative, finite = nearest.as_bits(), nearest.as_signed() < 0, _finite(nearest)
    outward = may_round & finite & select(negative, error < 0, error > 0)
    inward = may_round & (~finite | select(negative, error > 0, error < 0))
    truncated = bits - inward.to(bits.kind)
    inexact = (inward | outward).to(bits.kind)
    results = {
        Rounding.TOWARD_ZERO: truncated,
        Rounding.UP: truncated + select(negative, 0, inexact),
        Rounding.DOWN: truncated + select(negative, inexact, 0),
        Rounding.ODD: truncated | inexact,
    }
    return results[rounding].view(nearest.kind)


def _two_sum(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """The rounded sum, and exactly what it lacks."""
    total, a_leads = a + b, abs(a) > abs(b)
    return total, select(a_leads, b, a) - (total - select(a_leads, a, b))


def _excess(a: Vector, b: Vector, c: Vector, result: Vector) -> Vector:
    """A number with the exact sign of `a * b + c - result`, for finite operands."""
    if a.kind == F32:
        total, error = _two_sum(a.to(F64) * b.to(F64), c.to(F64))
        return total - result.to(F64) + error
    # Scale the product to about 1, so that nothing below overflows or underflows.
    a_exponent, b_exponent = _exponent(a), _exponent(b)
    a, b = _scaled(a, a_exponent), _scaled(b, b_exponent)
    parts = [fma(a, b, -(a * b)), a * b]
    for term in (c, -result):
        # Shewchuk's Grow-Expansion: the parts keep their exact sum, and rise without overlapping.
        carry = _scaled(term, a_exponent + b_exponent)
        for index, part in enumerate(parts):
            carry, parts[index] = _two_sum(carry, part)
        parts.append(carry)
    leading = parts[0]
    for part in parts[1:]:
        leading = select(part == 0, leading, part)
    return leading


def _normalized(value: Vector) -> tuple[Vector, Vector]:
    """An F64's bits once it is not subnormal, and the power of two that this took."""
    tiny = abs(value) < 2.0**-1022
    return select(tiny, value * 2.0**64, value).view(S64), tiny.to(S64) * 64


def _exponent(value: Vector) -> Vector:
    bits, raised = _normalized(value)
    return (bits >> 52 & 0x7FF) - 1023 - raised


def _scaled(value: Vector, exponent: Vector) -> Vector:
    """`value / 2**exponent`, but no further than `_FAR` places from 1."""
    bits, _ = _normalized(value)
    remaining = clamp(_exponent(value) - exponent, -_FAR, _FAR)
    return select(value == 0, value, (bits & ~(0x7FF << 52) | remaining + 1023 << 52).view(F64))
