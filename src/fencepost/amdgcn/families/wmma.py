"""Dense WMMA, with and without block scales (ISA 7.12)."""

import itertools
import re

from fencepost.amdgcn.alu.binding import source
from fencepost.amdgcn.alu.conversions import NARROW
from fencepost.amdgcn.alu.values import Form, bits_of
from fencepost.amdgcn.decoding import NO_MSBS, SRC0, SRC1, SRC2, Decoding, decodes, is_vector
from fencepost.amdgcn.families.wmma_product import (
    PANEL_BYTES,
    ROWS,
    panel_loader,
    panel_scaler,
    product,
)
from fencepost.amdgcn.modes import SATURATES
from fencepost.amdgcn.registers import EXEC
from fencepost.amdgcn.state import MATRIX, PLAIN_ALU, Wave
from fencepost.amdgcn.syntax import Constant, Operand
from fencepost.machine.faults import UnsupportedError, unsupported
from fencepost.machine.matrix import Element
from fencepost.machine.op import ALL_LANES, LANES, NEXT, STOP, Op
from fencepost.native.function import inline, native
from fencepost.native.memory import Struct
from fencepost.native.primitives import call
from fencepost.native.vector import Kind

SOME_LANES = unsupported("unless EXEC is all ones")
_SCALE_OF_ONE = 0x7F
_NAME = re.compile(r"v_wmma_(?:(scale|scale16)_)?(\w+?)_(16|32)x16x(\d+)_(\w+)")
_FORMATS = {f"MATRIX_FMT_{name.upper()}": number for number, name in enumerate(NARROW)}
_SCALE_FORMATS = {"MATRIX_SCALE_FMT_E8": 0, "MATRIX_SCALE_FMT_E4M3": 1}
_SCALE_ROWS = {"MATRIX_SCALE_ROW0": 0, "MATRIX_SCALE_ROW1": 1}


class Multiplicand(Struct):
    register: int
    load: int
    scales: int
    scale: int  # a function, or 0


class Multiply(Op):
    a: Multiplicand
    b: Multiplicand
    addend: int
    result: int
    product: int


@inline
def _fill_panel(wave: Wave, matrix: Multiplicand, panel: int) -> None:
    call(matrix.load, (wave.registers + matrix.register).address, panel, 0)
    if matrix.scale:
        call(matrix.scale, (wave.registers + matrix.scales).address, panel, 0)


@native
def _multiply(wave: Wave, op: Multiply, lanes: int) -> int:
    if lanes != ALL_LANES:
        wave.run.unsupported = SOME_LANES
        return STOP
    panels, registers = wave.run.workspace, wave.registers
    _fill_panel(wave, op.a, panels)
    _fill_panel(wave, op.b, panels + PANEL_BYTES)
    call(op.product, (registers + op.result).address, (registers + op.addend).address, panels)
    return NEXT


def _take_types(decoding: Decoding, suffix: str, signs: list[int]) -> list[tuple[str, int]]:
    """For A and for B, the type and how many neighbouring values of k a lane holds."""
    if suffix == "f8f6f4":
        numbers = [decoding.choice(f"matrix_{name}_fmt", _FORMATS) for name in "ab"]
        types = [list(NARROW.values())[number] for number in numbers]
        return [(type, 16 if bits_of(type) == 8 else 32) for type in types]
    if suffix == "iu8":
        return [("s8" if is_signed else "u8", 8) for is_signed in signs[:2]]
    if "_" in suffix:
        return [(NARROW[name], 8) for name in suffix.split("_")]
    return [{"f4": ("e2m1", 32), "f32": ("f32", 2)}.get(suffix, (suffix, 8))] * 2


def _take_scales(
    decoding: Decoding, name: str, operand: Operand, block: int, kind: Kind
) -> list[tuple[int, int]]:
    """Its register and function, for the first and for the second sixteen rows."""
    type = ("ue8m0", "ue4m3")[decoding.choice(f"matrix_{name}_scale_fmt", _SCALE_FORMATS)]
    half = decoding.choice(f"matrix_{name}_scale", _SCALE_ROWS)
    operand = Constant(_SCALE_OF_ONE) if operand == Constant(0) else operand
    register = source(decoding, operand, "u32" if block == 32 else "u64", NO_MSBS).words[0]
    halves = (half, 1) if is_vector(operand) else (None, None)
    return [(register, panel_scaler(type, block, each, kind).address) for each in halves]


_SUFFIXES = [f"{a}_{b}" for a, b in itertools.product(("fp8", "bf8"), repeat=2)]
_SHAPES = (
    *("f32_16x16x4_f32", "i32_16x16x64_iu8", "bf16f32_16x16x32_bf16"),
    *(f"{result}_16x16x32_{type}" for type in ("f16", "bf16") for result in ("f32", type)),
    *(f"{r}_16x16x{k}_{suffix}" for r in ("f32", "f16") for k in (64, 128) for suffix in _SUFFIXES),
    *(
        f"{scale}f32_{shape}"
        for scale in ("", "scale_", "scale16_")
        for shape in ("16x16x128_f8f6f4", "32x16x128_f4")
    ),
)


@decodes(*(f"v_wmma_{shape}" for shape in _SHAPES))
def _decode(decoding: Decoding) -> None:
    match = _NAME.fullmatch(decoding.name)
    assert match
    scaling, strips, depth = match[1], int(match[3]) // 16, int(match[4])
    result, addend = {"i32": ("s32", "s32"), "bf16f32": ("bf16", "f32")}.get(
        match[2], (match[2],) * 2
    )
    target, a, b, c, *scales = decoding.expect_operands(6 if scaling else 4)
    signs, absolutes = decoding.numbers("neg_lo", 3), decoding.numbers("neg_hi", 3)
    if any(absolutes[:2] + (signs[:2] if result != "s32" else signs[2:] + absolutes[2:])):
        raise UnsupportedError("it negates an operand that cannot be")
    types = _take_types(decoding, match[5], signs)
    kind = Element(types[0][0], 0).sum_kind
    words = [depth * bits_of(type) // 64 for type, _ in types]
    firsts = decoding.vector(a, strips * words[0], SRC0), decoding.vector(b, words[1], SRC1)
    form = Form(addend, not is_vector(c), ROWS, 0, bool(signs[2]), bool(absolutes[2]))
    if form.is_uniform:
        addends = source(decoding, c, addend, SRC2).words[0]
    else:
        addends = decoding.vector(c, strips * form.words, SRC2)
    result_words = Form(result, False, ROWS).words
    results = decoding.vector_result(target, strips * result_words)
    block = 16 if scaling == "scale16" else 32
    scalers = [
        _take_scales(decoding, n, s, block, kind) for n, s in zip("ab", scales, strict=False)
    ]
    saturates = bool(decoding.mode.bits & SATURATES) or (result == "s32" and decoding.flag("clamp"))
    for hint in ("matrix_a_reuse", "matrix_b_reuse"):
        decoding.flag(hint)
    for strip in range(strips):
        matrices = []
        for side, part in enumerate((strip, 0)):
            matrix = Multiplicand(register=firsts[side] + part * words[0] * LANES)
            matrix.load = panel_loader(*types[side], depth, kind).address
            matrix.scales, matrix.scale = scalers[side][part] if scalers else (0, 0)
            matrices.append(matrix)
        op = Multiply(a=matrices[0], b=matrices[1], result=results + strip * result_words * LANES)
        op.addend = addends + (0 if form.is_uniform else strip * form.words * LANES)
        op.product = product(form, result, depth, kind, saturates).address
        decoding.emit(_multiply, op, EXEC)
    decoding.effects.unit = PLAIN_ALU if match[5] == "f32" else MATRIX
    decoding.effects.weight = 2 if scaling else 1
