"""Writes the repaired assembly of `fencepost fences`, and never over an input."""

import contextlib
from pathlib import Path

from fencepost.analysis.fences.study import patched_text
from fencepost.launch import fields
from fencepost.launch.errors import InputError
from fencepost.launch.files import write_text
from fencepost.launch.inputs import find_inputs, read_input
from fencepost.options import Options
from fencepost.render.advice import Advice

_NOT_ASSEMBLY = (".json", ".npy", ".safetensors", ".cu", ".py")


def protect_inputs(paths: list[Path], patch: Path | None, output: Path | None) -> None:
    """Finds a bad destination before a long search, not after it."""
    if patch:
        with fields.about(f"--patch {patch}"):
            if patch.is_dir():
                raise InputError("this is a folder, and a file is needed")
            if patch.suffix.lower() in _NOT_ASSEMBLY:
                raise InputError("what is written is assembly, so end the name in .ptx or .s")
            if output and output.resolve() == patch.resolve():
                raise InputError("--output names the same file")
    for option, target in (("--patch", patch), ("--output", output)):
        with fields.about(f"{option} {target}"):
            if target and target.is_file() and any(map(target.samefile, _inputs(paths))):
                raise InputError("this is an input, which is never overwritten")


def _inputs(paths: list[Path]) -> list[Path]:
    """With the assembly that launch files name."""
    files = [file for path in paths for file in find_inputs(path) if file.is_file()]
    for file in list(files):
        with contextlib.suppress(InputError):  # reported when the file's turn comes
            files.append(Path(read_input(file)[0].name))
    return files


def write_patch(report: Advice, patch: Path, options: Options) -> None:
    if len({study.assembly.text for study in report.studies}) > 1:
        names = dict.fromkeys(study.assembly.name for study in report.studies)
        raise InputError(f"--patch writes one file, so give it one of: {', '.join(names)}")
    is_complete = not report.rejected and not report.interrupted
    text = patched_text(report.studies, options.settings) if is_complete else None
    if text:
        write_text(patch, text)
    report.patch = str(patch), bool(text)
