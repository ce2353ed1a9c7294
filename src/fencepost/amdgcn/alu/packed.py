"""Packed and mixed-precision arithmetic (ISA 7.7)."""

import functools
import operator

from fencepost.amdgcn.alu import bits, floats
from fencepost.amdgcn.alu.binding import Bound, Semantics, compute, result, source
from fencepost.amdgcn.alu.bits import saturating, type_of
from fencepost.amdgcn.alu.integers import chain, reverse
from fencepost.amdgcn.decoding import DST, SRC0, Decoding, decodes, is_vector
from fencepost.amdgcn.syntax import Operand, Register
from fencepost.native.vector import Vector


def _pair(decoding: Decoding, operand: Operand, type: str, slot: int) -> Bound:
    if type != "f32" or is_vector(operand):
        return source(decoding, operand, f"{type}*2", slot)
    # One scalar word serves both halves (ISA 7.7.1).
    operand = operand._replace(length=1) if isinstance(operand, Register) else operand
    form, words = source(decoding, operand, type, slot)
    return Bound(form._replace(length=2), words * 2)


def _decode_packed(
    type: str, arity: int, semantics: Semantics, clamped: Semantics | None, decoding: Decoding
) -> None:
    accumulates = "fmac" in decoding.name
    target, *operands = decoding.expect_operands(1 + arity - accumulates)
    sources = [_pair(decoding, each, type, SRC0 + n) for n, each in enumerate(operands)]
    sources += [_pair(decoding, target, type, DST)] if accumulates else []
    picks = decoding.numbers("op_sel", arity), decoding.numbers("op_sel_hi", arity, 1)
    signs = [decoding.numbers(name, arity) for name in ("neg_lo", "neg_hi")]
    chosen = clamped if clamped and decoding.flag("clamp") else semantics

    def both_halves(*pairs: list[Vector]) -> list[Vector]:
        halves = (zip(pairs, picks[half], signs[half], strict=False) for half in (0, 1))
        return [chosen(*(-p[i & 1] if s else p[i & 1] for p, i, s in half)) for half in halves]

    variant = f"{picks}{signs}{chosen is clamped}"
    compute(decoding, both_halves, [result(decoding, target, f"{type}*2")], sources, variant)


def _define(
    name: str, type: str, arity: int, plain: Semantics, clamped: Semantics | None = None
) -> None:
    decodes(f"v_pk_{name}")(functools.partial(_decode_packed, type, arity, plain, clamped))


def define_packed() -> None:
    for type in ("f16", "bf16", "f32"):
        _define(f"fma_{type}", type, 3, floats.fused(type))
        for name in ("add", "mul"):
            _define(f"{name}_{type}", type, 2, floats.ARITHMETIC[name])
        for name, extreme in floats.EXTREMES.items() if type != "f32" else ():
            _define(f"{name}_{type}", type, 2, extreme)
            _define(f"{floats.three_way(name)}_{type}", type, 3, chain(extreme, extreme))
    _define("fmac_f16", "f16", 3, floats.fused("f16"))
    for suffix in ("i16", "u16"):
        type = type_of(suffix)
        _define(f"mad_{suffix}", type, 3, lambda a, b, c: a * b + c)
        for name in ("add", "sub"):
            _define(f"{name}_{suffix}", type, 2, getattr(operator, name), saturating(name))
        for name, extreme in bits.EXTREMES.items():
            _define(f"{name}_{suffix}", type, 2, extreme)
            _define(f"{name}3_{suffix}", type, 3, chain(extreme, extreme))
            _define(f"add_{name}_{suffix}", type, 3, chain(saturating("add"), extreme))
    _define("mul_lo_u16", "u16", 2, operator.mul)
    _define("lshlrev_b16", "u16", 2, reverse(bits.shift_left))
    _define("lshrrev_b16", "u16", 2, reverse(bits.shift_right))
    _define("ashrrev_i16", "s16", 2, reverse(bits.shift_right))


@decodes(
    *("v_fma_mix_f32", "v_fma_mixlo_f16", "v_fma_mixhi_f16"),
    *("v_fma_mix_f32_bf16", "v_fma_mixlo_bf16", "v_fma_mixhi_bf16"),
)
def _decode_mixed(decoding: Decoding) -> None:
    name, (target, *operands) = decoding.name, decoding.expect_operands(4)
    half = "bf16" if name.endswith("bf16") else "f16"
    highs, are_halves = decoding.numbers("op_sel", 3), decoding.numbers("op_sel_hi", 3)
    sources = [
        source(decoding, operand, half if are_halves[n] else "f32", SRC0 + n, bool(highs[n]))
        for n, operand in enumerate(operands)
    ]
    type = "f32" if "mix_" in name else half
    compute(
        decoding, floats.fused(type), [result(decoding, target, type, "mixhi" in name)], sources
    )
