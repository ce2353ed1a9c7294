"""The commands. Each imports what it needs itself, so that `--help` is quick."""

import atexit
import contextlib
import gc
import sys
from pathlib import Path
from typing import Any, Literal

import click

from fencepost.cli import parameters
from fencepost.cli.parameters import launch_of, option, options_of
from fencepost.launch import fields
from fencepost.launch.architectures import Architecture
from fencepost.launch.errors import InputError
from fencepost.render.safety import printable_lines

_STATUS = (
    "Exit status, the first that applies: 2 bad usage or unreadable input; 1 errors found; "
    "4 the program under `run` failed; 3 inconclusive; 0 no error."
)


@click.group(
    epilog=_STATUS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="fencepost", message="%(package)s %(version)s")
@click.pass_context
def app(context: click.Context) -> None:
    """Run compiled GPU kernels on a CPU, and find missing fences, races and deadlocks."""
    # Collecting during imports and at exit is a fifth of a short check. A program may rely on it.
    if context.invoked_subcommand != "run":
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)


@app.command(epilog=_STATUS)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=Path)
@parameters.launch
@parameters.common
@parameters.effort
@parameters.sample
@option("--scheduler", "ADDRESS", "Check the files on this Dask cluster.")
def check(paths: tuple[Path, ...], **given: Any) -> None:
    """Check assembly, launch files, folders of those, or CUDA C++ files."""
    from fencepost.api.files import check_files
    from fencepost.cli.output import conclude, prepare_output

    options = options_of(given)
    prepare_output(options, [*paths])
    conclude(check_files(paths, launch_of(given), options), options, sys.stdout)


@app.command(epilog=_STATUS)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=Path)
@option("--patch", "OUT", "Write the repaired assembly here.", type=Path)
@parameters.launch
@parameters.common
@parameters.effort
def fences(paths: tuple[Path, ...], patch: Path | None, **given: Any) -> None:
    """Say what repairs a faulty kernel, or which fences and waits a clean one needs."""
    from fencepost.api.files import study_files
    from fencepost.cli.output import conclude, prepare_output
    from fencepost.cli.patch import prepare_patch, write_patch

    options = options_of(given)
    if patch:
        prepare_patch(patch, [*paths], options.output)
    prepare_output(options, [*paths])
    report = study_files(paths, launch_of(given), options)
    if patch:
        write_patch(report, patch, options)
    conclude(report, options, sys.stdout)


@app.command(epilog=_STATUS)
@click.argument("first", metavar="FILE", type=Path)
@click.argument("second", metavar="[FILE]", required=False, type=Path)
@option("--html", "FILE", "Write a page with a timeline here.", type=Path)
@parameters.launch
@parameters.common
@parameters.sample
def profile(first: Path, second: Path | None, html: Path | None, **given: Any) -> None:
    """Count a kernel's resources, traffic, bank conflicts and stages, or compare two."""
    from fencepost.api.files import profile_files
    from fencepost.cli.output import conclude, prepare_output
    from fencepost.cli.page import check_page_name, write_page

    options, paths = options_of(given), [first, second] if second else [first]
    if html:
        check_page_name(html, options.output)
    prepare_output(options, paths)
    report = profile_files(paths, launch_of(given), options)
    if html:
        write_page(report, html)
    conclude(report, options, sys.stdout)


@app.command(epilog=_STATUS, context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="PROGRAM [ARGS]...", nargs=-1, required=True)
@click.option("-m", "module", is_flag=True, help="Run a module, as `python -m` does.")
@option("--save", "DIR", "Write each launch as a launch file.")
@click.option("--no-execute", is_flag=True, default=None, help="Only save the launches.")
@option("--configs", "all|first", "Which configs of an autotuned kernel to check.")
@parameters.common
@parameters.effort
def run(words: tuple[str, ...], module: bool, **given: Any) -> None:
    """Run a Triton, Gluon, FlyDSL or CUDA C++ program on a simulated GPU.

    PROGRAM is a script, a module, a .cu file or a binary. Options come before it. The report goes
    to standard error.
    """
    from fencepost.api import Device
    from fencepost.capture import run_program
    from fencepost.cli.output import conclude, prepare_output

    options, program = options_of(given), [*words]
    kind = "Python" if module else _kind_of_program(Path(program[0]))
    gpu = Device(options.arch or _implied_architecture(Path(program[0]), kind), options)
    prepare_output(options, [] if module else [Path(program[0])])
    stderr = sys.stderr  # the program may replace it
    try:
        if kind == "Python":
            # The report's paths start from this folder, wherever the program goes.
            with contextlib.chdir(Path.cwd()), gpu.activated():
                gpu.report.program_status = run_program(program, as_module=module)
        else:
            gpu.report.program_status = gpu.run_cuda(program)
    except InputError as error:
        gpu.report.reject(error)
    except KeyboardInterrupt:
        gpu.report.interrupted = True
    conclude(gpu.report, options, stderr)


def _kind_of_program(path: Path) -> Literal["Python", "CUDA C++", "binary"]:
    from fencepost.launch.inputs import ASSEMBLY_SUFFIXES

    with fields.about(path), path.open("rb") as file:
        if path.suffix.lower() in (*ASSEMBLY_SUFFIXES, ".json"):
            raise InputError("`run` takes a program. Use `fencepost check` for this file")
        if file.peek().startswith(b"\x7fELF"):
            return "binary"
        return "CUDA C++" if path.suffix.lower() == ".cu" else "Python"


def _implied_architecture(path: Path, kind: str) -> Architecture:
    if kind != "binary":
        raise InputError("say which GPU to simulate, as in --arch sm_90a")
    from fencepost.capture.cuda.modules import architecture_of

    with fields.about(path):
        return architecture_of(path)


@app.command()
@click.argument("assembly", metavar="KERNEL.ptx", type=Path)
@parameters.kernel
@option("--output", "FILE", "By default KERNEL.launch.json, beside the assembly.", type=Path)
def init(assembly: Path, kernel: str | None, output: Path | None) -> None:
    """Write a launch file to fill in."""
    from fencepost.cli.template import write_template

    print(printable_lines(write_template(assembly, kernel, output)))


@app.command()
@click.argument("rule", required=False)
def explain(rule: str | None) -> None:
    """Explain a rule, or list them all."""
    from fencepost.findings.rules import catalogue
    from fencepost.render import explanation

    if rule is None:
        print(explanation.list_rules(), end="")
    else:
        name = fields.choice(rule.rpartition("[")[2].rstrip("]:"), catalogue())
        print(explanation.explain(catalogue()[name]), end="")
