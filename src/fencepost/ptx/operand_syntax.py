"""Parses the operands of an instruction."""

import re
from dataclasses import replace

from fencepost.ptx.expressions import constant, integer
from fencepost.ptx.scopes import Scope
from fencepost.ptx.syntax import (
    Address,
    Discard,
    Function,
    Group,
    Operand,
    Register,
    Special,
    Symbol,
    Variable,
)
from fencepost.ptx.tokens import NAME, ParseError, Tokens, quote
from fencepost.ptx.types import TYPE_BITS

_SPECIAL = re.compile(
    r"%(?:n?(?:tid|ctaid|clusterid|warpid|smid)|cluster_n?cta(?:id|rank)|laneid|gridid"
    r"|is_explicit_cluster|lanemask_(?:eq|le|lt|ge|gt)|clock(?:_hi|64)?|pm[0-7](?:_64)?|envreg\d+"
    r"|globaltimer(?:_lo|_hi)?|reserved_smem_offset_\w+|(?:total|aggr|dynamic)_smem_size"
    r"|current_graph_exec|perctamemory(?:offset|size))"
)
_COMPONENTS = {f".{name}": index % 4 for index, name in enumerate("xyzwrgba")}
_SELECTOR = re.compile(r"\.[bh][0-7]+")
_BETWEEN_COMMAS = re.compile(r"(?:^|,)((?:[^,\[{]++|\[[^\]]*+\]?|\{[^}]*+\}?)*+)")
_PLAIN_ADDRESS = re.compile(rf"\[ ?({NAME}) ?(?:\+ ?(0|-?[1-9]\d{{0,9}}) ?)?\]", re.ASCII)


def parse_operands(text: str, scope: Scope) -> tuple[Operand, ...]:
    """Most operands occur many times, so each spelling is parsed once in a scope."""
    pieces = _BETWEEN_COMMAS.findall(text) if "[" in text or "{" in text else text.split(",")
    known = scope.operands
    return tuple([known.get(piece) or _parse_new(piece, scope) for piece in map(str.strip, pieces)])


def parse_call(text: str, scope: Scope) -> tuple[Group, Symbol | Register, Group]:
    """The results, the callee and the arguments. An indirect call's prototype is dropped."""
    tokens = Tokens(text, ending="the end of the call")
    results = arguments = Group(())
    if tokens.accept("("):
        results = _list(tokens, scope, ")")
        tokens.expect(",")
    name = tokens.next
    callee = _named(tokens, scope)
    if not isinstance(callee, Symbol | Register) or not isinstance(
        scope.find(name), Function | Register
    ):
        raise ParseError(f"{quote(name)} is not a function")
    more = tokens.accept(",")
    if more and tokens.accept("("):
        arguments = _list(tokens, scope, ")")
        more = tokens.accept(",")
    if more:
        tokens.name()
    if tokens.next:
        raise tokens.expected("';'")
    return results, callee, arguments


def _parse_new(text: str, scope: Scope) -> Operand:
    operand = _parse_common(text, scope)
    if operand is None:
        tokens = Tokens(text, ending="the end of the operand")
        operand = _operand(tokens, scope)
        if tokens.accept("|"):
            operand = Group((operand, _named(tokens, scope)))
        if tokens.next:
            raise tokens.expected("',' or ';'")
    scope.operands[text] = operand
    return operand


def _parse_common(text: str, scope: Scope) -> Operand | None:
    """The commonest forms, without the cost of tokens."""
    first = text[:1]
    if first == "%":
        meaning = scope.find(text)
        return meaning if isinstance(meaning, Register) else None
    if first == "[" and (match := _PLAIN_ADDRESS.fullmatch(text)):
        base = scope.find(match[1])
        return Address(base, int(match[2] or 0)) if isinstance(base, Register) else None
    if first == "{" and text[-1] == "}" and text.count("{") == 1:
        return Group(parse_operands(text[1:-1], scope))
    return None


def _operand(tokens: Tokens, scope: Scope) -> Operand:
    if tokens.accept("{"):
        return _list(tokens, scope, "}")
    if tokens.accept("["):
        return _address(tokens, scope)
    return _scalar(tokens, scope)


def _list(tokens: Tokens, scope: Scope, closing: str) -> Group:
    items = [] if tokens.next == closing else [_scalar(tokens, scope)]
    while tokens.accept(","):
        items.append(_scalar(tokens, scope))
    tokens.expect(closing)
    return Group(tuple(items))


def _address(tokens: Tokens, scope: Scope) -> Address:
    base: Register | Symbol | None
    if _at_identifier(tokens):
        name = tokens.next
        match _named(tokens, scope):
            case Symbol(name=name, offset=offset):
                base = Symbol(name)
            case Register() as base:
                offset = _offset(tokens)
            case _:
                raise ParseError(f"{quote(name)} cannot be an address")
    else:
        base, offset = None, integer(tokens)
    coordinates: list[Operand] = []
    while tokens.accept(","):
        if tokens.accept("{"):
            coordinates += _list(tokens, scope, "}").items
        else:
            coordinates.append(_scalar(tokens, scope))
    tokens.expect("]")
    return Address(base, offset, tuple(coordinates))


def _scalar(tokens: Tokens, scope: Scope) -> Operand:
    if tokens.next == "!":
        start = tokens.start
        tokens.take()
        if isinstance(predicate := scope.find(tokens.next), Register):
            tokens.take()
            return Register(predicate.name, predicate.type, negated=True)
        tokens.seek(start)
    if not tokens.next:
        raise tokens.expected("an operand")
    return _named(tokens, scope) if _at_identifier(tokens) else constant(tokens)


def _named(tokens: Tokens, scope: Scope) -> Operand:
    name = tokens.name()
    match None if name == "_" else scope.find(name):
        case Register() as register:
            if _SELECTOR.fullmatch(tokens.next):
                return replace(register, selector=tokens.take()[1:])
            return register
        case Group(items=components) as vector:
            if _COMPONENTS.get(tokens.next, len(components)) < len(components):
                return components[_COMPONENTS[tokens.take()]]
            return vector
        case Variable() as variable if tokens.accept("["):
            index = integer(tokens)
            tokens.expect("]")
            return Symbol(variable.name, index * TYPE_BITS.get(variable.type, 64) // 8)
        case Variable() | Function() as declared:
            return Symbol(declared.name, _offset(tokens))
    if name == "_":
        return Discard()
    if _SPECIAL.fullmatch(name):
        return Special(name + tokens.take() if tokens.next in _COMPONENTS else name)
    raise ParseError(
        f"the {'register' if name[0] == '%' else 'name'} {quote(name)} is not declared"
    )


def _offset(tokens: Tokens) -> int:
    return integer(tokens) if tokens.next in ("+", "-") else 0


def _at_identifier(tokens: Tokens) -> bool:
    return tokens.at_name() and tokens.next != "WARP_SZ"
