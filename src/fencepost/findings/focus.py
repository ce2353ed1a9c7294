"""Chooses which line stands for an instruction that was inlined through several calls."""

import linecache
import os
import re
from collections.abc import Sequence

from fencepost.findings.model import Site, SourceLine

LIBRARY_ROOT = re.compile(r".*/(?:site-packages|dist-packages|include)/")


def focus(sites: Sequence[Site]) -> list[SourceLine | None]:
    """For each site, the line to show first: the outermost that tells the sites apart.

    If the sites share a call into a library, that is the last library file they have in common.
    """
    stacks = [_calls(site.source[::-1]) for site in sites]
    depth = 0
    if len(set(stacks)) > 1:
        for level, frames in enumerate(zip(*stacks, strict=False)):
            still_together = level == 0 or len({stack[level - 1] for stack in stacks}) == 1
            one_library_file = len({frame.file for frame in frames}) == 1 and all(
                LIBRARY_ROOT.match(frame.file) for frame in frames
            )
            if not (still_together or (depth and one_library_file)):
                break
            depth = level
    elif stacks and stacks[0] and LIBRARY_ROOT.match(stacks[0][0].file):
        depth = max(len(stacks[0]) - 2, 0)  # the last frame is usually a wrapper of one instruction
    return [stack[depth] if stack else None for stack in stacks]


def _calls(stack: tuple[SourceLine, ...]) -> tuple[SourceLine, ...]:
    """Triton has a worker partition called from a `def` line, which says nothing about it."""
    return (*(frame for frame in stack[:-1] if not _is_definition(frame)), *stack[-1:])


def _is_definition(frame: SourceLine) -> bool:
    is_python = frame.file.endswith(".py") and os.path.isfile(frame.file)  # noqa: PTH113
    return is_python and linecache.getline(frame.file, frame.line).lstrip().startswith("def ")
