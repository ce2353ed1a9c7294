"""A simulated GPU, which checks each launch that a program makes."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from fencepost.api.checking import check_launch
from fencepost.findings.model import LaunchResult
from fencepost.launch.architectures import Architecture, find_architecture
from fencepost.launch.errors import InputError
from fencepost.launch.model import DEFAULT_SMS, Launch
from fencepost.launch.saving import LaunchFolder, follow_pointers
from fencepost.options import Options, load_options
from fencepost.render.report import Report


class Device:
    """A simulated GPU. `report` covers every launch so far, and may be replaced with a new one."""

    def __init__(self, architecture: Architecture, options: Options) -> None:
        self.architecture = architecture
        self.options = replace(options, sample=None)  # the program needs all of its results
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
    if options.get("sample"):
        raise InputError("sample: a program needs all of its results, so only files are sampled")
    gpu = Device(find_architecture(str(arch)), load_options(**options))
    with gpu.activated():
        yield gpu
