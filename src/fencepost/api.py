"""The Python API. The command is a thin face over it, and it over `check_launch`."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fencepost import engine
from fencepost.findings.model import LaunchResult
from fencepost.launch import fields
from fencepost.launch.architectures import Architecture, find_architecture
from fencepost.launch.build import build_launch, choose_kernels, invented_arguments, no_such_kernel
from fencepost.launch.description import Description
from fencepost.launch.errors import InputError
from fencepost.launch.inputs import find_inputs, read_input
from fencepost.launch.model import DEFAULT_SMS, Assembly, Launch, Signature
from fencepost.launch.saving import LaunchFolder, follow_pointers
from fencepost.launch.settings import Settings
from fencepost.options import Options, load_options
from fencepost.render.progress import announce_compilation, progress_bar
from fencepost.render.report import Report
from fencepost.render.safety import printable_lines

if TYPE_CHECKING:
    from fencepost.analysis.profile.model import Profile
    from fencepost.render.advice import Advice
    from fencepost.render.profiles import Profiles

__all__ = [
    "Device",
    "InputError",
    "Report",
    "check",
    "check_files",
    "check_launch",
    "device",
    "profile",
]

Shape = int | Sequence[int] | str


def check_launch(
    launch: Launch, settings: Settings, report: Report, invented: Iterable[int] = ()
) -> LaunchResult:
    """Runs `launch`, updating its buffers, and adds what it finds to `report`."""
    announce_compilation()
    return keep_result(_run(launch, settings), launch, report, invented)


def _run(launch: Launch, settings: Settings) -> LaunchResult:
    with progress_bar(launch.kernel) as progress:
        return engine.run_launch(launch, settings, progress)


def keep_result(
    result: LaunchResult, launch: Launch, report: Report, invented: Iterable[int]
) -> LaunchResult:
    report.add(result, launch.assembly.text, invented)
    if result.interrupted:
        raise KeyboardInterrupt
    return result


def check(
    *paths: str | os.PathLike[str],
    kernel: str | None = None,
    grid: Shape | None = None,
    block: Shape | None = None,
    cluster: Shape | None = None,
    smem: int | None = None,
    args: Mapping[int, object] | Sequence[object] | None = None,
    **options: object,
) -> Report:
    """Checks PTX files, launch files and folders of them, as `fencepost check` does.

    NumPy arrays among `args` receive the kernel's results. Raises InputError for bad input.
    """
    launch = {"kernel": kernel, "grid": grid, "block": block, "cluster": cluster, "smem": smem}
    report = check_files(map(Path, paths), launch | {"args": args}, load_options(**options))
    if report.interrupted:
        raise KeyboardInterrupt
    if report.rejected:
        raise InputError("\n".join(report.rejected))
    return report


def check_files(paths: Iterable[Path], given: Mapping[str, object], options: Options) -> Report:
    """Goes on past a bad file, which it lists in the report's `rejected`, and stops at Ctrl-C."""
    report = Report(options)
    files = [file for path in paths for file in find_inputs(path)]
    launches = ((each.launch, each) for each in _described(files, given, options, report))
    announce_compilation()
    if options.scheduler or (options.jobs > 1 and len(files) > 1):
        results = engine.run_launches(launches, options.settings, options.scheduler)
    else:
        results = ((each, partial(_run, launch, options.settings)) for launch, each in launches)
    try:
        for each, result_of in results:
            with _going_on(each.file, report):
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
        for file, launch, invented in _described(files, given, options, report):
            with _going_on(file, report):
                result = keep_result(
                    run_and_restore(launch, options.settings), launch, report, invented
                )
                kernels.setdefault((launch.assembly.text, launch.kernel), {})[launch] = result
        for results in kernels.values():
            report.studies.append(study_kernel(results, options.settings, options))
    except KeyboardInterrupt:
        report.interrupted = True
    return report


def profile(
    path: str | os.PathLike[str],
    *,
    kernel: str | None = None,
    grid: Shape | None = None,
    block: Shape | None = None,
    cluster: Shape | None = None,
    smem: int | None = None,
    args: Mapping[int, object] | Sequence[object] | None = None,
    **options: object,
) -> "Profile":
    """Counts what one launch does, as `fencepost profile` does. Takes what `check` takes."""
    launch = {"kernel": kernel, "grid": grid, "block": block, "cluster": cluster, "smem": smem}
    return profile_files([Path(path)], launch | {"args": args}, load_options(**options)).profiles[0]


def profile_files(paths: list[Path], given: Mapping[str, object], options: Options) -> "Profiles":
    """Each path must describe one launch."""
    from fencepost.analysis.profile.launches import profile_launch
    from fencepost.render.profiles import Profiles

    report = Profiles(options)
    chosen = [_only_launch(path, given, options) for path in paths]
    announce_compilation()
    for file, launch, invented in chosen:
        with fields.about(file), progress_bar(launch.kernel) as progress:
            report.profiles.append(profile_launch(launch, options.settings, progress))
        keep_result(report.profiles[-1].result, launch, report, invented)
    return report


def _only_launch(path: Path, given: Mapping[str, object], options: Options) -> "_Described":
    files, refusals = find_inputs(path), Report(options)
    if len(files) > 1:
        raise InputError(f"{path}: a profile is of one launch, so name a file, such as {files[0]}")
    launches = list(_described(files, given, options, refusals))
    if refusals.rejected:
        raise InputError("\n".join(refusals.rejected))
    if len(launches) > 1:
        names = ", ".join(each.launch.kernel for each in launches)
        raise InputError(f"{path}: a profile is of one kernel. Choose with --kernel from: {names}")
    return launches[0]


class _Described(NamedTuple):
    file: Path
    launch: Launch
    invented: Iterable[int]


@contextmanager
def _going_on(file: Path, report: Report) -> Iterator[None]:
    try:
        with fields.about(file):
            yield
    except InputError as error:
        report.reject(error)


def _described(
    files: list[Path], given: Mapping[str, object], options: Options, report: Report
) -> Iterator[_Described]:
    wanted = Description().updated(given).kernel
    passed_over: dict[str, None] = {}
    found_any = False
    for file in files:
        chosen: list[str] = []
        with _going_on(file, report):
            assembly, described = _read(file, options)
            description = described.updated(given)
            names = choose_kernels(engine.kernel_names(assembly), described.kernel)
            if wanted and not any(wanted in name for name in names):
                passed_over |= dict.fromkeys(names)
            else:
                chosen = choose_kernels(names, wanted, only_one=bool(description.args))
        for name in chosen:
            found_any = True
            with _going_on(file, report):
                signature = engine.signature(assembly, name)
                launch = _with_sms(
                    build_launch(assembly, signature, description), signature, options
                )
                yield _Described(file, launch, invented_arguments(signature, description))
    if passed_over and not found_any and not report.rejected:
        raise no_such_kernel(wanted, passed_over)


def _read(file: Path, options: Options) -> tuple[Assembly, Description]:
    if file.suffix.lower() != ".cu":
        return read_input(file)
    from fencepost.capture.cuda.nvcc import compile_to_ptx

    file.stat()
    if not options.arch:
        raise InputError("say which GPU nvcc should compile it for, as in --arch sm_90a")
    assembly, description = read_input(compile_to_ptx(file, options.arch, options.nvcc_flags))
    return replace(assembly, name=str(file.with_suffix(".ptx"))), description


def _with_sms(launch: Launch, signature: Signature, options: Options) -> Launch:
    if options.sms == "real":
        return replace(launch, sms=find_architecture(signature.target).real_sms)
    return replace(launch, sms=int(options.sms or launch.sms))


class Device:
    """A simulated GPU. `report` covers every launch so far, and may be replaced with a new one."""

    def __init__(self, architecture: Architecture, options: Options) -> None:
        self.architecture = architecture
        self.options = options
        self.sms = (
            architecture.real_sms if options.sms == "real" else int(options.sms or DEFAULT_SMS)
        )
        self.report = Report(options)
        self._folder = LaunchFolder(options.save) if options.save else None
        self._last_written: frozenset[int] = frozenset()

    @contextmanager
    def activated(self) -> Iterator[None]:
        """Inside, Triton's launches come to this device."""
        from fencepost.capture import simulated_gpu

        every_config = self.options.configs == "all"
        self._describe_in_report()
        with simulated_gpu(self.architecture, self.sms, self.launch, every_config=every_config):
            yield

    def run_cuda(self, argv: Sequence[str]) -> int:
        """Runs a CUDA C++ source file or binary, and returns its exit status."""
        from fencepost.capture.cuda.program import run_cuda_program

        self._describe_in_report()
        flags = self.options.nvcc_flags
        return run_cuda_program(argv, self.architecture, self.sms, self.launch, flags)

    def launch(self, launch: Launch) -> None:
        self._describe_in_report()
        if launch.overlaps_previous:
            launch = replace(launch, dependent_buffers=self._last_written)
        # The program may swallow an exception, but the launch was then still not checked.
        self.report.not_executed += 1
        try:
            with self._folder.recording(launch) if self._folder else nullcontext(launch) as launch:
                if self.options.no_execute:
                    follow_pointers(launch)
                    return
                result = self._check(launch)
        except InputError as error:
            self.report.reject(error)
            raise
        self.report.not_executed -= 1
        self._last_written = result.written
        sys.stdout.write(result.printed)

    def _check(self, launch: Launch) -> LaunchResult:
        return check_launch(launch, self.options.settings, self.report)

    def _describe_in_report(self) -> None:
        self.report.gpu = self.architecture.name, self.sms
        self.report.triton_version = getattr(sys.modules.get("triton"), "__version__", "")


@contextmanager
def device(arch: str, **options: object) -> Iterator[Device]:
    """Inside, Triton and Gluon kernels run on the CPU and are checked."""
    gpu = Device(find_architecture(str(arch)), load_options(**options))
    with gpu.activated():
        yield gpu
