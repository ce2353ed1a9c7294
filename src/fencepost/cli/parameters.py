"""The options that several commands share, and what they come to."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import click

from fencepost.launch import fields
from fencepost.launch.errors import InputError

if TYPE_CHECKING:
    from fencepost.options import Options

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


def option(name: str, metavar: str, help: str, **more: Any) -> Decorator:
    """Its value stays text, so that the command and `[tool.fencepost]` share one reader."""
    return click.option(name, metavar=metavar, help=help, **more)


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


kernel = option("--kernel", "NAME", "The kernel's name, or a part of it.")
launch = _together(
    kernel,
    option("--grid", "X[,Y,Z]", "In CTAs. One cluster by default."),
    option("--block", "X[,Y,Z]", "By default .reqntid, else .maxntid."),
    option("--cluster", "X[,Y,Z]", "By default .reqnctapercluster."),
    option("--smem", "BYTES", "Dynamic shared memory."),
    option(
        "--arg",
        "INDEX=VALUE",
        "An argument, counted from 0: a number, or @FILE.npy. Repeatable.",
        multiple=True,
    ),
)
common = _together(
    option("--arch", "ARCH", "The GPU, such as sm_90a or B200."),
    option("--nvcc-flags", "FLAGS", "For compiling a .cu file. Repeatable.", multiple=True),
    option("--format", "FORMAT", "text, json, sarif or github."),
    option("--output", "FILE", "Write the report here too. The text report still shows."),
    option("--fail-on", "LEVEL", "error (the default) or warning."),
    click.option("--strict/--no-strict", default=None, help="Show strict findings, as warnings."),
    option("--strict-rule", "RULE", "The same for one rule. Repeatable.", multiple=True),
    option(
        "--sms", "N|real", "SMs of the simulated GPU. Few by default, so persistent kernels loop."
    ),
    option("--max-steps", "N", "Give up on a cluster after N warp instructions without progress."),
)
effort = _together(
    option("--schedules", "N", "Try N seeded schedules where one run cannot cover them all."),
    option("--jobs", "N", "Use N cores, for a large grid or many files."),
)
sample = option("--sample", "N", "Check only N clusters of a larger grid. That is never a pass.")


def options_of(given: Mapping[str, Any]) -> "Options":
    from fencepost.options import Options, load_options

    names = {field.name for field in dataclasses.fields(Options)}
    return load_options(**{n: value for n, value in given.items() if n in names and value != ()})


def launch_of(given: Mapping[str, Any]) -> dict[str, object]:
    shape = {name: given[name] for name in ("kernel", "grid", "block", "cluster", "smem")}
    for assignment in given["arg"]:
        if "=" not in assignment:
            raise InputError(f"--arg {assignment}: expected INDEX=VALUE, as in --arg 3=256")
    with fields.about("--arg"):
        pairs = [each.partition("=")[::2] for each in given["arg"]]
        return shape | {"args": fields.without_repeats(pairs)}
