"""Constant expressions (PTX ISA, "Constant Expressions")."""

import operator
import re
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from fencepost.ptx.limits import MAX_NESTING
from fencepost.ptx.syntax import Immediate
from fencepost.ptx.tokens import DECIMAL_FLOAT, ParseError, Tokens, quote

_WRAP = 1 << 64
_INTEGER = re.compile(r"(0[xX][\da-fA-F]+|0[bB][01]+|[1-9]\d{0,40})U?|(0[0-7]*)U?", re.ASCII)
_FLOAT_BITS = re.compile(r"0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}", re.ASCII)
_DECIMAL_FLOAT = re.compile(DECIMAL_FLOAT, re.ASCII)

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "||": lambda a, b: a or b,
    "&&": lambda a, b: a and b,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "|": operator.or_,
    "^": operator.xor,
    "&": operator.and_,
}


class _Number(NamedTuple):
    value: int | float
    unsigned: bool = False
    float_bits: int = 0


def constant(tokens: Tokens) -> Immediate:
    number = _conditional(tokens, 0)
    return Immediate(number.value, number.float_bits)


def integer(tokens: Tokens) -> int:
    return _integer_of(_conditional(tokens, 0))


def literal(tokens: Tokens) -> int:
    """An integer where no expression may stand, as in `%r<8>`."""
    return _integer_of(_literal(tokens))


def float_value(immediate: Immediate | _Number) -> float:
    if not immediate.float_bits:
        return float(immediate.value)
    data = int(immediate.value).to_bytes(immediate.float_bits // 8, "little")
    return float(struct.unpack("<f" if immediate.float_bits == 32 else "<d", data)[0])


def _conditional(tokens: Tokens, depth: int) -> _Number:
    condition = _binary(tokens, 0, depth)
    if not tokens.accept("?"):
        return condition
    first = _conditional(tokens, depth + 1)
    tokens.expect(":")
    first, second = _converted(first, _conditional(tokens, depth + 1))
    return first if _integer_of(condition) else second


def _binary(tokens: Tokens, lowest: int, depth: int) -> _Number:
    left = _unary(tokens, depth)
    while (level := _PRECEDENCE.get(tokens.next, -1)) >= lowest:
        left = _apply(tokens.take(), left, _binary(tokens, level + 1, depth + 1))
    return left


def _unary(tokens: Tokens, depth: int) -> _Number:
    if depth > MAX_NESTING:
        raise ParseError(f"an expression is nested more than {MAX_NESTING} deep")
    if tokens.next not in ("(", "+", "-", "!", "~"):
        return _literal(tokens)
    sign = tokens.take()
    if sign == "(":
        if tokens.next not in (".s64", ".u64"):
            number = _conditional(tokens, depth + 1)
            tokens.expect(")")
            return number
        sign = tokens.take()
        tokens.expect(")")
    number = _unary(tokens, depth + 1)
    match sign:
        case "+":
            return number
        case "-" if number.float_bits:
            return number._replace(value=int(number.value) ^ 1 << number.float_bits - 1)
        case "-" if isinstance(number.value, float):
            return _Number(-number.value)
        case "-":
            return _wrapped(-_integer_of(number), number.unsigned)
        case "!":
            return _Number(int(not _integer_of(number)))
        case "~":
            return _wrapped(~_integer_of(number), True)
    return _wrapped(_integer_of(number), sign == ".u64")


def _literal(tokens: Tokens) -> _Number:
    token = tokens.next
    if match := _INTEGER.fullmatch(token):
        value = int(match[1], 0) if match[1] else int(match[2], 8)
        if value >= _WRAP:
            raise ParseError(f"{quote(token)} does not fit 64 bits")
        number = _Number(value, token[-1] == "U" or value >= _WRAP // 2)
    elif _FLOAT_BITS.fullmatch(token):
        number = _Number(int(token[2:], 16), float_bits=4 * (len(token) - 2))
    elif _DECIMAL_FLOAT.fullmatch(token):
        number = _Number(float(token))
    elif token == "WARP_SZ":
        number = _Number(32)
    else:
        raise tokens.expected("a number")
    tokens.take()
    return number


def _apply(sign: str, left: _Number, right: _Number) -> _Number:
    if sign in ("<<", ">>"):
        value, count = _integer_of(left), min(_integer_of(right) % _WRAP, 64)
        return _wrapped(value << count if sign == "<<" else value >> count, left.unsigned)
    left, right = _converted(left, right)
    if sign in _TESTS:
        return _Number(int(bool(_TESTS[sign](left.value, right.value))))
    if sign in "/%" and not right.value:
        raise ParseError("a constant is divided by zero")
    if sign in "+-*/" and isinstance(left.value, float):
        return _Number(_ARITHMETIC[sign](left.value, right.value))
    a, b = _integer_of(left), _integer_of(right)
    if sign == "%":
        return _wrapped(a % _WRAP % (b % _WRAP), False)
    if sign == "/":
        return _wrapped(abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1), left.unsigned)
    return _wrapped(_ARITHMETIC[sign](a, b), left.unsigned)


def _converted(left: _Number, right: _Number) -> tuple[_Number, _Number]:
    if _is_float(left) or _is_float(right):
        return _Number(float_value(left)), _Number(float_value(right))
    unsigned = left.unsigned or right.unsigned
    return _wrapped(int(left.value), unsigned), _wrapped(int(right.value), unsigned)


def _wrapped(value: int, unsigned: bool) -> _Number:
    bias = 0 if unsigned else _WRAP // 2
    return _Number((value + bias) % _WRAP - bias, unsigned)


def _is_float(number: _Number) -> bool:
    return bool(number.float_bits) or isinstance(number.value, float)


def _integer_of(number: _Number) -> int:
    if _is_float(number):
        raise ParseError("expected an integer, found a floating-point constant")
    return int(number.value)
