"""Writes the repaired assembly of `fencepost fences`, and never over an input."""

from pathlib import Path

from fencepost.analysis.fences.study import patched_text
from fencepost.launch import fields
from fencepost.launch.errors import InputError
from fencepost.launch.files import check_writable, write_text
from fencepost.launch.folders import protect_inputs
from fencepost.options import Options
from fencepost.ptx.source_text import without_banners
from fencepost.render.advice import Advice

_NOT_ASSEMBLY = (".json", ".npy", ".safetensors", ".cu", ".py")


def prepare_patch(patch: Path, paths: list[Path], output: Path | None) -> None:
    with fields.about(f"--patch {patch}"):
        if patch.suffix.lower() in _NOT_ASSEMBLY:
            raise InputError("what is written is assembly, so end the name in .ptx or .s")
        if output and output.resolve() == patch.resolve():
            raise InputError("--output names the same file")
        protect_inputs(paths, patch)
        check_writable(patch)


def write_patch(report: Advice, patch: Path, options: Options) -> None:
    if len({study.assembly.text for study in report.studies}) > 1:
        names = dict.fromkeys(study.assembly.name for study in report.studies)
        raise InputError(f"--patch writes one file, so give it one of: {', '.join(names)}")
    is_complete = not report.rejected and not report.interrupted
    text = patched_text(report.studies, options.settings) if is_complete else None
    if text:
        write_text(patch, without_banners(text))
    report.patch = str(patch), bool(text)
