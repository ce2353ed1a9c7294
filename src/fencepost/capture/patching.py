"""Temporary changes to other libraries."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.machinery import ModuleSpec

_ABSENT = object()


@contextmanager
def replaced(owner: object, **attributes: object) -> Iterator[None]:
    """Like `mock.patch.multiple`, whose import alone takes longer than most launches."""
    saved = {name: vars(owner).get(name, _ABSENT) for name in attributes}
    for name, value in attributes.items():
        setattr(owner, name, value)
    try:
        yield
    finally:
        for name, value in saved.items():
            if value is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, value)


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    saved = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(saved)


@contextmanager
def on_import(package: str, callback: Callable[[], object]) -> Iterator[None]:
    """Calls back once the package is imported, so that a program without it pays nothing."""

    class Finder:
        def find_spec(self, name: str, *args: object) -> ModuleSpec | None:
            others = (finder for finder in sys.meta_path if finder is not self and name == package)
            spec = next(filter(None, (finder.find_spec(name, None) for finder in others)), None)
            if spec and spec.loader:
                execute = spec.loader.exec_module
                spec.loader.exec_module = lambda module: (execute(module), callback())[0]  # type: ignore[method-assign]
            return spec

    if package in sys.modules:
        callback()
    sys.meta_path.insert(0, finder := Finder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


def do_nothing(*args: object, **kwargs: object) -> None:
    pass


@cache
def notify_once(message: str) -> None:
    """Tells the user where their program behaves differently than on a GPU."""
    print(f"fencepost: {message}", file=sys.stderr)
