"""`pytest --fencepost=ARCH`. Every pytest run imports this, so it only declares the options."""

from argparse import Namespace

import pytest

_SWITCH = {"action": "store_const", "const": True}
_OPTIONS: dict[str, dict[str, object]] = {
    "format": {"metavar": "FORMAT", "help": "Of the summary: text, json, sarif or github."},
    "output": {"metavar": "FILE", "help": "Write the report of the whole run here too."},
    "fail-on": {"metavar": "LEVEL", "help": "error (the default) or warning."},
    "strict": _SWITCH | {"help": "Show strict findings, as warnings."},
    "strict-rule": {"metavar": "RULE", "action": "append", "help": "The same for one rule."},
    "sms": {"metavar": "N|real", "help": "SMs of the simulated GPU."},
    "schedules": {"metavar": "N", "help": "Try N schedules where one run cannot cover them all."},
    "max-steps": {"metavar": "N", "help": "Give up after N warp instructions without progress."},
    "jobs": {"metavar": "N", "help": "Use N cores for a large grid."},
    "configs": {"metavar": "all|first", "help": "Which configs of an autotuned kernel to check."},
    "save": {"metavar": "DIR", "help": "Write each launch as a launch file."},
    "budget": {"metavar": "N", "help": "Skip a test if a launch takes over N warp instructions."},
    "max-tensor": {"metavar": "MIB", "help": "Skip a test if it creates a larger tensor."},
}
_SESSION = "fencepost-session"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fencepost", "Fencepost: GPU kernels on a CPU, checked")
    group.addoption(
        "--fencepost", metavar="ARCH", help="Run and check every launch on a simulated GPU."
    )
    for name, attributes in _OPTIONS.items():
        group.addoption(f"--fencepost-{name}", **attributes)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Suites look for a GPU, and decide their skips, as they are imported."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "fencepost_large: under --fencepost, run this test however large it is"
    )
    _start(config, config.option)  # if a conftest.py loaded this plugin, it missed the hook above


def _start(config: pytest.Config, arguments: Namespace) -> None:
    if arguments.fencepost is None or config.pluginmanager.has_plugin(_SESSION):
        return
    from fencepost.suite.session import start_session

    given = {name: getattr(arguments, f"fencepost_{name.replace('-', '_')}") for name in _OPTIONS}
    config.pluginmanager.register(start_session(config, arguments.fencepost, given), _SESSION)
