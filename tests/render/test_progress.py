import logging
import sys

import pytest

from fencepost.render import progress


@pytest.mark.parametrize(
    ("terminal", "quiet_seconds", "shown"), [(True, 0, True), (True, 600, False), (False, 0, False)]
)
def test_only_long_runs_on_a_terminal_get_a_bar(
    monkeypatch, capsys, terminal, quiet_seconds, shown
):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    with progress.progress_bar("gemm[/bold]") as update:
        if update:
            update(3, 8)
    written = capsys.readouterr().err
    assert ("gemm[/bold]" in written and "3/8" in written) if shown else not written


def test_compiling_is_announced_once(monkeypatch, capsys):
    monkeypatch.setattr(progress._notice, "_said", False)
    for name in ("one", "two"):
        progress.announce_compilation()
        logging.getLogger("fencepost.compile").info("compiling %s", name)
    assert capsys.readouterr().err.count("compiling") == 1
