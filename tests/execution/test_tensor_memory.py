import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.execution.kernel import TILE_BYTES, load_rows, random_bits, registers, store_rows
from tests.execution.layouts import offsets, pack_and_pad, place, set_descriptor
from tests.execution.tensor_memory import COLUMNS, by_one_thread, descriptor_bits, run_on_cells

SECOND_HALF = 40  # of .16x32bx2, in columns


def cells_of(shape, repeats, is_packed):
    """The lane and column of each register of each thread, after CUTLASS's Copy_Traits."""
    row, width = 1 << 16, 1 + is_packed
    threads, values = {
        "32x32b": ([(32,), (row,)], [(repeats,), (1,)]),
        "16x64b": ([(2, 2, 8), (8 * row, 1, row)], [(repeats,), (2,)]),
        "16x128b": ([(4, 8), (1, row)], [(2, repeats), (8 * row, 4)]),
        "16x256b": ([(4, 8), (2, row)], [(2, 2, repeats), (1, 8 * row, 8)]),
        "16x32bx2": ([(16, 2), (row, SECOND_HALF // width)], [(repeats,), (1,)]),
    }[shape]
    lanes, columns = np.divmod(offsets(*values)[:, None] + offsets(*threads), row)
    return np.concatenate([lanes + 32 * warp for warp in range(4)], 1), np.tile(columns * width, 4)


@pytest.mark.parametrize(("repeats", "is_packed"), [(1, False), (4, False), (2, True)])
@pytest.mark.parametrize("shape", ["32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"])
def test_ld_and_st(run, shape, repeats, is_packed):
    cells, (lanes, columns) = random_bits((1, 128, COLUMNS)), cells_of(shape, repeats, is_packed)
    first = 16 if shape != "32x32b" and repeats > 1 else 0
    lanes += first
    loaded, stored = np.zeros(lanes.shape, np.uint32), random_bits(lanes.shape, seed=1)
    form, split = f"sync.aligned.{shape}.x{repeats}", f", {SECOND_HALF}" * (shape == "16x32bx2")
    body = f"""tcgen05.ld.{form}{".pack::16b" * is_packed}.b32
        {registers(len(lanes))}, [%lanes+{first << 16 | 3}]{split};
    tcgen05.wait::ld.sync.aligned; {store_rows("loaded", loaded)} {load_rows("stored", stored)}
    tcgen05.st.{form}{".unpack::16b" * is_packed}.b32
        [%lanes+{first << 16 | 64}]{split}, {registers(len(lanes))};"""
    after = run_on_cells(run, body, cells, loaded=loaded, stored=stored)[0]

    def held(memory, start):
        low, high = memory[lanes, start + columns], memory[lanes, start + columns + 1]
        return low & 0xFFFF | high << 16 if is_packed else low

    assert_array_equal(loaded, held(cells[0], 3))
    assert_array_equal(held(after, 64), stored)
    assert (after != cells[0]).sum() == stored.size * (1 + is_packed)


LANES = np.arange(128)
# The lanes that are written, and the row that each receives.
COPIES = {
    "128x256b": (LANES, LANES),
    "128x128b": (LANES, LANES),
    "4x256b": (LANES[::32], LANES[:4]),
    "64x128b.warpx2::02_13": (LANES, np.r_[0:64, 0:64]),
    "64x128b.warpx2::01_23": (LANES, np.r_[0:32, 0:32, 32:64, 32:64]),
    "32x128b.warpx4": (LANES, LANES % 32),
}


@pytest.mark.parametrize(
    ("shape", "swizzle", "group", "bits"),
    [
        *((shape, "none", 1, 8) for shape in COPIES),
        ("128x256b", "128b", 2, 8),
        ("128x256b", "32b", 1, 6),
        ("128x128b", "64b", 1, 4),
    ],
)
def test_cp(run, shape, swizzle, group, bits):
    (lanes, rows), words = COPIES[shape], 8 if "256b" in shape else 4
    cells, tiles = random_bits((group, 128, COLUMNS)), np.zeros((group, TILE_BYTES), np.uint8)
    codes = random_bits((group, rows.max() + 1, 4 * words), np.uint8, 1) >> 8 - bits
    for tile, data in zip(tiles, codes, strict=True):
        descriptor = place(tile, 1024, pack_and_pad(data, bits), swizzle)
    formats = {8: "", 6: ".b8x16.b6x16_p32", 4: ".b8x16.b4x16_p64"}[bits]
    body = set_descriptor("%x0", descriptor | descriptor_bits(swizzle))
    body += f"tcgen05.cp.cta_group::{group}.{shape}{formats} [%tmem+8], %x0;"
    after = run_on_cells(run, by_one_thread(body, group), cells, tiles)
    cells[:, lanes, 8 : 8 + words] = (codes << 2 * (bits == 4)).view(np.uint32)[:, rows]
    assert_array_equal(after, cells)


@pytest.mark.parametrize("group", [1, 2])
def test_shift_moves_eight_columns_by_one_lane(run, group):
    """The ISA does not say which way is down, nor how many warps' lanes move."""
    cells = random_bits((group, 128, COLUMNS))
    body = f"tcgen05.shift.cta_group::{group}.down [%tmem+16];"
    after = run_on_cells(run, by_one_thread(body, group), cells)
    assert_array_equal(after[:, :31, 16:24], cells[:, 1:32, 16:24])
    after[:, LANES % 32 < 31, 16:24] = cells[:, LANES % 32 < 31, 16:24]
    assert_array_equal(after, cells)
