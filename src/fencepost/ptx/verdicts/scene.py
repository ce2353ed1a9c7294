"""PTX's words for the threads, bytes and instructions of one execution."""

import functools
import re
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from fencepost.machine.execution import Execution
from fencepost.machine.faults import Fault
from fencepost.machine.memory import TENSOR_REGION
from fencepost.ordering.access import IS_EXECUTED
from fencepost.ordering.facts import CONFLICT, NO_SITE, UNWRITTEN, Fact, in_order
from fencepost.ordering.records import IN_FLIGHT, STRONG, WRITES
from fencepost.ptx.families.host_calls import FAIL, PRINT, serve_failure, serve_print
from fencepost.ptx.kernel import Kernel
from fencepost.ptx.syntax import Instruction
from fencepost.ptx.verdicts.routes import Routes
from fencepost.verdicts.conflicts import split_detail
from fencepost.verdicts.coverage import tally
from fencepost.verdicts.scene import Scene, plain_name
from fencepost.verdicts.subject import Subject

TENSOR_LANES = 128
_SIGNALLING_COPIES = ("cp.async.bulk", "cp.reduce.async.bulk", "st.async", "red.async")
_FAMILY = re.compile(
    r"cp(\.reduce)?\.async(\.bulk(\.tensor)?)?|(st|red)\.(async|bulk)|fence\.proxy\.tensormap"
    r"|(tcgen05|mbarrier|tensormap)\.\w+|\w+"
)


def family(mnemonic: str) -> str:
    """Such as `cp.async.bulk` or `st`."""
    match = _FAMILY.match(mnemonic)
    return match[0] if match else "it"


class PtxScene(Scene):
    def __init__(self, subject: Subject[Any], ptx: Kernel, execution: Execution) -> None:
        super().__init__(subject, execution)
        self.ptx = ptx
        execution.host_calls[PRINT] = functools.partial(serve_print, self.console)
        execution.host_calls[FAIL] = functools.partial(serve_failure, self.console)

    @functools.cached_property
    def tensor_address_offsets(self) -> set[int]:
        """Where in shared memory tcgen05.alloc wrote, as far as that led to a conflict."""
        conflicts = (fact for fact in in_order(self.run.facts) if fact.code == CONFLICT)
        return {f.offset for f in conflicts if self.name(f.earlier_site) == "tcgen05.alloc"}

    @functools.cached_property
    def routes(self) -> Routes:
        return Routes(self.ptx, tally(self))

    @functools.cached_property
    def facts_at(self) -> dict[Hashable, list[Fact]]:
        """Conflicts and reads of unwritten bytes, in order, under the place of each access."""
        found = defaultdict[Hashable, list[Fact]](list)
        for fact in in_order(self.run.facts):
            if fact.code in (CONFLICT, UNWRITTEN):
                for site in {fact.site, fact.earlier_site} - {NO_SITE}:
                    found[self.kernel.places[site]].append(fact)
        return found

    @functools.cached_property
    def plain_signals(self) -> list[int]:
        """The plain stores that race with a poll: a strong read that decides what comes next."""
        stores, instructions = set(), self.ptx.instructions
        for fact in (fact for fact in in_order(self.run.facts) if fact.code == CONFLICT):
            relation, *kinds = split_detail(fact.detail)
            accesses = list(zip((fact.earlier_site, fact.site), kinds, strict=True))
            for (store, plain), (poll, strong) in (accesses, accesses[::-1]):
                is_pair = plain & (WRITES | STRONG | IN_FLIGHT) == WRITES and strong & STRONG
                if is_pair and not relation & IS_EXECUTED and self._is_poll(instructions[poll]):
                    stores.add(store)
        return sorted(stores)

    def _is_poll(self, access: Instruction) -> bool:
        looks = access.opcode == "ld" or not {"cas", "exch"}.isdisjoint(access.modifiers)
        return looks and self.ptx.dataflow.steers(access)

    def fix_for(self, fault: Fault, fact: Fact) -> str:
        is_exit = fault.rule == "dsmem-lifetime" and fact.earlier_site >= 0
        if is_exit and self.name(fact.earlier_site).startswith(_SIGNALLING_COPIES):
            return "wait for its mbarrier before the exit: a cluster barrier alone does not end it"
        return fault.fix

    def name(self, site: int) -> str:
        return family(self.kernel.instructions[site].mnemonic)

    def rule_broken(self, rule: str, fact: Fact) -> str:
        is_exit = rule == "dsmem-lifetime" and fact.earlier_site >= 0
        is_response = is_exit and self.name(fact.earlier_site) == "clusterlaunchcontrol"
        return "clc-misuse" if is_response else rule

    def thread(self, cluster: int, warp: int, lane: int = -1, site: int = -1) -> str:
        if site >= 0 and self.ptx.instructions[site].opcode == "wgmma":
            return f"warpgroup {warp % self.run.warps_per_cta // 4}{self.cta(cluster, warp)}"
        return super().thread(cluster, warp, lane)

    def memory(self, region: int) -> str:
        return "tensor memory" if region == TENSOR_REGION else super().memory(region)

    def bytes_in(self, region: int, offset: int, size: int) -> str:
        if region == TENSOR_REGION:
            column, lane = divmod(offset // 4, TENSOR_LANES)
            return f"column {column}, lane {lane}"
        return super().bytes_in(region, offset, size)

    def shared_variable(self, address: int) -> tuple[str, int]:
        layout = self.ptx.layout
        starts = [
            (layout.addresses[n], n) for n, v in layout.variables.items() if v.space == "shared"
        ]
        start, name = max(
            (s for s in starts if s[0] <= address), default=min(starts, default=(0, "shared"))
        )
        return plain_name(name), address - start
