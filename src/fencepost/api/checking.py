"""Runs one launch, and adds its result to a report."""

from collections.abc import Iterable

from fencepost import engine
from fencepost.findings.model import LaunchResult
from fencepost.launch.model import Launch
from fencepost.launch.settings import Settings
from fencepost.render.progress import announce_compilation, progress_bar
from fencepost.render.report import Report


def check_launch(
    launch: Launch, settings: Settings, report: Report, invented: Iterable[int] = ()
) -> LaunchResult:
    """Runs `launch`, updating its buffers, and adds what it finds to `report`."""
    announce_compilation()
    return keep_result(run_with_progress(launch, settings), launch, report, invented)


def run_with_progress(launch: Launch, settings: Settings) -> LaunchResult:
    with progress_bar(launch.kernel) as progress:
        return engine.run_launch(launch, settings, progress)


def keep_result(
    result: LaunchResult, launch: Launch, report: Report, invented: Iterable[int]
) -> LaunchResult:
    report.add(result, launch.assembly.text, invented)
    if result.interrupted:
        raise KeyboardInterrupt
    return result
