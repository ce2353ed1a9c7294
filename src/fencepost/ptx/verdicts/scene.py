"""PTX's words for the threads, bytes and instructions of one execution."""

import functools
import re
from typing import Any

from fencepost.machine.execution import Execution
from fencepost.machine.memory import TENSOR_REGION
from fencepost.ordering.facts import CONFLICT, Fact, in_order
from fencepost.ptx.families.host_calls import FAIL, PRINT, Console
from fencepost.ptx.kernel import Kernel
from fencepost.verdicts.scene import Scene, plain_name
from fencepost.verdicts.subject import Subject

TENSOR_LANES = 128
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
        self.ptx, self.console = ptx, Console()
        self.printed = self.console.printed
        execution.host_calls |= {PRINT: self.console.print, FAIL: self.console.fail}

    @functools.cached_property
    def tensor_address_offsets(self) -> set[int]:
        """Where in shared memory tcgen05.alloc wrote, as far as that led to a conflict."""
        conflicts = (fact for fact in in_order(self.run.facts) if fact.code == CONFLICT)
        return {f.offset for f in conflicts if self.name(f.earlier_site) == "tcgen05.alloc"}

    def words(self, fact: Fact) -> dict[str, object]:
        return {"assertion": self.console.assertion}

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
