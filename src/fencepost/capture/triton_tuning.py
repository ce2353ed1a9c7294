"""Autotuning and benchmarking with no clock: everything runs once, and nothing is remembered."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, wraps
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import triton
import triton.testing
from numpy.typing import NDArray
from triton.runtime.autotuner import Autotuner

from fencepost.capture.patching import do_nothing, notify_once, replaced
from fencepost.capture.properties import ELAPSED_MS
from fencepost.capture.triton_driver import SimulatedDriver
from fencepost.launch.model import Buffer, Launch


def _launch_and_undo(on_launch: Callable[[Launch], None], launch: Launch) -> None:
    originals: dict[Buffer, NDArray[np.uint8]] = {}

    def saved(buffer: Buffer | None) -> Buffer | None:
        if buffer and buffer.data is not None and buffer not in originals:
            originals[buffer] = buffer.data.copy()
        return buffer

    for buffer in launch.buffers:
        saved(buffer)
    find = launch.find_buffer
    try:
        on_launch(
            replace(launch, find_buffer=lambda address: saved(find(address)) if find else None)
        )
    finally:
        for buffer, original in originals.items():
            assert buffer.data is not None
            buffer.data[:] = original


class _Trials:
    """One tuning. All configs tie, so the first that fits the GPU wins."""

    def __init__(self, driver: SimulatedDriver, every_config: bool) -> None:
        self._driver = driver
        self._every_config = every_config
        self._has_winner = False

    def __call__(self, call_kernel: Callable[[], None], quantiles: Sequence[float]) -> list[float]:
        if not self._has_winner:
            # The autotuner launches the winner afterwards, so it only has to load now.
            self._call_with(call_kernel, do_nothing)
            self._has_winner = True
        elif self._every_config:
            self._call_with(call_kernel, partial(_launch_and_undo, self._driver.on_launch))
        return [ELAPSED_MS] * len(quantiles)

    def _call_with(self, call_kernel: Callable[[], None], on_launch: Callable[..., None]) -> None:
        with replaced(self._driver, on_launch=on_launch):
            call_kernel()


def _untimed(benchmark: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(benchmark)
    def call_once(fn: Callable[[], object], *args: Any, **kwargs: Any) -> Any:
        # A module that imported this function keeps it after the simulation.
        if not isinstance(triton.runtime.driver._active, SimulatedDriver):
            return benchmark(fn, *args, **kwargs)
        notify_once(f"{benchmark.__name__} calls its function once and reports {ELAPSED_MS:g} ms")
        options = inspect.signature(benchmark).bind(fn, *args, **kwargs).arguments
        for tensor in options.get("grad_to_none") or ():
            tensor.grad = None
        fn()
        return triton.testing._summarize_statistics(
            [ELAPSED_MS], options.get("quantiles"), options.get("return_mode", "mean")
        )

    return call_once


def _skip_sweep(*args: object, **kwargs: object) -> None:
    notify_once("triton.testing.perf_report sweeps are skipped, so their launches are not checked")


@contextmanager
def untimed_tuning(driver: SimulatedDriver, every_config: bool) -> Iterator[None]:
    run = inspect.unwrap(Autotuner.run)
    winners: WeakKeyDictionary[Any, dict[object, object]] = WeakKeyDictionary()

    @wraps(run)
    def run_a_copy(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        # The tuner's own results, in memory and on disk, are neither read nor written.
        stand_in = copy.copy(tuner)
        stand_in.cache = winners.setdefault(tuner, {})
        stand_in.cache_results = False
        stand_in.do_bench = _Trials(driver, every_config)
        with driver.launching:
            kernel = run(stand_in, *args, **kwargs)
        tuner.best_config = stand_in.best_config
        return kernel

    benchmarks = {
        name: _untimed(function)
        for name, function in vars(triton.testing).items()
        if name.startswith("do_bench")
    }
    with (
        replaced(Autotuner, run=run_a_copy),
        replaced(triton.knobs.autotuning, listener=None),
        replaced(triton.testing, **benchmarks),
        replaced(triton.testing.Mark, run=_skip_sweep),
    ):
        yield
