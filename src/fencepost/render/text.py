"""The report that people read."""

import re
from collections.abc import Iterable, Iterator, Sequence

from fencepost.findings.focus import focus
from fencepost.findings.model import Site, SourceLine
from fencepost.findings.rules import catalogue
from fencepost.findings.summary import KernelSummary, Origin, ReportedFinding, ReportedGap, Summary
from fencepost.launch.symbols import demangled
from fencepost.render.places import label
from fencepost.render.safety import printable, source_text

MAX_QUOTE = 110
MAX_KERNEL_NAME = 60
MAX_LISTED = 6
_COLOURS = {
    "error": 31,
    "faulty": 31,
    "warning": 33,
    "inconclusive": 33,
    "not checked": 33,
    "clean": 32,
}
_LONG_VECTOR = re.compile(r"\{ ?([%\w]+)(?:, ?[%\w]+){3,}, ?([%\w]+) ?\}")
_HEADLINE = re.compile(rf"^({'|'.join(_COLOURS)})(\[[\w-]+\])?(?=:)", re.MULTILINE)


def render_text(summary: Summary, with_coverage: bool = True) -> str:
    blocks = [finding_lines(finding, summary) for finding in summary.findings]
    blocks += [gap_lines(gap) for gap in summary.gaps]
    blocks.append(closing_lines(summary, with_coverage))
    return "\n\n".join(joined(block) for block in blocks) + "\n"


def joined(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))


def coloured(report: str) -> str:
    return _HEADLINE.sub(lambda word: f"\x1b[1;{_COLOURS[word[1]]}m{word[0]}\x1b[0m", report)


def finding_lines(finding: ReportedFinding, summary: Summary) -> Iterator[str]:
    rule, origin = catalogue()[finding.rule], finding.origin
    yield f"{finding.level}[{finding.rule}]: {finding.message}"
    yield from _sites(finding.sites, origin)
    if finding.ordered_by:
        steps = mentions_of(finding.ordered_by, origin.assembly, beside=finding.sites)
        yield f"  ordered by: {' -> '.join(steps)}"
    yield f"  fix: {finding.fix or ' '.join(rule.fix.split())}"
    if advice := upgrade_advice(finding, summary):
        yield f"  note: {advice}"
    if finding.other_assemblies:
        yield f"  also in: {listing(finding.other_assemblies)}"
    times = "Once" if finding.count == 1 else f"{finding.count:,} times"
    launches = _launches(finding.launches, origin)
    yield f"  {rule.citation(origin.target)}. {times} in {launches}."
    yield f"  More: fencepost explain {rule.name}"


def gap_lines(gap: ReportedGap) -> Iterator[str]:
    yield f"not checked: {gap.message}"
    yield from _sites(gap.sites, gap.origin)
    yield f"  In {_launches(gap.launches, gap.origin)} ({gap.origin.assembly})."


def closing_lines(summary: Summary, with_coverage: bool) -> Iterator[str]:
    for kernel in summary.kernels if with_coverage else ():
        if kernel.passed or kernel.invented:
            yield from _kernel(kernel)
    for finding in summary.suppressed:
        assert finding.suppression
        yield f"suppressed: {finding.suppression} ({finding.suppression.reason})"
    yield from (f"unused suppression: {each}" for each in summary.unused_suppressions)
    for reason in summary.shortfalls:
        yield from f"not checked: {reason}".split("\n")
    yield verdict_line(summary)


def verdict_line(summary: Summary) -> str:
    errors, warnings = (
        counted(len(summary.errors), "error"),
        counted(len(summary.warnings), "warning"),
    )
    line = f"{summary.verdict}: {errors} and {warnings} in {counted(summary.launches, 'launch')}"
    if summary.gpu:
        line += f" on a simulated {summary.gpu[0]} with {counted(summary.gpu[1], 'SM')}"
    if summary.too_large:
        line += f"; {counted(summary.too_large, 'test')} too large, so not checked"
    if summary.suppressed:
        line += f"; {len(summary.suppressed)} suppressed"
    if hidden := summary.hidden.total():
        line += f"; {counted(hidden, 'strict finding')} hidden (--strict shows them)"
    return line


def _sites(sites: Sequence[Site], origin: Origin) -> Iterator[str]:
    for number, (site, shown) in enumerate(zip(sites, focus(sites), strict=True), start=1):
        in_assembly = SourceLine(origin.assembly, site.asm_line)
        instruction = origin.instructions.get(site.asm_line) or site.instruction
        instruction = _LONG_VECTOR.sub(r"{\1, ..., \2}", instruction)
        others = f"  (also at {listing(site.other_asm_lines)})" if site.other_asm_lines else ""
        yield f"  ({number}) {label(shown or in_assembly)}  {site.action or site.instruction}"
        if not shown:
            yield f"  {site.asm_line:5} | {clipped(instruction)}{others}"
            continue
        if quote := source_text(shown, origin.assembly):
            yield f"  {shown.line:5} | {clipped(quote.strip())}"
        depth = site.source.index(shown)
        inner, outer = site.source[:depth][:1], site.source[depth + 1 :]
        for relation, frames in (("called from", outer), ("inside", inner)):
            for frame in dict.fromkeys(frames):
                quote = clipped(source_text(frame, origin.assembly).strip())
                yield f"      {relation} {label(frame)}  {quote}".rstrip()
        yield f"      {label(in_assembly)}  {clipped(instruction)}{others}"


def _kernel(kernel: KernelSummary) -> Iterator[str]:
    def mentions(sites: Sequence[Site]) -> str:
        return listing(list(dict.fromkeys(mentions_of(sites, kernel.assembly))))

    facts = [kernel.assembly, kernel.target, counted(kernel.launches, "launch")]
    if kernel.shape:
        grid, block = (
            ",".join(map(str, sizes)).removesuffix(",1").removesuffix(",1")
            for sizes in kernel.shape
        )
        facts += [f"grid {grid}", f"block {block}"]
    yield f"kernel {kernel_name(kernel.name)} ({', '.join(facts)})"
    if kernel.invented:
        yield f"  invented arguments, which only reach results: {listing(kernel.invented)}"
    if not kernel.passed:
        return
    coverage = kernel.coverage
    tried = (
        "this schedule" if coverage.schedules == 1 else f"the {coverage.schedules} schedules tried"
    )
    schedules = f"only {tried}" if coverage.schedule_limits else "every schedule"
    inputs = "only these inputs" if coverage.data_limits else "any input data"
    yield f"  covers {schedules} and {inputs}"
    if coverage.schedule_limits:
        yield f"  the schedule matters at {mentions(coverage.schedule_limits)}"
        yield "  --schedules N tries more schedules"
    if coverage.data_limits:
        yield f"  loaded data matters at {mentions(coverage.data_limits)}"
    if coverage.never_ran:
        yield f"  never ran: {mentions(coverage.never_ran)}"


def upgrade_advice(finding: ReportedFinding, summary: Summary) -> str | None:
    """If a Triton that is known to make this fault may have compiled the kernel."""

    def release(version: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", version)[:3]]

    from_python = any(line.file.endswith(".py") for site in finding.sites for line in site.source)
    fixed_in = catalogue()[finding.rule].triton_fixed_in
    is_older = release(summary.triton_version) < release(fixed_in)
    if not (from_python and finding.level == "error" and is_older):
        return None
    return (
        f"Triton before {fixed_in} can cause this in a correct kernel. "
        f"If it compiled this one, upgrade to {fixed_in} or later"
    )


def mentions_of(sites: Sequence[Site], assembly: str, beside: Sequence[Site] = ()) -> list[str]:
    places = focus([*sites, *beside])
    return [
        f"{(beside and site.action) or site.instruction} "
        f"({label(place or SourceLine(assembly, site.asm_line))})"
        for site, place in zip(sites, places, strict=False)
    ]


def _launches(count: int, origin: Origin) -> str:
    return f"{counted(count, 'launch')} of {kernel_name(origin.kernel)}"


def kernel_name(symbol: str) -> str:
    return clipped(demangled(symbol), MAX_KERNEL_NAME)


def counted(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("ch") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def listing(items: Sequence[object]) -> str:
    more = f" and {len(items) - MAX_LISTED} more" if len(items) > MAX_LISTED else ""
    return ", ".join(map(str, items[:MAX_LISTED])) + more


def clipped(text: str, most: int = MAX_QUOTE) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."
