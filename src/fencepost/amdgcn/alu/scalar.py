"""The scalar ALU's integer instructions (ISA 15.1 to 15.4)."""

import operator
from collections.abc import Callable

from fencepost.amdgcn.alu import bits
from fencepost.amdgcn.alu.binding import Semantics, define
from fencepost.amdgcn.alu.bits import LOGIC, Binary, type_of
from fencepost.native.vector import S16, S32, U16, U32, U64, Vector, intrinsic, select


def _tested(semantics: Semantics) -> Semantics:
    """SCC says whether the result is not zero."""
    return lambda *values: (result := semantics(*values), result != 0)


def _overflowing(operation: Binary) -> Semantics:
    def run(a: Vector, b: Vector) -> tuple[Vector, Vector]:
        exact = operation(bits.doubled(a), bits.doubled(b.to(S32)))
        return exact.to(S32), exact != bits.doubled(exact.to(S32))

    return run


def _shifted_add(amount: int) -> Semantics:
    return lambda a, b: ((total := (a.to(U64) << amount) + b.to(U64)).to(U32), total >> 32 != 0)


def _saving_exec(operation: Binary, returns_old: bool) -> Semantics:
    def run(given: Vector, old: Vector) -> tuple[Vector, Vector, Vector]:
        new = operation(given, old)
        return old if returns_old else new, new, new != 0

    return run


def _choosing(test: Callable[[Vector, Vector], Vector]) -> Semantics:
    return lambda a, b: (select(test(a, b), a, b), test(a, b))


def _bit(index: Vector, like: Vector) -> Vector:
    return bits.shift_left(like.like(1), index)


def _define_for_width(width: int) -> None:
    u, s, kind = f"u{width}", f"s{width}", U32 if width == 32 else U64
    for name, operation in LOGIC.items():
        define(f"s_{name}_b{width}", f"{u} scc = {u} {u}", _tested(operation))
    for name, signature, semantics in (
        ("mov_b", f"{u} = {u}", lambda a: a),
        ("cmov_b", f"{u} = {u} @{u} scc", lambda a, old, scc: select(scc, a, old)),
        ("cselect_b", f"{u} = {u} {u} scc", lambda a, b, scc: select(scc, a, b)),
        ("not_b", f"{u} scc = {u}", _tested(operator.invert)),
        ("lshl_b", f"{u} scc = {u} u32", _tested(bits.shift_left)),
        ("lshr_b", f"{u} scc = {u} u32", _tested(bits.shift_right)),
        ("ashr_i", f"{s} scc = {s} u32", _tested(bits.shift_right)),
        ("bfe_u", f"{u} scc = {u} u32", _tested(lambda a, b: bits.extract(a, b, b >> 16 & 127))),
        ("bfe_i", f"{s} scc = {s} u32", _tested(lambda a, b: bits.extract(a, b, b >> 16 & 127))),
        ("bfm_b", f"{u} = u32 u32", lambda a, b: bits.low_ones(a, b, kind)),
        ("brev_b", f"{u} = {u}", lambda a: intrinsic("bitreverse", a)),
        ("ctz_i32_b", f"u32 = {u}", lambda a: bits.count_zeros("cttz", a)),
        ("clz_i32_u", f"u32 = {u}", lambda a: bits.count_zeros("ctlz", a)),
        ("bcnt0_i32_b", f"u32 scc = {u}", _tested(lambda a: intrinsic("ctpop", ~a).to(U32))),
        ("bcnt1_i32_b", f"u32 scc = {u}", _tested(lambda a: intrinsic("ctpop", a).to(U32))),
        ("bitset0_b", f"{u} = u32 @{u}", lambda index, old: old & ~_bit(index, old)),
        ("bitset1_b", f"{u} = u32 @{u}", lambda index, old: old | _bit(index, old)),
        ("bitcmp0_b", f"scc = {u} u32", lambda a, index: a & _bit(index, a) == 0),
        ("bitcmp1_b", f"scc = {u} u32", lambda a, index: a & _bit(index, a) != 0),
    ):
        define(f"s_{name}{width}", signature, semantics)


def _packing(first_shift: int, second_shift: int) -> Semantics:
    return lambda a, b: (a >> first_shift).to(U16).to(U32) | b >> second_shift << 16


_ROWS: dict[str, tuple[str, Semantics]] = {
    "add_co_u32": ("u32 scc = u32 u32", bits.add_with_carry),
    "sub_co_u32": ("u32 scc = u32 u32", bits.subtract_with_borrow),
    "add_co_ci_u32": ("u32 scc = u32 u32 scc", bits.add_with_carry),
    "sub_co_ci_u32": ("u32 scc = u32 u32 scc", bits.subtract_with_borrow),
    "add_co_i32": ("s32 scc = s32 s32", _overflowing(operator.add)),
    "sub_co_i32": ("s32 scc = s32 s32", _overflowing(operator.sub)),
    "addk_co_i32": ("s32 scc = @s32 s16", _overflowing(operator.add)),
    "add_nc_u64": ("u64 = u64 u64", operator.add),
    "sub_nc_u64": ("u64 = u64 u64", operator.sub),
    "mul_u64": ("u64 = u64 u64", operator.mul),
    "mul_i32": ("s32 = s32 s32", operator.mul),
    "mulk_i32": ("s32 = @s32 s16", lambda a, b: a * b.to(S32)),
    "mul_hi_u32": ("u32 = u32 u32", bits.multiply_high),
    "mul_hi_i32": ("s32 = s32 s32", bits.multiply_high),
    "movk_i32": ("s32 = s16", lambda a: a.to(S32)),
    "cmovk_i32": ("s32 = s16 @s32 scc", lambda a, old, scc: select(scc, a.to(S32), old)),
    "abs_i32": ("s32 scc = s32", _tested(abs)),
    "absdiff_i32": ("s32 scc = s32 s32", _tested(lambda a, b: abs(a - b))),
    "sext_i32_i8": ("s32 = s32", lambda a: a << 24 >> 24),
    "sext_i32_i16": ("s32 = s32", lambda a: a.to(S16).to(S32)),
    "cls_i32": ("u32 = s32", bits.count_sign_bits),
    "cls_i32_i64": ("u32 = s64", bits.count_sign_bits),
}


def define_scalars() -> None:
    for name, (signature, semantics) in _ROWS.items():
        define(f"s_{name}", signature, semantics)
    for width in (32, 64):
        _define_for_width(width)
    for amount in range(1, 5):
        define(f"s_lshl{amount}_add_u32", "u32 scc = u32 u32", _shifted_add(amount))
    for suffix in ("i32", "u32"):
        type = type_of(suffix)
        for name, test in (("min", Vector.__lt__), ("max", Vector.__ge__)):
            define(f"s_{name}_{suffix}", f"{type} scc = {type} {type}", _choosing(test))
    for halves in ("ll", "lh", "hl", "hh"):
        shifts = (16 * (half == "h") for half in halves)
        define(f"s_pack_{halves}_b32_b16", "u32 = u32 u32", _packing(*shifts))
    on_exec = LOGIC | {"and_not0": lambda a, b: ~a & b, "or_not0": lambda a, b: ~a | b}
    for name, operation in on_exec.items():
        signature = "u32 @exec scc = u32 @exec"
        define(f"s_{name}_saveexec_b32", signature, _saving_exec(operation, True))
        if name.startswith("and_not"):
            define(f"s_{name}_wrexec_b32", signature, _saving_exec(operation, False))
