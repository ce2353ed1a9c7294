"""s_cmp, v_cmp and v_cmpx."""

import functools
import math
import operator

from fencepost.amdgcn.alu.binding import Semantics, define
from fencepost.amdgcn.alu.bits import Binary, type_of
from fencepost.machine.formats import FORMATS
from fencepost.native.vector import U32, Vector, select

_ORDERS: dict[str, Binary] = {n: getattr(operator, n) for n in ("lt", "eq", "le", "gt", "ge")}
_FLOAT_TESTS: dict[str, Binary] = {
    **_ORDERS,
    "lg": lambda a, b: (a < b) | (a > b),
    "u": lambda a, b: a.is_nan() | b.is_nan(),
}


def _negated(test: Binary) -> Binary:
    return lambda a, b: ~test(a, b)


def _in_class(type: str, value: Vector, classes: Vector) -> Vector:
    """From bit 2 up: -infinity, -normal, -subnormal, -0, +0 and so on. NaNs count as quiet."""
    size, smallest = abs(value), 2.0 ** (1 - FORMATS[type].bias)
    rank = (size > 0).to(U32) + (size >= smallest).to(U32) + (size == math.inf).to(U32)
    index = select(value.is_nan(), 1, select(value.as_signed() < 0, 5 - rank, 6 + rank))
    return classes.to(U32) >> index & 1 != 0


def _define(test: str, suffix: str, sources: str, semantics: Semantics) -> None:
    define(f"v_cmp_{test}_{suffix}", f"mask = {sources}", semantics)
    define(f"v_cmpx_{test}_{suffix}", f"@cmpx = {sources}", semantics)
    if test != "class":
        define(f"s_cmp_{'lg' if test == 'ne' else test}_{suffix}", f"scc = {sources}", semantics)


def define_comparisons() -> None:
    for width in (16, 32, 64):
        for suffix in (f"i{width}", f"u{width}"):
            for name, test in (_ORDERS | {"ne": operator.ne}).items():
                _define(name, suffix, f"{type_of(suffix)} {type_of(suffix)}", test)
        type = f"f{width}"
        for name, test in _FLOAT_TESTS.items():
            _define(name, type, f"{type} {type}", test)
            _define("o" if name == "u" else f"n{name}", type, f"{type} {type}", _negated(test))
        _define("class", type, f"{type} u{min(width, 32)}", functools.partial(_in_class, type))
