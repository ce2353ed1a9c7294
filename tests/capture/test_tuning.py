import numpy as np
import pytest
import torch
import triton
import triton.language as tl

from fencepost.capture import simulated_gpu
from fencepost.launch.architectures import find_architecture


@triton.jit
def increment(x, size, FITS: tl.constexpr):
    tl.static_assert(FITS)
    tl.store(x, tl.load(x) + 1)


def tuned(**options):
    configs = [triton.Config({"FITS": warps > 1}, num_warps=warps) for warps in (1, 2, 4, 8)]
    return triton.autotune(configs, key=["size"], **options)(increment)


def run_twice(kernel, **options):
    """Gives the warps of each launch, and the value that two increments leave."""
    warps = []

    def execute(launch):
        warps.append(launch.block[0] // 32)
        launch.buffers[0].data.view(np.int32)[0] += 1

    with simulated_gpu(find_architecture("sm_90a"), 3, execute, **options):
        x = torch.zeros(1, dtype=torch.int32, device="cuda")
        kernel[(1,)](x, 5)
        kernel[(1,)](x, 5)
    return warps, x.item()


@pytest.mark.parametrize("options", [{}, {"restore_value": ["x"]}, {"do_bench": pytest.fail}])
def test_every_config_that_fits_is_launched_once_and_outputs_stay_right(options):
    kernel = tuned(**options)
    assert run_twice(kernel) == ([4, 8, 2, 2], 2)
    assert kernel.best_config.num_warps == 2


def test_only_the_first_config_on_request():
    assert run_twice(tuned(), every_config=False) == ([2, 2], 2)


def test_the_users_results_are_neither_read_nor_written(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel = tuned(cache_results=True)
    measured = {(5, "torch.int32"): kernel.configs[-1]}
    kernel.cache.update(measured)
    assert run_twice(kernel) == run_twice(kernel) == ([4, 8, 2, 2], 2)
    assert kernel.cache == measured and kernel.cache_results
    assert not list(tmp_path.rglob("*.autotune.json"))


@pytest.mark.parametrize("name", ["do_bench", "do_bench_cudagraph"])
def test_a_benchmark_calls_its_function_once(launches, name):
    calls = []
    times = getattr(triton.testing, name)(lambda: calls.append(1), rep=500, quantiles=[0.5, 0.2])
    assert len(calls) == 1 and len(times) == 2


def test_a_benchmark_imported_earlier_ends_soon():
    do_bench = triton.testing.do_bench
    calls = []
    with simulated_gpu(find_architecture("sm_90a"), 3, print):
        do_bench(lambda: calls.append(1))
    assert 0 < len(calls) < 10


def test_a_sweep_is_skipped_and_says_so(launches, capsys):
    triton.testing.perf_report([None])(pytest.fail).run(print_data=True)
    assert "perf_report" in capsys.readouterr().err
