"""Finds the halves of a split barrier, which can only be taken out together."""

from collections.abc import Collection, Iterator

from fencepost.edits.model import Edit, Editor, Edits
from fencepost.machine.control_flow import reachable


def split_barriers(
    editor: Editor, signals: Collection[int], waits: Collection[int]
) -> Iterator[Edits]:
    """The removal of each signal with the waits that can come next, and their other signals."""
    halves = {*signals, *waits}
    partners: list[list[int]] = [[] for _ in editor.statements]
    for signal in signals:
        following = reachable(editor.successors, editor.successors[signal], halves)
        for wait in following.intersection(waits):
            partners[signal].append(wait)
            partners[wait].append(signal)
    while halves:
        barrier = reachable(partners, [min(halves)])
        halves -= barrier
        yield tuple(Edit(editor.statements[n], "instead", "") for n in sorted(barrier))
