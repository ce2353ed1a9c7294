"""Runs many launches that do not depend on each other, in threads or on a Dask cluster."""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from typing import TypeVar

from fencepost.engine.launches import run_launch
from fencepost.engine.threads import Brake, pool
from fencepost.findings.model import LaunchResult
from fencepost.launch.errors import InputError
from fencepost.launch.model import Launch
from fencepost.launch.settings import Settings

Label = TypeVar("Label")
Run = Callable[[Launch], LaunchResult]

CONNECT_SECONDS = 10


def run_launches(
    launches: Iterable[tuple[Launch, Label]], settings: Settings, scheduler: str | None = None
) -> Iterator[tuple[Label, Callable[[], LaunchResult]]]:
    """In order, each label with a function that gives the launch's result or raises its error.

    Only a few launches are read ahead, since each holds its buffers.
    """
    alone = functools.partial(run_launch, settings=dataclasses.replace(settings, jobs=1))
    waiting: collections.deque[tuple[Launch, Label, Future[LaunchResult]]] = collections.deque()

    def next_result() -> tuple[Label, Callable[[], LaunchResult]]:
        launch, label, future = waiting.popleft()
        return label, functools.partial(
            _result, future, launch, alone
        ) if scheduler else future.result

    with _dask(scheduler, alone) if scheduler else _threads(settings.jobs, alone) as opened:
        executor, run, width = opened
        try:
            for launch, label in launches:
                waiting.append((launch, label, executor.submit(run, launch)))
                if len(waiting) > 2 * width:
                    yield next_result()
            while waiting:
                yield next_result()
        finally:
            for _, _, future in waiting:
                future.cancel()


def _result(future: Future[LaunchResult], launch: Launch, run: Run) -> LaunchResult:
    """Dask moves the work of a lost worker to another. What it gives up on is run here."""
    try:
        return future.result()
    except InputError:
        raise
    except (Exception, CancelledError):
        return run(launch)


@contextlib.contextmanager
def _threads(jobs: int, run: Run) -> Iterator[tuple[Executor, Run, int]]:
    brake = Brake()
    try:
        yield pool(jobs), functools.partial(run, progress=brake), jobs  # type: ignore[call-arg]
    finally:
        brake.set()


@contextlib.contextmanager
def _dask(address: str, run: Run) -> Iterator[tuple[Executor, Run, int]]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask: install Fencepost with its `dask` extra"
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: {error}") from None
    with client:
        threads = sum(client.nthreads().values())
        if not threads:
            raise InputError(
                f"--scheduler {address}: it has no workers; start one with `dask worker`"
            )
        yield client.get_executor(pure=False), run, threads
