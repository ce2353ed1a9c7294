"""The vector ALU's integer, logic and move instructions (ISA 15.7, 15.8, 15.14)."""

import functools
import operator

from fencepost.amdgcn.alu import bits
from fencepost.amdgcn.alu.binding import Semantics, bind, compute, define
from fencepost.amdgcn.alu.bits import EXTREMES, LOGIC, Binary, doubled, saturating, type_of
from fencepost.amdgcn.decoding import Decoding, decodes
from fencepost.amdgcn.syntax import VCC, Constant, Register
from fencepost.machine.formats import bit_field
from fencepost.native.vector import (
    S32,
    U8,
    U32,
    U64,
    Vector,
    clamp,
    intrinsic,
    maximum,
    minimum,
    select,
)


def reverse(semantics: Semantics) -> Semantics:
    return lambda a, b, *rest: semantics(b, a, *rest)


def chain(first: Binary, second: Binary) -> Semantics:
    return lambda a, b, c: second(first(a, b), c)


def _low_24(value: Vector) -> Vector:
    return value << 8 >> 8


def _multiply_24(a: Vector, b: Vector) -> Vector:
    return _low_24(a) * _low_24(b)


def _median(a: Vector, b: Vector, c: Vector) -> Vector:
    return maximum(minimum(a, b), minimum(maximum(a, b), c))


def _pair(high: Vector, low: Vector) -> Vector:
    return high.to(U64) << 32 | low.to(U64)


def _permute(high: Vector, low: Vector, selectors: Vector) -> Vector:
    data, word = _pair(high, low), selectors.like(0)
    for index in range(4):
        choice = bit_field(selectors, index, 8)
        byte = bits.shift_right(data, choice * 8).to(U32)
        sign = -(bits.shift_right(data, choice * 16 + 15).to(U32) & 1)
        special = select(choice < 12, sign, -(choice != 12).to(U32))
        word |= (select(choice < 8, byte, special) & 255) << 8 * index
    return word


def _wide_multiply_add(a: Vector, b: Vector, c: Vector) -> Vector:
    return doubled(a) * doubled(b) + c


def _saturated_pair(low: int, high: int) -> Semantics:
    def run(a: Vector, b: Vector, amount: Vector) -> list[Vector]:
        shifted = (clamp(bits.shift_right(value, amount), low, high) for value in (a, b))
        return [value.to(U8) for value in shifted]

    return run


def _dot(a: Vector, b: Vector, c: Vector, signs: list[int], width: int) -> Vector:
    for index in range(32 // width):
        x, y = (
            bit_field(w, index, width, bool(s)).view(S32)
            for w, s in zip((a, b), signs, strict=False)
        )
        c += x * y
    return c


_TERNARY = "u32 = u32 u32 u32"
_ROWS: dict[str, tuple[str, Semantics]] = {
    "mul_lo_u32": ("u32 = u32 u32", operator.mul),
    "mul_lo_u16": ("u16 = u16 u16", operator.mul),
    "mul_u64": ("u64 = u64 u64", operator.mul),
    "mad_u32": (_TERNARY, lambda a, b, c: a * b + c),
    "add3_u32": (_TERNARY, lambda a, b, c: a + b + c),
    "xad_u32": (_TERNARY, lambda a, b, c: (a ^ b) + c),
    "or3_b32": (_TERNARY, lambda a, b, c: a | b | c),
    "xor3_b32": (_TERNARY, lambda a, b, c: a ^ b ^ c),
    "and_or_b32": (_TERNARY, lambda a, b, c: a & b | c),
    "lshl_or_b32": (_TERNARY, chain(bits.shift_left, operator.or_)),
    "lshl_add_u32": (_TERNARY, chain(bits.shift_left, operator.add)),
    "add_lshl_u32": (_TERNARY, chain(operator.add, bits.shift_left)),
    "lshl_add_u64": ("u64 = u64 u32 u64", lambda a, b, c: bits.shift_left(a, b & 7) + c),
    "bfi_b32": (_TERNARY, lambda mask, a, b: mask & a | ~mask & b),
    "bfm_b32": ("u32 = u32 u32", bits.low_ones),
    "perm_b32": (_TERNARY, _permute),
    "alignbit_b32": (_TERNARY, lambda a, b, c: bits.shift_right(_pair(a, b), c & 31).to(U32)),
    "alignbyte_b32": (_TERNARY, lambda a, b, c: bits.shift_right(_pair(a, b), c % 4 * 8).to(U32)),
    "sad_u32": (_TERNARY, lambda a, b, c: maximum(a, b) - minimum(a, b) + c),
    "bfrev_b32": ("u32 = u32", lambda a: intrinsic("bitreverse", a)),
    "bcnt_u32_b32": ("u32 = u32 u32", lambda a, b: intrinsic("ctpop", a) + b),
    "clz_i32_u32": ("u32 = u32", functools.partial(bits.count_zeros, "ctlz")),
    "ctz_i32_b32": ("u32 = u32", functools.partial(bits.count_zeros, "cttz")),
    "cls_i32": ("u32 = s32", bits.count_sign_bits),
    "mbcnt_lo_u32_b32": (
        "u32 = u32 u32 @lane",
        lambda mask, b, lane: intrinsic("ctpop", mask & (1 << lane) - 1) + b,
    ),
    "mbcnt_hi_u32_b32": ("u32 = u32 u32", lambda mask, b: b),
    "permlane_idx_gen_b32": (
        "u32 = u32 u32 @lane",
        lambda a, width, lane: (a & 63 & width - 1) + (lane & -width) << 2,
    ),
    "xnor_b32": ("u32 = u32 u32", LOGIC["xnor"]),
    "pack_b32_f16": ("u16*2 = u16 u16", lambda a, b: [a, b]),
    "ashr_pk_i8_i32": ("u8*2 = s32 s32 u32", _saturated_pair(-128, 127)),
    "ashr_pk_u8_i32": ("u8*2 = s32 s32 u32", _saturated_pair(0, 255)),
    "add_co_u32": ("u32 mask = u32 u32", bits.add_with_carry),
    "sub_co_u32": ("u32 mask = u32 u32", bits.subtract_with_borrow),
    "subrev_co_u32": ("u32 mask = u32 u32", reverse(bits.subtract_with_borrow)),
    "add_co_ci_u32": ("u32 mask = u32 u32 mask", bits.add_with_carry),
    "sub_co_ci_u32": ("u32 mask = u32 u32 mask", bits.subtract_with_borrow),
    "subrev_co_ci_u32": ("u32 mask = u32 u32 mask", reverse(bits.subtract_with_borrow)),
    "mad_co_u64_u32": (
        "u64 mask = u32 u32 u64",
        lambda a, b, c: bits.add_with_carry(doubled(a) * doubled(b), c),
    ),
    "mad_co_i64_i32": (
        "s64 mask = s32 s32 s64",
        lambda a, b, c: (
            _wide_multiply_add(a, b, c),
            saturating("add")(doubled(a) * doubled(b), c) < 0,
        ),
    ),
}


def _define_for_sign(sign: str) -> None:
    t16, t32, t64 = (type_of(f"{sign}{width}") for width in (16, 32, 64))
    ternary = f"{t32} = {t32} {t32} {t32}"
    for name, signature, semantics in (
        ("mul_hi_{0}32", f"{t32} = {t32} {t32}", bits.multiply_high),
        ("mul_{0}32_{0}24", f"{t32} = {t32} {t32}", _multiply_24),
        (
            "mul_hi_{0}32_{0}24",
            f"{t32} = {t32} {t32}",
            lambda a, b: bits.multiply_high(_low_24(a), _low_24(b)),
        ),
        ("mad_{0}32_{0}24", ternary, chain(_multiply_24, operator.add)),
        ("mad_{0}16", f"{t16} = {t16} {t16} {t16}", lambda a, b, c: a * b + c),
        ("mad_{0}32_{0}16", f"{t32} = {t16} {t16} {t32}", _wide_multiply_add),
        ("mad_nc_{0}64_{0}32", f"{t64} = {t32} {t32} {t64}", _wide_multiply_add),
        ("bfe_{0}32", f"{t32} = {t32} u32 u32", lambda a, b, c: bits.extract(a, b, c & 31)),
        ("cvt_{0}32_{0}16", f"{t32} = {t16}", doubled),
        ("minmax_{0}32", ternary, chain(minimum, maximum)),
        ("maxmin_{0}32", ternary, chain(maximum, minimum)),
        ("add_min_{0}32", ternary, chain(saturating("add"), minimum)),
        ("add_max_{0}32", ternary, chain(saturating("add"), maximum)),
    ):
        define("v_" + name.format(sign), signature, semantics)
    for width, t in ((16, t16), (32, t32), (64, t64)):
        for name, operation in (("add", operator.add), ("sub", operator.sub)):
            define(f"v_{name}_nc_{sign}{width}", f"{t} = {t} {t}", operation, saturating(name))
        for name, extreme in EXTREMES.items():
            define(f"v_{name}_{sign}{width}", f"{t} = {t} {t}", extreme)
            if width < 64:
                define(f"v_{name}3_{sign}{width}", f"{t} = {t} {t} {t}", chain(extreme, extreme))
        if width < 64:
            define(f"v_med3_{sign}{width}", f"{t} = {t} {t} {t}", _median)


def define_integers() -> None:
    for name, (signature, semantics) in _ROWS.items():
        define(f"v_{name}", signature, semantics)
    define("v_subrev_nc_u32", "u32 = u32 u32", reverse(operator.sub), reverse(saturating("sub")))
    for sign in "iu":
        _define_for_sign(sign)
    for width in (16, 32, 64):
        u, s, amount = f"u{width}", f"s{width}", f"u{min(width, 32)}"
        define(f"v_mov_b{width}", f"{u} = {u}", lambda a: a)
        define(f"v_lshlrev_b{width}", f"{u} = {amount} {u}", reverse(bits.shift_left))
        define(f"v_lshrrev_b{width}", f"{u} = {amount} {u}", reverse(bits.shift_right))
        define(f"v_ashrrev_i{width}", f"{s} = {amount} {s}", reverse(bits.shift_right))
        if width < 64:
            define(f"v_not_b{width}", f"{u} = {u}", operator.invert)
            for name in ("and", "or", "xor"):
                define(f"v_{name}_b{width}", f"{u} = {u} {u}", LOGIC[name])


@decodes("v_cndmask_b32", "v_cndmask_b16")
def _decode_select(decoding: Decoding) -> None:
    if len(decoding.operands) == 3:
        decoding.operands.append(Register(False, VCC))
    type = f"u{decoding.name[-2:]}"
    bound = bind(decoding, f"{type} = {type} {type} mask")
    compute(decoding, lambda a, b, mask: select(mask, b, a), *bound)


@decodes("v_bitop3_b32", "v_bitop3_b16", "v_bitop2_b32")
def _decode_truth_table(decoding: Decoding) -> None:
    if "bitop2" in decoding.name:
        decoding.operands.append(Constant(0))
    table, type = decoding.number("bitop3"), f"u{decoding.name[-2:]}"

    def look_up(a: Vector, b: Vector, c: Vector) -> Vector:
        rows = [n for n in range(8) if table >> n & 1]
        terms = [(a if n & 4 else ~a) & (b if n & 2 else ~b) & (c if n & 1 else ~c) for n in rows]
        return functools.reduce(operator.or_, terms, a.like(0))

    compute(decoding, look_up, *bind(decoding, f"{type} = {type} {type} {type}"), str(table))


@decodes("v_swap_b32", "v_swap_b16")
def _decode_swap(decoding: Decoding) -> None:
    """As three exclusive ors, which also serve for two halves of one register."""
    type = f"u{decoding.name[-2:]}"
    (first,), (second,) = bind(decoding, f"{type} = {type}")
    effects = decoding.effects
    effects.reads = effects.writes = effects.reads + effects.writes
    for target in (first, second, first) if first != second else ():
        compute(decoding, operator.xor, [target], [first, second])


@decodes("v_dot4_i32_iu8", "v_dot4_u32_u8", "v_dot8_i32_iu4", "v_dot8_u32_u4")
def _decode_dot(decoding: Decoding) -> None:
    signs = decoding.numbers("neg_lo", 2) if "iu" in decoding.name else [0, 0]
    semantics = functools.partial(_dot, signs=signs, width=int(decoding.name[-1]))
    compute(decoding, semantics, *bind(decoding, "s32 = u32 u32 s32"), str(signs))
