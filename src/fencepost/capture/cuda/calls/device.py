"""The one device, its properties, and errors."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from fencepost.capture import properties
from fencepost.capture.cuda.errors import Status, require
from fencepost.capture.cuda.memory import Kind
from fencepost.capture.cuda.runtime import Int, Runtime, implements
from fencepost.engine.validation import MAX_BLOCK, MAX_GRID
from fencepost.launch.architectures import RESERVED_SHARED_BYTES

_PROPERTIES_BYTES = {12: 1032, 13: 1008}
# Stack, printf buffer, heap, synchronization depth, pending launches, L2 fetch, persisting L2.
_DEFAULT_LIMITS = (1 << 10, 1 << 20, 8 << 20, 2, 2048, 64, 0)
_NEWEST_MINOR = 9


class _Property(NamedTuple):
    attribute: int | None
    """Its number in `cudaDeviceAttr`."""
    offsets: tuple[int, int] | None
    """Where it lies in `cudaDeviceProp`, in CUDA 12 and in 13."""
    format: str
    value: int


def _properties(runtime: Runtime) -> Iterator[_Property]:
    """Any other is zero."""
    gpu = runtime.gpu
    for axis in range(3):
        yield _Property(2 + axis, (324 + 4 * axis,) * 2, "i", MAX_BLOCK[axis])
        yield _Property(5 + axis, (336 + 4 * axis,) * 2, "i", MAX_GRID[axis])
    yield from map(
        _Property._make,
        [
            (None, (288, 288), "N", properties.MEMORY_BYTES),
            (8, (296, 296), "N", properties.DEFAULT_SHARED_BYTES),
            (12, (304, 304), "i", properties.REGISTERS_PER_SM),  # for each block
            (10, (308, 308), "i", properties.WARP_SIZE),
            (11, (312, 312), "N", 2**31 - 1),  # memPitch
            (1, (320, 320), "i", properties.MAX_THREADS_PER_CTA),
            (13, None, "i", 1_000_000),  # clock rate, in kHz
            (9, (352, 352), "N", 64 << 10),  # totalConstMem
            (75, (360, 360), "i", gpu.capability[0]),
            (76, (364, 364), "i", gpu.capability[1]),
            (14, (368, 368), "N", 512),  # textureAlignment
            (16, (388, 384), "i", runtime.sms),
            (19, (400, 392), "i", True),  # canMapHostMemory
            (41, (604, 588), "i", True),  # unifiedAddressing
            (36, None, "i", 1_000_000),  # memory clock rate
            (37, (612, 592), "i", 4096),  # memoryBusWidth
            (38, (616, 596), "i", properties.L2_BYTES),
            (39, (624, 604), "i", gpu.max_threads_per_sm),
            (81, (640, 624), "N", gpu.shared_bytes_per_sm),
            (82, (648, 632), "i", properties.REGISTERS_PER_SM),
            (83, (652, 636), "i", True),  # managedMemory
            (89, (676, 656), "i", True),  # concurrentManagedAccess
            (95, (688, 668), "i", True),  # cooperativeLaunch
            (97, (696, 672), "N", gpu.max_shared_bytes),
            (106, (712, 688), "i", most_ctas_per_sm(runtime)),
            (111, (720, 696), "N", RESERVED_SHARED_BYTES),
            (99, (728, 704), "i", True),  # hostRegisterSupported
            (115, (744, 720), "i", True),  # memoryPoolsSupported
            (120, (772, 748), "i", gpu.capability >= (9, 0)),  # clusterLaunch
        ],
    )


def most_ctas_per_sm(runtime: Runtime) -> int:
    return {(8, 6): 16, (8, 9): 24, (12, 0): 24}.get(runtime.gpu.capability, 32)


@implements("cudaSetDevice", "cudaInitDevice")
def _choose(_: Runtime, device: Int) -> None:
    require(device == 0, Status.InvalidDevice)


@implements("cudaGetDevice", "cudaChooseDevice", "cudaGetDeviceFlags")
def _zero(runtime: Runtime, out: int) -> None:
    runtime.process.put(out, "i", 0)


@implements("cudaGetDeviceCount")
def _count(runtime: Runtime, out: int) -> None:
    runtime.process.put(out, "i", 1)


@implements("cudaRuntimeGetVersion", "cudaDriverGetVersion", "cuDriverGetVersion")
def _version(runtime: Runtime, out: int) -> None:
    runtime.process.put(out, "i", 1000 * runtime.version + 10 * _NEWEST_MINOR)


@implements("cudaDeviceGetAttribute", "cuDeviceGetAttribute")
def _attribute(runtime: Runtime, out: int, attribute: Int, device: Int) -> None:
    _choose(runtime, device)
    values = {each.attribute: each.value for each in _properties(runtime)}
    runtime.process.put(out, "i", values.get(attribute, 0))


@implements("cudaGetDeviceProperties", "cudaGetDeviceProperties_v2")
def _all_properties(runtime: Runtime, out: int, device: Int) -> None:
    _choose(runtime, device)
    data = bytearray(runtime.gpu.product.encode()).ljust(_PROPERTIES_BYTES[runtime.version], b"\0")
    for each in _properties(runtime):
        if each.offsets:
            struct.pack_into(each.format, data, each.offsets[runtime.version == 13], each.value)
    runtime.process.write(out, bytes(data))


@implements("cudaDeviceSetLimit")
def _set_limit(runtime: Runtime, limit: Int, value: int) -> None:
    require(0 <= limit < len(_DEFAULT_LIMITS))
    runtime.limits[limit] = value


@implements("cudaDeviceGetLimit")
def _get_limit(runtime: Runtime, out: int, limit: Int) -> None:
    require(0 <= limit < len(_DEFAULT_LIMITS))
    runtime.process.put(out, "N", runtime.limits.get(limit, _DEFAULT_LIMITS[limit]))


@implements(
    *("cudaSetDeviceFlags", "cudaDeviceSetCacheConfig", "cudaDeviceSetSharedMemConfig"),
    *("cudaFuncSetCacheConfig", "cudaFuncSetSharedMemConfig", "cudaCtxResetPersistingL2Cache"),
    *("cudaMemAdvise", "cudaMemAdvise_v2", "cudaMemPrefetchAsync", "cudaMemPrefetchAsync_v2"),
    *("cudaStreamAttachMemAsync", "cudaStreamSetAttribute"),
    *("cudaProfilerStart", "cudaProfilerStop", "cuInit"),
)
def _hint(_: Runtime) -> None:
    """These affect only speed."""


@implements("cudaPeekAtLastError")
def _peek(runtime: Runtime) -> int:
    return runtime.thread.last_error


@implements("cudaGetLastError")
def _last_error(runtime: Runtime) -> int:
    status, runtime.thread.last_error = runtime.thread.last_error, Status.Success
    return status


def _name(code: int) -> str:
    return next((status.name for status in Status if status == code), "Unknown")


def _constant(runtime: Runtime, text: str) -> int:
    if text not in runtime.strings:
        block = runtime.memory.allocate(len(text) + 1, Kind.HOST, "a string of the runtime")
        block.data.data[:-1] = text.encode()
        runtime.strings[text] = block.address
    return runtime.strings[text]


@implements("cudaGetErrorName")
def _error_name(runtime: Runtime, code: Int) -> int:
    return _constant(runtime, f"cudaError{_name(code)}" if code else "cudaSuccess")


@implements("cudaGetErrorString")
def _error_string(runtime: Runtime, code: Int) -> int:
    words = re.sub(r"\B(?=[A-Z])", " ", _name(code)).lower()
    return _constant(runtime, words if code else "no error")
