"""Reads values as people type them, in an option, a launch file or `[tool.fencepost]`."""

import contextlib
import operator
import re
import reprlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import SupportsIndex

from fencepost.launch.errors import InputError

COMMENT = "//"
"""A key that starts with this is ignored, since JSON has no comments."""

_brief = reprlib.Repr()
_brief.maxstring = 80
shown = _brief.repr


@contextlib.contextmanager
def about(subject: object) -> Iterator[None]:
    """Says where an InputError, or a failure of a file or of memory, arose."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{subject}:"):
            raise
        raise InputError(f"{subject}: {error}") from None
    except OSError as error:
        raise InputError(f"{subject}: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"{subject}: there is not enough memory for it") from None


def integer(value: object, least: int | None = None, most: int | None = None) -> int:
    """Decimal or hexadecimal, as a number or as text."""
    number = None
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            number = int(value, 16 if "x" in value.lower() else 10)
    elif isinstance(value, float) and value.is_integer():
        number = int(value)
    elif isinstance(value, SupportsIndex) and not isinstance(value, bool):
        number = operator.index(value)
    if number is None:
        raise InputError(f"expected a whole number, not {shown(value)}")
    if least is not None and number < least:
        raise InputError(f"{shown(value)} is below the least allowed, {least:,}")
    if most is not None and number > most:
        raise InputError(f"{shown(value)} is above the most allowed, {most:,}")
    return number


def integers(value: object, least: int = 0) -> tuple[int, ...]:
    """A list, one number, or text such as `4,2`."""
    if isinstance(value, str):
        value = re.split(r"\s*,\s*|\s+", value.strip("()[], "))
    return tuple(integer(each, least) for each in listed(value))


def listed(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]


def text(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise InputError(f"expected text, not {shown(value)}")
    return value.strip()


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"expected true or false, not {shown(value)}")
    return value


def _essence(name: object) -> str:
    return re.sub(r"[\s_-]", "", str(name).lower())


def choice(value: object, choices: Collection[str], aliases: Mapping[str, str] = {}) -> str:
    """Case, dashes and underscores do not matter: `boxDim` is `box_dim`."""
    wanted = _essence(value)
    for spelling in (*choices, *aliases):
        if _essence(spelling) == wanted:
            return aliases.get(spelling, spelling)
    import difflib

    close = difflib.get_close_matches(str(value)[:100].lower(), list(choices), n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(choices)}"
    raise InputError(f"{shown(value)} is not known. {hint}")


def entries(value: object) -> dict[object, object]:
    """A table without its comments."""
    if not isinstance(value, Mapping):
        raise InputError(f"expected a table of keys and values, not {shown(value)}")
    return {key: item for key, item in value.items() if not str(key).startswith(COMMENT)}


def table(
    value: object, keys: Collection[str], aliases: Mapping[str, str] = {}
) -> dict[str, object]:
    """A table with known keys. A null is the same as no entry."""
    pairs = [(choice(key, keys, aliases), item) for key, item in entries(value).items()]
    return {key: item for key, item in without_repeats(pairs).items() if item is not None}


def without_repeats(pairs: Sequence[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, item in pairs:
        if key in found and not key.startswith(COMMENT):
            raise InputError(f"{shown(key)} is given twice")
        found[key] = item
    return found
