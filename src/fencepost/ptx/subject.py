"""PTX as the engine sees it."""

import contextlib
import functools
from collections.abc import Hashable, Iterator, Sequence

from fencepost.launch.architectures import ARCHITECTURES, find_architecture
from fencepost.launch.errors import InputError
from fencepost.launch.model import Assembly, Buffer, Launch, Signature
from fencepost.machine.execution import Execution
from fencepost.machine.taint import MAX_LOADS
from fencepost.ordering.facts import Fact
from fencepost.ptx.kernel import Code, Kernel
from fencepost.ptx.parser import parse
from fencepost.ptx.syntax import Instruction, Label
from fencepost.ptx.verdicts.conflicts import PtxConflict
from fencepost.ptx.verdicts.scene import PtxScene, family
from fencepost.ptx.verdicts.stalls import explain_stall
from fencepost.verdicts.scene import Claim
from fencepost.verdicts.subject import FIRST_AGENTS, Subject, Tracer

MAX_LOCAL_BYTES = 512 << 10
_SYNCHRONIZATION = (
    *("bar", "mbarrier", "fence", "membar", "griddepcontrol.wait", "wgmma.fence", "wgmma.wait"),
    *("cp.async.wait", "cp.async.mbarrier", "cp.async.bulk.wait"),
    *("tcgen05.wait", "tcgen05.commit", "tcgen05.fence"),
)

parsed = functools.lru_cache(maxsize=8)(parse)


def kernel_names(assembly: Assembly) -> list[str]:
    functions = parsed(assembly).functions
    return [name for name, function in functions.items() if function.is_kernel and function.body]


def subject(assembly: Assembly, name: str) -> "PtxSubject":
    module = parsed(assembly)
    return PtxSubject(Kernel(module, module.functions[name]))


class PtxSubject(Subject[PtxScene]):
    def __init__(self, ptx: Kernel) -> None:
        self.ptx, self.target, self.instructions = ptx, ptx.module.target, ptx.instructions
        self.static_shared_bytes = ptx.layout.static_shared_bytes

    @property
    def signature(self) -> Signature:
        return self.ptx.signature

    @property
    def code(self) -> Code:
        return self.ptx.code

    def refusal(self, launch: Launch) -> str | None:
        kernel = self.ptx
        if kernel.layout.local_bytes > MAX_LOCAL_BYTES:
            return f"a thread may have {MAX_LOCAL_BYTES:,} bytes of local memory"
        # PTX for an older target may run on any later GPU.
        most = max(
            architecture.max_shared_bytes
            for architecture in ARCHITECTURES
            if not architecture.is_amd
        )
        if kernel.module.target.endswith("a"):
            with contextlib.suppress(InputError):
                most = find_architecture(kernel.module.target).max_shared_bytes
        if not 0 <= (shared := kernel.layout.static_shared_bytes + launch.shared_bytes) <= most:
            return f"it takes {shared:,} bytes of shared memory, and a CTA may have {most:,}"
        return None

    def own_buffers(self, launch: Launch) -> list[Buffer]:
        layout = self.ptx.layout
        return [
            layout.parameter_buffer(self.ptx.function, launch.arguments),
            *layout.module_buffers({buffer.address for buffer in launch.buffers}),
        ]

    def agents(self, launch: Launch) -> int:
        return FIRST_AGENTS if "agents" in self.code.features else 0

    def watch(self, execution: Execution) -> PtxScene:
        return PtxScene(self, self.ptx, execution)

    def explain_conflict(self, scene: PtxScene, fact: Fact) -> Iterator[Claim]:
        return PtxConflict(scene, fact).claims()

    def explain_stall(self, scene: PtxScene) -> Claim:
        return explain_stall(scene)

    def list_places(self) -> list[Hashable]:
        """With no line table, instructions that are alike between two labels count as one."""
        places: list[Hashable] = []
        block = 0
        for item in self.ptx.function.body:
            if isinstance(item, Label):
                block += 1
            else:
                places.append((item.source or block, family(item.mnemonic)))
        return places

    def synchronizes(self, site: int) -> bool:
        return self.instructions[site].mnemonic.startswith(_SYNCHRONIZATION)

    def schedule_limits(self) -> list[int]:
        return self._sites(self.ptx.dataflow.schedule_limits())

    def data_limits(self) -> list[int]:
        return self._sites(self.ptx.dataflow.data_limits())

    def loads_behind(self, site: int, control: bool) -> list[int]:
        return self._sites(self.ptx.dataflow.loads_behind(self.ptx.instructions[site], control))

    def is_traceable(self, site: int) -> bool:
        return self.ptx.instructions[site].opcode == "ld"

    def tracers(self, loads: Sequence[int]) -> Iterator[Tracer]:
        from fencepost.ptx import taint

        for first in range(0, len(loads), MAX_LOADS):
            yield taint.Tracer(self.ptx, loads[first : first + MAX_LOADS])

    def _sites(self, instructions: list[Instruction]) -> list[int]:
        return [self.ptx.site_numbers[instruction] for instruction in instructions]
