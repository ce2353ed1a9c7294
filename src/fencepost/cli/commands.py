"""Commands and their options. Each imports what it needs itself, so that `--help` is quick."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fencepost.launch import fields
from fencepost.launch.architectures import Architecture
from fencepost.launch.errors import InputError
from fencepost.render.safety import printable_lines

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

_STATUS = (
    "Exit status, the first that applies: 2 bad usage or unreadable input; 1 errors found; "
    "4 the program under `run` failed; 3 inconclusive; 0 no error."
)


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


Format = Annotated[str | None, _option("FORMAT", "text, json, sarif or github.", "--format")]
Output = Annotated[
    str | None, _option("FILE", "Write the report here too. The text report still shows.")
]
FailOn = Annotated[str | None, _option("LEVEL", "error (the default) or warning.")]
Strict = Annotated[
    bool | None,
    typer.Option(help="Show strict findings, as warnings.", show_default=False),
]
StrictRule = Annotated[list[str] | None, _option("RULE", "The same for one rule. Repeatable.")]
Sms = Annotated[
    str | None,
    _option("N|real", "SMs of the simulated GPU. Few by default, so that persistent kernels loop."),
]
Schedules = Annotated[
    str | None, _option("N", "Try N seeded schedules where one run cannot cover them all.")
]
MaxSteps = Annotated[
    str | None, _option("N", "Give up on a cluster after N warp instructions without progress.")
]
Jobs = Annotated[str | None, _option("N", "Use N cores, for a large grid or many files.")]
Sample = Annotated[str | None, _option("N", "Check only N clusters of the grid. Never a pass.")]
Arch = Annotated[str | None, _option("ARCH", "The GPU, such as sm_90a or B200.", "--arch")]
NvccFlags = Annotated[list[str] | None, _option("FLAGS", "For compiling a .cu file. Repeatable.")]
Kernel = Annotated[str | None, _option("NAME", "The kernel's name, or a part of it.")]
Grid = Annotated[str | None, _option("X[,Y,Z]", "In CTAs. One cluster by default.")]
Block = Annotated[str | None, _option("X[,Y,Z]", "By default .reqntid, else .maxntid.")]
Cluster = Annotated[str | None, _option("X[,Y,Z]", "By default .reqnctapercluster.")]
Smem = Annotated[str | None, _option("BYTES", "Dynamic shared memory.")]
Arg = Annotated[
    list[str] | None,
    _option("INDEX=VALUE", "An argument, counted from 0: a number, or @FILE.npy. Repeatable."),
]
Paths = Annotated[
    list[Path], typer.Argument(metavar="PATH", help="A .ptx, .s, .cu or launch file, or a folder.")
]


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("fencepost", version("fencepost"))
        raise typer.Exit


@app.callback(epilog=_STATUS)
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Run compiled GPU kernels on a CPU, and find missing fences, races and deadlocks."""


@app.command(epilog=_STATUS)
def check(
    paths: Paths,
    kernel: Kernel = None,
    grid: Grid = None,
    block: Block = None,
    cluster: Cluster = None,
    smem: Smem = None,
    arg: Arg = None,
    arch: Arch = None,
    nvcc_flags: NvccFlags = None,
    format: Format = None,
    output: Output = None,
    fail_on: FailOn = None,
    strict: Strict = None,
    strict_rule: StrictRule = None,
    sms: Sms = None,
    schedules: Schedules = None,
    max_steps: MaxSteps = None,
    jobs: Jobs = None,
    sample: Sample = None,
    scheduler: Annotated[
        str | None, _option("ADDRESS", "Check the files on this Dask cluster.")
    ] = None,
) -> None:
    """Check assembly, CUDA C++ files, launch files, or folders of them."""
    from fencepost.api import check_files
    from fencepost.cli.output import conclude, prepare_output
    from fencepost.options import load_options

    options = load_options(
        format=format,
        output=output,
        fail_on=fail_on,
        strict=strict,
        strict_rule=strict_rule or None,
        sms=sms,
        schedules=schedules,
        max_steps=max_steps,
        jobs=jobs,
        sample=sample,
        scheduler=scheduler,
        arch=arch,
        nvcc_flags=nvcc_flags or None,
    )
    prepare_output(options, paths)
    launch = {"kernel": kernel, "grid": grid, "block": block, "cluster": cluster, "smem": smem}
    report = check_files(paths, launch | {"args": _arguments(arg or [])}, options)
    conclude(report, options, sys.stdout)


@app.command(epilog=_STATUS)
def fences(
    paths: Paths,
    patch: Annotated[Path | None, _option("OUT", "Write the repaired assembly here.")] = None,
    kernel: Kernel = None,
    grid: Grid = None,
    block: Block = None,
    cluster: Cluster = None,
    smem: Smem = None,
    arg: Arg = None,
    arch: Arch = None,
    nvcc_flags: NvccFlags = None,
    format: Format = None,
    output: Output = None,
    fail_on: FailOn = None,
    strict: Strict = None,
    strict_rule: StrictRule = None,
    sms: Sms = None,
    schedules: Schedules = None,
    max_steps: MaxSteps = None,
    jobs: Jobs = None,
) -> None:
    """Say what repairs a faulty kernel, or which fences and waits a clean one needs."""
    from fencepost.api import study_files
    from fencepost.cli.output import conclude, prepare_output
    from fencepost.cli.patch import prepare_patch, write_patch
    from fencepost.options import load_options

    options = load_options(
        format=format,
        output=output,
        fail_on=fail_on,
        strict=strict,
        strict_rule=strict_rule or None,
        sms=sms,
        schedules=schedules,
        max_steps=max_steps,
        jobs=jobs,
        arch=arch,
        nvcc_flags=nvcc_flags or None,
    )
    if patch:
        prepare_patch(patch, paths, options.output)
    prepare_output(options, paths)
    launch = {"kernel": kernel, "grid": grid, "block": block, "cluster": cluster, "smem": smem}
    report = study_files(paths, launch | {"args": _arguments(arg or [])}, options)
    if patch:
        write_patch(report, patch, options)
    conclude(report, options, sys.stdout)


@app.command(epilog=_STATUS)
def profile(
    first: Annotated[Path, typer.Argument(metavar="FILE", help="Assembly or a launch file.")],
    second: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Another, to compare with.")
    ] = None,
    html: Annotated[Path | None, _option("FILE", "Write a page with a timeline here.")] = None,
    kernel: Kernel = None,
    grid: Grid = None,
    block: Block = None,
    cluster: Cluster = None,
    smem: Smem = None,
    arg: Arg = None,
    arch: Arch = None,
    nvcc_flags: NvccFlags = None,
    format: Format = None,
    output: Output = None,
    fail_on: FailOn = None,
    strict: Strict = None,
    strict_rule: StrictRule = None,
    sms: Sms = None,
    max_steps: MaxSteps = None,
    sample: Sample = None,
) -> None:
    """Count a kernel's resources, traffic, bank conflicts and stages, or compare two."""
    from fencepost.api import profile_files
    from fencepost.cli.output import conclude, prepare_output
    from fencepost.cli.page import check_page_name, write_page
    from fencepost.options import load_options

    options = load_options(
        format=format,
        output=output,
        fail_on=fail_on,
        strict=strict,
        strict_rule=strict_rule or None,
        sms=sms,
        max_steps=max_steps,
        sample=sample,
        arch=arch,
        nvcc_flags=nvcc_flags or None,
    )
    paths = [first, second] if second else [first]
    if html:
        check_page_name(html, options.output)
    prepare_output(options, paths)
    launch = {"kernel": kernel, "grid": grid, "block": block, "cluster": cluster, "smem": smem}
    report = profile_files(paths, launch | {"args": _arguments(arg or [])}, options)
    if html:
        write_page(report, html)
    conclude(report, options, sys.stdout)


def _arguments(assignments: list[str]) -> dict[str, object]:
    for assignment in assignments:
        if "=" not in assignment:
            raise InputError(f"--arg {assignment}: expected INDEX=VALUE, as in --arg 3=256")
    with fields.about("--arg"):
        return fields.without_repeats([each.partition("=")[::2] for each in assignments])


@app.command(epilog=_STATUS, context_settings={"allow_interspersed_args": False})
def run(
    program: Annotated[
        list[str],
        typer.Argument(
            metavar="PROGRAM",
            help="SCRIPT.py, -m MODULE, PROGRAM.cu or a binary, then its arguments.",
        ),
    ],
    arch: Arch = None,
    nvcc_flags: NvccFlags = None,
    module: Annotated[bool, typer.Option("-m", help="Run a module, as `python -m` does.")] = False,
    save: Annotated[str | None, _option("DIR", "Write each launch as a launch file.")] = None,
    no_execute: Annotated[
        bool | None,
        typer.Option("--no-execute", help="Only save the launches.", show_default=False),
    ] = None,
    configs: Annotated[
        str | None, _option("all|first", "Which configs of an autotuned kernel to check.")
    ] = None,
    format: Format = None,
    output: Output = None,
    fail_on: FailOn = None,
    strict: Strict = None,
    strict_rule: StrictRule = None,
    sms: Sms = None,
    schedules: Schedules = None,
    max_steps: MaxSteps = None,
    jobs: Jobs = None,
) -> None:
    """Run a Triton, Gluon or CUDA C++ program on a simulated GPU.

    Options come before the program. The report goes to standard error.
    """
    from fencepost.api import Device
    from fencepost.capture import run_program
    from fencepost.cli.output import conclude, prepare_output
    from fencepost.options import load_options

    options = load_options(
        format=format,
        output=output,
        fail_on=fail_on,
        strict=strict,
        strict_rule=strict_rule or None,
        sms=sms,
        schedules=schedules,
        max_steps=max_steps,
        jobs=jobs,
        configs=configs,
        save=save,
        no_execute=no_execute,
        arch=arch,
        nvcc_flags=nvcc_flags or None,
    )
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
def init(
    assembly: Annotated[Path, typer.Argument(metavar="KERNEL.ptx")],
    kernel: Kernel = None,
    output: Annotated[
        Path | None, _option("FILE", "By default KERNEL.launch.json, beside the assembly.")
    ] = None,
) -> None:
    """Write a launch file to fill in."""
    from fencepost.cli.template import write_template

    print(printable_lines(write_template(assembly, kernel, output)))


@app.command()
def explain(rule: Annotated[str | None, typer.Argument(metavar="RULE")] = None) -> None:
    """Explain a rule, or list them all."""
    from fencepost.findings.rules import catalogue
    from fencepost.render import explanation

    if rule is None:
        print(explanation.list_rules(), end="")
    else:
        name = fields.choice(rule.rpartition("[")[2].rstrip("]:"), catalogue())
        print(explanation.explain(catalogue()[name]), end="")
