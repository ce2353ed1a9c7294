"""Workflow commands that GitHub Actions shows as annotations."""

from collections.abc import Iterable

from fencepost.findings.model import Site
from fencepost.findings.summary import Summary
from fencepost.render.places import repository_places
from fencepost.render.safety import printable
from fencepost.render.text import finding_lines, gap_lines, joined, verdict_line

_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\n": "%0A"})
_PROPERTY_ESCAPES = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def render_github(summary: Summary) -> str:
    commands = [
        _command(
            each.level, each.rule, finding_lines(each, summary), each.sites, each.origin.assembly
        )
        for each in summary.findings
    ]
    commands += [
        _command("error", "not checked", gap_lines(gap), gap.sites, gap.origin.assembly)
        for gap in summary.gaps
    ]
    commands += [_command("error", "not checked", why.split("\n")) for why in summary.shortfalls]
    commands += [
        _command("notice", "unused suppression", [str(each)])
        for each in summary.unused_suppressions
    ]
    return "\n".join([*commands, verdict_line(summary)]) + "\n"


def _command(
    level: str, title: str, lines: Iterable[str], sites: tuple[Site, ...] = (), assembly: str = ""
) -> str:
    properties = {"title": f"Fencepost: {title}"}
    if sites:
        place = repository_places(sites, assembly)[-1]
        properties = {"file": place.file, "line": str(place.line), **properties}
    listed = (f"{k}={printable(v).translate(_PROPERTY_ESCAPES)}" for k, v in properties.items())
    return f"::{level} {','.join(listed)}::{joined(lines).translate(_MESSAGE_ESCAPES)}"
