"""The barriers that can be put between two instructions, the narrowest first."""

import functools
import math
from collections.abc import Collection, Iterator

from fencepost.edits.model import Edits
from fencepost.edits.routes import Placement, Routes
from fencepost.launch.model import Launch
from fencepost.machine.op import LANES
from fencepost.ptx.families.named_barriers import BARRIERS
from fencepost.ptx.kernel import Kernel
from fencepost.ptx.syntax import Immediate

PURPOSE = "a barrier"
_CLUSTER = "barrier.cluster.arrive;", "barrier.cluster.wait;"
_WARPGROUP = 4

Span = tuple[Collection[int] | None, Collection[int]]
"""From where to where, as `Routes.between` takes them."""


class Barriers:
    """Each attempt runs the instructions `first` just before its barrier."""

    def __init__(self, kernel: Kernel, launch: Launch, routes: Routes) -> None:
        self._kernel, self._routes = kernel, routes
        self._warps = -(-math.prod(launch.block) // LANES)
        self.has_cluster = math.prod(launch.cluster) > 1

    def of_warp(self, spans: list[Span]) -> Iterator[Edits]:
        for placement in self._placements(spans, True) + self._placements(spans, False):
            yield self._routes.insert(placement, ["bar.warp.sync 0xffffffff;"], PURPOSE)

    def of_many_warps(
        self, spans: list[Span], first: tuple[str, ...] = (), *, early: bool = False
    ) -> Iterator[Edits]:
        """`bar.sync` is aligned, so it goes only where all threads of the CTA branch alike."""
        insert = self._routes.insert
        for placement in self._placements(spans, True, early):
            yield insert(placement, [*first, "bar.sync 0;"], PURPOSE)
        divergent = self._placements(spans, False, early)
        # Too high a count could pass, once the other warps have exited. Too low a one never does.
        for warps in range(2, self._warps + 1):
            if warps < _WARPGROUP or warps % _WARPGROUP == 0 or warps == self._warps:
                barrier = f"barrier.sync {self._spare_id}, {warps * LANES};"
                for placement in divergent:
                    if all(self._routes.frequency(n) % warps == 0 for n in placement):
                        yield insert(placement, [*first, barrier], PURPOSE)
        yield from self.of_cluster(spans, first)

    def of_cluster(self, spans: list[Span], first: tuple[str, ...] = ()) -> Iterator[Edits]:
        if self.has_cluster:
            for placement in self._placements(spans, True) + self._placements(spans, False):
                yield self._routes.insert(placement, [*first, *_CLUSTER], PURPOSE)

    def _placements(self, spans: list[Span], uniform: bool, early: bool = False) -> list[Placement]:
        routes = self._routes

        def allowed(n: int) -> bool:
            return (routes.statements[n].site.asm_line not in self._divergent_lines) == uniform

        return routes.cheapest_first(
            *(routes.between(*span, early=early, allowed=allowed) for span in spans)
        )

    @functools.cached_property
    def _divergent_lines(self) -> set[int]:
        return {instruction.line for instruction in self._kernel.dataflow.divergent()}

    @functools.cached_property
    def _spare_id(self) -> int:
        ids = [
            each.operands["red" in each.modifiers]
            for each in self._kernel.instructions
            if each.opcode in ("bar", "barrier")
            and {"warp", "cluster"}.isdisjoint(each.modifiers)
            and len(each.operands) > ("red" in each.modifiers)
        ]
        known = [int(each.value) for each in ids if isinstance(each, Immediate)]
        spare = set(range(1, BARRIERS)) - set(known) or {0}
        return min(spare) if len(known) == len(ids) else max(spare)
