"""The Python API. The command and the pytest plugin are thin faces over this package."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fencepost.api.files import check_files, profile_files
from fencepost.api.gpu import Device, device
from fencepost.launch.errors import InputError
from fencepost.options import load_options
from fencepost.render.report import Report

if TYPE_CHECKING:
    from fencepost.analysis.profile.model import Profile

__all__ = ["Device", "InputError", "Report", "check", "device", "profile"]

Shape = int | Sequence[int] | str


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
