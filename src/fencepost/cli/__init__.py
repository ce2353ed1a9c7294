"""The `fencepost` command."""

import io
import sys

from fencepost.cli.commands import app
from fencepost.launch.errors import InputError


def main(argv: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and stream.errors == "strict":
            stream.reconfigure(errors="backslashreplace")
    try:
        app(argv, prog_name="fencepost")
    except InputError as error:
        from fencepost.findings.summary import EXIT_REJECTED
        from fencepost.render.safety import printable_lines

        print(f"fencepost: {printable_lines(str(error))}", file=sys.stderr)
        sys.exit(EXIT_REJECTED)
