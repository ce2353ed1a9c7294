"""Elementary functions of F32 lanes, to within a few units in the last place, with no libm call."""

import math
from collections.abc import Sequence

from fencepost.native.vector import F32, F64, S32, Vector, clamp, fma, intrinsic, select

_EXP2 = [math.log(2) ** n / math.factorial(n) for n in range(8)]
_LOG2_OF_RATIO = [2 / math.log(2) / n for n in range(1, 11, 2)]  # of (1 + s) / (1 - s), over s
_SIN_PI = [(-1) ** (n // 2) * math.pi**n / math.factorial(n) for n in range(1, 15, 2)]
_TANH = [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835]
_SQRT_HALF_BITS = 0x3F3504F3


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def _power_of_two(exponent: Vector) -> Vector:
    return (exponent + 127 << 23).view(F32)


def exp2(x: Vector) -> Vector:
    bounded = clamp(x, -150, 128)
    whole = intrinsic("rint", bounded)
    exponent = whole.to(S32)
    half = exponent >> 1
    # Two factors reach subnormal results. Underflow is slow, so masked scores multiply by zero.
    last_factor = select(x < -150, 0, _power_of_two(exponent - half))
    result = _polynomial(bounded - whole, _EXP2) * _power_of_two(half) * last_factor
    return select(x.is_nan(), x, result)


def log2(x: Vector) -> Vector:
    tiny = x < 2.0**-126
    bits = select(tiny, x * 2.0**32, x).view(S32)
    exponent = bits - _SQRT_HALF_BITS >> 23
    near_one = (bits - (exponent << 23)).view(F32)
    s = (near_one - 1) / (near_one + 1)
    result = fma(s, _polynomial(s * s, _LOG2_OF_RATIO), (exponent - tiny.to(S32) * 32).to(F32))
    special = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, special)


def _sin_pi(x: Vector) -> Vector:
    whole = intrinsic("rint", x)
    rest, is_even = x - whole, intrinsic("rint", whole * 0.5) == whole * 0.5
    value = rest * _polynomial(rest * rest, _SIN_PI)
    return select(is_even, value, -value).to(F32)


def sin(x: Vector) -> Vector:
    return select(x == 0, x, _sin_pi(x.to(F64) * (1 / math.pi)))


def cos(x: Vector) -> Vector:
    return _sin_pi(x.to(F64) * (1 / math.pi) + 0.5)


def tanh(x: Vector) -> Vector:
    far = intrinsic("copysign", 1 - 2 / (exp2(abs(x) * (2 / math.log(2))) + 1), x)
    return select(abs(x) < 0.25, x * _polynomial(x * x, _TANH), far)
