"""One finding for each pair of source sites, and causes rather than their effects."""

import dataclasses
from collections.abc import Hashable
from typing import Any

from fencepost.findings.model import Finding
from fencepost.verdicts.scene import Claim
from fencepost.verdicts.subject import Subject

_GRAVITY = {"error": 0, "warning": 1, "strict": 2}
_BARRIER_RULES = ("mbarrier-", "barrier-misuse", "setmaxnreg-misuse", "divergent-collective")
# These blame their first site. Every later use of the same object would repeat the finding.
_OBJECT_RULES = ("mbarrier-", "tensormap-fence-missing")


def causes(claims: list[Claim]) -> list[Claim]:
    """Drops the races and hangs that come after a barrier has gone wrong."""
    kept, broken_by = [], ""
    shown = [claim for claim in claims if claim.finding.level != "strict"]
    graver = {frozenset(claim.sites) for claim in shown if claim.finding.rule != "lane-race"}
    culprits = {claim.sites[0] for claim in shown if claim.finding.rule.startswith(_OBJECT_RULES)}
    blamed = dict[Hashable, Claim]()
    for claim in claims:
        finding = claim.finding
        is_minor = finding.rule == "lane-race"
        if is_minor and frozenset(claim.sites) in graver:
            continue
        is_minor |= (finding.rule, finding.level) == ("mbarrier-clobbered", "strict")
        if is_minor and culprits.intersection(claim.sites):
            continue
        if finding.rule.startswith(_OBJECT_RULES):
            key = finding.rule, finding.level, claim.sites[0]
            if blamed.setdefault(key, claim) is not claim:
                continue
        if not (broken_by and claim.follows_from_barriers) or finding.rule == broken_by:
            kept.append(claim)
            if finding.level == "error" and finding.rule.startswith(_BARRIER_RULES):
                broken_by = broken_by or finding.rule
    symptoms = ("mbarrier-phase-unobserved",) if broken_by else ()
    hangs = _hangs(claims) and not _hangs(kept)
    return [
        _with_hang(claim) if hangs and claim.finding.rule == broken_by else claim
        for claim in kept
        if claim.finding.rule not in symptoms
    ]


def _hangs(claims: list[Claim]) -> bool:
    return any(claim.finding.rule == "deadlock" for claim in claims)


def _with_hang(claim: Claim) -> Claim:
    message = f"{claim.finding.message}; the launch then hung, so its outputs are incomplete"
    return dataclasses.replace(claim, finding=dataclasses.replace(claim.finding, message=message))


def merge(kernel: Subject[Any], claims: list[Claim]) -> tuple[Finding, ...]:
    places = kernel.places if claims else []
    groups: dict[Hashable, list[Claim]] = {}
    for claim in claims:
        key = claim.finding.rule, frozenset(places[site] for site in claim.sites)
        groups.setdefault(key, []).append(claim)
    findings = []
    for group in groups.values():
        first = min(group, key=lambda claim: _GRAVITY[claim.finding.level])
        alike = [claim for claim in group if claim.finding.level == first.finding.level]
        involved = sorted({site for claim in alike for site in (*claim.sites, *claim.alike)})
        sites, shown = [], {site.asm_line for site in first.finding.sites}
        for number, site in zip(first.sites, first.finding.sites, strict=True):
            lines = {kernel.instructions[s].line for s in involved if places[s] == places[number]}
            sites.append(dataclasses.replace(site, other_asm_lines=tuple(sorted(lines - shown))))
        count = sum(claim.finding.count for claim in alike)
        findings.append(dataclasses.replace(first.finding, sites=tuple(sites), count=count))
    return tuple(sorted(findings, key=lambda finding: _GRAVITY[finding.level]))
