"""What the FP8 GEMM compiles to, and how much it reads."""

import re
from dataclasses import replace
from itertools import product

import pytest
import torch

from fencepost.analysis.profile.launches import profile_launch
from fencepost.capture import simulated_gpu
from fencepost.engine import run_launch
from fencepost.kernels.fp8.config import (
    LARGE,
    LDS_CAPACITY,
    MAX_CLUSTER,
    TILES,
    VGPRS_PER_SIMD,
    round_up,
)
from fencepost.kernels.fp8.cost_model import SPLITS
from fencepost.launch.architectures import find_architecture
from tests.kernels.fp8_cases import both_scales, clustered, make_case, multiply, name

VGPR_GRANULE = 16


def capture(config, block_scales, shape=(1, 16, 2048), dtype=torch.bfloat16):
    """The launch, not yet run."""
    launches = []
    with simulated_gpu(find_architecture("gfx1250"), 256, launches.append):
        multiply(make_case(*shape, block_scales), config, dtype)
    (launch,) = launches
    return launch


def resources(launch):
    """VGPRs, LDS bytes and waves per SIMD, of a kernel that must not spill."""
    stated = dict(re.findall(r"^ +\.(\w+): +(\d+)$", launch.assembly.text, re.MULTILINE))
    spills = ("vgpr_spill_count", "sgpr_spill_count", "private_segment_fixed_size")
    assert [stated[each] for each in spills] == ["0"] * 3
    vgprs, waves = int(stated["vgpr_count"]), LDS_CAPACITY // launch.shared_bytes
    # The cost model counts on LDS being the limit.
    assert waves * round_up(vgprs, VGPR_GRANULE) <= VGPRS_PER_SIMD
    return vgprs, launch.shared_bytes, waves


@pytest.mark.parametrize("tile", TILES, ids=name)
def test_the_documented_resources(tile, pytestconfig):
    pairs = zip(*(resources(capture(tile, each)) for each in (True, False)), strict=True)
    cells = (
        f"{tile.tile_m} x {tile.tile_n}",
        f"{tile.m_warp} x {tile.n_warp}",
        str(tile.num_buffers),
        *(f"{block:,} / {row:,}" for block, row in pairs),
    )
    assert " | ".join(cells) in (pytestconfig.rootpath / "docs/gemm-fp8.md").read_text()


@both_scales
def test_the_largest_split_kernel_does_not_spill(block_scales):
    assert resources(capture(clustered(LARGE, 2, 2, 4), block_scales))[-1] == 1


@pytest.mark.corpus
@both_scales
@pytest.mark.parametrize("tile", TILES, ids=name)
def test_no_config_that_can_be_chosen_spills(tile, block_scales):
    alone = resources(capture(tile, block_scales))
    for *cluster, dtype in product((1, 2), (1, 2), SPLITS, (torch.bfloat16, torch.float16)):
        if (config := clustered(tile, *cluster)).cluster_size <= MAX_CLUSTER:
            assert resources(capture(config, block_scales, dtype=dtype))[1:] == alone[1:]


@pytest.fixture(scope="module")
def large_profiles():
    """With a 2x2 cluster, and with none."""
    shape = (512, 512, 1024)
    return [profile_launch(capture(each, True, shape)) for each in (clustered(LARGE), LARGE)]


def test_a_steady_k_tile_is_short_and_starts_with_a_wmma(large_profiles):
    for profile in large_profiles:
        loop = profile.main_loop
        assert loop.instructions["mma"] == 64
        assert loop.instructions.total() <= 258
        assert loop.before_first_mma.total() <= 12 and not loop.before_first_mma["shared"]


def test_a_cluster_halves_what_is_read_from_l2(large_profiles):
    shared, alone = (profile.total.copied_in for profile in large_profiles)
    operands, scales = 2 * 512 * 1024, (512 + 4) * 8
    assert shared == operands + scales and alone == 2 * shared


def opcodes(launch):
    return " ".join(re.findall(r"^\t([a-z]\w+)", launch.assembly.text, re.MULTILINE))


@both_scales
def test_the_third_quadrant_runs_inside_the_barrier(block_scales):
    code = opcodes(capture(clustered(LARGE), block_scales))
    _, *spans = re.findall("s_barrier_signal(.*?)s_barrier_wait", code)
    assert [(span.count("v_wmma"), span.count("ds_load")) for span in spans] == [(16, 0)] * 2


def test_reads_are_spread_among_the_wmmas():
    launch = capture(clustered(LARGE), True)
    order = "".join(each[0] for each in re.findall("v_wmma|ds_load", opcodes(launch)))
    assert max(map(len, re.findall("d+", order.strip("d")))) <= 5
    assert "v_perm_b32" in opcodes(launch)
    assert "hwreg(HW_REG_WAVE_SCHED_MODE, 2, 1), 1" in launch.assembly.text


WEAKENED_WAITS = {
    "async-dest-not-ready": (LARGE, "s_wait_tensorcnt 0x2", "s_wait_tensorcnt 0x3"),
    "sync-too-weak": (clustered(LARGE, 1, 1, 2), "global_inv scope:SCOPE_SE", "s_nop 0"),
}


@pytest.mark.parametrize("rule", WEAKENED_WAITS)
def test_a_clean_verdict_means_something(rule):
    config, strong, weak = WEAKENED_WAITS[rule]
    launch = capture(config, True)
    assembly = replace(launch.assembly, text=launch.assembly.text.replace(strong, weak))
    assert {each.rule for each in run_launch(replace(launch, assembly=assembly)).findings} == {rule}
