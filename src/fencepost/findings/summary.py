"""Folds the results of any number of launches into one verdict.

Nothing is kept per launch: a summary grows only with distinct findings and distinct kernels.
"""

import io
import itertools
import zlib
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from fencepost.findings.model import Coverage, Finding, Gap, LaunchResult, Site
from fencepost.findings.policy import Policy, Suppression
from fencepost.findings.rules import catalogue

Verdict = Literal["clean", "faulty", "inconclusive"]
EXIT_REJECTED, EXIT_FAULTY, EXIT_PROGRAM_FAILED, EXIT_INCONCLUSIVE = 2, 1, 4, 3


@dataclass(frozen=True)
class Origin:
    """The launch in which something was first seen."""

    kernel: str
    assembly: str
    instructions: dict[int, str] = field(repr=False)
    """The text of the assembly lines that it names."""
    target: str = ""


@dataclass(frozen=True, kw_only=True)
class ReportedFinding(Finding):
    """Its `count` is over all launches."""

    origin: Origin
    launches: int = 1
    other_assemblies: tuple[str, ...] = ()
    suppression: Suppression | None = None


@dataclass(frozen=True, kw_only=True)
class ReportedGap(Gap):
    origin: Origin
    launches: int = 1


@dataclass(frozen=True)
class KernelSummary:
    """All launches of one compiled kernel."""

    name: str
    assembly: str
    target: str
    shape: tuple[tuple[int, int, int], tuple[int, int, int]] | None
    """Grid and block, if all launches agree."""
    coverage: Coverage
    launches: int = 0
    steps: int = 0
    passed: bool = True
    """No launch had an error or a gap, so `coverage` means something."""
    invented: tuple[int, ...] = ()
    """The arguments whose values were made up."""


class Summary:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.rejected: list[str] = []
        """Why an input could not be read or launched."""
        self.not_executed = 0
        """Launches that were only saved, or were cut short by an exception."""
        self.too_large = 0
        """Tests that were skipped for their size."""
        self.program_status = 0
        self.interrupted = False
        self.gpu: tuple[str, int] | None = None
        """The architecture and number of SMs that a program was shown."""
        self.triton_version = ""
        self._findings: dict[Hashable, ReportedFinding] = {}
        self._hidden: dict[Hashable, str] = {}
        self._gaps: dict[Hashable, ReportedGap] = {}
        self._kernels: dict[Hashable, KernelSummary] = {}
        self._used: set[Suppression] = set()

    def add(self, result: LaunchResult, assembly_text: str, invented: Iterable[int] = ()) -> None:
        gaps = list(result.gaps)
        counted: set[Hashable] = set()
        for finding in result.findings:
            reported = self._add_finding(finding, result, assembly_text, counted)
            is_suppressed_error = reported and reported.suppression and finding.level == "error"
            if is_suppressed_error and catalogue()[finding.rule].hides_the_rest:
                gaps.append(Gap(f"what follows a suppressed {finding.rule}", finding.sites))
        for gap in gaps:
            self._add_gap(gap, result, assembly_text)

        kernel = KernelSummary(
            name=result.kernel,
            assembly=result.assembly,
            target=result.target,
            shape=(result.grid, result.block),
            coverage=result.coverage,
            launches=1,
            steps=result.steps,
            passed=not gaps and all(each.level != "error" for each in result.findings),
            invented=tuple(sorted(invented)),
        )
        digest = zlib.crc32(assembly_text.encode(errors="replace"))
        self._keep_kernel((result.kernel, result.assembly, digest), kernel)

    def merge(self, other: "Summary") -> None:
        """Adds a summary with the same policy, which may come from another process."""
        for reason in other.rejected:
            self.reject(reason)
        self.not_executed += other.not_executed
        self.too_large += other.too_large
        self.gpu = self.gpu or other.gpu
        self.triton_version = self.triton_version or other.triton_version
        self._hidden |= other._hidden
        self._used |= other._used
        for key, finding in other._findings.items():
            self._keep_finding(key, finding)
        for key, gap in other._gaps.items():
            self._keep_gap(key, gap)
        for key, kernel in other._kernels.items():
            self._keep_kernel(key, kernel)

    def reject(self, error: Exception | str) -> None:
        if str(error) not in self.rejected:
            self.rejected.append(str(error))

    def _add_finding(
        self, finding: Finding, result: LaunchResult, text: str, counted: set[Hashable]
    ) -> ReportedFinding | None:
        """`counted` has the keys that this launch has added to already."""
        key: Hashable = (finding.rule, finding.level, _places(finding.sites, result))
        if not self.policy.shows(finding):
            self._hidden[key] = finding.rule
            return None
        matches = [each for each in self.policy.suppress if each.matches(finding, result.assembly)]
        self._used.update(matches)
        shown = replace(finding, level="warning") if finding.level == "strict" else finding
        reported = ReportedFinding(
            **vars(shown),
            origin=_origin(finding.sites, result, text),
            launches=int(key not in counted),
            suppression=next(iter(matches), None),
        )
        counted.add(key)
        self._keep_finding((key, bool(matches)), reported)
        return reported

    def _add_gap(self, gap: Gap, result: LaunchResult, text: str) -> None:
        key = gap.message, result.kernel, result.assembly, _places(gap.sites, result)
        self._keep_gap(key, ReportedGap(**vars(gap), origin=_origin(gap.sites, result, text)))

    def _keep_finding(self, key: Hashable, finding: ReportedFinding) -> None:
        if known := self._findings.get(key):
            names = (*known.other_assemblies, finding.origin.assembly, *finding.other_assemblies)
            finding = replace(
                known,
                count=known.count + finding.count,
                launches=known.launches + finding.launches,
                other_assemblies=tuple(dict.fromkeys((known.origin.assembly, *names)))[1:],
            )
        self._findings[key] = finding

    def _keep_gap(self, key: Hashable, gap: ReportedGap) -> None:
        if known := self._gaps.get(key):
            gap = replace(known, launches=known.launches + gap.launches)
        self._gaps[key] = gap

    def _keep_kernel(self, key: Hashable, kernel: KernelSummary) -> None:
        if known := self._kernels.get(key):
            kernel = replace(
                known,
                shape=known.shape if known.shape == kernel.shape else None,
                coverage=_joint_coverage(known.coverage, kernel.coverage),
                launches=known.launches + kernel.launches,
                steps=known.steps + kernel.steps,
                passed=known.passed and kernel.passed,
                invented=tuple(sorted({*known.invented, *kernel.invented})),
            )
        self._kernels[key] = kernel

    @property
    def findings(self) -> list[ReportedFinding]:
        """Errors, then warnings, each in the order found. None that is hidden or suppressed."""
        shown = (each for each in self._findings.values() if not each.suppression)
        return sorted(shown, key=lambda finding: finding.level != "error")

    @property
    def errors(self) -> list[ReportedFinding]:
        return [each for each in self.findings if each.level == "error"]

    @property
    def warnings(self) -> list[ReportedFinding]:
        return [each for each in self.findings if each.level == "warning"]

    @property
    def suppressed(self) -> list[ReportedFinding]:
        return [each for each in self._findings.values() if each.suppression]

    @property
    def unused_suppressions(self) -> list[Suppression]:
        return [each for each in self.policy.suppress if each not in self._used]

    @property
    def hidden(self) -> Counter[str]:
        """How many strict findings of each rule are not shown."""
        return Counter(self._hidden.values())

    @property
    def gaps(self) -> list[ReportedGap]:
        return list(self._gaps.values())

    @property
    def kernels(self) -> list[KernelSummary]:
        return list(self._kernels.values())

    @property
    def launches(self) -> int:
        return sum(kernel.launches for kernel in self._kernels.values())

    @property
    def shortfalls(self) -> list[str]:
        """What keeps the run as a whole from being clean, besides findings and gaps."""
        reasons = list(self.rejected)
        if self.program_status:
            reasons.append(f"the program failed with exit status {self.program_status}")
        if self.interrupted:
            reasons.append("the run was interrupted")
        if self.not_executed:
            reasons.append(f"launches that were not executed: {self.not_executed}")
        return reasons if reasons or self.launches else ["no kernel was launched"]

    @property
    def verdict(self) -> Verdict:
        if self.findings if self.policy.fail_on == "warning" else self.errors:
            return "faulty"
        return "inconclusive" if self._gaps or self.shortfalls else "clean"

    @property
    def exit_status(self) -> int:
        if self.rejected:
            return EXIT_REJECTED
        if self.verdict == "faulty":
            return EXIT_FAULTY
        if self.program_status:
            return EXIT_PROGRAM_FAILED
        return EXIT_INCONCLUSIVE if self.verdict == "inconclusive" else 0


def _places(sites: tuple[Site, ...], result: LaunchResult) -> Hashable:
    """The same for another compilation of the same source, and whichever site ran first."""
    return frozenset(
        site.source or (result.assembly, result.kernel, site.asm_line) for site in sites
    )


def _origin(sites: tuple[Site, ...], result: LaunchResult, text: str) -> Origin:
    wanted = {site.asm_line for site in sites}
    lines = enumerate(itertools.islice(io.StringIO(text), max(wanted, default=0)), start=1)
    quoted = {n: " ".join(line.partition("//")[0].split()) for n, line in lines if n in wanted}
    return Origin(result.kernel, result.assembly, quoted, result.target)


def _joint_coverage(a: Coverage, b: Coverage) -> Coverage:
    def union(*sites: Site) -> tuple[Site, ...]:
        return tuple({site.asm_line: site for site in sites}.values())

    unreached = {site.asm_line for site in b.never_ran}
    tried = [each.schedules for each in (a, b) if each.schedule_limits]
    return Coverage(
        schedule_limits=union(*a.schedule_limits, *b.schedule_limits),
        data_limits=union(*a.data_limits, *b.data_limits),
        schedules=min(tried, default=1),
        never_ran=tuple(site for site in a.never_ran if site.asm_line in unreached),
    )
