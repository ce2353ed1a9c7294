"""Runs a command on a set number of cores, and measures it."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
PYTHON = sys.executable
FENCEPOST = str(Path(PYTHON).with_name("fencepost"))
# An installed package has its bytecode, and so must a checkout if the two are to be compared.
_SETTINGS = {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_mib: float
    output: str

    def reported(self) -> dict[str, float]:
        """The `name seconds` lines that a workload prints."""
        pairs = (line.split() for line in self.output.splitlines())
        return {
            pair[0]: float(pair[1]) for pair in pairs if len(pair) == 2 and pair[1][0].isdigit()
        }


def measure(*command: object, cores: int = 1, statuses=(0,), **environment: str) -> Measured:
    chosen = sorted(os.sched_getaffinity(0))[:cores]
    environment = os.environ | _SETTINGS | environment
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=errors,
            env=environment,
            cwd=ROOT,
            preexec_fn=lambda: os.sched_setaffinity(0, chosen),
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode not in statuses:
            raise RuntimeError(f"{command} failed:\n{output.read()}{errors.read()}")
        return Measured(seconds, usage.ru_maxrss / 1024, output.read())


def best(*command: object, tries: int = 3, **options) -> Measured:
    """The quickest of a few runs, the first of which also fills the caches."""
    return min((measure(*command, **options) for _ in range(tries)), key=lambda run: run.seconds)


def table(title: str, header: list[str], rows: list[list[object]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(
        f"\n### {title}\n",
        *(f"| {' | '.join(map(str, line))} |" for line in lines),
        sep="\n",
        flush=True,
    )
