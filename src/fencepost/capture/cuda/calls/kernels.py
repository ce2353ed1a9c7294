"""Attributes and occupancy of kernels. Registers play no part, since PTX does not count them."""

import math
import re
from dataclasses import dataclass

from fencepost.capture.cuda.calls.device import most_ctas_per_sm
from fencepost.capture.cuda.errors import Status, require
from fencepost.capture.cuda.runtime import Int, Runtime, Symbol, implements
from fencepost.capture.properties import DEFAULT_SHARED_BYTES, MAX_THREADS_PER_CTA, WARP_SIZE
from fencepost.engine.kernels import find_kernel
from fencepost.engine.validation import MAX_CLUSTER
from fencepost.launch.architectures import RESERVED_SHARED_BYTES
from fencepost.launch.model import Dim3
from fencepost.ptx.kernel import Kernel
from fencepost.ptx.subject import PtxSubject

# Of cudaFuncAttribute.
_MAX_DYNAMIC_SHARED, _CARVEOUT, _REQUIRED_CLUSTER, _NON_PORTABLE_CLUSTER = 8, 9, (11, 12, 13), 14
_PORTABLE_CLUSTER = 8


@dataclass(frozen=True)
class Function:
    """A kernel, with what the program has set for it."""

    symbol: Symbol
    ptx: Kernel

    @classmethod
    def at(cls, runtime: Runtime, stub: int) -> "Function":
        require(stub in runtime.kernels, Status.InvalidDeviceFunction)
        symbol = runtime.kernels[stub]
        subject = find_kernel(symbol.module.assembly, symbol.name)
        assert isinstance(subject, PtxSubject)
        return cls(symbol, subject.ptx)

    @property
    def static_shared_bytes(self) -> int:
        return self.ptx.layout.static_shared_bytes

    @property
    def most_dynamic_shared_bytes(self) -> int:
        default = max(DEFAULT_SHARED_BYTES - self.static_shared_bytes, 0)
        return self.symbol.attributes.get(_MAX_DYNAMIC_SHARED, default)

    @property
    def most_threads(self) -> int:
        bound = self.ptx.function.reqntid or self.ptx.function.maxntid
        return math.prod(bound) if bound else MAX_THREADS_PER_CTA

    @property
    def required_cluster(self) -> Dim3 | None:
        x, y, z = (self.symbol.attributes.get(axis, 0) for axis in _REQUIRED_CLUSTER)
        return (x, y, z) if x and y and z else self.ptx.function.reqnctapercluster

    @property
    def largest_cluster(self) -> int:
        is_extended = self.symbol.attributes.get(_NON_PORTABLE_CLUSTER)
        return MAX_CLUSTER if is_extended else _PORTABLE_CLUSTER

    def ctas_per_sm(self, runtime: Runtime, threads: int, dynamic_shared_bytes: int) -> int:
        require(threads > 0)
        if threads > self.most_threads or dynamic_shared_bytes > self.most_dynamic_shared_bytes:
            return 0
        shared = RESERVED_SHARED_BYTES + self.static_shared_bytes + dynamic_shared_bytes
        return min(
            most_ctas_per_sm(runtime),
            runtime.gpu.max_threads_per_sm // (threads + -threads % WARP_SIZE),
            runtime.gpu.shared_bytes_per_sm // shared,
        )


@implements("__cudaGetKernel", "cudaGetKernel", "cudaGetFuncBySymbol")
def _handle(runtime: Runtime, out: int, stub: int) -> None:
    require(stub in runtime.kernels, Status.InvalidDeviceFunction)
    runtime.process.put(out, "P", stub)


@implements("cudaFuncSetAttribute")
def _set_attribute(runtime: Runtime, stub: int, attribute: Int, value: Int) -> None:
    function = Function.at(runtime, stub)
    room = runtime.gpu.max_shared_bytes - function.static_shared_bytes
    require(attribute != _MAX_DYNAMIC_SHARED or 0 <= value <= room)
    function.symbol.attributes[attribute] = value


@implements("cudaFuncGetAttributes")
def _attributes(runtime: Runtime, out: int, stub: int) -> None:
    function = Function.at(runtime, stub)
    layout, attributes = function.ptx.layout, function.symbol.attributes
    constant_bytes = sum(v.size for v in layout.variables.values() if v.space == "const")
    target = int(re.sub(r"\D", "", function.ptx.module.target))
    major, minor = runtime.gpu.capability
    runtime.process.put(
        out,
        "3N13i",
        *(function.static_shared_bytes, constant_bytes, layout.local_bytes, function.most_threads),
        *(0, target, 10 * major + minor, 0),  # registers, two versions, caching
        *(function.most_dynamic_shared_bytes, attributes.get(_CARVEOUT, -1), 0),
        *(function.required_cluster or (0, 0, 0)),
        *(0, attributes.get(_NON_PORTABLE_CLUSTER, 0)),
    )


@implements(
    "cudaOccupancyMaxActiveBlocksPerMultiprocessor",
    "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
)
def _occupancy(runtime: Runtime, out: int, stub: int, threads: Int, shared_bytes: int) -> None:
    ctas = Function.at(runtime, stub).ctas_per_sm(runtime, threads, shared_bytes)
    runtime.process.put(out, "i", ctas)


@implements("cudaOccupancyMaxPotentialClusterSize")
def _largest_cluster(runtime: Runtime, out: int, stub: int) -> None:
    function = Function.at(runtime, stub)
    required = function.required_cluster
    runtime.process.put(out, "i", math.prod(required) if required else function.largest_cluster)


@implements("cudaOccupancyAvailableDynamicSMemPerBlock")
def _room(runtime: Runtime, out: int, stub: int, ctas: Int) -> None:
    require(ctas > 0)
    function = Function.at(runtime, stub)
    share = runtime.gpu.shared_bytes_per_sm // ctas - RESERVED_SHARED_BYTES
    room = min(share - function.static_shared_bytes, function.most_dynamic_shared_bytes)
    runtime.process.put(out, "N", max(room, 0))
