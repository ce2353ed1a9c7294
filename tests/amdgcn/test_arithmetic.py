"""ALU instructions against NumPy. v1 and v2 take results; v3 to v8 hold three 64-bit sources."""

import ml_dtypes
import numpy as np
import pytest

from tests.amdgcn.assembling import on_registers

U32, S32, U64, F32, F16 = np.uint32, np.int32, np.uint64, np.float32, np.float16
BF16, E4M3, E2M1 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn
LANE = np.arange(32)
RANDOM = np.random.default_rng(0)
WORDS = RANDOM.integers(1 << 32, size=(8, 32), dtype=U32)
WORDS[[2, 4], :6] = (0, 1, 0xFFFFFFFF, 0x80000000, 0x7FFFFFFF, 5), (0, 0xFFFFFFFF, 1, 1, 1, 5)
FLOATS = (RANDOM.standard_normal((8, 32)) * 8).astype(F32)


def wide(registers, first):
    return registers[first - 1].astype(U64) | registers[first].astype(U64) << U64(32)


OLD, A, B, C = WORDS[::2]
A64, B64, C64 = (wide(WORDS, first) for first in (3, 5, 7))
X, Y, Z = FLOATS[2::2]
SIGNED_A, SIGNED_B = A.view(S32).astype(np.int64), B.view(S32).astype(np.int64)
MASK = "\nv_cndmask_b32 v1, 0, 1, vcc_lo"


def halves(low, high):
    return np.stack([low, high], 1).view(U32).ravel()


def permuted(selector):
    data = np.stack([B, A], 1).view(np.uint8)
    data = np.concatenate([data, (data[:, 1::2] >> 7) * 255, [[0, 255]] * 32], 1).astype(np.uint8)
    return data[:, list(selector.to_bytes(4, "little"))].copy().view(U32).ravel()


INTEGER_CASES = {
    "v_sub_nc_u32 v1, v3, v5 clamp": np.where(A > B, A - B, 0),
    "v_subrev_nc_u32_e32 v1, 64, v3": A - 64,
    "v_mul_hi_i32 v1, v3, v5": SIGNED_A * SIGNED_B >> 32,
    "v_mad_u32_u24 v1, v3, v5, v7": (A & 0xFFFFFF) * (B & 0xFFFFFF) + C,
    "v_mad_nc_i64_i32 v[1:2], v3, v5, v[7:8]": (SIGNED_A * SIGNED_B).view(U64) + C64,
    "v_lshl_add_u64 v[1:2], v[3:4], 3, v[5:6]": (A64 << U64(3)) + B64,
    "v_ashrrev_i64 v[1:2], v5, v[3:4]": (A64.view(np.int64) >> (B & 63)).view(U64),
    "v_add_nc_u64 v[1:2], -16, v[3:4]": A64 - U64(16),
    "v_add_co_u32 v1, vcc_lo, v3, v5\nv_add_co_ci_u32 v2, null, v4, v6, vcc_lo": A64 + B64,
    "v_sub_co_u32 v1, s10, v3, v5\nv_sub_co_ci_u32 v2, s10, v4, v6, s10": A64 - B64,
    "v_bfe_i32 v1, v3, 28, 8": SIGNED_A >> 28,
    "v_bfe_u32 v1, v3, v5, v7": A >> (B & 31) & (U32(1) << (C & 31)) - 1,
    "v_alignbit_b32 v1, v4, v3, v5": (A64 >> (B & 31)).astype(U32),
    "v_perm_b32 v1, v3, v5, 0x0d0c0700": permuted(0x0D0C0700),
    "v_perm_b32 v1, v3, v5, 0x0b0a0908": permuted(0x0B0A0908),
    "v_bitop3_b32 v1, v3, v5, v7 bitop3:0xca": A & B | ~A & C,
    "v_med3_u32 v1, v3, v5, v7": np.sort([A, B, C], 0)[1],
    "v_clz_i32_u32 v1, v3": np.array([32 - int(a).bit_length() if a else -1 for a in A]),
    "v_mbcnt_lo_u32_b32 v1, -1, 0": LANE,
    "v_add_nc_u32 v1, 1.0, v3": A + 0x3F800000,
    "v_add_nc_u16 v1.h, v3.l, v5.h": OLD & 0xFFFF | A + (B >> 16) << 16,
    "v_pk_sub_i16 v1, v3, v5 op_sel:[1,0]": (A >> 16) - B & 0xFFFF | (A >> 16) - (B >> 16) << 16,
    "v_dot4_i32_iu8 v1, v3, v5, 7 neg_lo:[1,0,0]": 7
    + (A.view(np.int8).astype(int) * B.view(np.uint8)).reshape(32, 4).sum(1),
    "v_cmp_lt_i32 vcc_lo, v3, v5" + MASK: SIGNED_A < SIGNED_B,
    "v_cmpx_gt_u32 v3, v5\nv_mov_b32 v1, 9": np.where(A > B, 9, OLD),
    "s_mov_b32 exec_lo, 6\nv_cmp_eq_u32 vcc_lo, 0, 0\ns_mov_b32 exec_lo, -1" + MASK: 6 >> LANE & 1,
    "v_swap_b32 v1, v3": A,
    "v_dual_mov_b32 v1, v3 :: v_dual_add_nc_u32 v3, v1, v3\nv_mov_b32 v2, v3": wide(
        [A, OLD + A], 1
    ),
    "s_set_vgpr_msb 0x40\nv_mov_b32 v5, v3\ns_set_vgpr_msb 0x4004\nv_sub_nc_u32 v1, v5, v5\n"
    "s_set_vgpr_msb 0": B - A,
    "v_mov_b32_dpp v1, v3 row_shr:1": np.where(LANE % 16, np.roll(A, 1), OLD),
    "v_add_nc_u32_dpp v1, v3, v5 row_shl:2 bound_ctrl:1": np.roll(A, -2) * (LANE % 16 < 14) + B,
    "v_mov_b32_dpp v1, v3 quad_perm:[1,0,3,2] row_mask:0x2": np.where(LANE > 15, A[LANE ^ 1], OLD),
    "v_mov_b32_dpp v1, v3 dpp8:[7,6,5,4,3,2,1,0]": A[LANE ^ 7],
    "s_mov_b32 s10, 0x76543210\nv_permlanex16_b32 v1, v3, s10, 0xfedcba98": A[LANE ^ 16],
    "v_permlane16_swap_b32 v1, v3": np.where(LANE > 15, A[LANE ^ 16], OLD),
    "v_permlane_down_b32 v1, v3, 3, 8": A[np.where(LANE % 8 < 5, LANE + 3, LANE)],
    "ds_bpermute_b32 v1, v5, v3 offset:4": A[(B >> 2) + 1 & 31],
    "v_lshlrev_b32 v2, 2, v0\nds_permute_b32 v1, v2, v3 offset:4": np.roll(A, 1),
    'ds_swizzle_b32 v1, v3 offset:swizzle(BITMASK_PERM,"0pi1p")': A[LANE & 13 ^ 6],
    "v_readlane_b32 s10, v3, 9\nv_writelane_b32 v1, s10, 2": np.where(LANE == 2, A[9], OLD),
}
FLOAT_CASES = {
    "v_fma_f32 v1, -v3, |v5|, 0.5": (0.5 - X.astype(float) * abs(Y)).astype(F32),
    "v_fmamk_f32 v1, v3, 0x40400000, v5": (X.astype(float) * 3 + Y).astype(F32),
    "v_add_f32_e64 v1, v3, v5 clamp div:2": np.clip((X + Y) / 2, 0, 1),
    "v_max_num_f32 v1, 0x7fc00000, v3": X,
    "v_minmax_num_f32 v1, v3, v5, v7": np.maximum(np.minimum(X, Y), Z),
    "v_ldexp_f32 v1, v3, 0xffffff74": np.ldexp(X, -140),
    "v_frexp_mant_f32 v1, v3": np.frexp(X)[0],
    "v_rndne_f32 v1, v3": np.rint(X),
    "v_cvt_u32_f32 v1, v3": np.maximum(X, 0).astype(U32),
    "v_cvt_f64_f32 v[1:2], v3\nv_mul_f64 v[1:2], 0x40080000, v[1:2]": (X.astype(float) * 3).view(
        U64
    ),
    "v_cvt_pk_bf16_f32 v1, v3, v5": halves(X.astype(BF16), Y.astype(BF16)),
    "v_cvt_pk_f16_f32 v2, v3, v5\nv_pk_mul_f16 v1, v2, 2.0 op_sel_hi:[1,0] neg_hi:[1,0]": halves(
        2 * X.astype(F16), -2 * Y.astype(F16)
    ),
    "v_cvt_f16_f32 v2.h, v3\nv_fma_mix_f32 v1, v2, 1.0, v5 op_sel:[1,0,0] op_sel_hi:[1,0,0]": Y
    + X.astype(F16),
    "v_cvt_pk_fp8_f32 v2.h, v3, v5\nv_cvt_f32_fp8 v1, v2 byte_sel:3": Y.astype(E4M3).astype(F32),
    "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 23, 1), 1\nv_cvt_pk_fp8_f32 v2.l, 0x47000000, v5\n"
    "v_cvt_f32_fp8 v1, v2": np.full(32, 448, F32),
    "v_cvt_scalef32_pk8_fp4_f32 v9, v[1:8], 4.0\nv_cvt_scale_pk8_f32_fp4 v[10:17], v9, 0x8181\n"
    "v_mov_b32 v1, v12": (X / 4).astype(E2M1).astype(F32) * 4,
    "s_mov_b32 s10, 2.0\nv_pk_add_f32 v[2:3], v[4:5], s[10:11]\nv_mov_b32 v1, v3": Y + 2,
    "v_cmp_nlt_f32 vcc_lo, 0x7fc00000, v3" + MASK: LANE >= 0,
    "v_cmp_class_f32 vcc_lo, v3, 8" + MASK: X < 0,
}
# Each leaves its result in s10, from s12 = 0x80000005 and s13 = 0xfffffff0, then SCC.
SCALAR_CASES = {
    "s_add_co_u32 s10, s12, s13": (0x7FFFFFF5, 1),
    "s_add_co_i32 s10, s12, 16": (0x80000015, 0),
    "s_sub_co_i32 s10, s12, 16": (0x7FFFFFF5, 1),
    "s_cmp_eq_u32 0, 0\ns_sub_co_ci_u32 s10, s12, s12": (0xFFFFFFFF, 1),
    "s_bfe_i32 s10, s12, 0x30000": (0xFFFFFFFD, 1),
    "s_lshl2_add_u32 s10, s12, 1": (21, 1),
    "s_ashr_i64 s[10:11], s[12:13], 33": (0xFFFFFFF8, 1),
    "s_min_i32 s10, s12, s13": (0x80000005, 1),
    "s_and_not1_b32 s10, s12, s12": (0, 0),
    "s_movk_i32 s10, 0x8000\ns_bitset0_b32 s10, 31": (0x7FFF8000, 0),
    "s_pack_hl_b32_b16 s10, s12, s13": (0xFFF08000, 0),
    "s_and_saveexec_b32 s11, 6\ns_mov_b32 s10, exec_lo\ns_mov_b32 exec_lo, s11": (6, 1),
    "s_cvt_f32_i32 s10, s13\nv_s_rcp_f32 s10, s10\ns_cmp_lt_f32 s10, 0": (0xBD800000, 1),
}


def assert_computes(code, registers, expected):
    after = on_registers(code, registers, results=2)
    if expected.dtype == U64:
        np.testing.assert_array_equal(wide(after, 1), expected)
    else:
        bits = expected.view(U32) if expected.dtype == F32 else expected.astype(U32)
        np.testing.assert_array_equal(after[0], bits)


@pytest.mark.parametrize("code", INTEGER_CASES)
def test_integers(code):
    assert_computes(code, WORDS, INTEGER_CASES[code])


@pytest.mark.parametrize("code", FLOAT_CASES)
def test_floats(code):
    assert_computes(code, FLOATS, FLOAT_CASES[code])


@pytest.mark.parametrize("code", SCALAR_CASES)
def test_scalars(code):
    before = "s_mov_b64 s[12:13], lit64(0xfffffff080000005)"
    after = "s_cselect_b32 s11, 1, 0\nv_mov_b64 v[1:2], s[10:11]"
    assert tuple(on_registers(f"{before}\n{code}\n{after}", WORDS[:2])[:, 0]) == SCALAR_CASES[code]


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("exp", np.exp2),
        ("log", np.log2),
        ("rsq", lambda x: x**-0.5),
        ("sin", lambda turns: np.sin(2 * np.pi * turns)),
    ],
)
def test_approximations(name, function):
    (after,) = on_registers(f"v_{name}_f32 v1, |v3|", FLOATS, results=1)
    np.testing.assert_allclose(after.view(F32), function(abs(X).astype(float)), 1e-6, 1e-6)
