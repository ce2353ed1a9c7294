"""Writes edits into assembly text. What is checked is the very text that a patch holds."""

from typing import NamedTuple

from fencepost.edits.model import Edit, Edits

_ORDER = {"before": 0, "instead": 1, "after": 2}


class Edited(NamedTuple):
    text: str
    origins: list[int]
    """For each line, the one that it had or was inserted beside. Both count from 1."""
    lines: dict[Edit, int]


def apply_edits(text: str, edits: Edits, comment: str) -> Edited:
    """An insertion gets a line of its own. No other edit moves a line."""
    pieces, origins, lines, done = list[str](), [0, 1], dict[Edit, int](), 0

    def copy(end: int) -> None:
        pieces.append(text[done:end])
        origins.extend(range(origins[-1] + 1, origins[-1] + 1 + pieces[-1].count("\n")))

    def write(added: str) -> None:
        pieces.append(added)
        origins.extend(origins[-1:] * added.count("\n"))

    for edit in sorted(edits, key=lambda edit: (edit.statement.start, _ORDER[edit.where])):
        start, end, opening, closing = _splice(text, edit, comment)
        copy(start)
        write(opening)
        lines[edit] = len(origins) - 1
        write(edit.text + closing)
        # A statement may span lines.
        done = end
        pieces.append("\n" * text.count("\n", start, end))
        origins.extend(range(origins[-1] + 1, origins[-1] + 1 + len(pieces[-1])))
    copy(len(text))
    return Edited("".join(pieces), origins, lines)


def _splice(text: str, edit: Edit, comment: str) -> tuple[int, int, str, str]:
    """The span that the edit replaces, and what goes on either side of its text."""
    statement = edit.statement
    if edit.where == "instead":
        return statement.body if edit.text else statement.start, statement.end, "", ""
    lead = text[text.rfind("\n", 0, statement.start) + 1 : statement.start]
    new_line = "\n" + (lead[: len(lead) - len(lead.lstrip())] or "\t")
    if edit.where == "before":
        return statement.start, statement.start, new_line if lead.strip() else "", new_line
    line_end = text.find("\n", statement.end)
    rest = text[statement.end : line_end].strip()
    if line_end >= 0 and (not rest or rest.startswith(comment)):
        return line_end, line_end, new_line, ""
    return statement.end, statement.end, new_line, new_line
