"""Words for a pair of conflicting accesses. Each instruction set says which rule they break."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic

from fencepost.findings.model import Level
from fencepost.ordering import access as holds
from fencepost.ordering import records as kind
from fencepost.ordering.conflicts import KIND_BITS
from fencepost.ordering.facts import Fact
from fencepost.ordering.trail import find_path
from fencepost.verdicts.scene import Claim
from fencepost.verdicts.subject import OwnScene

Verdict = tuple[str, Level, str, str]
"""A rule, its level, what is lacking, and the fix."""


def split_detail(detail: int) -> tuple[int, int, int]:
    """A conflict's relation, and the kinds of its earlier and later access."""
    kinds, relation = divmod(detail, 1 << holds.RELATION_BITS)
    second, first = divmod(kinds, 1 << KIND_BITS)
    return relation, first, second


class Conflict(ABC, Generic[OwnScene]):
    def __init__(self, scene: OwnScene, fact: Fact) -> None:
        self.scene, self.fact = scene, fact
        self.relation, self.first, self.second = split_detail(fact.detail)
        self.earlier, self.later = fact.earlier_site, fact.site

    def claims(self) -> Iterator[Claim]:
        scene, fact = self.scene, self.fact
        first_name, second_name = scene.name(self.earlier), scene.name(self.later)
        did = "wrote" if self.first & kind.WRITES else "read"
        memory = scene.memory(fact.region)
        what = f"{second_name} {_verb(self.second)} {memory} that {first_name} {did}"
        place = scene.bytes_in(fact.region, fact.offset, fact.size)
        first = scene.thread(
            fact.earlier_cluster, fact.earlier_warp, fact.earlier_lane, self.earlier
        )
        second = scene.thread(fact.cluster, fact.warp, fact.lane, self.later)
        actions = [
            (self.earlier, f"{first_name} {_verb(self.first)} {place}, {first}"),
            (self.later, f"{second_name} {_verb(self.second)} it, {second}"),
        ]
        for rule, level, lacks, fix in self.verdicts():
            if any(a & kind.UNUSED and not a & kind.WRITES for a in (self.first, self.second)):
                level, lacks = "strict", f"{lacks}; the value read is not used"
            claim = scene.claim(rule, level, f"{what}, {lacks}", fix, actions, fact.count)
            path = tuple(scene.kernel.site(site, self.step(site)) for site in self.path)
            yield Claim(
                dataclasses.replace(claim.finding, ordered_by=path),
                claim.sites,
                follows_from_barriers=not self.relation & holds.IS_EXECUTED,
                depends_on_control=False,
            )

    @functools.cached_property
    def path(self) -> list[int]:
        fact = self.fact
        is_ordered = self.relation & holds.IS_EXECUTED
        if not (fact.trail and is_ordered) or fact.earlier_cluster != fact.cluster:
            return []
        return list(
            dict.fromkeys(find_path(fact.trail, fact.earlier_slot, fact.earlier_time, fact.warp))
        )

    def where(self, site: int) -> str:
        return self.scene.where(site, [self.earlier, self.later, *self.path])

    @abstractmethod
    def step(self, site: int) -> str:
        """What the path calls one of its signals or waits."""

    @abstractmethod
    def verdicts(self) -> Iterator[Verdict]: ...


def _verb(access: int) -> str:
    if access & kind.WRITES:
        return "updates" if access & kind.READS else "writes"
    return "reads"
