"""What loads, stores, atomics and tensor copies move."""

import numpy as np
import pytest

from tests.amdgcn.assembling import descriptor, on_registers, run_clean

LANE = np.arange(32, dtype=np.uint32)
WORDS = np.random.default_rng(0).integers(1 << 32, size=(4, 32), dtype=np.uint32)
GROUPS = "s[20:23], s[24:31], s[32:35], s[36:39]"


def test_unaligned_and_narrow_loads():
    data = np.arange(256, dtype=np.uint8)[::-1].copy()
    code = """
        global_load_b32 v1, v0, s[4:5]
        global_load_i8 v2, v0, s[4:5] offset:1
        global_load_d16_hi_u8 v3, v0, s[4:5]
        s_load_i16 s10, s[4:5], 0x2
        s_wait_kmcnt 0
        v_mov_b32 v4, s10
    """
    word, byte, half, scalar = on_registers(code, WORDS, data)
    assert word.tobytes() == b"".join(data[n : n + 4].tobytes() for n in LANE)
    assert (byte.view(np.int32) == data.view(np.int8)[1:33]).all()
    assert (half == WORDS[2] & 0xFFFF | data[:32].astype(np.uint32) << 16).all()
    assert (scalar.view(np.int32) == data.view(np.int16)[1]).all()


def test_a_buffer_clips_each_dword():
    source, target = np.arange(1, 11, dtype=np.uint32), np.zeros(10, np.uint32)
    code = """
        s_mov_b64 s[14:15], 0
        s_or_b64 s[12:13], s[2:3], lit64(0x5000000000000000)
        v_lshlrev_b32 v1, 4, v0
        buffer_load_b128 v[4:7], v1, s[12:15], null offen
        s_wait_loadcnt 0
        v_add_nc_u32 v5, v5, v6
        s_or_b64 s[12:13], s[4:5], lit64(0x5000000000000000)
        buffer_store_b128 v[4:7], v1, s[12:15], null offen
    """
    run_clean(code, source, target)
    assert target.tolist() == [1, 5, 3, 4, 5, 13, 7, 8, 9, 10]


def test_scratch_flat_and_paired_lds_accesses():
    code = """
        scratch_store_b96 off, v[1:3], off offset:20
        v_lshlrev_b32 v8, 2, v0
        s_mov_b64 s[10:11], src_shared_base
        flat_store_b32 v8, v4, s[10:11] offset:256
        ds_store_b32 v8, v1
        ds_load_2addr_stride64_b32 v[8:9], v8 offset1:1
        scratch_load_b64 v[1:2], off, off offset:24
        s_wait_idle
        v_mov_b64 v[3:4], v[8:9]
    """
    assert (on_registers(code, WORDS) == WORDS[[1, 2, 0, 3]]).all()


@pytest.mark.parametrize(("suffix", "dtype"), [("tr16_b128", np.uint16), ("tr8_b64", np.uint8)])
def test_a_transposing_load_turns_blocks_of_eight(suffix, dtype):
    blocks = np.arange(256).astype(dtype).reshape(4, 8, 8)
    count = 2 * blocks.itemsize
    code = f"global_load_{suffix} v[1:{count}], v0, s[4:5] scale_offset"
    held = on_registers(code, WORDS, blocks, results=count).T.copy().view(dtype)
    assert (held == blocks.transpose(0, 2, 1).reshape(32, 8)).all()


def test_atomics_return_what_each_lane_found():
    memory = np.array([100, 3, 0], np.uint32)
    code = """
        v_mov_b32 v8, 1
        global_atomic_sub_u32 v1, v7, v8, s[4:5] th:TH_ATOMIC_RETURN
        v_add_nc_u32 v8, 1, v0
        v_mov_b32 v9, v0
        global_atomic_cmpswap_b32 v2, v7, v[8:9], s[4:5] offset:4 th:TH_ATOMIC_RETURN
        v_mov_b32 v10, 0.5
        global_atomic_add_f32 v7, v10, s[4:5] offset:8
        ds_store_b32 v7, v7
        ds_max_rtn_u32 v3, v7, v8
    """
    subtracted, swapped, largest = on_registers(code, WORDS, memory, results=3)
    assert memory.tolist() == [68, 32, np.float32(16).view(np.uint32)]
    assert (subtracted == 100 - LANE).all() and (largest == LANE).all()
    assert (swapped == np.maximum(LANE, 3)).all()


def copied_through_lds(source, load, words):
    """What LDS holds after a load over sevens."""
    out = np.zeros(words, np.uint32)
    whole = descriptor(20, "s[4:5]", 0, [words], [words])
    out[:] = 7
    steps = [(whole, "load_to"), (load, "load_to"), (whole, "store_from")]
    run_clean("\n".join(f"{text}\ntensor_{verb}_lds {GROUPS}" for text, verb in steps), source, out)
    return out


def test_a_tile_is_padded_and_zero_past_its_extents():
    source = np.arange(1, 61, dtype=np.uint32).reshape(2, 5, 6)
    pad_one_after_four = 1 << 20 | 1 << 22
    load = descriptor(20, "s[2:3]", 0, [4, 3, 2], [3, 2, 2], [6, 30], pad_one_after_four)
    expected = np.zeros((2, 3, 5), np.uint32)
    expected[:, :2, :3], expected[..., 4] = source[:, :2, :3], 7
    assert (copied_through_lds(source, load, 30) == expected.ravel()).all()


@pytest.mark.parametrize("gather", [2, 3], ids=["16-bit", "32-bit"])
def test_a_gather_takes_the_rows_that_it_lists(gather):
    source = np.arange(1, 21, dtype=np.uint32).reshape(5, 4)
    load = descriptor(20, "s[2:3]", 0, [4, 3], [4, 5], [4], gather=gather, indices=[1, 4, 9])
    assert copied_through_lds(source, load, 12).tolist() == [*source[1], *source[4], 0, 0, 0, 0]


def test_a_tensor_store_is_clipped_by_its_extents():
    source, out = np.arange(1, 13, dtype=np.uint32), np.zeros((2, 3), np.uint32)
    code = [
        *(descriptor(20, "s[2:3]", 0, [12], [12]), f"tensor_load_to_lds {GROUPS}"),
        *(descriptor(20, "s[4:5]", 0, [4, 3], [3, 2], [3]), f"tensor_store_from_lds {GROUPS}"),
    ]
    run_clean("\n".join(code), source, out)
    assert (out == source.reshape(3, 4)[:2, :3]).all()


def test_a_wave_knows_its_place():
    out = np.zeros((4, 40), np.uint32)
    code = """
        s_getreg_b32 s10, hwreg(HW_REG_IB_STS2, 21, 4)
        s_lshl1_add_u32 s10, ttmp9, s10
        v_mad_u32 v1, s10, 40, v0
        v_or_b32 v2, ttmp6, ttmp8
        global_store_b32 v1, v2, s[2:3] scale_offset
    """
    run_clean(code, out, block=40, grid=4, cluster=2)
    expected = 0x1001000 | np.arange(4)[:, None] % 2 | np.arange(40) // 32 << 25
    assert (out == expected).all()
