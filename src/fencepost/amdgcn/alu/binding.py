"""Binds operands to a computation, and makes an op of it.

A table gives each instruction a *signature*, such as `u32 scc = u32 u32`: its results, then its
sources. `f16*2` is a packed pair. These take no operand: `scc`, `@exec`, `@vcc`, `@lane`, and
`@f32` for the old value of the first destination.
"""

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fencepost.amdgcn import syntax
from fencepost.amdgcn.alu.values import Form, Value, encode, lanes_of, pack, read
from fencepost.amdgcn.decoding import (
    DST,
    HIGH_HALF,
    LOW_HALF,
    SRC0,
    SRC2,
    UNGUARDED,
    WHOLE,
    Decoding,
    decodes,
)
from fencepost.amdgcn.modes import ROUNDING, SATURATES
from fencepost.amdgcn.registers import LANE_IDS, SCC, SCC_NUMBER
from fencepost.amdgcn.state import DOUBLE, PLAIN_ALU, TRANSCENDENTAL
from fencepost.amdgcn.syntax import Constant, Operand, Register
from fencepost.machine.faults import UnsupportedError
from fencepost.machine.formats import FORMATS, Rounding
from fencepost.machine.lanewise import UNIFORM, Slot, lanewise_op
from fencepost.machine.memory import SHARED_WINDOW
from fencepost.machine.op import LANES
from fencepost.native.vector import BOOL, U32, Vector, clamp, select

Semantics = Callable[..., Any]

_ROUNDINGS = (Rounding.NEAREST_EVEN, Rounding.UP, Rounding.DOWN, Rounding.TOWARD_ZERO)
_TRANSCENDENTALS = ("exp", "log", "rcp", "rsq", "sqrt", "sin", "cos", "tanh")
_IMPLICIT = {
    "@exec": (syntax.EXEC, "u32"),
    "@vcc": (syntax.VCC, "mask"),
    "@cmpx": (syntax.EXEC, "mask"),
}


class Bound(NamedTuple):
    form: Form
    words: tuple[int, ...]


@functools.cache
def _form(type: str) -> Form:
    element, _, length = type.partition("*")
    return Form(element, True, int(length or 1))


def _placed(form: Form, operand: Register, is_high: bool) -> tuple[Form, int]:
    """With the halves of the register that it takes."""
    is_half = form.bits * form.length == 16
    is_high = is_half and (is_high or operand.half == "h")
    halves = WHOLE if not (is_half and operand.is_vector) else HIGH_HALF if is_high else LOW_HALF
    uniform = not operand.is_vector
    return Form(form.type, uniform, form.length, 16 * is_high, *operand[4:]), halves


def _words(first: int, form: Form) -> tuple[int, ...]:
    step = 1 if form.is_uniform else LANES
    return tuple(range(first, first + form.words * step, step))


def _constant_bits(constant: Constant, form: Form) -> int:
    value = constant.value
    if isinstance(value, int):  # a short literal is the high word of a double
        is_high = form.type == "f64" and 64 < value < 1 << 32 and not constant.is_64_bit
        return value << 32 if is_high else value
    code = "<d" if form.bits == 64 else "<e" if form.type == "f16" else "<f"
    try:
        bits = int.from_bytes(struct.pack(code, value), "little")
    except OverflowError:
        raise UnsupportedError(f"{value} does not fit its type") from None
    return (bits >> 16) * 0x10001 if form.type == "bf16" else bits


def source(
    decoding: Decoding, operand: Operand, type: str, slot: int, is_high: bool = False
) -> Bound:
    form = _form(type)
    if isinstance(operand, Constant):
        bits = _constant_bits(operand, form)
        words = (
            decoding.registers.constant(bits >> 32 * n & 0xFFFFFFFF) for n in range(form.words)
        )
        return Bound(_placed(form, Register(False, 0, 1, "", *operand[1:3]), is_high)[0], (*words,))
    if operand == "src_shared_base":
        return source(decoding, Constant(SHARED_WINDOW), type, slot)
    if not isinstance(operand, Register):
        raise UnsupportedError(f"we do not know the operand {operand}")
    form, halves = _placed(form, operand, is_high)
    if form.type == "mask" and operand.is_vector:
        raise UnsupportedError("its mask is not an SGPR")
    first = decoding.read(operand, form.words, slot, halves)
    if slot == SRC0 and decoding.first_source:
        first = decoding.first_source
    return Bound(form, _words(first, form))


def result(decoding: Decoding, operand: Operand, type: str, is_high: bool = False) -> Bound:
    if not isinstance(operand, Register):
        raise UnsupportedError("its result is not a register")
    form, halves = _placed(_form(type), operand, is_high)
    is_scalar = form.type == "mask" or decoding.name.startswith(("s_", "v_s_"))
    if is_scalar != form.is_uniform:
        raise UnsupportedError(f"its result must be {'an SGPR' if is_scalar else 'a VGPR'}")
    return Bound(form, _words(decoding.write(operand, form.words, DST, halves), form))


def _implicit(decoding: Decoding, token: str, is_result: bool) -> Bound:
    if token == "@lane":
        return Bound(Form("u32", False), (LANE_IDS,))
    if token == "scc":
        effects = decoding.effects
        (effects.writes if is_result else effects.reads).append((SCC_NUMBER, 1, WHOLE))
        return Bound(Form("scc", True), (SCC,))
    number, type = _IMPLICIT[token]
    operand = Register(False, number)
    return result(decoding, operand, type) if is_result else source(decoding, operand, type, SRC2)


@functools.cache
def _parsed(signature: str) -> tuple[list[str], list[str], int]:
    results, sources = (side.split() for side in signature.split("="))
    return results, sources, sum(t != "scc" and t[0] != "@" for t in results + sources)


def bind(decoding: Decoding, signature: str) -> tuple[list[Bound], list[Bound]]:
    result_types, source_types, count = _parsed(signature)
    operands = iter(decoding.expect_operands(count))
    highs = decoding.numbers("op_sel", 4) if "op_sel" in decoding.modifiers else [0] * 4
    results, sources, slot = [], [], SRC0
    for token in result_types:
        if token == "scc" or token in _IMPLICIT:
            results.append(_implicit(decoding, token, True))
        else:
            results.append(result(decoding, next(operands), token, bool(highs[min(count - 1, 3)])))
    for token in source_types:
        if token in ("scc", "@lane") or token in _IMPLICIT:
            sources.append(_implicit(decoding, token, False))
        elif token[0] == "@":
            sources.append(source(decoding, decoding.operands[0], token[1:], DST, bool(highs[3])))
        else:
            sources.append(source(decoding, next(operands), token, slot, bool(highs[slot - SRC0])))
            slot += 1
    if not decoding.name.startswith(("v_cndmask", "v_mov")) and any(
        (form.negated or form.absolute) and form.type not in FORMATS for form, _ in sources
    ):
        raise UnsupportedError("it has neg or abs on an integer")
    return results, sources


class _Output(NamedTuple):
    """What happens to a float result."""

    factor: float = 1
    clamps: bool = False
    rounding: Rounding = Rounding.NEAREST_EVEN
    saturates: bool = False


def _take_output(decoding: Decoding, type: str) -> _Output:
    if type not in FORMATS:
        return _Output()
    factor, mode = decoding.number("mul", 1) / max(1, decoding.number("div", 1)), decoding.mode.bits
    rounding = _ROUNDINGS[(mode & ROUNDING) >> (0 if type == "f32" else 2) & 3]
    if "cvt_pk" in decoding.name and decoding.name != "v_cvt_pk_f16_f32":
        rounding = Rounding.TOWARD_ZERO if "rtz" in decoding.name else Rounding.NEAREST_EVEN
    elif mode & ROUNDING and not decoding.name.endswith(("f16_f32", "f32_f16", "f32_f64")):
        raise UnsupportedError("the rounding mode is not to nearest")
    clamps = FORMATS[type].bits > 8 and decoding.flag("clamp")
    return _Output(factor, clamps, rounding, FORMATS[type].bits < 32 and bool(mode & SATURATES))


def _written(form: Form, value: Value, output: _Output, old: Vector | None) -> list[Vector]:
    values = value if isinstance(value, list) else [value]
    if form.type in FORMATS:
        values = [each * output.factor for each in values] if output.factor != 1 else values
        values = [clamp(each, 0, 1) for each in values] if output.clamps else values
    return pack(form, [encode(v, form.type, *output[2:]) for v in values], old)


def compute(
    decoding: Decoding,
    semantics: Semantics,
    results: Sequence[Bound],
    sources: Sequence[Bound],
    variant: str = "",
) -> None:
    """Code is shared by mnemonic and forms. All else that `semantics` depends on is `variant`."""
    result_forms, source_forms = [b.form for b in results], [b.form for b in sources]
    output, lanes = _take_output(decoding, result_forms[0].type), lanes_of(result_forms)
    if lanes == 1 and not all(form.is_uniform for form in source_forms):
        raise UnsupportedError("a scalar instruction cannot read a VGPR")
    # With a mask among its results it runs even if no lane is active, and so merges for itself.
    has_mask = any(form.type == "mask" for form in result_forms)
    keeps = [not f.is_uniform and (has_mask or f.bits * f.length < 32) for f in result_forms]
    inputs = [*sources, *(bound for bound, kept in zip(results, keeps, strict=True) if kept)]
    inputs += [Bound(Form("mask", True), (decoding.guard,))] * has_mask

    def run(*words: Vector) -> list[Vector]:
        given = iter(words)
        values = [read(f, [next(given) for _ in range(f.words)], lanes) for f in source_forms]
        computed, stored = semantics(*values), []
        computed = computed if len(results) > 1 else [computed]
        for form, value, kept in zip(result_forms, computed, keeps, strict=True):
            old = [next(given) for _ in range(form.words * kept)]
            if form.type in ("mask", "scc"):
                stored.append(value.to(U32) if form.type == "scc" else value.view(U32) & words[-1])
                continue
            new = _written(form, value, output, old[0] if old else None)
            if has_mask:
                new = [select(words[-1].view(BOOL), n, o) for n, o in zip(new, old, strict=True)]
            stored += new
        return stored

    run.__module__ = f"{__package__}.tables"  # so that a change to any table recompiles it
    name = _name(decoding.name, variant, output, *result_forms, *source_forms)
    op = lanewise_op(name, run, _slots(results), _slots(inputs))
    decoding.add(op, UNGUARDED if has_mask or lanes == 1 else decoding.guard)
    if decoding.name.startswith("v_"):
        decoding.effects.unit = _unit(decoding.name)


@functools.cache
def _name(mnemonic: str, variant: str, *parts: tuple[object, ...]) -> str:
    return " ".join([mnemonic, variant, *(".".join(map(str, part)) for part in parts)])


def _slots(bounds: Sequence[Bound]) -> list[Slot]:
    return [Slot(w, UNIFORM if f.is_uniform else 32, U32) for f, words in bounds for w in words]


@functools.cache
def _unit(name: str) -> int:
    if "f64" in name:
        return DOUBLE
    return (
        TRANSCENDENTAL
        if name.replace("v_s_", "v_").split("_")[1] in _TRANSCENDENTALS
        else PLAIN_ALU
    )


def move(decoding: Decoding, target: int, origin: int) -> None:
    """Between two vectors of words."""
    form = Form("u32", False)
    compute(decoding, lambda word: word, [Bound(form, (target,))], [Bound(form, (origin,))], "move")


def define(
    name: str, signature: str, semantics: Semantics, clamped: Semantics | None = None
) -> None:
    """Adds a row to the table. `clamped` is what an integer instruction does under `clamp`."""

    @decodes(name)
    def decode(decoding: Decoding) -> None:
        if clamped and decoding.flag("clamp"):
            compute(decoding, clamped, *bind(decoding, signature), "clamp")
        else:
            compute(decoding, semantics, *bind(decoding, signature))
