"""What might repair a finding of each rule, and where it could go. The search tries them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from fencepost.edits.model import TIGHTER, Edit, Edits, Remedy, Role
from fencepost.edits.routes import Placement, Routes
from fencepost.findings.model import Finding
from fencepost.ptx.edits.barriers import Barriers, Span
from fencepost.ptx.edits.waits import BULK, COPIES, Queue, dials_of, queue_of

INSERTION = "an insertion"
UNFINISHED = (
    "async-dest-not-ready",
    "async-source-overwritten",
    "bulk-read-wait-publishes",
    "wgmma-register-in-flight",
    "tcgen05-wait-missing",
    "tensormap-modified-in-flight",
)
_UNORDERED = (
    "data-race",
    "mbarrier-clobbered",
    "mbarrier-arrival-phase",
    "mbarrier-parity-alias",
    "mbarrier-tx-mismatch",
    "setmaxnreg-misuse",
)
_ADDRESS = re.compile(r"\[([^,\]]+)")


class Remedies:
    def __init__(self, finding: Finding, routes: Routes, barriers: Barriers) -> None:
        self._finding, self._routes, self._barriers = finding, routes, barriers
        self._earlier, self._later = (routes.at(finding.sites[n]) for n in (0, -1))
        # Of two accesses that nothing orders, either may be the one that was meant to be first.
        orders = (self._earlier, self._later), (self._later, self._earlier)
        self._spans: list[Span] = [*orders]
        # In another role, a barrier lets the one thread that signals speak for the rest.
        self._spans += [(own, routes.next_signals(own, others)) for own, others in orders]

    def __iter__(self) -> Iterator[Remedy]:
        if self._finding.rule.startswith("proxy-fence-missing"):
            yield Remedy("producer", self._fence_before_signal())
            yield Remedy("consumer", self._fence_after_wait())
        elif self._earlier and self._later:
            yield Remedy(INSERTION, self._attempts())
            if self._finding.rule in UNFINISHED:
                yield Remedy("a barrier after the wait", self._barriers_after_waits())

    def _attempts(self) -> Iterable[Edits]:
        barriers, spans, later = self._barriers, self._spans, self._later
        match self._finding.rule:
            case rule if rule in _UNORDERED:
                return barriers.of_many_warps(spans)
            case rule if rule in UNFINISHED:
                return self._completions()
            case "lane-race":
                return chain(barriers.of_warp(spans), barriers.of_many_warps(spans))
            case "sync-too-weak":
                return chain(self._thread_fences(), barriers.of_many_warps(spans))
            case "mbarrier-uninitialized":
                fence = ["fence.mbarrier_init.release.cluster;"]
                signals = self._before_signal() if barriers.has_cluster else []
                return chain(self._each(signals, fence), barriers.of_many_warps(spans))
            case "dsmem-lifetime" | "tmem-pair-unsynchronized":
                return chain(self._waits(), barriers.of_cluster([*spans, (None, later)]))
            case "tcgen05-fence-missing":
                fence_of = "tcgen05.fence::{}_thread_sync;".format
                return self._on_both_sides(fence_of("before"), fence_of("after"))
            case "wgmma-fence-missing":
                sources = self._earlier if len(self._finding.sites) > 1 else None
                placements = [*self._routes.between(sources, later), tuple(later)]
                return self._each(placements, ["wgmma.fence.sync.aligned;"])
            case "griddep-wait-missing":
                placements = self._routes.between(None, later)
                return self._each(placements, ["griddepcontrol.wait;"], "a wait")
            case "tensormap-fence-missing":
                return self._tensor_map_fences()
            case "mbarrier-phase-unobserved":
                return self._phase_waits()
        return ()

    def _each(
        self, placements: Iterable[Placement], texts: Sequence[str], purpose: str = "a fence"
    ) -> Iterator[Edits]:
        return (self._routes.insert(placement, texts, purpose) for placement in placements)

    def _before_signal(self) -> list[Placement]:
        return self._routes.before_signal(self._earlier, self._later, self._finding)

    def _after_wait(self) -> list[Placement]:
        return self._routes.after_wait(self._later, self._earlier, self._finding)

    def _proxy_fences(self, side: str) -> Iterator[tuple[str, str]]:
        """With their purpose, the narrowest first."""
        finding, later = self._finding, self._later
        is_handed_over = set(self._routes.next_signals(self._earlier, later)) - set(later)
        purpose = f"a fence on the {side} side" if is_handed_over else "a fence"
        space = "global" if "global memory" in finding.message else "shared::cta"
        yield f"fence.proxy.async.{space};", purpose
        if self._barriers.has_cluster:
            yield "fence.proxy.async;", purpose

    def _fence_before_signal(self) -> Iterator[Edits]:
        routes, placements = self._routes, self._before_signal()
        is_read = self._finding.rule.endswith("-war")
        for fence, purpose in self._proxy_fences("releasing" if is_read else "producer"):
            yield from self._each(placements, [fence], purpose)
            if queue_of(self._finding.sites[0].instruction) is COPIES:
                for wait in COPIES.ways_to_wait:
                    for attempt in self._each(placements, [*wait, fence], purpose):
                        yield attempt + self._plain_arrivals(purpose)
            else:
                yield tuple(
                    Edit(routes.statements[n], "after", fence, purpose) for n in self._earlier
                )

    def _fence_after_wait(self) -> Iterator[Edits]:
        is_read = self._finding.rule.endswith("-war")
        for fence, purpose in self._proxy_fences("refilling" if is_read else "consumer"):
            yield from self._each(self._after_wait(), [fence], purpose)

    def _plain_arrivals(self, purpose: str) -> Edits:
        """An arrival by the copies hands over nothing else, not even a fence that follows them."""
        signals = (self._routes.statements[n] for n in self._routes.next_signals(self._earlier))
        pattern = re.compile(r"cp\.async\.(mbarrier\.arrive)\.noinc(\S*) (.*)")
        return tuple(
            Edit(signal, "instead", match.expand(r"\1\2 _, \3"), purpose)
            for signal in signals
            if (match := pattern.fullmatch(signal.text))
        )

    def _queues(self) -> Iterator[tuple[list[int], list[int], Queue]]:
        """The instructions to wait for, those that they conflict with, and their queue."""
        sides = (self._earlier, self._later), (self._later, self._earlier)
        for site, (own, others) in zip(self._finding.sites, sides, strict=False):
            queue = queue_of(site.instruction)
            if self._finding.rule.startswith("tensormap") and ".tensor" in site.instruction:
                queue = BULK
            if queue:
                yield own, others, queue

    def _ways_to_wait(self) -> Iterator[tuple[list[int], list[int], tuple[str, ...]]]:
        for own, others, queue in self._queues():
            for wait in queue.ways_to_wait:
                yield own, others, wait

    def _waits(self) -> Iterator[Edits]:
        routes = self._routes
        for own, others, wait in self._ways_to_wait():
            release = routes.before_signal(own, others, self._finding)
            use = routes.between(own, others)
            # A ring keeps copies in flight across signals, but none leaves a tcgen05.ld so.
            is_prompt = wait[0].startswith("tcgen05")
            placements = [*release, *use] if is_prompt else routes.cheapest_first(use, release)
            yield from self._each(placements, wait, "a wait")

    def _completions(self) -> Iterator[Edits]:
        yield from self._waits()
        yield from self._barriers.of_many_warps(self._spans)
        for own, others, wait in self._ways_to_wait():
            spans: list[Span] = [(own, others), (own, self._routes.next_signals(own, others))]
            yield from self._barriers.of_many_warps(spans, wait)

    def _barriers_after_waits(self) -> Iterator[Edits]:
        """In a ring, one barrier there hands over the new slot and frees the old one.

        It helps only if the counts are right too, so they start at their tightest.
        """
        routes = self._routes
        for _, others, queue in self._queues():
            waits = [
                n
                for n in routes.having(Role.WAITS)
                if queue.is_awaited_by(routes.statements[n].text)
            ]
            tightest = tuple(
                Edit(wait, "instead", queue.wait, TIGHTER)
                for wait in map(routes.statements.__getitem__, waits)
                if any(dial.value for dial in dials_of(wait.text))
            )
            for barrier in self._barriers.of_many_warps([(waits, others)], early=True):
                yield tightest + barrier

    def _on_both_sides(self, release: str, acquire: str) -> Iterator[Edits]:
        for releasing in self._each(self._before_signal()[:3], [release]):
            for acquiring in self._each(self._after_wait()[:3], [acquire]):
                yield releasing + acquiring

    def _thread_fences(self) -> Iterator[Edits]:
        for scope in ("cta", "cluster", "gpu"):
            if scope != "cluster" or self._barriers.has_cluster:
                yield from self._on_both_sides(*[f"fence.acq_rel.{scope};"] * 2)
        if arrivals := self._plain_arrivals("a plain arrival"):
            wait = COPIES.ways_to_wait[-1]
            yield from (
                each + arrivals for each in self._each(self._before_signal(), wait, "a wait")
            )

    def _tensor_map_fences(self) -> Iterator[Edits]:
        fence = "fence.proxy.tensormap::generic"
        acquires = tuple(
            Edit(use, "before", f"{fence}.acquire.gpu [{address.strip()}], 128;", "a fence")
            for use in map(self._routes.statements.__getitem__, self._later)
            for address in re.findall(r"\[([^,\]]+),", use.text)
        )
        yield acquires
        for releases in self._each(self._before_signal(), [f"{fence}.release.gpu;"]):
            yield releases + acquires

    def _phase_waits(self) -> Iterator[Edits]:
        """Only a fixed parity, which serves code that is not in a loop."""
        arrival = self._routes.statements[self._later[0]]
        if "shared::cluster" in arrival.text or not (address := _ADDRESS.search(arrival.text)):
            return
        space = ".shared" if ".shared" in arrival.site.instruction else ""
        for parity in range(2):
            poll = f"mbarrier.test_wait.parity{space}.b64 has_ended, [{address[1]}], {parity};"
            loop = f"{{ .reg .pred has_ended; POLL: {poll} @!has_ended bra POLL; }}"
            yield (Edit(arrival, "before", loop, "a wait"),)
