"""The options that the command, the Python API and `[tool.fencepost]` share."""

import re
import shlex
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fencepost.findings.policy import Policy, Suppression
from fencepost.findings.rules import catalogue
from fencepost.launch import fields
from fencepost.launch.architectures import Architecture, find_architecture
from fencepost.launch.description import read_sms
from fencepost.launch.errors import InputError
from fencepost.launch.settings import DEFAULT_MAX_STEPS, Settings
from fencepost.render.report import RENDERERS

MAX_SCHEDULES = MAX_SAMPLE = 1_000_000
MAX_JOBS = 256


@dataclass(frozen=True, kw_only=True)
class Options(Policy):
    format: str | None = None
    output: Path | None = None
    sms: int | str | None = None
    """A number, or `real`."""
    schedules: int = 1
    max_steps: int = DEFAULT_MAX_STEPS
    jobs: int = 1
    sample: int | None = None
    scheduler: str | None = None
    configs: str = "all"
    save: Path | None = None
    no_execute: bool = False
    budget: int = 100_000_000
    """Under pytest, the warp instructions that a launch may take."""
    max_tensor: int = 256
    """Under pytest, the MiB that a new tensor may take."""
    arch: Architecture | None = None
    """What CUDA C++ is compiled for."""
    nvcc_flags: tuple[str, ...] = ()

    @property
    def settings(self) -> Settings:
        return Settings(
            schedules=self.schedules, max_steps=self.max_steps, jobs=self.jobs, sample=self.sample
        )


def load_options(**given: object) -> Options:
    """What is `given` and not None, then the nearest `[tool.fencepost]`, then the defaults."""
    options = Options(**_configured() | _read(given, Path.cwd()))
    if options.no_execute and not options.save:
        raise InputError(
            "--no-execute needs --save DIR: there would be nothing to show for the run"
        )
    return options


def _rule(value: object) -> str:
    return fields.choice(value, catalogue())


def _rules(value: object) -> tuple[str, ...]:
    return tuple(
        _rule(name) for each in fields.listed(value) for name in fields.text(each).split(",")
    )


def _suppression(value: object) -> Suppression:
    given = fields.table(value, ("rule", "file", "line", "reason"))
    for key in ("rule", "file", "reason"):
        if not fields.text(given.get(key, "")):
            raise InputError(f"each suppression needs a {key}, and {fields.shown(value)} has none")
    return Suppression(
        _rule(given["rule"]),
        fields.text(given["file"]),
        fields.text(given["reason"]),
        fields.integer(given["line"], least=1) if "line" in given else None,
    )


def _words(value: object) -> tuple[str, ...]:
    try:
        return tuple(
            word for each in fields.listed(value) for word in shlex.split(fields.text(each))
        )
    except ValueError as error:
        raise InputError(str(error)) from None


def _path(value: object) -> Path:
    return (value if isinstance(value, Path) else Path(fields.text(value))).expanduser()


_READERS: dict[str, Callable[[object], Any]] = {
    "format": lambda value: fields.choice(value, RENDERERS),
    "output": _path,
    "fail-on": lambda value: fields.choice(value, ("error", "warning")),
    "strict": fields.flag,
    "strict-rule": _rules,
    "suppress": lambda value: tuple(map(_suppression, fields.listed(value))),
    "sms": lambda value: "real" if str(value).lower() == "real" else read_sms(value),
    "schedules": lambda value: fields.integer(value, 1, MAX_SCHEDULES),
    "max-steps": lambda value: fields.integer(value, 1, 1 << 62),
    "jobs": lambda value: fields.integer(value, 1, MAX_JOBS),
    "sample": lambda value: fields.integer(value, 1, MAX_SAMPLE),
    "scheduler": fields.text,
    "configs": lambda value: fields.choice(value, ("all", "first")),
    "save": _path,
    "no-execute": fields.flag,
    "budget": lambda value: fields.integer(value, 1),
    "max-tensor": lambda value: fields.integer(value, 1),
    "arch": lambda value: find_architecture(str(value)),
    "nvcc-flags": _words,
}


def _read(given: object, folder: Path) -> dict[str, Any]:
    """Paths are fixed now, since a program may change its folder while it runs."""
    read = {}
    for key, value in fields.table(given, _READERS).items():
        with fields.about(key):
            option = _READERS[key](value)
        read[key.replace("-", "_")] = folder / option if isinstance(option, Path) else option
    return read


def _configured() -> dict[str, Any]:
    here = Path.cwd()
    for path in (folder / "pyproject.toml" for folder in (here, *here.parents)):
        with fields.about(path):
            if not path.is_file():
                continue
            try:
                document = tomllib.loads(path.read_text(encoding="utf-8-sig", errors="replace"))
            except tomllib.TOMLDecodeError as error:
                raise InputError(f"not valid TOML: {error}") from None
            tools = fields.entries(document.get("tool", {}))
            if "fencepost" in tools:
                with fields.about("[tool.fencepost]"):
                    return _read(tools["fencepost"], path.parent)
            if slip := next(_near_misses(document), None):
                raise InputError(f"[{slip}] is not read: the table's name is [tool.fencepost]")
    return {}


def _near_misses(document: dict[str, Any]) -> Iterator[str]:
    """Tables that were surely meant for us."""
    for outer, table in document.items():
        inner = table if isinstance(table, dict) and outer.lower() in ("tool", "tools") else ()
        for name in (outer, *(f"{outer}.{key}" for key in inner)):
            if re.fullmatch(r"(tools?\.)?fence[-_]?posts?", name, re.IGNORECASE):
                yield name
