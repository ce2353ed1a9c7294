"""--jobs, --sample, --scheduler and Ctrl-C change how fast a verdict comes, never what it is."""

import threading
from dataclasses import replace

import numpy as np
import pytest

import fencepost
import fencepost.api.files
from fencepost import engine
from fencepost.engine import spreading
from fencepost.launch.settings import Settings
from tests.launching import make_launch

CTAS, THREADS = 64, 40

# Each CTA adds 1 to its own elements. The last one also runs `extra`, with %rd1 at element 0.
KERNEL = """
.version 8.0
.target sm_80
.address_size 64
.visible .entry add_one(.param .u64 data)
.reqntid 40
{{
  .reg .pred %p<2>;
  .reg .b32 %r<6>;
  .reg .b64 %rd<3>;
  ld.param.u64 %rd1, [data];
  mov.u32 %r1, %ctaid.x;
  mov.u32 %r2, %tid.x;
  mad.lo.u32 %r3, %r1, 40, %r2;
  mad.wide.u32 %rd2, %r3, 4, %rd1;
  ld.global.u32 %r4, [%rd2];
  add.u32 %r4, %r4, 1;
  setp.eq.u32 %p1, %r3, {last};
  {extra}
  st.global.u32 [%rd2], %r4;
  ret;
}}
"""
EXTRAS = {
    "": None,
    "@%p1 st.global.u32 [%rd1], %r3;": "data-race",
    "@%p1 ld.global.u32 %r4, [%rd1];": "data-race",
    "@%p1 st.global.u32 [%rd1+-4], %r3;": "out-of-bounds",
}


def kernel(extra=""):
    return KERNEL.format(last=CTAS * THREADS - 1, extra=extra)


def run(text, progress=None, **settings):
    data = np.arange(CTAS * THREADS, dtype=np.uint32)
    launch = make_launch(text, data, grid=CTAS, block=THREADS)
    return engine.run_launch(launch, Settings(**settings), progress), data


def rules(result):
    return [finding.rule for finding in result.findings]


@pytest.mark.parametrize(("extra", "rule"), EXTRAS.items())
def test_jobs_give_the_same_results_and_findings(extra, rule):
    spread, spread_data = run(kernel(extra), jobs=3)
    alone, data = run(kernel(extra))
    assert set(rules(alone)) == ({rule} if rule else set())
    assert replace(spread, written=None) == replace(alone, written=None)
    assert (spread_data == data).all()


def test_independent_clusters_run_in_other_threads(monkeypatch):
    threads, outcome_of = set(), spreading.outcome_of
    monkeypatch.setattr(
        spreading, "outcome_of", lambda s: threads.add(threading.get_ident()) or outcome_of(s)
    )
    text = kernel("// a kernel that is new to the engine")
    _, data = run(text, jobs=2)
    assert threads and threading.get_ident() not in threads
    assert engine.kernels.find_kernel(*_named(text)) not in spreading._not_worth_it
    assert (data == np.arange(CTAS * THREADS) + 1).all()


def _named(text):
    launch = make_launch(text, np.zeros(1, np.uint32), block=THREADS)
    return launch.assembly, launch.kernel


def test_a_sample_has_the_edges_and_is_no_pass():
    result, data = run(kernel(), sample=5)
    ran = np.flatnonzero(data[::THREADS] % THREADS)
    assert len(ran) == 5 and {0, CTAS - 1} <= set(ran)
    assert [gap.message for gap in result.gaps] == ["only a sample was checked: 5 of 64 clusters"]


def test_a_sample_that_is_the_whole_grid_is_complete():
    assert not run(kernel(), sample=CTAS)[0].gaps


def test_ctrl_c_keeps_what_was_found():
    def press_ctrl_c(done, total):
        raise KeyboardInterrupt

    endless = "st.global.u32 [%rd1+-4], %r3;\nAGAIN: add.u32 %r4, %r4, 1; bra AGAIN;"
    result, _ = run(kernel(endless).replace("ld.global.u32 %r4, [%rd2];", ""), press_ctrl_c)
    assert result.interrupted and rules(result) == ["out-of-bounds"]
    assert "interrupted" in result.gaps[0].message


@pytest.fixture
def folder(tmp_path):
    for number, extra in enumerate([*EXTRAS] * 3):
        (tmp_path / f"{number}.ptx").write_text(kernel(extra))
    return tmp_path


def test_many_files_in_threads(folder):
    assert str(fencepost.check(folder, grid=CTAS, jobs=2)) == str(
        fencepost.check(folder, grid=CTAS)
    )


@pytest.fixture
def cluster():
    from distributed import LocalCluster

    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, **options) as made:
        yield made


def test_a_dask_cluster_that_loses_a_worker(folder, cluster, monkeypatch):
    keep, closing = fencepost.api.files.keep_result, []

    def lose_a_worker_at_the_first_result(*arguments):
        if not closing:
            closing.append(cluster.sync(cluster.workers[0].close))
        return keep(*arguments)

    expected = str(fencepost.check(folder, grid=CTAS))
    monkeypatch.setattr(fencepost.api.files, "keep_result", lose_a_worker_at_the_first_result)
    assert str(fencepost.check(folder, grid=CTAS, scheduler=cluster.scheduler_address)) == expected
    assert len(cluster.scheduler.workers) == 1


def test_a_scheduler_address_that_makes_no_sense(folder):
    with pytest.raises(fencepost.InputError, match="--scheduler"):
        fencepost.check(folder, scheduler="nonsense://127.0.0.1")
