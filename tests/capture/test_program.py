import sys

import pytest

from fencepost.capture import run_program
from fencepost.launch.errors import InputError


@pytest.fixture
def run(tmp_path):
    def run_source(source, *arguments):
        script = tmp_path / "script.py"
        script.write_text(source)
        return run_program([str(script), *arguments], as_module=False)

    return run_source


def test_a_script_is_main_and_sees_its_arguments_and_neighbours(run, tmp_path, capsys):
    (tmp_path / "neighbour_of_script.py").write_text("VALUE = 7")
    before = sys.argv[:], sys.path[:]
    source = "import sys, neighbour_of_script as n; print(__name__, sys.argv[1:], n.VALUE)"
    assert run(source, "--flag", "x") == 0
    assert capsys.readouterr().out == "__main__ ['--flag', 'x'] 7\n"
    assert (sys.argv, sys.path) == before


def test_a_module_is_found_in_the_working_folder(tmp_path, monkeypatch, capsys):
    (tmp_path / "runnable_module.py").write_text("import sys; print(__name__, sys.argv[1])")
    monkeypatch.chdir(tmp_path)
    assert run_program(["runnable_module", "x"], as_module=True) == 0
    assert capsys.readouterr().out == "__main__ x\n"


@pytest.mark.parametrize(
    ("argument", "status", "message"), [("", 0, ""), ("5", 5, ""), ("'no luck'", 1, "no luck\n")]
)
def test_exit_status(run, capsys, argument, status, message):
    assert run(f"raise SystemExit({argument})") == status
    assert capsys.readouterr().err == message


def test_a_traceback_has_only_the_programs_frames(run, tmp_path, capsys):
    assert run("def f():\n    1 / 0\nf()") == 1
    lines = capsys.readouterr().err.splitlines()
    assert [line.strip() for line in lines if "File" in line] == [
        f'File "{tmp_path}/script.py", line 3, in <module>',
        f'File "{tmp_path}/script.py", line 2, in f',
    ]
    assert lines[-1] == "ZeroDivisionError: division by zero"


def test_a_syntax_error_is_the_programs_failure(run, capsys):
    assert run("def") == 1
    assert "SyntaxError" in capsys.readouterr().err


def test_a_program_lasts_as_long_as_its_threads_but_not_its_idle_pools(run, capsys):
    source = """
import threading, concurrent.futures
threading.pool_left_open = concurrent.futures.ThreadPoolExecutor()
threading.pool_left_open.submit(int).result()
threading.Timer(0.05, print, ["late"]).start()
"""
    assert run(source) == 0
    assert capsys.readouterr().out == "late\n"
    vars(sys.modules["threading"]).pop("pool_left_open").shutdown()


@pytest.mark.parametrize(
    ("name", "as_module"),
    [("absent.py", False), ("absent", True), ("absent.inner", True), ("os.inner", True)],
)
def test_a_missing_program_is_named(name, as_module):
    with pytest.raises(InputError, match=name):
        run_program([name], as_module)


@pytest.mark.parametrize("package", ["flydsl", "triton"])
def test_a_missing_compiler_names_its_own_extra(package, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, package, None)
    (tmp_path / "script.py").write_text(f"import {package}\n")
    with pytest.raises(InputError, match=rf"needs {package}: pip install 'fencepost\[{package}\]'"):
        run_program([str(tmp_path / "script.py")], as_module=False)
