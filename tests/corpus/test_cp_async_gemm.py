"""CUTLASS's cp.async mainloops for Hopper hand their operands to wgmma with no proxy fence."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import fencepost
from fencepost.capture.cuda.nvcc import compile_to_ptx
from fencepost.launch.architectures import find_architecture
from tests.corpus.command import CACHE, PROGRAMS, ROOT, check, cutlass_flags

pytestmark = pytest.mark.corpus

SIDE = 64
FENCE = "fence.proxy.async.shared::cta;"
# Where the fence goes: a pattern in the PTX, and what takes its place.
REPAIRS = {
    "consumer": (r"wgmma\.fence\.sync\.aligned;", rf"{FENCE} \g<0>"),
    "producer": (r"cp\.async\.mbarrier\.arrive[^;]*;", f"cp.async.wait_all; {FENCE}"),
}


class Instance(NamedTuple):
    element: str
    layout_a: str
    layout_b: str
    depth: int


# CUTLASS takes A from registers, and then transposes B, for the layouts that wgmma lacks in tf32.
INSTANCES = {
    "plain": Instance("half_t", "RowMajor", "ColumnMajor", 320),
    "residue": Instance("half_t", "RowMajor", "ColumnMajor", 296),
    "registers": Instance("tfloat32_t", "ColumnMajor", "ColumnMajor", 160),
    "transposing": Instance("tfloat32_t", "ColumnMajor", "RowMajor", 160),
}


@pytest.fixture
def ptx(name, monkeypatch):
    defines = {key.upper(): value for key, value in INSTANCES[name]._asdict().items()}
    with monkeypatch.context() as patch:
        patch.chdir(ROOT)
        patch.setenv("FENCEPOST_CACHE", str(CACHE))
        source, hopper = PROGRAMS / "cp_async_gemm.cu", find_architecture("sm_90a")
        return compile_to_ptx(source, hopper, cutlass_flags(**defines))


def source_line(site):
    return Path(site["file"]).read_text().splitlines()[site["line"] - 1].strip()


@pytest.mark.parametrize(
    ("name", "mainloop", "writers"),
    [
        ("plain", "ss", {"copy_if(gmem_tiled_copy_a", "copy_if(gmem_tiled_copy_b"}),
        (
            "residue",
            "ss",
            {"copy_if(gmem_tiled_copy_a", "copy_if(gmem_tiled_copy_b", "clear(tAsA", "clear(tBsB"},
        ),
        ("registers", "rs", {"copy_if(gmem_tiled_copy_b"}),
    ],
)
def test_the_missing_fence_is_found_at_both_source_lines(ptx, mainloop, writers):
    done = check(ptx)
    assert done.status == 1
    found = set()
    for finding in done.findings:
        writer, reader = map(source_line, finding["sites"])
        rule = "proxy-fence-missing" if "clear" in writer else "proxy-fence-missing-cp-async"
        assert (finding["rule"], finding["level"]) == (rule, "error")
        assert {Path(site["file"]).name for site in finding["sites"]} == {
            f"sm90_mma_multistage_gmma_{mainloop}_warpspecialized.hpp"
        }
        assert reader.startswith("cute::gemm(")
        found.add(re.match(r"\w+\(\w+", writer)[0])
    assert found == writers


@pytest.mark.parametrize("side", REPAIRS)
@pytest.mark.parametrize("name", ["plain", "residue", "registers"])
def test_a_fence_on_either_side_repairs_it(ptx, side, tmp_path):
    repaired = tmp_path / "repaired.ptx"
    repaired.write_text(re.sub(*REPAIRS[side], ptx.read_text()))
    done = check(repaired)
    assert (done.status, done.findings) == (0, [])


@pytest.mark.parametrize("name", ["transposing"])
def test_the_transposing_path_is_clean_by_its_own_fence(ptx, tmp_path):
    done = check(ptx)
    assert (done.status, done.findings) == (0, [])
    unfenced = tmp_path / "unfenced.ptx"
    unfenced.write_text(ptx.read_text().replace(FENCE, ""))
    assert "proxy-fence-missing" in check(unfenced).rules


@pytest.mark.parametrize("name", INSTANCES)
def test_the_product_matches_numpy(name, ptx):
    element, layout_a, layout_b, depth = INSTANCES[name]
    random = np.random.default_rng(0)
    dtype = np.float16 if element == "half_t" else np.float32
    a = random.integers(-8, 9, (SIDE, depth)).astype(dtype)
    b = random.integers(-8, 9, (depth, SIDE)).astype(dtype)
    d = np.full((SIDE, SIDE), np.nan, np.float32)
    stored = [
        m if order == "RowMajor" else m.T.copy() for m, order in [(a, layout_a), (b, layout_b)]
    ]
    fencepost.check(ptx, args=[*stored, d])
    np.testing.assert_array_equal(d, a.astype(np.float64) @ b)
