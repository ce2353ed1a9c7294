"""The operations of atomics and bulk reductions, on bytes in memory."""

import functools

from fencepost.machine.formats import FORMATS, flush_subnormal, narrow, widen
from fencepost.native.vector import F64, Kind, Traced, Vector, load, maximum, minimum, select, store

OPERATIONS = ("and", "or", "xor", "cas", "exch", "add", "inc", "dec", "min", "max")


@functools.cache
def reduction(operation: str, element: Kind | str, size: int, flushes: bool = False) -> Traced:
    """A function (target, operand, third) that updates `size` bytes. Floats go by format name."""
    kind = Kind("unsigned", FORMATS[element].bits) if isinstance(element, str) else element
    lanes = 8 * size // kind.bits

    def update(target: Vector, operand: Vector, third: Vector) -> None:
        old, given = load(target, kind, lanes), load(operand, kind, lanes)
        if operation == "cas":
            new = select(old == given, load(third, kind, lanes), old)
        elif isinstance(element, str) and operation != "exch":
            new = _float(operation, element, old, given, flushes)
        else:
            new = _integer(operation, old, given)
        store(target, new)

    return Traced(f"{operation}.{element}.{size}.{flushes}", __name__, [int, int, int], update)


def _integer(operation: str, old: Vector, given: Vector) -> Vector:
    return {
        "and": lambda: old & given,
        "or": lambda: old | given,
        "xor": lambda: old ^ given,
        "exch": lambda: given,
        "add": lambda: old + given,
        "sub": lambda: old - given,
        "inc": lambda: select(old >= given, 0, old + 1),
        "dec": lambda: select((old == 0) | (old > given), given, old - 1),
        "min": lambda: minimum(old, given),
        "max": lambda: maximum(old, given),
    }[operation]()


def _float(operation: str, name: str, old: Vector, given: Vector, flushes: bool) -> Vector:
    if name == "f64":
        return (old.view(F64) + given.view(F64)).as_bits()
    format = FORMATS[name]
    if flushes:
        old, given = flush_subnormal(old, format), flush_subnormal(given, format)
    a, b = widen(old, format), widen(given, format)
    if operation == "add":  # f32 has over twice the bits of a half, so rounding twice is harmless
        total = (a + b).as_bits() if name == "f32" else narrow(a + b, format).to(old.kind)
        return flush_subnormal(total, format) if flushes else total
    is_less = (a < b) | ((a == b) & (old > given))  # -0 is below +0
    is_greater = (a > b) | ((a == b) & (old < given))
    return select((is_less if operation == "min" else is_greater) | b.is_nan(), old, given)
