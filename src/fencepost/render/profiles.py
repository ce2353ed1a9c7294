"""The report of `fencepost profile`: one or two profiles, then what `check` would say."""

import json
from collections.abc import Iterator
from dataclasses import asdict

from fencepost.analysis.profile.model import Loop, Profile
from fencepost.findings.policy import Policy
from fencepost.render import profile_tables as tables
from fencepost.render.json_report import Json, site_json, summary_json
from fencepost.render.report import Report
from fencepost.render.text import counted, joined, kernel_name, render_text


class Profiles(Report):
    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        self.profiles: list[Profile] = []

    def render(self, format: str = "text") -> str:
        if format == "text":
            blocks = filter(None, map(joined, self._blocks()))
            return "\n\n".join([*blocks, render_text(self, with_coverage=False)])
        if format != "json":
            return super().render(format)
        more = {"profiles": list(map(_profile_json, self.profiles))}
        return json.dumps(summary_json(self) | more, indent=2) + "\n"

    def _blocks(self) -> Iterator[list[str]]:
        if not (profiles := self.profiles):
            return
        tags = ["(1) ", "(2) "] if len(profiles) > 1 else [""]
        tagged = list(zip(tags, profiles, strict=True))
        yield [tag + _heading(profile) for tag, profile in tagged]
        yield _aligned(tables.totals(profiles))
        yield [tag + note for tag, profile in tagged for note in tables.notes(profile)]
        for tag, profile in tagged:
            yield [tag + line for line in tables.loop_lines(profile)]
        lines, left_out = tables.busiest_lines(profiles)
        more = f"  and {counted(left_out, 'more line')} (--format json lists all)"
        yield _aligned(lines) + [more] * bool(left_out)


def _heading(profile: Profile) -> str:
    result = profile.result
    return f"{kernel_name(result.kernel)} ({result.assembly}): {tables.shape(profile)}"


def _aligned(table: tables.Table) -> list[str]:
    rows = [table.headings, *table.rows] if any(table.headings) else table.rows
    first, *widths, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join(["", name.ljust(first), *map(str.rjust, figures, widths), words]).rstrip()
        for name, *figures, words in rows
    ]


def _profile_json(profile: Profile) -> Json:
    result = profile.result
    return {
        "kernel": result.kernel,
        "assembly": result.assembly,
        "target": result.target,
        "grid": result.grid,
        "block": result.block,
        "cluster": profile.cluster,
        "whole_launch": profile.is_whole,
        "fully_traced": profile.is_fully_traced,
        "resources": asdict(profile.resources),
        "total": profile.total._asdict(),
        "pipeline": profile.pipeline and asdict(profile.pipeline),
        "loops": list(map(_loop_json, profile.loops)),
        "lines": [
            asdict(place) | {"asm_lines": [site.asm_line for site in sites]} | counts._asdict()
            for place, (sites, counts) in tables.by_line(profile).items()
        ],
    }


def _loop_json(loop: Loop) -> Json:
    return vars(loop) | {"branch": site_json(loop.branch)}
