"""Parses the initial value of a variable into its bytes (PTX ISA, "Initializers")."""

import math
import re
import struct
from dataclasses import replace

from fencepost.ptx.expressions import constant, float_value, integer, literal
from fencepost.ptx.limits import MAX_INITIALIZED_BYTES
from fencepost.ptx.scopes import Scope
from fencepost.ptx.syntax import Function, Immediate, Symbol, Variable
from fencepost.ptx.tokens import ParseError, Tokens, quote
from fencepost.ptx.types import TYPE_BITS

_DECIMALS = re.compile(r"(?:\s*+(?:0|-?[1-9]\d{0,19})\s*+,)++", re.ASCII)
_MASK = re.compile(r"0[xX][fF]{2}(?:00){0,7}\s*\(")
_FLOAT_FORMATS = {"f32": "<f", "f64": "<d"}


class Initializers:
    """Holds all the initializers of a file to one limit."""

    def __init__(self) -> None:
        self._room = MAX_INITIALIZED_BYTES

    def parse(self, tokens: Tokens, scope: Scope, variable: Variable, shape: list[int]) -> Variable:
        if variable.space not in ("global", "const") or TYPE_BITS.get(variable.type, 0) < 8:
            raise ParseError(f"{quote(variable.name)} cannot have an initializer")
        value = _Value(tokens, scope, variable, self._room)
        value.parse(shape)
        self._room -= len(value.data)
        return replace(
            variable,
            size=variable.size or len(value.data),
            initial=bytes(value.data),
            initial_addresses=tuple(value.addresses.items()),
        )


class _Value:
    def __init__(self, tokens: Tokens, scope: Scope, variable: Variable, room: int) -> None:
        self._tokens, self._scope, self._variable, self._room = tokens, scope, variable, room
        self._width = TYPE_BITS[variable.type] // 8
        self.data = bytearray()
        self.addresses: dict[int, Symbol] = {}

    def parse(self, shape: list[int]) -> None:
        if not shape:
            self._element()
            return
        tokens, size = self._tokens, math.prod(shape) * self._width
        end = len(self.data) + size
        if end > self._room:
            raise ParseError(f"initializers take more than {MAX_INITIALIZED_BYTES >> 20} MiB")
        tokens.expect("{")
        while tokens.next != "}":
            if len(shape) == 1:
                self._decimals()
            self.parse(shape[1:])
            if not tokens.accept(","):
                break
        if size and len(self.data) > end:
            raise ParseError(f"{quote(self._variable.name)} has too many initial values")
        tokens.expect("}")
        self.data += bytes(max(end - len(self.data), 0))

    def _decimals(self) -> None:
        """Compilers write large tables as plain numbers; these need no tokens."""
        if match := _DECIMALS.match(self._tokens.text, self._tokens.start):
            for number in match[0].split(",")[:-1]:
                self._append(int(number))
            self._tokens.seek(match.end())

    def _element(self) -> None:
        tokens = self._tokens
        if _MASK.match(tokens.text, tokens.start):
            byte = literal(tokens).bit_length() // 8 - 1
            tokens.expect("(")
            if tokens.at_name():
                self._address_byte(byte)
            else:
                self._append(integer(tokens) >> 8 * byte & 0xFF)
            tokens.expect(")")
        elif tokens.at_name() and tokens.next != "WARP_SZ":
            if self._width != 8:
                raise ParseError("an address in an initializer must have 64 bits")
            self.addresses[len(self.data)] = self._address()
            self._append(0)
        else:
            self._constant(constant(tokens))

    def _address_byte(self, byte: int) -> None:
        """A packed struct spells a pointer as eight masked bytes."""
        start, address = len(self.data) - byte, self._address()
        if byte == 0:
            self.addresses[start] = address
        if self._width != 1 or self.addresses.get(start) != address:
            raise ParseError("part of an address in an initializer is not supported")
        self._append(0)

    def _address(self) -> Symbol:
        tokens = self._tokens
        if is_generic := tokens.accept("generic"):
            tokens.expect("(")
        name = tokens.name()
        target = self._variable if name == self._variable.name else self._scope.find(name)
        if not isinstance(target, Variable | Function):
            raise ParseError(f"the name {quote(name)} is not declared")
        if is_generic:
            tokens.expect(")")
        return Symbol(target.name, integer(tokens) if tokens.next in ("+", "-") else 0, is_generic)

    def _constant(self, immediate: Immediate) -> None:
        if immediate.float_bits == 8 * self._width:
            self.data += int(immediate.value).to_bytes(self._width, "little")
        elif immediate.float_bits or isinstance(immediate.value, float):
            if self._width not in (4, 8):
                raise ParseError(f"a floating-point value for a .{self._variable.type}")
            self._append_float(float_value(immediate), _FLOAT_FORMATS[f"f{8 * self._width}"])
        else:
            self._append(immediate.value)

    def _append(self, value: int) -> None:
        if format := _FLOAT_FORMATS.get(self._variable.type):
            self._append_float(value, format)
        else:
            self.data += (value % (1 << 8 * self._width)).to_bytes(self._width, "little")

    def _append_float(self, value: float, format: str) -> None:
        try:
            self.data += struct.pack(format, value)
        except OverflowError:
            self.data += struct.pack(format, math.copysign(math.inf, value))
