"""Says on standard error why a run is taking a while."""

import contextlib
import functools
import logging
import sys
import time
from collections.abc import Callable, Iterator

from fencepost.launch.symbols import demangled
from fencepost.render.safety import printable

QUIET_SECONDS = 2.0


class _CompileNotice(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._said = False

    def filter(self, record: logging.LogRecord) -> bool:
        if not self._said:
            self._said = True
            print(
                "fencepost: compiling the simulator for this CPU. "
                "The result is cached, so later runs do not wait.",
                file=sys.stderr,
            )
        return logging.root.isEnabledFor(record.levelno)


_notice = _CompileNotice()


@functools.cache
def announce_compilation() -> None:
    """From now on, says once if the executor has to be compiled."""
    log = logging.getLogger("fencepost.compile")
    log.setLevel(logging.INFO)
    log.addFilter(_notice)


@contextlib.contextmanager
def progress_bar(kernel: str) -> Iterator[Callable[[int, int], None] | None]:
    """Yields a function that takes the CTAs done and their total. Short runs show nothing."""
    if not sys.stderr.isatty():
        yield None
        return
    due = time.monotonic() + QUIET_SECONDS
    show: Callable[[int, int], None] | None = None
    with contextlib.ExitStack() as stack:

        def update(done: int, total: int) -> None:
            nonlocal show
            if time.monotonic() >= due:
                show = show or stack.enter_context(_bar(kernel))
                show(done, total)

        yield update


@contextlib.contextmanager
def _bar(kernel: str) -> Iterator[Callable[[int, int], None]]:
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "CTAs",
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(printable(demangled(kernel)[:40]), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total, refresh=True)
