"""One self-contained HTML page with the timeline and the figures of each profile."""

import functools
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

import jinja2

from fencepost.analysis.profile.history import ASYNC_STEPS
from fencepost.analysis.profile.model import Lane, Point, Profile, Span, Timeline
from fencepost.findings.model import Finding, Site
from fencepost.findings.summary import Summary
from fencepost.render import profile_tables as tables
from fencepost.render.places import label
from fencepost.render.profiles import Profiles
from fencepost.render.safety import printable, source_text
from fencepost.render.text import clipped, kernel_name, verdict_line

# In pixels.
AXIS_HEIGHT, LANE_PADDING, ROW_GAP, NARROWEST_STEP = 24, 9, 2, 2
BAR_HEIGHTS = {"warps": 24, "engine": 9, "slot": 16}
LEAST_HEIGHTS = {"warps": 42, "engine": 42, "slot": 22}
MARK_WIDTH = 22
MAX_ROWS = 8
MAX_TICKS = 40


class Bar(NamedTuple):
    span: Span
    top: int


@dataclass(frozen=True)
class Band:
    """A lane, and where it lies on the page."""

    lane: Lane
    top: int
    height: int
    bars: list[Bar]

    @property
    def middle(self) -> int:
        return self.top + self.height // 2

    @functools.cached_property
    def _tops(self) -> dict[int, int]:
        return {bar.span.end: bar.top for bar in self.bars}

    def edge(self, time: int, toward: "Band") -> int:
        """Where an arrow meets the lane. An engine's lie below all warps, and have several rows."""
        if self.lane.kind == "engine":
            return self._tops.get(time, self.top)
        return self.middle + BAR_HEIGHTS["warps"] // 2 * (1 if toward.top > self.top else -1)


class Mark(NamedTuple):
    site: Site
    point: Point | None
    shift: int
    """To the right, past other marks at the same point."""


def _rows(lane: Lane) -> list[int]:
    """For each span, the first row that is free. Only an engine has several."""
    if lane.kind != "engine":
        return [0] * len(lane.spans)
    free_from, rows = [0] * MAX_ROWS, []
    for span in lane.spans:
        rows.append(min(range(MAX_ROWS), key=lambda row: max(free_from[row], span.start)))
        free_from[rows[-1]] = span.end
    return rows


def _bands(timeline: Timeline) -> Iterator[Band]:
    top = AXIS_HEIGHT
    for lane in timeline.lanes:
        rows, pitch = _rows(lane), BAR_HEIGHTS[lane.kind] + ROW_GAP
        used = (max(rows, default=0) + 1) * pitch - ROW_GAP
        height = max(LEAST_HEIGHTS[lane.kind], used + 2 * LANE_PADDING * (lane.kind == "engine"))
        first = top + (height - used) // 2
        bars = [Bar(span, first + row * pitch) for span, row in zip(lane.spans, rows, strict=True)]
        yield Band(lane, top, height, bars)
        top += height


def _ticks(steps: int) -> range:
    spacings = (digit * 10**power for power in range(1, 10) for digit in (1, 2, 5))
    least = min(steps // 10, max(100, steps // MAX_TICKS))
    return range(0, steps, next(spacing for spacing in spacings if spacing >= least))


def _findings(profile: Profile, report: Profiles) -> Iterator[tuple[Finding, list[Mark]]]:
    """Those of this launch alone that the options let through."""

    def identity(finding: Finding) -> Hashable:
        return finding.rule, *(site.asm_line for site in finding.sites)

    own = Summary(report.policy)
    own.add(profile.result, "")
    points = {identity(finding): each for finding, each in profile.timeline.marks.items()}
    taken = Counter[Point | None]()
    for finding in own.findings:
        marks = []
        for site, point in zip(finding.sites, points[identity(finding)], strict=True):
            marks.append(Mark(site, point, taken[point] * MARK_WIDTH))
            taken[point] += 1
        yield finding, marks


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    template = files(__package__).joinpath("timeline_page.html").read_text(encoding="utf-8")
    return environment.from_string(template)


def render_page(report: Profiles) -> str:
    def quote(site: Site, profile: Profile) -> str:
        return clipped(source_text(tables.place_of(site, profile), profile.result.assembly).strip())

    return _template().render(
        report=report,
        verdict=verdict_line(report),
        tables=tables,
        bands_of=lambda timeline: list(_bands(timeline)),
        ticks=_ticks,
        findings_of=lambda profile: list(_findings(profile, report)),
        where=lambda site, profile: label(tables.place_of(site, profile)),
        quote=quote,
        name_of=lambda profile: kernel_name(profile.result.kernel),
        axis_height=AXIS_HEIGHT,
        bar_heights=BAR_HEIGHTS,
        narrowest_step=NARROWEST_STEP,
        async_steps=ASYNC_STEPS,
    )
