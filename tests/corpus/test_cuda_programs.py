"""Whole CUTLASS and CUB programs pass their own checks. docs/corpus.md explains each finding."""

from pathlib import Path

import pytest

from fencepost.capture.cuda.tools import run_tool
from tests.corpus.command import cutlass_flags, run

pytestmark = pytest.mark.corpus

SAME_STORE = {"async-dest-not-ready"}
CLUSTER_PIPELINE = SAME_STORE | {"lane-race", "sync-too-weak"}
TENSOR_MEMORY = SAME_STORE | {"sync-too-weak", "tcgen05-fence-missing"}
WAR, INITIALIZATION = {"proxy-fence-missing-war"}, {"mbarrier-uninitialized"}

# The GPU, how many results the program compares, its warnings, and its strict findings.
PROGRAMS = {
    "sm80_multistage": ("sm_80", 2, set(), set()),
    "sm90_cooperative": ("sm_90a", 2, set(), CLUSTER_PIPELINE),
    "sm90_pingpong": ("sm_90a", 2, set(), CLUSTER_PIPELINE),
    "sm90_mixed_input": ("sm_90a", 2, set(), CLUSTER_PIPELINE | WAR),
    "sm90_stream_k": ("sm_90a", 3, set(), SAME_STORE),
    "sm90_convolution": ("sm_90a", 2, set(), CLUSTER_PIPELINE),
    "sm100_two_ctas": ("sm_100a", 2, INITIALIZATION, TENSOR_MEMORY),
    "sm100_block_scaled": ("sm_100a", 1, INITIALIZATION, TENSOR_MEMORY),
    "sm100_convolution": ("sm_100a", 1, INITIALIZATION, TENSOR_MEMORY),
    "sm100_sparse": ("sm_100a", 3, INITIALIZATION, TENSOR_MEMORY),
    "sm100_sparse_scaled": ("sm_100a", 2, INITIALIZATION, TENSOR_MEMORY),
    "sm120_fp8": ("sm_120a", 2, WAR, SAME_STORE),
    "cub_block": ("sm_90a", 5, set(), set()),
    "cub_device": ("sm_80", 3, set(), set()),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_passes_with_only_the_known_findings(name):
    arch, results, warnings, strict = PROGRAMS[name]
    done = run(f"{name}.cu", arch, cutlass_flags())
    assert done.out.count(" matches\n") == results
    assert (done.status, done.rules, set(done.report["hidden"])) == (0, warnings, strict)


def test_cubs_merge_sort_reads_before_its_dependent_launch_wait():
    """Only sm_90 and later launch it early. CCCL has since moved the wait."""
    done = run("cub_device.cu", "sm_90a", cutlass_flags())
    assert done.out.count(" matches\n") == 3
    if "V13.0.88" not in run_tool("nvcc", "--version") and not done.findings:
        pytest.skip("this toolkit's CUB has the fix")
    assert (done.status, done.rules) == (1, {"griddep-wait-missing"})
    for finding in done.findings:
        place = finding["sites"][0]["source"][0]
        line = Path(place["file"]).read_text().splitlines()[place["line"] - 1]
        assert "merge_partitions[tile_idx" in line
