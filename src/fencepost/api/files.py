"""What `check`, `fences` and `profile` do with files."""

import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fencepost.api.checking import keep_result, run_with_progress
from fencepost.api.described import going_on, launches_in, only_launch
from fencepost.findings.model import LaunchResult
from fencepost.launch import fields
from fencepost.launch.folders import find_inputs
from fencepost.launch.model import Launch
from fencepost.options import Options
from fencepost.render.progress import announce_compilation, progress_bar
from fencepost.render.report import Report
from fencepost.render.safety import printable_lines

if TYPE_CHECKING:
    from fencepost.render.advice import Advice
    from fencepost.render.profiles import Profiles


def check_files(paths: Iterable[Path], given: Mapping[str, object], options: Options) -> Report:
    """Goes on past a bad file, which it lists in the report's `rejected`, and stops at Ctrl-C."""
    report = Report(options)
    files = [file for path in paths for file in find_inputs(path)]
    launches = ((each.launch, each) for each in launches_in(files, given, options, report))
    announce_compilation()
    if options.scheduler or (options.jobs > 1 and sum(not each.launched for each in files) > 1):
        from fencepost.engine.batches import run_launches

        results = run_launches(launches, options.settings, options.scheduler)
    else:
        results = (
            (each, partial(run_with_progress, launch, options.settings))
            for launch, each in launches
        )
    try:
        for each, result_of in results:
            with going_on(each.file, report):
                result = keep_result(result_of(), each.launch, report, each.invented)
                sys.stderr.write(printable_lines(result.printed))
    except KeyboardInterrupt:
        report.interrupted = True
    return report


def study_files(paths: Iterable[Path], given: Mapping[str, object], options: Options) -> "Advice":
    """Checks as `check_files` does, then studies each kernel's fences over all its launches."""
    from fencepost.analysis.fences.study import study_kernel
    from fencepost.analysis.fences.trials import run_and_restore
    from fencepost.render.advice import Advice

    report = Advice(options)
    files = [file for path in paths for file in find_inputs(path)]
    kernels: dict[tuple[str, str], dict[Launch, LaunchResult]] = {}
    announce_compilation()
    try:
        for file, launch, invented in launches_in(files, given, options, report):
            with going_on(file, report):
                result = keep_result(
                    run_and_restore(launch, options.settings), launch, report, invented
                )
                kernels.setdefault((launch.assembly.text, launch.kernel), {})[launch] = result
        for results in kernels.values():
            report.studies.append(study_kernel(results, options.settings, options))
    except KeyboardInterrupt:
        report.interrupted = True
    return report


def profile_files(paths: list[Path], given: Mapping[str, object], options: Options) -> "Profiles":
    """Each path must describe one launch."""
    from fencepost.analysis.profile.launches import profile_launch
    from fencepost.render.profiles import Profiles

    report = Profiles(options)
    chosen = [only_launch(path, given, options) for path in paths]
    announce_compilation()
    for file, launch, invented in chosen:
        with fields.about(file), progress_bar(launch.kernel) as progress:
            report.profiles.append(profile_launch(launch, options.settings, progress))
        keep_result(report.profiles[-1].result, launch, report, invented)
    return report
