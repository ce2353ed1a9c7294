import pytest

from tests.corpus.command import run

pytestmark = pytest.mark.corpus


def test_it_is_right_and_clean():
    done = run("wmma_gemm.cu", "sm_80", [])
    assert (done.status, done.findings, done.out.count("matches")) == (0, [], 4)
    assert not done.report["hidden"]


def test_refilling_a_tile_races_with_its_loads():
    assert run("wmma_gemm.cu", "sm_80", ["-DWITHOUT_SECOND_BARRIER"]).rules == {"data-race"}
