"""What a person says about a launch, in options or in a launch file. Anything may be left out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from fencepost.launch import fields
from fencepost.launch.errors import InputError
from fencepost.launch.model import Dim3

MAX_SMS = 1024


def read_sms(value: object) -> int:
    return fields.integer(value, 1, MAX_SMS)


def _dim3(value: object) -> Dim3:
    sizes = fields.integers(value, least=1)
    if not 1 <= len(sizes) <= 3:
        raise InputError(f"expected X, X,Y or X,Y,Z, not {fields.shown(value)}")
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def _arguments(value: object) -> dict[int, object]:
    pairs = enumerate(value) if isinstance(value, list | tuple) else fields.entries(value).items()
    indexed = [(str(fields.integer(index, least=0)), item) for index, item in pairs]
    return {int(i): item for i, item in fields.without_repeats(indexed).items() if item is not None}


_READERS: dict[str, Callable[[object], Any]] = {
    "kernel": fields.text,
    "grid": _dim3,
    "block": _dim3,
    "cluster": _dim3,
    "smem": lambda value: fields.integer(value, 0, 1 << 32),
    "sms": read_sms,
    "cooperative": fields.flag,
    "args": _arguments,
    "buffers": lambda value: {str(name): item for name, item in fields.entries(value).items()},
    "dependent_buffers": lambda value: tuple(map(fields.text, fields.listed(value))),
}
KEYS = tuple(_READERS)


@dataclass(frozen=True)
class Description:
    kernel: str | None = None
    grid: Dim3 | None = None
    block: Dim3 | None = None
    cluster: Dim3 | None = None
    smem: int | None = None
    sms: int | None = None
    cooperative: bool = True
    args: Mapping[int, object] = field(default_factory=dict)
    buffers: Mapping[str, object] = field(default_factory=dict)
    dependent_buffers: tuple[str, ...] = ()
    folder: Path = Path()
    """Where the files of `buffers` lie."""

    def updated(self, given: Mapping[str, object]) -> Self:
        """With what is `given` in place of what this says. Arguments are replaced one by one."""
        changes = {}
        for key, value in fields.table(given, KEYS).items():
            with fields.about(key):
                changes[key] = _READERS[key](value)
        changes["args"] = {**self.args, **changes.get("args", {})}
        return replace(self, **changes)
