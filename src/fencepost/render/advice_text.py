"""A kernel's repairs, and the synchronization that it needs, as people read them."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from fencepost.analysis.fences.necessity import Need
from fencepost.analysis.fences.repair import Repair
from fencepost.analysis.fences.study import Study
from fencepost.edits.model import Edit
from fencepost.findings.focus import focus
from fencepost.findings.model import Finding, Site, SourceLine
from fencepost.findings.rules import catalogue
from fencepost.render.places import label
from fencepost.render.safety import source_text
from fencepost.render.text import clipped, counted, kernel_name, listing, mentions_of

MAX_INSTRUCTION = 70


def study_blocks(study: Study) -> Iterator[Iterator[str]]:
    kernel = kernel_name(study.kernel)
    if not study.is_conclusive:
        yield iter([f"no advice for {kernel}: a change cannot be confirmed until all is checked"])
    for number, repair in enumerate(study.repairs, start=1):
        yield _repair(study, f"repair {number} of {len(study.repairs)} for {kernel}", repair)
    if study.has_faults and not study.repairs:
        yield _no_repair(study, kernel)
    if study.needs is not None:
        yield _needs(study, kernel, study.needs)


def _no_repair(study: Study, kernel: str) -> Iterator[str]:
    if study.gave_up:
        yield f"no repair for {kernel}: the search stopped at its limit of trials"
        return
    tried = f" ({counted(study.trials, 'change')} tried)" if study.trials else ""
    yield f"no repair for {kernel}: no added fence, wait or barrier was found that helps{tried}"
    yield "  Arrival counts, parities, addresses and the order of instructions are never changed."


def _repair(study: Study, title: str, repair: Repair) -> Iterator[str]:
    cost = f"which adds {counted(repair.added, 'warp instruction')}"
    if not repair.added:
        cost = f"which adds no instruction and runs {counted(repair.total, 'time')}"
    yield f"{title}: {repair.summary}, {cost}"
    beside = next(result.findings[0].sites for result in study.results if result.findings)
    spots: dict[Hashable, list[Edit]] = {}
    for edit in sorted(repair.edits, key=lambda edit: edit.statement.start):
        spots.setdefault((edit.statement, edit.where), []).append(edit)
    # Unrolled code needs the same edit many times, which is one edit of its source.
    alike: dict[Hashable, list[list[Edit]]] = {}
    for edits in spots.values():
        site, change = edits[0].statement.site, tuple((edit.where, edit.text) for edit in edits)
        alike.setdefault((site.source, site.instruction, change), []).append(edits)
    for copies in alike.values():
        first = copies[0][0]
        texts = (" " if first.text.endswith(";") else " and ").join(e.text for e in copies[0])
        if first.where == "instead":
            yield f"  change {clipped(first.statement.text, MAX_INSTRUCTION)} to {texts}"
        else:
            anchor = clipped(first.statement.site.instruction, MAX_INSTRUCTION)
            yield f"  insert {texts} {first.where} {anchor}"
        sites = [edits[0].statement.site for edits in copies]
        yield from _place(sites, beside, study.assembly.name)
    for rule, finding in {each.rule: each for each in reversed(repair.unblessed)}.items():
        yield f"  not blessed by the letter of the ISA: {finding.message}"
        yield f"    --strict would report {rule}. {catalogue()[rule].citation()}."
    if rules := dict.fromkeys(finding.rule for finding in repair.uncovered):
        yield f"  --strict asks for more at the same accesses: {', '.join(rules)}"
    for finding in repair.remaining:
        yield f"  it leaves {_finding(finding, study.assembly.name)}"
    schedules = "every schedule" if repair.covers_every_schedule else "only the schedules tried"
    yield f"  confirmed by checking the changed kernel, for {schedules}"


def _place(sites: Sequence[Site], beside: Sequence[Site], assembly: str) -> Iterator[str]:
    lines = listing(
        [label(SourceLine(assembly, sites[0].asm_line))] + [s.asm_line for s in sites[1:]]
    )
    if not (shown := focus([sites[0], *beside])[0]):
        yield f"    at {lines}"
        return
    yield f"    at {label(shown)}  ({lines})"
    if quote := source_text(shown, assembly):
        yield f"    {shown.line:5} | {clipped(quote.strip())}"


def _needs(study: Study, kernel: str, needs: list[Need]) -> Iterator[str]:
    assembly, count = study.assembly.name, len(study.launches)
    launches = "this launch" if count == 1 else f"these {count} launches"
    if not needs:
        yield f"{kernel} has no fence, wait or barrier"
        return
    yield f"fences, waits and barriers of {kernel}"
    sites = [need.statements[0].site for need in needs]
    for need, site, shown in zip(needs, sites, focus(sites), strict=True):
        place = label(SourceLine(assembly, site.asm_line))
        if need.finding:
            shown = focus([site, *need.finding.sites])[0]
        text = " ".join(dict.fromkeys(each.text for each in need.statements))
        yield f"  {f'{label(shown)} ({place})' if shown else place}  {clipped(text)}"
        yield from (f"    {line}" for line in _verdict(need, assembly, launches))
    tally = Counter(need.status for need in needs)
    looser = sum(bool(need.looser) for need in needs)
    totals = [f"{number} {status}" for status, number in sorted(tally.items())]
    yield f"  {', '.join(totals)}" + (f"; {looser} could be looser" if looser else "")
    if study.withheld:
        yield f"  no advice to remove or loosen: {study.withheld.reason}"
        yield f"    {listing(list(dict.fromkeys(mentions_of(study.withheld.sites, assembly))))}"
    elif tally["not needed"] or looser:
        yield "  All these changes were checked together, and add no finding even under --strict."
        yield f"  They hold for {launches}. Other shapes may need what these do not."


def _verdict(need: Need, assembly: str, launches: str) -> Iterator[str]:
    runs = f"warps run it {counted(need.executions, 'time')}"
    if need.finding:
        when = " once those that are not needed are gone" if need.is_spare else ""
        yield f"needed{when}: without it, {_finding(need.finding, assembly)}"
    elif need.status == "not needed":
        yield f"not needed for {launches} ({runs})"
    else:
        yield need.status + (f": {need.reason}" if need.reason else "")
    if need.looser:
        yield f"could be looser: {need.looser} ({runs})"


def _finding(finding: Finding, assembly: str) -> str:
    places = zip(finding.sites, focus(finding.sites), strict=True)
    labels = (label(shown or SourceLine(assembly, site.asm_line)) for site, shown in places)
    return f"{finding.level}[{finding.rule}] at {' and '.join(list(dict.fromkeys(labels))[:2])}"
