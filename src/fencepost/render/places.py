"""How a report names source lines."""

import os
from collections.abc import Sequence
from pathlib import Path

from fencepost.findings.focus import LIBRARY_ROOT, focus
from fencepost.findings.model import Site, SourceLine
from fencepost.render.safety import locate


def own_line(source: Sequence[SourceLine], in_assembly: SourceLine) -> SourceLine:
    """The innermost line that is not in a library, else the innermost of all."""
    own = (frame for frame in source if not LIBRARY_ROOT.match(frame.file))
    return (*own, *source, in_assembly)[0]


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
        name = LIBRARY_ROOT.sub("", name, count=1)
    return f"{name}:{place.line}"


def _relative(file: str) -> str:
    return file.removeprefix(f"{Path.cwd()}/")
