import pytest

from fencepost.analysis.profile import ptx
from tests.command_line import command  # noqa: F401


@pytest.fixture
def no_ptxas(monkeypatch):
    monkeypatch.setattr(ptx, "_assemblers", lambda: ())
