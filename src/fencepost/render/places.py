"""Chooses which line stands for an instruction that was inlined through several calls."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from fencepost.findings.model import Site, SourceLine
from fencepost.render.safety import locate

_LIBRARY_ROOT = re.compile(r".*/(?:site-packages|dist-packages|include)/")


def focus(sites: Sequence[Site]) -> list[SourceLine | None]:
    """For each site, the line to show first: the outermost that tells the sites apart.

    If the sites share a call into a library, that is the last library file they have in common.
    """
    stacks = [site.source[::-1] for site in sites]
    depth = 0
    if len(set(stacks)) > 1:
        for level, frames in enumerate(zip(*stacks, strict=False)):
            still_together = level == 0 or len({stack[level - 1] for stack in stacks}) == 1
            one_library_file = len({frame.file for frame in frames}) == 1 and all(
                _LIBRARY_ROOT.match(frame.file) for frame in frames
            )
            if not (still_together or (depth and one_library_file)):
                break
            depth = level
    return [stack[depth] if stack else None for stack in stacks]


def repository_places(sites: Sequence[Site], assembly: str) -> list[SourceLine]:
    """For each site, a line that CI can annotate: one under the current folder if possible."""

    def choose(site: Site, preferred: SourceLine | None) -> SourceLine:
        frames = [preferred, *site.source[::-1]] if preferred else []
        candidates = [*frames, SourceLine(assembly, site.asm_line)]
        for place in candidates:
            path = locate(place.file, assembly)
            name = path and _relative(os.path.realpath(path))
            if name and not Path(name).is_absolute() and "-packages/" not in name:
                return SourceLine(name, place.line)
        return candidates[0]

    return list(map(choose, sites, focus(sites)))


def label(place: SourceLine) -> str:
    """Such as `gemm.py:41`. An installed library's file is named from the library's root."""
    name = _relative(place.file)
    if Path(name).is_absolute() or "-packages/" in name:
        name = _LIBRARY_ROOT.sub("", name, count=1)
    return f"{name}:{place.line}"


def _relative(file: str) -> str:
    return file.removeprefix(f"{Path.cwd()}/")
