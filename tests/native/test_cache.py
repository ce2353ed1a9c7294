"""The cache of machine code saves time, and nothing that happens to it changes a result."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

# A traced function, which compiles without the wait for Numba.
MODULE = """from fencepost.native.vector import traced
def _step(value): return value + {}
step = traced(_step, int)
"""
PROGRAM = """import pathlib, sys, time, sample
if sys.argv[1]:
    time.sleep(0.02)  # a file's times are coarse
    pathlib.Path("sample.py").write_text(sys.argv[1])
from fencepost.native import objects
compile, compiled = objects._compile, []
objects._compile = lambda module: compiled.append(module) or compile(module)
print(sample.step(40), len(compiled))
"""


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def start(tmp_path, cache):
    (tmp_path / "sample.py").write_text(MODULE.format(2))

    def start(step=None, edit=""):
        """The function's result in a new process, and whether it had to be compiled."""
        if step:
            (tmp_path / "sample.py").write_text(MODULE.format(step))
        environment = os.environ | {"FENCEPOST_CACHE": str(cache)}
        command = [sys.executable, "-B", "-c", PROGRAM, edit]
        return tuple(
            map(int, subprocess.check_output(command, cwd=tmp_path, env=environment).split())
        )

    return start


def test_code_is_kept_until_its_source_changes(start):
    assert [start(), start(), start(step=3)] == [(42, True), (42, False), (43, True)]


def test_an_upgrade_during_a_run_leaves_no_old_code_under_the_new_name(start):
    assert [start(edit=MODULE.format(3)), start(step=3)] == [(42, True), (43, True)]


def test_a_damaged_file_is_replaced(start, cache):
    start()
    (file,) = (cache / "code").iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert [start(), start()] == [(42, True), (42, False)]


def test_a_cache_that_cannot_be_written_is_done_without(start, cache):
    cache.write_text("a file, which stops even root")
    assert start() == (42, True)


def test_many_processes_start_on_an_empty_cache(start, cache):
    with ThreadPoolExecutor(6) as pool:
        assert {result for result, _ in pool.map(lambda _: start(), range(6))} == {42}
    assert len(list((cache / "code").iterdir())) == 1
    assert start() == (42, False)
