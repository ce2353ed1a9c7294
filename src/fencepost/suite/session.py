"""Gives each test the verdict on its own launches, and the run the verdict on them all."""

import os
import pickle
from collections.abc import Generator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pytest

from fencepost.capture.extras import naming_extras
from fencepost.cli.output import prepare_output, write_output
from fencepost.launch.architectures import find_architecture
from fencepost.launch.errors import InputError
from fencepost.options import load_options
from fencepost.render.report import Report
from fencepost.render.text import render_text

if TYPE_CHECKING:
    from fencepost.suite.budget import BudgetedDevice

Reporting = Generator[None, pytest.TestReport, pytest.TestReport]


def start_session(config: pytest.Config, arch: str, given: Mapping[str, object]) -> "Session":
    """The device stays in place until pytest ends."""
    stack = ExitStack()
    config.add_cleanup(stack.close)
    try:
        architecture, options = find_architecture(arch), load_options(**given)
        prepare_output(options)
        if options.save and (worker := os.environ.get("PYTEST_XDIST_WORKER")):
            options = replace(options, save=options.save / worker)
        with naming_extras(architecture.is_amd):
            from fencepost.suite.budget import BudgetedDevice, TensorLimit
        device = BudgetedDevice(architecture, options)
        stack.enter_context(device.activated())
        stack.enter_context(TensorLimit(device))
    except InputError as error:
        raise pytest.UsageError(f"fencepost: {error}") from None
    return Session(device)


class Session:
    def __init__(self, device: "BudgetedDevice") -> None:
        self._device = device
        self._whole = Report(device.options)
        self._has_run_tests = False
        self._shown = "text"

    def _take_report(self) -> Report:
        """Of the launches since the last call."""
        report, self._device.report = self._device.report, Report(self._device.options)
        self._whole.merge(report)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._take_report()  # what was launched at import belongs to no test
        self._device.is_limited = item.get_closest_marker("fencepost_large") is None
        try:
            return (yield)
        finally:
            self._device.is_limited = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Reporting:
        from fencepost.suite.budget import TooLarge

        outcome = yield
        report = self._take_report()
        excess, self._device.excess = self._device.excess, ""
        if call.excinfo and isinstance(call.excinfo.value, TooLarge):
            excess = str(call.excinfo.value)  # a shared fixture raises it again for each test
        if report.verdict != "clean" and (report.launches or report.not_executed):
            also = f"\nThe test itself failed too:\n\n{outcome.longreprtext}" * outcome.failed
            outcome.outcome, outcome.longrepr = "failed", _failure(report) + also
        elif excess:
            self._whole.too_large += 1
            path, line, _ = item.reportinfo()
            outcome.outcome, outcome.longrepr = "skipped", (str(path), (line or 0) + 1, excess)
        else:
            return outcome
        vars(outcome).pop("wasxfail", None)
        return outcome

    def pytest_runtest_logreport(self) -> None:
        self._has_run_tests = True

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """pytest-xdist's controller hears from a process that it started."""
        if sent := getattr(node, "workeroutput", {}).pop("fencepost", None):
            self._whole.merge(pickle.loads(sent))
        else:
            self._whole.reject("a worker of pytest-xdist ended before it reported its launches")

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._take_report()
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["fencepost"] = pickle.dumps(self._whole)
        elif self._has_run_tests:
            self._shown = write_output(self._whole, self._device.options)
            if self._whole.verdict != "clean" and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if not self._has_run_tests:
            return
        terminalreporter.section("fencepost", red=self._whole.verdict != "clean")
        if self._shown == "text":
            terminalreporter.write(
                render_text(self._whole, with_coverage=config.option.verbose > 1)
            )
        else:
            terminalreporter.write(self._whole.render(self._shown))
        if skipped := len(terminalreporter.stats.get("skipped", ())) - self._whole.too_large:
            terminalreporter.line(f"skipped by the suite itself: {skipped:,} (-rs says why)")


def _failure(report: Report) -> str:
    """A suppression that one test does not use is no news."""
    report.policy = replace(report.policy, suppress=())
    return render_text(report, with_coverage=False)
