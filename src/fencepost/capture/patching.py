"""Temporary changes to other libraries."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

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


def do_nothing(*args: object, **kwargs: object) -> None:
    pass


@cache
def notify_once(message: str) -> None:
    """Tells the user where their program behaves differently than on a GPU."""
    print(f"fencepost: {message}", file=sys.stderr)
