"""The figures of one profile, or of two side by side, as rows of words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fencepost.analysis.profile.model import Counts, Profile, add_up
from fencepost.analysis.profile.timeline import numbered, spelled_out
from fencepost.findings.model import Site, SourceLine
from fencepost.render.places import label, own_line
from fencepost.render.safety import source_text
from fencepost.render.text import clipped, counted

MAX_LOOPS = 8
MAX_LINES = 20
MAX_LINE_QUOTE = 60


class Line(NamedTuple):
    sites: list[Site]
    counts: Counts


class Table(NamedTuple):
    """The first and the last column hold words, the others figures."""

    headings: list[str]
    rows: list[list[str]]


def place_of(site: Site, profile: Profile) -> SourceLine:
    return own_line(site.source, SourceLine(profile.result.assembly, site.asm_line))


def by_line(profile: Profile) -> dict[SourceLine, Line]:
    groups: defaultdict[SourceLine, dict[Site, Counts]] = defaultdict(dict)
    for site, counts in profile.by_instruction:
        group = groups[place_of(site, profile)]
        group[site] = add_up([counts, group.get(site, Counts())])
    ordered = sorted(groups.items(), key=lambda pair: (pair[0].file, pair[0].line))
    return {place: Line(list(group), add_up(group.values())) for place, group in ordered}


def shape(profile: Profile) -> str:
    sizes = {"grid": profile.result.grid, "block": profile.result.block}
    if max(profile.cluster) > 1:
        sizes["cluster"] = profile.cluster
    words = (f"{name} {'x'.join(map(str, size))}" for name, size in sizes.items())
    return ", ".join([profile.result.target, *words])


def loop_lines(profile: Profile) -> Iterator[str]:
    for loop in profile.loops[:MAX_LOOPS]:
        indent, place = "  " * loop.depth, label(place_of(loop.branch, profile))
        alike = f", {loop.steady_trips:,} of them alike" if loop.steady_trips < loop.trips else ""
        who = numbered(profile.terms.warp, loop.warps)
        yield f"{indent}loop at {place}, {who}: {counted(loop.trips, 'trip')}{alike}"
        yield f"{indent}  {loop.instructions.total():,} in a trip: {spelled_out(loop.instructions)}"
        if (before := loop.before_first_mma) is not None:
            classes = f": {spelled_out(before)}" if before else ""
            yield f"{indent}  {before.total():,} before its first MMA{classes}"
    if (left_out := len(profile.loops) - MAX_LOOPS) > 0:
        yield f"and {counted(left_out, 'more loop')} (--format json lists all)"


def notes(profile: Profile) -> Iterator[str]:
    resources, terms = profile.resources, profile.terms
    if resources.registers is None:
        yield f"Registers, spills and occupancy are unknown: {resources.origin}."
    else:
        limits = " and ".join(resources.limited_by)
        occupancy = f" Occupancy is limited by {limits}." if limits else ""
        yield f"Registers and spills are from {resources.origin}.{occupancy}"
    if not profile.is_whole:
        yield "The counts are not of the whole launch, only of the part that ran."
    if not profile.is_fully_traced:
        yield f"Loops and stages are from the start of the first {terms.cta}: the rest is too long."


def _figures(profile: Profile, compared: Sequence[Profile]) -> dict[str, int | None]:
    """None where a figure is unknown, or is of something that no compared kernel does."""
    resources, total, terms = profile.resources, profile.total, compared[0].terms
    loop, pipeline = profile.main_loop, profile.pipeline
    before = loop.before_first_mma if loop else None
    done = add_up(each.total for each in compared)

    def given(activity: int, figures: dict[str, int]) -> dict[str, int | None]:
        return {name: figure if activity else None for name, figure in figures.items()}

    return {
        "registers per thread": resources.registers,
        "scalar registers": resources.scalar_registers,
        f"spilled {resources.spill_unit}": resources.spills,
        f"bytes of {terms.shared}": resources.shared_bytes,
        f"{terms.cta}s per {terms.sm}": resources.ctas_per_sm,
        f"{terms.warp} instructions": total.instructions,
        **given(done.copied_in, {f"bytes from L2 to {terms.shared}": total.copied_in}),
        **given(done.copied_out, {f"bytes from {terms.shared} to L2": total.copied_out}),
        **given(done.multicast_saved, {"bytes saved by multicast": total.multicast_saved}),
        **given(done.loaded, {"bytes loaded from global memory": total.loaded}),
        **given(done.stored, {"bytes stored to global memory": total.stored}),
        **given(
            done.shared_requests,
            {
                f"{terms.shared} requests": total.shared_requests,
                "  bank conflicts": total.bank_conflicts,
            },
        ),
        **given(
            done.global_requests,
            {
                "global memory requests": total.global_requests,
                "  uncoalesced": total.uncoalesced,
                f"  {terms.sector}s": total.sectors,
                f"  {terms.sector}s in excess": total.excess_sectors,
            },
        ),
        "instructions per MMA loop trip": loop.instructions.total() if loop else None,
        "  before its first MMA": None if before is None else before.total(),
        "stages in flight": pipeline.in_flight if pipeline else None,
        "  slots that hold stages": pipeline.slots if pipeline else None,
    }


def _number(value: int | None) -> str:
    return "-" if value is None else f"{value:,}"


def _ratio(values: Sequence[int | None]) -> str:
    match values:
        case [int(first), int(second)] if first and round(second / first, 2) != 1:
            return f"x{second / first:.2f}"
    return ""


def totals(profiles: Sequence[Profile]) -> Table:
    columns = [_figures(profile, profiles) for profile in profiles]
    names = dict.fromkeys(name for row in zip(*columns, strict=True) for name in row)
    figures = {name: [column.get(name) for column in columns] for name in names}
    rows = [
        [name, *map(_number, values), _ratio(values)]
        for name, values in figures.items()
        if set(values) != {None}
    ]
    return Table(["", *(["(1)", "(2)"] if len(profiles) > 1 else [""]), ""], rows)


_COLUMNS = {
    "instructions": "instructions",
    "copied_in": "copied in",
    "multicast_saved": "saved",
    "copied_out": "copied out",
    "loaded": "loaded",
    "stored": "stored",
    "bank_conflicts": "conflicts",
    "uncoalesced": "uncoalesced",
}


def _weight(lines: list[Line | None]) -> tuple[bool, bool, int]:
    counts = add_up(line.counts for line in lines if line)
    moves = counts.copied_in + counts.multicast_saved + counts.copied_out + counts.global_requests
    return counts.bank_conflicts + counts.uncoalesced > 0, moves > 0, counts.instructions


def _short_labels(places: list[SourceLine]) -> dict[SourceLine, str]:
    """Without the folder, unless two files have one name."""
    names = {place.file: place.file.rpartition("/")[2] for place in places}
    are_distinct = len(set(names.values())) == len(names)
    return {p: f"{names[p.file]}:{p.line}" if are_distinct else label(p) for p in places}


def busiest_lines(profiles: Sequence[Profile]) -> tuple[Table, int]:
    """Those that waste or move memory come first in the choice. Also says how many are left out."""
    tables = list(map(by_line, profiles))
    owners = {place: p for p, table in zip(profiles, tables, strict=True) for place in table}
    lines = {place: [table.get(place) for table in tables] for place in owners}
    chosen = sorted(lines, key=lambda place: _weight(lines[place]), reverse=True)[:MAX_LINES]
    fields = [name for name in _COLUMNS if any(getattr(each.total, name) for each in profiles)]
    labels, rows = _short_labels(chosen), []
    for place in sorted(chosen, key=lambda place: (place.file, place.line)):
        figures = ([getattr(e.counts, name) if e else 0 for e in lines[place]] for name in fields)
        cells = [" -> ".join(map(_number, dict.fromkeys(v))) if any(v) else "" for v in figures]
        sites = next(line.sites for line in lines[place] if line)
        quote = source_text(place, owners[place].result.assembly).strip()
        quote = quote or ", ".join(dict.fromkeys(site.instruction for site in sites))
        rows.append([labels[place], *cells, clipped(quote, MAX_LINE_QUOTE)])
    return Table(["line", *map(_COLUMNS.__getitem__, fields), ""], rows), len(lines) - len(rows)
