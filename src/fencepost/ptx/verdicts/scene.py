"""Words for the threads, bytes and instructions of one execution."""

import dataclasses
import re
from dataclasses import dataclass

from fencepost.findings.model import Finding, Level, Site
from fencepost.machine.clusters import cta_coordinate
from fencepost.machine.execution import Execution
from fencepost.machine.memory import (
    LOCAL_WINDOW,
    SHARED_REGION,
    SHARED_START,
    SHARED_STRIDE,
    SHARED_WINDOW,
    TENSOR_REGION,
    WINDOW_SHIFT,
)
from fencepost.machine.op import LANES
from fencepost.ptx.families.host_calls import Console
from fencepost.ptx.kernel import Kernel

TENSOR_LANES = 128
_FAMILY = re.compile(
    r"cp(\.reduce)?\.async(\.bulk(\.tensor)?)?|(st|red)\.(async|bulk)|(tcgen05|mbarrier|tensormap)\.\w+|\w+"
)


@dataclass(frozen=True)
class Claim:
    """A finding before those of the same source lines are merged."""

    finding: Finding
    sites: tuple[int, ...]
    follows_from_barriers: bool = False
    """A broken barrier earlier in the run would explain it."""
    depends_on_control: bool = True
    """It says little if invented data decided that these instructions ran."""


class Scene:
    def __init__(self, kernel: Kernel, execution: Execution, console: Console) -> None:
        self.kernel, self.execution, self.run = kernel, execution, execution.run
        self.console = console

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
        """Such as `cp.async.bulk` or `st`."""
        match = _FAMILY.match(self.kernel.instructions[site].mnemonic)
        return match[0] if match else "it"

    def where(self, site: Site | int) -> str:
        site = self.kernel.site(site) if isinstance(site, int) else site
        if not site.source:
            return f"line {site.asm_line}"
        return f"{site.source[0].file.rpartition('/')[2]}:{site.source[0].line}"

    def cta(self, cluster: int, warp: int) -> str:
        run = self.run
        if run.cluster_count * run.ctas_per_cluster == 1:
            return ""
        rank = warp // run.warps_per_cta
        index = [cta_coordinate(run, cluster, rank, axis) for axis in range(3)]
        return f" of CTA {index[0]}" if not any(index[1:]) else f" of CTA {tuple(index)}"

    def thread(self, cluster: int, warp: int, lane: int = -1, site: int = -1) -> str:
        index = warp % self.run.warps_per_cta
        if site >= 0 and self.kernel.instructions[site].opcode == "wgmma":
            who = f"warpgroup {index // 4}"
        else:
            who = f"thread {index * LANES + lane}" if 0 <= lane < LANES else f"warp {index}"
        return who + self.cta(cluster, warp)

    def memory(self, region: int) -> str:
        return {SHARED_REGION: "shared", TENSOR_REGION: "tensor"}.get(region, "global") + " memory"

    def bytes_in(self, region: int, offset: int, size: int) -> str:
        if region == TENSOR_REGION:
            column, lane = divmod(offset // 4, TENSOR_LANES)
            return f"column {column}, lane {lane}"
        if region == SHARED_REGION:
            name, offset = self._shared_variable(offset + SHARED_START)
        else:
            name = _plain(self.execution.buffers[region].name)
        return f"{name}[{offset}..{offset + size})"

    def shared(self, address: int) -> str:
        """A generic address in the shared window."""
        rank, offset = divmod(address - SHARED_WINDOW, SHARED_STRIDE)
        name, offset = self._shared_variable(offset)
        return f"{name}+{offset}" + (f" in CTA {rank}" if self.run.ctas_per_cluster > 1 else "")

    def buffer_near(self, address: int) -> tuple[int, str]:
        """The buffer that a global address most likely meant, and its name."""
        buffers = self.execution.buffers
        distances = [max(b.address - address, address - b.address - b.size + 1, 0) for b in buffers]
        number = distances.index(min(distances))
        return number, _plain(buffers[number].name)

    def address(self, address: int, size: int) -> tuple[str, str]:
        """Some bytes at a generic address, and the extent of the memory that they lie near."""
        window = address >> WINDOW_SHIFT << WINDOW_SHIFT
        if window == SHARED_WINDOW:
            rank, offset = divmod(address - window, SHARED_STRIDE)
            if rank >= self.run.ctas_per_cluster:
                return f"shared address {address - window:#x}", "no CTA of the cluster has it"
            place = self.bytes_in(SHARED_REGION, offset - SHARED_START, size)
            return place, f"the CTA has {self.run.shared_bytes:,} bytes of shared memory"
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

    def _shared_variable(self, address: int) -> tuple[str, int]:
        layout = self.kernel.layout
        starts = [
            (layout.addresses[n], n) for n, v in layout.variables.items() if v.space == "shared"
        ]
        start, name = max(
            (s for s in starts if s[0] <= address), default=min(starts, default=(0, "shared"))
        )
        return _plain(name), address - start


def _plain(name: str) -> str:
    """The last identifier of a mangled C++ name."""
    if name.startswith("_Z"):
        for match in reversed(list(re.finditer(r"\d+", name))):
            if int(match[0]) == len(name) - match.end():
                return name[match.end() :]
    return name.partition("$")[0] or name


def amend(claim: Claim, **changes: bool) -> Claim:
    return dataclasses.replace(claim, **changes)  # type: ignore[arg-type]
