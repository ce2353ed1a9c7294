"""Streams and events. Work is done as it is submitted, so there is never anything to wait for."""

from fencepost.capture.cuda.errors import Status, require
from fencepost.capture.cuda.runtime import Int, Runtime, implements
from fencepost.capture.properties import ELAPSED_MS

# The null stream, cudaStreamLegacy and cudaStreamPerThread.
_DEFAULT_STREAMS = (0, 1, 2)
_HANDLE_STRIDE = 16


@implements("cudaStreamCreateWithPriority")
def _create_with_priority(runtime: Runtime, out: int, flags: Int, priority: Int) -> None:
    handle = next(reversed(runtime.handles), 0) + _HANDLE_STRIDE
    runtime.handles[handle] = flags, priority
    runtime.process.put(out, "P", handle)


@implements("cudaStreamCreateWithFlags", "cudaEventCreateWithFlags")
def _create_with_flags(runtime: Runtime, out: int, flags: Int) -> None:
    _create_with_priority(runtime, out, flags, 0)


@implements("cudaStreamCreate", "cudaEventCreate")
def _create(runtime: Runtime, out: int) -> None:
    _create_with_flags(runtime, out, 0)


@implements("cudaStreamDestroy", "cudaEventDestroy")
def _destroy(runtime: Runtime, handle: int) -> None:
    require(runtime.handles.pop(handle, None), Status.InvalidResourceHandle)


@implements("cudaEventRecord", "cudaEventRecordWithFlags", "cudaStreamWaitEvent")
def require_handle(runtime: Runtime, handle: int) -> None:
    require(handle in runtime.handles or handle in _DEFAULT_STREAMS, Status.InvalidResourceHandle)


@implements("cudaStreamGetFlags")
def _flags(runtime: Runtime, stream: int, out: int) -> None:
    require_handle(runtime, stream)
    runtime.process.put(out, "i", runtime.handles.get(stream, (0, 0))[0])


@implements("cudaStreamGetPriority")
def _priority(runtime: Runtime, stream: int, out: int) -> None:
    require_handle(runtime, stream)
    runtime.process.put(out, "i", runtime.handles.get(stream, (0, 0))[1])


@implements("cudaDeviceGetStreamPriorityRange")
def _priorities(runtime: Runtime, least_out: int, greatest_out: int) -> None:
    for out in (least_out, greatest_out):
        runtime.process.put(out, "i", 0)


@implements("cudaStreamGetDevice", "cudaStreamIsCapturing")
def _zero(runtime: Runtime, stream: int, out: int) -> None:
    require_handle(runtime, stream)
    runtime.process.put(out, "i", 0)


@implements("cudaDeviceSynchronize", "cudaThreadSynchronize", "cudaDeviceReset")
def _wait_for_all(runtime: Runtime) -> None:
    runtime.busy_stream = None


@implements("cudaStreamSynchronize", "cudaStreamQuery", "cudaEventSynchronize", "cudaEventQuery")
def _wait(runtime: Runtime, handle: int) -> None:
    require_handle(runtime, handle)
    _wait_for_all(runtime)


@implements("cudaEventElapsedTime", "cudaEventElapsedTime_v2")
def _elapsed(runtime: Runtime, out: int, start: int, end: int) -> None:
    require(start in runtime.handles and end in runtime.handles, Status.InvalidResourceHandle)
    runtime.process.put(out, "f", ELAPSED_MS)


@implements("cudaLaunchHostFunc")
def _host_function(runtime: Runtime, stream: int, function: int, data: int) -> None:
    _wait(runtime, stream)
    runtime.process.call_back(function, data)


@implements("cudaStreamAddCallback")
def _callback(runtime: Runtime, stream: int, function: int, data: int) -> None:
    _wait(runtime, stream)
    runtime.process.call_back(function, stream, Status.Success, data)
