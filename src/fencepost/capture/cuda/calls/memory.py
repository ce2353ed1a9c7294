"""Allocations, copies and fills. An asynchronous one is done at once."""

from fencepost.capture.cuda.errors import Status, require
from fencepost.capture.cuda.memory import Kind
from fencepost.capture.cuda.runtime import Int, Runtime, implements
from fencepost.capture.properties import MEMORY_BYTES

_HOST_TO_DEVICE, _DEVICE_TO_HOST, _DEVICE_TO_DEVICE, _BY_ADDRESS = 1, 2, 3, 4
_PITCH_ALIGNMENT = 512


def _allocate(runtime: Runtime, out: int, size: int, kind: Kind) -> None:
    require(out)
    runtime.process.put(out, "P", size and runtime.memory.allocate(size, kind).address)


@implements("cudaMalloc", "cudaMallocAsync")
def _malloc(runtime: Runtime, out: int, size: int) -> None:
    _allocate(runtime, out, size, Kind.DEVICE)


@implements("cudaMallocHost", "cudaHostAlloc")
def _malloc_host(runtime: Runtime, out: int, size: int) -> None:
    _allocate(runtime, out, size, Kind.HOST)


@implements("cudaMallocManaged")
def _malloc_managed(runtime: Runtime, out: int, size: int) -> None:
    _allocate(runtime, out, size, Kind.MANAGED)


@implements("cudaMallocPitch")
def _malloc_pitch(runtime: Runtime, out: int, pitch_out: int, width: int, height: int) -> None:
    pitch = width + -width % _PITCH_ALIGNMENT
    _malloc(runtime, out, pitch * height)
    runtime.process.put(pitch_out, "N", pitch)


@implements("cudaFree", "cudaFreeAsync", "cudaFreeHost")
def _free(runtime: Runtime, address: int) -> None:
    if address:
        runtime.memory.free(address)


@implements("cudaHostRegister")
def _register(runtime: Runtime, address: int, size: int) -> None:
    require(address and size)
    runtime.registered[address] = size


@implements("cudaHostUnregister")
def _unregister(runtime: Runtime, address: int) -> None:
    require(runtime.registered.pop(address, None), Status.HostMemoryNotRegistered)


def _kind_at(runtime: Runtime, address: int) -> Kind | None:
    if block := runtime.memory.find(address):
        return block.kind
    is_registered = any(0 <= address - start < size for start, size in runtime.registered.items())
    return Kind.HOST if is_registered else None


@implements("cudaHostGetDevicePointer")
def _device_pointer(runtime: Runtime, out: int, address: int) -> None:
    require(_kind_at(runtime, address) == Kind.HOST)
    runtime.process.put(out, "P", address)


@implements("cudaPointerGetAttributes")
def _describe(runtime: Runtime, out: int, address: int) -> None:
    kind = _kind_at(runtime, address)
    on_device, on_host = address if kind else 0, 0 if kind == Kind.DEVICE else address
    runtime.process.put(out, "iiPP", kind or 0, 0, on_device, on_host)


@implements("cudaMemGetInfo")
def _usage(runtime: Runtime, free_out: int, total_out: int) -> None:
    runtime.process.put(free_out, "N", runtime.memory.free_bytes)
    runtime.process.put(total_out, "N", MEMORY_BYTES)


@implements("cudaMemcpy", "cudaMemcpyAsync")
def _copy(runtime: Runtime, target: int, source: int, size: int, direction: Int) -> None:
    require(0 <= direction <= _BY_ADDRESS, Status.InvalidMemcpyDirection)
    runtime.busy_stream = None
    if size:
        require(direction not in (_HOST_TO_DEVICE, _DEVICE_TO_DEVICE) or _kind_at(runtime, target))
        require(direction not in (_DEVICE_TO_HOST, _DEVICE_TO_DEVICE) or _kind_at(runtime, source))
        require(size <= MEMORY_BYTES)
        runtime.memory.write(target, runtime.memory.read(source, size))


@implements("cudaMemcpy2D", "cudaMemcpy2DAsync")
def _copy_rows(
    runtime: Runtime,
    target: int,
    target_pitch: int,
    source: int,
    source_pitch: int,
    width: int,
    height: int,
    direction: Int,
) -> None:
    require(width <= min(target_pitch, source_pitch), Status.InvalidPitchValue)
    for row in range(height):
        _copy(runtime, target + row * target_pitch, source + row * source_pitch, width, direction)


@implements("cudaMemset", "cudaMemsetAsync")
def _fill(runtime: Runtime, address: int, value: Int, size: int) -> None:
    runtime.busy_stream = None
    if size:
        runtime.memory.view(address, size)[:] = value & 0xFF


@implements("cudaMemset2D", "cudaMemset2DAsync")
def _fill_rows(
    runtime: Runtime, address: int, pitch: int, value: Int, width: int, height: int
) -> None:
    require(width <= pitch)
    for row in range(height):
        _fill(runtime, address + row * pitch, value, width)
