"""One run's verdict is the verdict of an exhaustive search of schedules."""

import random

import numpy as np
import pytest

from tests.launching import launch_ptx
from tests.ptxas import assert_assembles
from tests.schedules.model import search
from tests.schedules.programs import as_ptx, ring, walk

PROGRAMS = 250
RACES = {"data-race", "async-dest-not-ready"}


@pytest.mark.parametrize("generate", [walk, ring])
def test_one_run_speaks_for_every_schedule(generate):
    correct = 0
    for seed in range(PROGRAMS):
        program = generate(random.Random(seed))
        data, block = np.arange(5000, 6024, dtype=np.uint32), 32 * len(program.warps)
        result = launch_ptx(as_ptx(program), data, np.zeros_like(data), block=block)
        assert (result.gaps, result.coverage.schedule_limits) == ((), ())

        faults, shown = search(program), f"seed {seed}: {program}"
        errors = {finding.rule for finding in result.findings if finding.level == "error"}
        warnings = {finding.rule for finding in result.findings if finding.level == "warning"}
        if not errors and "mbarrier-tx-mismatch" in warnings:
            faults -= {"pairing"}  # of a last phase, which nobody waits for
        assert bool(errors) == bool(faults), shown
        assert "deadlock" not in errors or "deadlock" in faults, shown
        assert not errors & RACES or "race" in faults, shown
        correct += not faults
    assert PROGRAMS / 5 < correct < PROGRAMS * 4 / 5


@pytest.mark.corpus
def test_ptxas_accepts():
    for seed in range(10):
        assert_assembles(as_ptx(walk(random.Random(seed))))
