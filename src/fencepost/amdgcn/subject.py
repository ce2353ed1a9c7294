"""gfx1250 assembly as the engine sees it."""

import functools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal

import numpy as np

from fencepost.amdgcn.arguments import argument_buffer, visible
from fencepost.amdgcn.dataflow import Dataflow
from fencepost.amdgcn.families.addresses import IN_LDS
from fencepost.amdgcn.families.host_buffer import SERVE
from fencepost.amdgcn.host_services import HostServices
from fencepost.amdgcn.kernel import Code
from fencepost.amdgcn.parser import parse
from fencepost.amdgcn.syntax import TARGET, Argument, Function
from fencepost.amdgcn.taint import Tracer
from fencepost.amdgcn.verdicts import WaveConflict, WaveScene, explain_stall
from fencepost.launch.architectures import find_architecture
from fencepost.launch.model import Assembly, Buffer, Launch, Parameter, Signature
from fencepost.machine.execution import Execution
from fencepost.machine.memory import MODULE_CONSTANTS
from fencepost.machine.op import LANES
from fencepost.machine.taint import MAX_LOADS
from fencepost.ordering.facts import Fact
from fencepost.verdicts.scene import Claim
from fencepost.verdicts.subject import Subject

MAX_SCRATCH_BYTES = 256 << 10
_SYNCHRONIZATION = ("s_barrier", "s_wait_asynccnt", "s_wait_tensorcnt", "global_wb", "global_inv")

_functions = functools.lru_cache(maxsize=8)(parse)


def kernel_names(assembly: Assembly) -> list[str]:
    return list(_functions(assembly))


def subject(assembly: Assembly, name: str) -> "WaveSubject":
    return WaveSubject(_functions(assembly)[name])


class WaveSubject(Subject[WaveScene]):
    target = TARGET

    def __init__(self, function: Function) -> None:
        self.function, self.instructions = function, function.instructions
        self.static_shared_bytes = function.lds_bytes

    @functools.cached_property
    def code(self) -> Code:
        return Code(self.function)

    @functools.cached_property
    def dataflow(self) -> Dataflow:
        return Dataflow(self.function, self.code.effects)

    @functools.cached_property
    def signature(self) -> Signature:
        function = self.function
        uses_lds = any(IN_LDS in (each.source, each.target) for each in self.code.effects)
        return Signature(
            function.name,
            TARGET,
            tuple(map(self._parameter, visible(function))),
            function.required_block,
            (function.most_threads, 1, 1),
            function.cluster,
            needs_dynamic_shared=uses_lds and not function.lds_bytes,
            needs_cluster=any(each.mnemonic.startswith("cluster_") for each in self.instructions),
        )

    def _parameter(self, argument: Argument) -> Parameter:
        size, dataflow = argument.size, self.dataflow
        role: Literal["pointer", "steers", "data", "unused"] = "unused"
        if argument.kind == "global_buffer":
            role = "pointer"
        elif dataflow.steers(argument) or dataflow.is_stored(argument):
            role = "steers" if dataflow.steers(argument) else "data"
        type = f"b{8 * size}" if size in (1, 2, 4, 8) else f"b8[{size}]"
        return Parameter(argument.name, type, size, role, dataflow.first_read(argument))

    def refusal(self, launch: Launch) -> str | None:
        if self.function.scratch_bytes > MAX_SCRATCH_BYTES:
            return f"a thread may have {MAX_SCRATCH_BYTES:,} bytes of scratch memory"
        most = find_architecture(TARGET).max_shared_bytes
        if not 0 <= (lds := self.static_shared_bytes + launch.shared_bytes) <= most:
            return f"it takes {lds:,} bytes of LDS, and a workgroup may have {most:,}"
        return None

    def own_buffers(self, launch: Launch) -> list[Buffer]:
        buffers = [argument_buffer(self.function, launch)]
        if tables := bytearray(self.function.tables):
            buffers.append(
                Buffer("constant data", MODULE_CONSTANTS, np.frombuffer(tables, np.uint8))
            )
        return buffers

    def agents(self, launch: Launch) -> int:
        return self._queues * -(-math.prod(launch.block) // LANES) * math.prod(launch.cluster)

    @functools.cached_property
    def _queues(self) -> int:
        return len({(q, each.scope > 1) for each in self.code.effects for q in each.queues})

    def watch(self, execution: Execution) -> WaveScene:
        scene = WaveScene(self, execution)
        scene.code = self.code
        execution.host_calls[SERVE] = HostServices(scene.console).serve
        return scene

    def explain_conflict(self, scene: WaveScene, fact: Fact) -> Iterator[Claim]:
        return WaveConflict(scene, fact).claims()

    def explain_stall(self, scene: WaveScene) -> Claim:
        return explain_stall(scene)

    def list_places(self) -> list[Hashable]:
        """With no line table, instructions that are alike between two labels count as one."""
        starts, block, places = set(self.function.labels.values()), 0, list[Hashable]()
        for site, instruction in enumerate(self.instructions):
            block += site in starts
            places.append((instruction.source or block, instruction.mnemonic))
        return places

    def synchronizes(self, site: int) -> bool:
        return self.instructions[site].mnemonic.startswith(_SYNCHRONIZATION)

    def schedule_limits(self) -> list[int]:
        return self.dataflow.limits(by_schedule=True)

    def data_limits(self) -> list[int]:
        return self.dataflow.limits(by_schedule=False)

    def is_traceable(self, site: int) -> bool:
        effects = self.code.effects[site]
        is_vector_load = effects.source is not None and effects.translates != "scalar"
        return (
            is_vector_load
            and effects.target is None
            and "_tr" not in self.instructions[site].mnemonic
        )

    def tracers(self, loads: Sequence[int]) -> Iterator[Tracer]:
        for first in range(0, len(loads), MAX_LOADS):
            yield Tracer(self.function, loads[first : first + MAX_LOADS])

    def loads_behind(self, site: int, control: bool) -> list[int]:
        return self.dataflow.loads_behind(site, control)
