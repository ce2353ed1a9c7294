"""Finds the loosest count that a wait can have."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

from fencepost.analysis.fences.trials import Trial, Trials
from fencepost.edits.model import Edit, Editor, Edits


def with_edits(edits: Edits, more: Edits) -> Edits:
    """A statement is replaced only once, so the later replacement wins."""
    replaced = {edit.statement for edit in more if edit.where == "instead"}
    kept = (edit for edit in edits if edit.where != "instead" or edit.statement not in replaced)
    return tuple(dict.fromkeys((*kept, *more)))


def loosen(
    editor: Editor, trials: Trials, edits: Edits, wait: Edit, holds: Callable[[Trial], bool]
) -> Edit:
    """`wait` is among `edits`. A replacement of a repair never gets looser than the original."""
    is_tightened = wait.where == "instead" and wait.text != wait.statement.text
    originals = editor.dials(wait.statement.text) if is_tightened else []
    limits = {dial.counter: dial.value for dial in originals}
    best = wait
    for number in range(len(editor.dials(wait.text))):
        dial = editor.dials(best.text)[number]
        values = range(dial.value + 1, limits.get(dial.counter, dial.most) + 1)
        looser = [replace(wait, text=dial.turned_to(value)) for value in values]

        def fails(edit: Edit) -> bool:
            return not holds(trials.run(tuple(edit if each == wait else each for each in edits)))

        # Most waits are already as loose as they can be, which one trial shows.
        if looser and not fails(looser[0]):
            best = looser[bisect_left(looser, True, lo=1, key=fails) - 1]
    return best
