"""Delivers a report where the options say, and exits with its status."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn, TextIO

from fencepost.launch import fields
from fencepost.launch.errors import InputError
from fencepost.launch.files import check_writable, write_text
from fencepost.launch.folders import protect_inputs
from fencepost.launch.inputs import ASSEMBLY_SUFFIXES
from fencepost.options import Options
from fencepost.render.report import RENDERERS, Report
from fencepost.render.safety import SOURCE_SUFFIXES
from fencepost.render.text import coloured

# Source and data, which a slip of the keyboard must not replace.
_NOT_REPORTS = (*ASSEMBLY_SUFFIXES, *SOURCE_SUFFIXES, ".toml", ".npy", ".safetensors")


def prepare_output(options: Options, inputs: Iterable[Path] = ()) -> None:
    if options.output:
        with fields.about(options.output):
            protect_inputs(inputs, options.output)
            if (suffix := options.output.suffix.lower()) in _NOT_REPORTS:
                raise InputError(f"a report is no {suffix} file: end the name in .txt or .json")
            check_writable(options.output)


def write_output(report: Report, options: Options) -> str:
    """Writes the file that was asked for, if any. Returns the format to show."""
    if not options.output:
        return options.format or "text"
    implied = options.output.suffix.lower().removeprefix(".")
    written = options.format or (implied if implied in RENDERERS else "text")
    write_text(options.output, report.render(written))
    return "text"


def conclude(report: Report, options: Options, stream: TextIO) -> NoReturn:
    shown = write_output(report, options)
    if report.rejected and not report.launches:
        raise InputError("\n".join(report.rejected))
    text = report.render(shown)
    if shown == "text" and stream.isatty() and not os.environ.get("NO_COLOR"):
        text = coloured(text)
    sys.stdout.flush()  # so that the report follows the program's output in a shared log
    stream.write(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding))
    stream.flush()
    sys.exit(report.exit_status)
