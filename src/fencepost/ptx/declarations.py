"""Parses declarations of registers, variables and parameters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from fencepost.ptx.expressions import integer, literal
from fencepost.ptx.initializers import Initializers
from fencepost.ptx.limits import MAX_NESTING, MAX_VARIABLE_BYTES
from fencepost.ptx.scopes import Scope
from fencepost.ptx.syntax import Variable
from fencepost.ptx.tokens import ParseError, Tokens, quote
from fencepost.ptx.types import TYPE_BITS

SPACES = (".reg", ".param", ".local", ".shared", ".global", ".const")
LINKAGES = (".extern", ".visible", ".weak", ".common")
_HANDLES = ("texref", "samplerref", "surfref")


@dataclass
class _Prefix:
    """What precedes the names of a declaration."""

    space: str
    type: str = ""
    components: int = 1
    align: int = 0
    is_pointer: bool = False


def parse_declaration(
    tokens: Tokens, scope: Scope, initializers: Initializers, is_extern: bool = False
) -> Iterator[Variable]:
    """Declares registers in `scope`. Yields variables, for the caller to name and declare."""
    prefix = _prefix(tokens)
    while True:
        line, name = tokens.line(), tokens.name()
        if prefix.space != "reg":
            shape = _shape(tokens)
            variable = _variable(prefix, name, shape, line, is_extern)
            if tokens.accept("="):
                shape += [prefix.components] * (prefix.components > 1)
                variable = initializers.parse(tokens, scope, variable, shape)
            yield variable
        elif tokens.accept("<"):
            scope.declare_range(name, literal(tokens), prefix.type, prefix.components)
            tokens.expect(">")
        else:
            scope.declare_register(name, prefix.type, prefix.components)
        if not tokens.accept(","):
            break
    tokens.expect(";")


def parse_parameters(tokens: Tokens) -> list[Variable]:
    """A list in parentheses, if one comes next."""
    parameters: list[Variable] = []
    if tokens.accept("("):
        while not tokens.accept(")"):
            if parameters:
                tokens.expect(",")
            if tokens.next not in (".param", ".reg"):
                raise tokens.expected("a parameter")
            prefix = _prefix(tokens)
            if prefix.space == "reg" and prefix.components > 1:
                raise ParseError("a vector register as a parameter is not supported")
            line = tokens.line()
            parameters.append(_variable(prefix, tokens.name(), _shape(tokens), line, False))
    return parameters


def skip_attribute(tokens: Tokens) -> None:
    if tokens.accept(".attribute"):
        tokens.expect("(")
        while tokens.next != ")":
            if tokens.take() == ".unified":
                tokens.skip_past(")")
            elif not tokens.next:
                break
        tokens.expect(")")


def _prefix(tokens: Tokens) -> _Prefix:
    prefix = _Prefix(tokens.take()[1:])
    while tokens.next.startswith("."):
        word = tokens.next[1:]
        if word == "attribute":
            skip_attribute(tokens)
            continue
        if word in TYPE_BITS or (word in _HANDLES and prefix.space != "reg"):
            prefix.type = word
        elif word in ("v2", "v4", "v8"):
            prefix.components = int(word[1])
        elif word == "ptr":
            prefix.is_pointer = True
        elif word != "align" and not (prefix.is_pointer and tokens.next in SPACES):
            raise tokens.expected("a type")
        if tokens.take() == ".align":
            align = literal(tokens)
            if align.bit_count() != 1 or align > MAX_VARIABLE_BYTES:
                raise ParseError(f"{align} is not a valid alignment")
            # After `.ptr` it is the alignment of what the parameter points to.
            prefix.align = prefix.align if prefix.is_pointer else align
    if not prefix.type:
        raise tokens.expected("a type")
    return prefix


def _shape(tokens: Tokens) -> list[int]:
    """An extent that is left out is 0."""
    shape = []
    while tokens.accept("["):
        shape.append(0 if tokens.next == "]" else integer(tokens))
        if shape[-1] < 0 or len(shape) > MAX_NESTING:
            raise ParseError(f"an array has a negative size or over {MAX_NESTING} dimensions")
        tokens.expect("]")
    return shape


def _variable(prefix: _Prefix, name: str, shape: list[int], line: int, is_extern: bool) -> Variable:
    element = max(TYPE_BITS.get(prefix.type, 64) // 8, 1) * prefix.components
    size = element * math.prod(shape)
    if size > MAX_VARIABLE_BYTES:
        raise ParseError(f"{quote(name)} is larger than {MAX_VARIABLE_BYTES >> 30} GiB")
    return Variable(
        name,
        prefix.space,
        prefix.type,
        size,
        max(prefix.align, element),
        line,
        is_array=bool(shape) or prefix.components > 1,
        is_pointer=prefix.is_pointer,
        is_extern=is_extern,
    )
