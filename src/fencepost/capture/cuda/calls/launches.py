"""Kernel launches."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fencepost.capture.cuda.calls.kernels import Function
from fencepost.capture.cuda.calls.streams import require_handle
from fencepost.capture.cuda.errors import Status, require
from fencepost.capture.cuda.runtime import Runtime, implements
from fencepost.launch.errors import InputError
from fencepost.launch.model import Buffer, Dim3, Launch
from fencepost.launch.values import POINTER_BYTES

# Of cudaLaunchAttributeID, and the size of a cudaLaunchAttribute.
_COOPERATIVE, _CLUSTER, _PROGRAMMATIC = 2, 4, 6
_ATTRIBUTE_BYTES = 72


@dataclass
class _Configuration:
    grid: Dim3
    block: Dim3
    shared_bytes: int
    stream: int
    cluster: Dim3 | None = None
    cooperative: bool = False
    may_start_early: bool = False

    @classmethod
    def at(cls, runtime: Runtime, address: int) -> "_Configuration":
        """Reads a `cudaLaunchConfig_t`."""
        fields = runtime.process.get(address, "6INPPI")
        configuration = cls(fields[:3], fields[3:6], fields[6], fields[7])
        for number in range(fields[9]):
            kind, x, y, z = runtime.process.get(fields[8] + number * _ATTRIBUTE_BYTES, "i4x3I")
            if kind == _COOPERATIVE:
                configuration.cooperative = bool(x)
            elif kind == _PROGRAMMATIC:
                configuration.may_start_early = bool(x) and runtime.gpu.capability >= (9, 0)
            elif kind == _CLUSTER and (x or y or z):
                configuration.cluster = x, y, z
        return configuration

    def cluster_for(self, function: Function) -> Dim3:
        return self.cluster or function.required_cluster or (1, 1, 1)

    def ctas_per_sm(self, runtime: Runtime, function: Function) -> int:
        return function.ctas_per_sm(runtime, math.prod(self.block), self.shared_bytes)


@implements("__cudaPushCallConfiguration")
def _push(runtime: Runtime, grid: Dim3, block: Dim3, shared_bytes: int, stream: int) -> None:
    runtime.thread.configurations.append((grid, block, shared_bytes, stream))


@implements("__cudaPopCallConfiguration")
def _pop(runtime: Runtime, grid_out: int, block_out: int, shared_out: int, stream_out: int) -> None:
    require(runtime.thread.configurations, Status.InvalidConfiguration)
    grid, block, shared_bytes, stream = runtime.thread.configurations.pop()
    runtime.process.put(grid_out, "3I", *grid)
    runtime.process.put(block_out, "3I", *block)
    runtime.process.put(shared_out, "N", shared_bytes)
    runtime.process.put(stream_out, "P", stream)


@implements("cudaLaunchKernel", "__cudaLaunchKernel")
def _launch_plain(
    runtime: Runtime, stub: int, grid: Dim3, block: Dim3, arguments: int, shared: int, stream: int
) -> None:
    _launch(runtime, stub, _Configuration(grid, block, shared, stream), arguments)


@implements("cudaLaunchCooperativeKernel")
def _launch_cooperative(
    runtime: Runtime, stub: int, grid: Dim3, block: Dim3, arguments: int, shared: int, stream: int
) -> None:
    _launch(runtime, stub, _Configuration(grid, block, shared, stream, cooperative=True), arguments)


@implements("cudaLaunchKernelExC")
def _launch_configured(runtime: Runtime, configuration: int, stub: int, arguments: int) -> None:
    _launch(runtime, stub, _Configuration.at(runtime, configuration), arguments)


@implements("cudaOccupancyMaxActiveClusters")
def _active_clusters(runtime: Runtime, out: int, stub: int, address: int) -> None:
    function, configuration = Function.at(runtime, stub), _Configuration.at(runtime, address)
    ctas = runtime.sms * configuration.ctas_per_sm(runtime, function)
    # Rounded up, so that a cluster larger than the simulated GPU still runs.
    clusters = math.ceil(ctas / max(math.prod(configuration.cluster_for(function)), 1))
    runtime.process.put(out, "i", clusters)


def _launch(runtime: Runtime, stub: int, configuration: _Configuration, table: int) -> None:
    function, process = Function.at(runtime, stub), runtime.process
    declared, module = function.ptx.function, function.symbol.module
    require_handle(runtime, configuration.stream)
    require(all(configuration.grid + configuration.block), Status.InvalidConfiguration)
    if problem := _refusal(runtime, function, configuration):
        raise InputError(f"cannot launch {declared.name}: {problem}")

    pointers = process.get(table, f"{len(declared.parameters)}P")
    pairs = zip(pointers, declared.parameters, strict=True)
    arguments = [process.read(pointer, parameter.size).tobytes() for pointer, parameter in pairs]
    grid, block = configuration.grid, configuration.block
    cluster = configuration.cluster_for(function)
    if declared.blocksareclusters:
        grid = grid[0] * cluster[0], grid[1] * cluster[1], grid[2] * cluster[2]
    reach = _Reach(runtime)
    launch = Launch(
        module.assembly,
        declared.name,
        grid,
        declared.reqntid if declared.reqntid and block == (1, 1, 1) else block,
        arguments,
        reach.buffers(arguments, list(module.variables.values())),
        cluster,
        configuration.shared_bytes,
        runtime.sms,
        configuration.cooperative,
        configuration.may_start_early and runtime.busy_stream == configuration.stream,
        find_buffer=reach.find,
    )
    runtime.on_launch(launch)
    runtime.busy_stream = configuration.stream
    reach.write_back()


def _refusal(runtime: Runtime, function: Function, configuration: _Configuration) -> str | None:
    """A program may ignore an error code, and its launch would then pass unchecked."""
    asked, allowed = configuration.shared_bytes, function.most_dynamic_shared_bytes
    if asked > allowed:
        return (
            f"it asks for {asked:,} bytes of dynamic shared memory, and may have {allowed:,}. "
            "Raise cudaFuncAttributeMaxDynamicSharedMemorySize"
        )
    if (ctas := math.prod(configuration.cluster_for(function))) > function.largest_cluster:
        return (
            f"a cluster of {ctas} CTAs is above its limit of {function.largest_cluster}. "
            "See cudaFuncAttributeNonPortableClusterSizeAllowed"
        )
    resident = runtime.gpu.real_sms * configuration.ctas_per_sm(runtime, function)
    if configuration.cooperative and math.prod(configuration.grid) > resident:
        return f"a cooperative grid may have {resident:,} CTAs on the {runtime.gpu.product}"
    return None


class _Reach:
    """The memory that one launch can reach. The host's own is copied in, and back afterwards."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._copies: list[Buffer] = []

    def buffers(self, arguments: list[bytes], variables: list[Buffer]) -> list[Buffer]:
        """What the arguments point to, also from within a structure, and then the variables."""
        found: dict[int, Buffer] = {}
        for index, value in enumerate(arguments):
            for word in np.frombuffer(value, np.uint64, len(value) // POINTER_BYTES).tolist():
                if block := self._runtime.memory.find(word):
                    name = f"argument {index}" if len(value) == POINTER_BYTES else block.name
                    found.setdefault(block.address, replace(block.buffer, name=name))
        return list((found | {buffer.address: buffer for buffer in variables}).values())

    def find(self, address: int) -> Buffer | None:
        if block := self._runtime.memory.find(address):
            return block.buffer
        for start, size in self._runtime.registered.items():
            if 0 <= address - start < size:
                data = self._runtime.process.read(start, size)
                self._copies.append(Buffer("registered host memory", start, data))
                return self._copies[-1]
        return None

    def write_back(self) -> None:
        for copy in self._copies:
            assert copy.data is not None
            self._runtime.process.write(copy.address, copy.data)
