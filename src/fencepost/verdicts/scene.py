"""Words for the threads, bytes and instructions of one execution."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fencepost.findings.focus import focus
from fencepost.findings.model import Finding, Level
from fencepost.machine.clusters import cta_coordinate
from fencepost.machine.execution import Execution
from fencepost.machine.faults import Fault
from fencepost.machine.memory import (
    LOCAL_WINDOW,
    SHARED_REGION,
    SHARED_START,
    SHARED_STRIDE,
    SHARED_WINDOW,
    WINDOW_SHIFT,
)
from fencepost.machine.op import LANES
from fencepost.machine.printing import Console
from fencepost.machine.state import Cluster
from fencepost.ordering.facts import Fact
from fencepost.verdicts.subject import Subject

MAX_CLUSTERS_SHOWN = 4


@dataclass(frozen=True)
class Claim:
    """A finding before those of the same source lines are merged."""

    finding: Finding
    sites: tuple[int, ...]
    follows_from_barriers: bool = False
    """A broken barrier earlier in the run would explain it."""
    depends_on_control: bool = True
    """It says little if invented data decided that these instructions ran."""
    alike: frozenset[int] = frozenset()
    """More sites, of the same source lines, that it speaks for."""


class Scene:
    WARP, CTA, SHARED = "warp", "CTA", "shared memory"

    def __init__(self, kernel: Subject[Any], execution: Execution) -> None:
        self.kernel, self.execution, self.run = kernel, execution, execution.run
        self.console = Console()

    def words(self, fact: Fact) -> dict[str, object]:
        """What the text of a fault may name, besides its own numbers."""
        return {"assertion": self.console.assertions.get((fact.cluster, fact.warp), "")}

    def rule_broken(self, rule: str, fact: Fact) -> str:
        """A fault's rule, unless its instructions have a more specific one."""
        return rule

    def fix_for(self, fault: Fault, fact: Fact) -> str:
        """A fault's fix, unless its instructions have a more specific one."""
        return fault.fix

    def claim(
        self,
        rule: str,
        level: Level,
        message: str,
        fix: str,
        actions: list[tuple[int, str]],
        count: int = 1,
    ) -> Claim:
        sites = tuple(self.kernel.site(site, action) for site, action in actions)
        finding = Finding(rule, level, message, sites, fix=fix, count=count)
        return Claim(finding, tuple(site for site, _ in actions))

    def name(self, site: int) -> str:
        """What a message calls an instruction."""
        return self.kernel.instructions[site].mnemonic

    def where(self, number: int, beside: Sequence[int] = ()) -> str:
        """The line that a report shows for a site, when it shows those `beside` it too."""
        sites = [self.kernel.site(each) for each in (number, *beside)]
        place = focus(sites)[0]
        return (
            f"{place.file.rpartition('/')[2]}:{place.line}"
            if place
            else f"line {sites[0].asm_line}"
        )

    def cta(self, cluster: int, warp: int) -> str:
        run = self.run
        if self.execution.launch.grid == (1, 1, 1):
            return ""
        rank = warp // run.warps_per_cta
        index = [cta_coordinate(run, cluster, rank, axis) for axis in range(3)]
        return f" of {self.CTA} {tuple(index) if any(index[1:]) else index[0]}"

    def thread(self, cluster: int, warp: int, lane: int = -1, site: int = -1) -> str:
        index = warp % self.run.warps_per_cta
        who = f"thread {index * LANES + lane}" if 0 <= lane < LANES else f"{self.WARP} {index}"
        return who + self.cta(cluster, warp)

    def warps(self, warps: list[tuple[int, int]]) -> str:
        """Each is given as its cluster and its index there."""
        more = f" and {len(warps) - 1} more" if len(warps) > 1 else ""
        return self.thread(*warps[0]) + more

    def stuck_clusters(self) -> list[Cluster]:
        if self.run.stopped_warp:
            return [self.run.stopped_warp.cluster]
        clusters, cluster = list[Cluster](), self.run.residents
        while cluster and len(clusters) < MAX_CLUSTERS_SHOWN:
            clusters.append(cluster)
            cluster = cluster.next
        return clusters

    def memory(self, region: int) -> str:
        return self.SHARED if region == SHARED_REGION else "global memory"

    def bytes_in(self, region: int, offset: int, size: int) -> str:
        if region == SHARED_REGION:
            name, offset = self.shared_variable(offset + SHARED_START)
        else:
            name = plain_name(self.execution.buffers[region].name)
        return f"{name}[{offset}..{offset + size})"

    def shared(self, address: int) -> str:
        """A generic address in the shared window."""
        rank, offset = divmod(address - SHARED_WINDOW, SHARED_STRIDE)
        name, offset = self.shared_variable(offset)
        place = f"{name}+{offset}" if offset else name
        return place + (f" in CTA {rank}" if self.run.ctas_per_cluster > 1 else "")

    def buffer_near(self, address: int) -> tuple[int, str]:
        """The buffer that a global address most likely meant, and its name."""
        buffers = self.execution.buffers
        distances = [max(b.address - address, address - b.address - b.size + 1, 0) for b in buffers]
        number = distances.index(min(distances))
        return number, plain_name(buffers[number].name)

    def address(self, address: int, size: int) -> tuple[str, str]:
        """Some bytes at a generic address, and the extent of the memory that they lie near."""
        window = address >> WINDOW_SHIFT << WINDOW_SHIFT
        if window == SHARED_WINDOW:
            rank, offset = divmod(address - window, SHARED_STRIDE)
            if rank >= self.run.ctas_per_cluster:
                return f"shared address {address - window:#x}", "no CTA of the cluster has it"
            place = self.bytes_in(SHARED_REGION, offset - SHARED_START, size)
            return place, f"the {self.CTA} has {self.run.shared_bytes:,} bytes of {self.SHARED}"
        if window == LOCAL_WINDOW:
            extent = f"the thread has {self.run.program.local_bytes:,} bytes of local memory"
            return f"local[{address - window}..{address - window + size})", extent
        number, name = self.buffer_near(address)
        buffer = self.execution.buffers[number]
        if not -(1 << 32) < address - buffer.address < buffer.size + (1 << 32):
            return f"address {address % (1 << 64):#x}", "no buffer is near it"
        extent = (
            f"{name} starts at 0" if buffer.data is None else f"{name} has {buffer.size:,} bytes"
        )
        return self.bytes_in(number, address - buffer.address, size), extent

    def shared_variable(self, address: int) -> tuple[str, int]:
        """The variable that a shared address lies in, and how far into it."""
        return "shared", address - SHARED_START


def plain_name(name: str) -> str:
    """The last identifier of a mangled C++ name."""
    if name.startswith("_Z"):
        for match in reversed(list(re.finditer(r"\d+", name))):
            if int(match[0]) == len(name) - match.end():
                return name[match.end() :]
    return name.partition("$")[0] or name


def amend(claim: Claim, **changes: bool) -> Claim:
    return dataclasses.replace(claim, **changes)  # type: ignore[arg-type]
