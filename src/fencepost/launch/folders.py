"""Finds what there is to check in a folder."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from fencepost.launch import fields
from fencepost.launch.errors import InputError
from fencepost.launch.files import advice_for_machine_code, read_bytes
from fencepost.launch.inputs import ASSEMBLY_SUFFIXES, is_launch_file, parse_launch_file

# The other kernels in a saved copy are those that the program did not launch.
_SAVED_COPY = re.compile(r".*-[0-9a-f]{12}")


class Input(NamedTuple):
    path: Path
    launched: tuple[str | None, ...] = ()
    """Its kernels that launch files take care of, as those name them."""


def find_inputs(path: Path) -> list[Input]:
    """In a folder: its launch files, then its assembly."""
    with fields.about(path):
        if not path.is_dir():
            return [Input(path)]
        files = sorted(_files_in(path))
        launch_files = [file for file in files if is_launch_file(file)]
        named = _kernels_by_assembly(launch_files)
        inputs = [Input(file) for file in launch_files]
        for file in (file for file in files if file.suffix.lower() in ASSEMBLY_SUFFIXES):
            launched = named.get(file.resolve(), ())
            if None not in launched and not (launched and _SAVED_COPY.fullmatch(file.stem)):
                inputs.append(Input(file, launched))
        if not inputs:
            advice = next(filter(None, map(advice_for_machine_code, files)), None)
            raise InputError(
                "the folder holds no assembly and no launch file" + f"; {advice}" * bool(advice)
            )
        return inputs


def protect_inputs(paths: Iterable[Path], target: Path) -> None:
    """Refuses to write over one of `paths`, or over the assembly that a launch file names."""
    if not target.is_file():
        return
    files = [each.path for path in paths for each in find_inputs(path) if each.path.is_file()]
    if any(map(target.samefile, [*files, *_kernels_by_assembly(filter(is_launch_file, files))])):
        raise InputError("this is an input, which is never overwritten")


def _files_in(folder: Path) -> Iterator[Path]:
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        is_new = (real := Path(parent).resolve()) not in seen
        seen.add(real)
        folders[:] = sorted(name for name in folders if is_new and not name.startswith("."))
        files = (Path(parent, name) for name in names if is_new and not name.startswith("."))
        yield from filter(Path.is_file, files)


def _kernels_by_assembly(launch_files: Iterable[Path]) -> dict[Path, tuple[str | None, ...]]:
    named: dict[Path, dict[str | None, None]] = {}
    for file in launch_files:
        with contextlib.suppress(InputError):  # reported when the file's turn comes
            assembly, description = parse_launch_file(file, read_bytes(file))
            named.setdefault(assembly.resolve(), {})[description.kernel] = None
    return {assembly: tuple(kernels) for assembly, kernels in named.items()}


def _raise(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}")
