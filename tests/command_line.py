"""A fixture that runs the `fencepost` command in this process."""

from dataclasses import dataclass

import pytest

from fencepost.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def command(capfd):
    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return Outcome(stop.value.code, *capfd.readouterr())

    return run
