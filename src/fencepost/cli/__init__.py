"""The `fencepost` command."""

import sys
import traceback

from fencepost.cli.commands import app
from fencepost.findings.summary import EXIT_INCONCLUSIVE, EXIT_REJECTED
from fencepost.launch.errors import InputError
from fencepost.render.safety import printable_lines


def main(argv: list[str] | None = None) -> None:
    try:
        app(argv, prog_name="fencepost")
    except InputError as error:
        print(f"fencepost: {printable_lines(str(error))}", file=sys.stderr)
        sys.exit(EXIT_REJECTED)
    except Exception:
        # Python's own status, 1, would say that the kernel is faulty.
        traceback.print_exc()
        print("fencepost: this is a fault in Fencepost, so there is no verdict", file=sys.stderr)
        sys.exit(EXIT_INCONCLUSIVE)
