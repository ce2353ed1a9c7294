"""Turns files, and the options given with them, into launches."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fencepost import engine
from fencepost.launch import fields
from fencepost.launch.architectures import find_architecture
from fencepost.launch.build import (
    build_launch,
    choices,
    choose_kernels,
    invented_arguments,
    kernels_called,
    no_such_kernel,
)
from fencepost.launch.description import Description
from fencepost.launch.errors import InputError
from fencepost.launch.folders import Input, find_inputs
from fencepost.launch.inputs import read_input
from fencepost.launch.model import Assembly, Launch, Signature
from fencepost.options import Options
from fencepost.render.report import Report


class Described(NamedTuple):
    file: Path
    launch: Launch
    invented: Iterable[int]


@contextmanager
def going_on(file: Path, report: Report) -> Iterator[None]:
    try:
        with fields.about(file):
            yield
    except InputError as error:
        report.reject(error)


def launches_in(
    files: list[Input], given: Mapping[str, object], options: Options, report: Report
) -> Iterator[Described]:
    wanted = Description().updated(given).kernel
    passed_over: dict[str, None] = {}
    found_any = False
    for file, launched in files:
        chosen: list[str] = []
        with going_on(file, report):
            assembly, described = _read(file, options)
            description = described.updated(given)
            names = choose_kernels(engine.kernel_names(assembly), described.kernel)
            done = {name for each in launched for name in kernels_called(each, names)}
            if left := [name for name in kernels_called(wanted, names) if name not in done]:
                chosen = choose_kernels(left, None, only_one=bool(description.args))
            else:
                passed_over |= dict.fromkeys(names)
        for name in chosen:
            found_any = True
            with going_on(file, report):
                signature = engine.signature(assembly, name)
                launch = _with_sms(
                    build_launch(assembly, signature, description), signature, options
                )
                yield Described(file, launch, invented_arguments(signature, description))
    if passed_over and not found_any and not report.rejected:
        raise no_such_kernel(wanted, passed_over)


def only_launch(path: Path, given: Mapping[str, object], options: Options) -> "Described":
    files, refusals = [each for each in find_inputs(path) if not each.launched], Report(options)
    if len(files) > 1:
        first = files[0].path
        raise InputError(f"{path}: a profile is of one launch, so name a file, such as {first}")
    launches = list(launches_in(files, given, options, refusals))
    if refusals.rejected:
        raise InputError("\n".join(refusals.rejected))
    if len(launches) > 1:
        names = choices(each.launch.kernel for each in launches)
        raise InputError(f"{path}: a profile is of one kernel. Choose with --kernel from: {names}")
    return launches[0]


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
