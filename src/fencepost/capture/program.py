"""Runs a Python program in this process, as `python` would."""

import importlib.util
import runpy
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fencepost.capture.extras import naming_extras
from fencepost.launch.errors import InputError

PACKAGE_FOLDER = str(Path(__file__).parents[1])


def run_program(argv: list[str], as_module: bool) -> int:
    """Runs the script or module `argv[0]` as `__main__`, and returns its exit status.

    An `InputError` is about the checker's limits, not a failure of the program, so it propagates.
    """
    target = argv[0]
    with _command_line(argv, Path.cwd() if as_module else Path(target).resolve().parent):
        threads_before = set(threading.enumerate())
        try:
            with naming_extras():
                (_run_module if as_module else _run_script)(target)
        except InputError:
            raise
        except SystemExit as exit_request:
            status = _exit_status(exit_request.code)
        except Exception as error:
            _print_traceback(error)
            status = 1
        else:
            status = 0
        _wait_for_threads(threads_before)
    return status


@contextmanager
def _command_line(argv: list[str], import_folder: Path) -> Iterator[None]:
    saved = sys.argv, sys.path[:]
    sys.argv = list(argv)
    sys.path.insert(0, str(import_folder))
    try:
        yield
    finally:
        sys.argv, sys.path[:] = saved


def _run_script(path: str) -> None:
    if not Path(path).exists():
        raise InputError(f"{path}: no such file")
    # Absolute, so that Triton still finds a kernel's source if the script changes its folder.
    runpy.run_path(str(Path(path).absolute()), run_name="__main__")


def _run_module(name: str) -> None:
    try:
        exists = all(name.split(".")) and importlib.util.find_spec(name) is not None
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # The parent package exists, and fails to import something else.
        exists = False
    if not exists:
        raise InputError(f"no module named {name!r}")
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _exit_status(code: object) -> int:
    if code is None or isinstance(code, int):
        return code or 0
    print(code, file=sys.stderr)
    return 1


def _print_traceback(error: Exception) -> None:
    whole = traceback.TracebackException.from_exception(error)
    pending = [whole]
    while pending:
        part = pending.pop()
        part.stack[:] = [
            frame
            for frame in part.stack
            if not frame.filename.startswith((PACKAGE_FOLDER, "<frozen "))
        ]
        pending += filter(None, (part.__cause__, part.__context__, *(part.exceptions or ())))
    whole.print(file=sys.stderr)


def _wait_for_threads(threads_before: set[threading.Thread]) -> None:
    """A program lasts as long as its threads, and they may still launch kernels."""
    for thread in set(threading.enumerate()) - threads_before:
        # An executor's idle workers end only when the interpreter does.
        target = getattr(thread, "_target", None)
        is_pooled = getattr(target, "__module__", type(thread).__module__).startswith("concurrent.")
        if not thread.daemon and not is_pooled:
            thread.join()
