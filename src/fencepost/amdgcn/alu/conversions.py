"""Conversions between number formats (ISA 7.6)."""

import functools
import itertools
import math

from fencepost.amdgcn.alu.binding import Semantics, bind, compute, define
from fencepost.amdgcn.alu.bits import type_of
from fencepost.amdgcn.alu.values import decode
from fencepost.amdgcn.decoding import Decoding, decodes
from fencepost.amdgcn.modes import SATURATES
from fencepost.machine.faults import UnsupportedError
from fencepost.machine.formats import FORMATS, bit_field, widen
from fencepost.machine.op import LANES
from fencepost.native.vector import (
    F32,
    F64,
    S16,
    S32,
    U8,
    U16,
    U32,
    Kind,
    Vector,
    clamp,
    intrinsic,
    select,
)

NARROW = {"fp8": "e4m3", "bf8": "e5m2", "fp6": "e2m3", "bf6": "e3m2", "fp4": "e2m1"}
_WIDE = ("f16", "bf16", "f32")
_INTEGERS = {"i16": S16, "u16": U16, "i32": S32, "u32": U32}


def _to_integer(kind: Kind) -> Semantics:
    return lambda a: intrinsic(f"fpto{kind.family[0]}i.sat", a, result=kind)


def _to(kind: Kind) -> Semantics:
    return lambda a: a.to(kind)


def _each(semantics: Semantics) -> Semantics:
    return lambda *values: list(map(semantics, values))


def _same(value: Vector) -> Vector:
    return value


def _both(a: Vector, b: Vector) -> list[Vector]:
    return [a, b]


def _byte(index: int, word: Vector) -> Vector:
    return bit_field(word, index, 8).to(F32)


def define_conversions() -> None:
    for suffix, kind in _INTEGERS.items():
        for unit, type in (
            (("v", "f16"),) if kind.bits == 16 else (("v", "f32"), ("v", "f64"), ("s", "f32"))
        ):
            integer, floating = type_of(suffix), F64 if type == "f64" else F32
            define(f"{unit}_cvt_{type}_{suffix}", f"{type} = {integer}", _to(floating))
            define(f"{unit}_cvt_{suffix}_{type}", f"{integer} = {type}", _to_integer(kind))
    for unit in "sv":
        define(f"{unit}_cvt_f16_f32", "f16 = f32", _same)
        define(f"{unit}_cvt_f32_f16", "f32 = f16", _same)
        define(f"{unit}_cvt_pk_rtz_f16_f32", "f16*2 = f32 f32", _both)
    define("s_cvt_hi_f32_f16", "f32 = f16*2", lambda pair: pair[1])
    define("v_cvt_f32_bf16", "f32 = bf16", _same)
    define("v_cvt_f32_f64", "f32 = f64", _same)
    define("v_cvt_f64_f32", "f64 = f32", _to(F64))
    define("v_cvt_floor_i32_f32", "s32 = f32", lambda a: _to_integer(S32)(intrinsic("floor", a)))
    define(
        "v_cvt_pk_u16_u32", "u16*2 = u32 u32", lambda *a: [clamp(x, 0, 65535).to(U16) for x in a]
    )
    define(
        "v_cvt_pk_i16_i32",
        "s16*2 = s32 s32",
        lambda *a: [clamp(x, -32768, 32767).to(S16) for x in a],
    )
    for suffix, kind in (("i16", S16), ("u16", U16)):
        define(f"v_cvt_pk_{suffix}_f32", f"{type_of(suffix)}*2 = f32 f32", _each(_to_integer(kind)))
    define("v_sat_pk_u8_i16", "u8*2 = s16*2", lambda pair: [clamp(x, 0, 255).to(U8) for x in pair])
    for index in range(4):
        define(f"v_cvt_f32_ubyte{index}", "f32 = u32", functools.partial(_byte, index))
    for type in ("f16", "bf16"):
        define(f"v_cvt_pk_{type}_f32", f"{type}*2 = f32 f32", _both)
    for name in ("fp8", "bf8"):
        define(f"v_cvt_pk_{name}_f32", f"{NARROW[name]}*2 = f32 f32", _both)
        define(f"v_cvt_pk_{name}_f16", f"{NARROW[name]}*2 = f16*2", _same)
        for type in ("f16", "f32"):
            define(f"v_cvt_pk_{type}_{name}", f"{type}*2 = {NARROW[name]}*2", _same)


@decodes(*(f"v_cvt_{type}_{name}" for type in ("f16", "f32") for name in ("fp8", "bf8")))
def _decode_from_byte(decoding: Decoding) -> None:
    type, name = decoding.name.split("_")[2:]
    index = decoding.number("byte_sel") & 3
    if "clamp" in decoding.modifiers:
        raise UnsupportedError("the E5M3 format is not supported")
    bound = bind(decoding, f"{type} = u32")
    compute(decoding, lambda word: decode(word >> 8 * index, NARROW[name]), *bound, str(index))


def _scaled_names(pattern: str) -> list[str]:
    pairs = itertools.product(_WIDE, NARROW)
    return [pattern.format(count=16 if n[2] == "6" else 8, wide=w, narrow=n) for w, n in pairs]


def _scale_bytes(name: str, choice: int) -> tuple[int, int, int]:
    """The half of the wave that holds the scales, and the byte for each half (ISA 7.6.3)."""
    if name[2] == "8" and choice < 8:
        byte = (choice & 2) + (choice >> 2)
        return choice & 1, byte, byte
    if name[2] != "8" and choice < 4:
        return choice & 1, choice & 2, (choice & 2) + 1
    raise UnsupportedError("blocks of 16 are not supported")


@decodes(*_scaled_names("v_cvt_scale_pk{count}_{wide}_{narrow}"))
def _decode_scale_up(decoding: Decoding) -> None:
    count, type, name = decoding.name.removeprefix("v_cvt_scale_pk").split("_")
    half, *byte = _scale_bytes(name, decoding.number("scale_sel"))

    def scale_up(values: list[Vector], scales: Vector) -> list[Vector]:
        word = scales.pick([16 * half + lane % 16 for lane in range(LANES)])
        chosen = (word >> 8 * byte[0]).pick([*range(16), *range(48, 64)], word >> 8 * byte[1])
        return [value * widen(chosen, FORMATS["ue8m0"]) for value in values]

    bound = bind(decoding, f"{type}*{count} = {NARROW[name]}*{count} u32")
    compute(decoding, scale_up, *bound, f"{half}{byte}")


@decodes(*_scaled_names("v_cvt_scalef32_pk{count}_{narrow}_{wide}"))
def _decode_scale_down(decoding: Decoding) -> None:
    count, name, type = decoding.name.removeprefix("v_cvt_scalef32_pk").split("_")
    infinity_is_nan = name[2] == "8" and decoding.mode.bits & SATURATES

    def scale_down(values: list[Vector], scale: Vector) -> list[Vector]:
        divisor = widen(scale.as_bits() >> 23, FORMATS["ue8m0"]).to(F64)
        if infinity_is_nan:
            values = [select(abs(value) == math.inf, math.nan, value) for value in values]
        return [value.to(F64) / divisor for value in values]

    compute(decoding, scale_down, *bind(decoding, f"{NARROW[name]}*{count} = {type}*{count} f32"))
