"""FlyDSL without ROCm: it compiles as far as assembly, and its host code calls us to launch."""

import ctypes
import dataclasses
import importlib.util
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from fencepost import engine
from fencepost.capture.patching import environment, on_import, replaced
from fencepost.capture.torch_memory import LaunchMemory
from fencepost.launch.architectures import Architecture
from fencepost.launch.errors import InputError
from fencepost.launch.model import Assembly, Buffer, Dim3, Launch

_POINTER, _SIZE = ctypes.c_void_p, ctypes.c_ssize_t
_LAUNCH_TAIL: tuple[Any, ...] = (ctypes.c_int32, _POINTER, ctypes.POINTER(_POINTER))
_HOOKS = {
    "backends.rocm": ("RocmBackend._pipeline_parts",),
    "jit_executor": ("ExecutionEngine", "_resolve_runtime_libs", "CompiledArtifact._get_func_exe"),
}
# These may be called while the interpreter shuts down, so they get C's most harmless function.
_IGNORED = (
    *("ModuleUnload", "SetDefaultDevice", "EventCreate", "EventDestroy", "EventRecord"),
    *("EventSynchronize", "StreamCreate", "StreamDestroy", "StreamSynchronize", "StreamWaitEvent"),
)


class _Runtime:
    """MLIR's GPU runtime. Compiled launchers outlive a device, so there is one for the process."""

    def __init__(self) -> None:
        self.device: tuple[int, Callable[[Launch], None]] | None = None
        self._modules: list[str] = []
        self._kernels: dict[tuple[int, str], int] = {}
        self._handles: list[tuple[Assembly, str]] = []
        self._launching = threading.RLock()
        self._errors = threading.local()
        plain, clustered = ([_POINTER, *[_SIZE] * count, *_LAUNCH_TAIL] for count in (6, 9))
        self.functions: dict[str, Any] = {
            **dict.fromkeys(_IGNORED, ctypes.CDLL(None).getpid),
            "ModuleLoad": ctypes.CFUNCTYPE(_POINTER, _POINTER, _SIZE)(self._load),
            "ModuleLoadJIT": ctypes.CFUNCTYPE(_POINTER, _POINTER)(self._load),
            "ModuleGetFunction": ctypes.CFUNCTYPE(_POINTER, _POINTER, ctypes.c_char_p)(self._find),
            "LaunchKernel": ctypes.CFUNCTYPE(None, *plain)(
                lambda kernel, *rest: self._guarded_launch(kernel, 1, 1, 1, *rest)
            ),
            "LaunchClusterKernel": ctypes.CFUNCTYPE(None, *clustered)(self._guarded_launch),
        }

    def _load(self, text: int, size: int = -1) -> int:
        self._modules.append(ctypes.string_at(text, size).decode(errors="replace").rstrip("\0"))
        return len(self._modules)

    def _find(self, module: int, name: bytes) -> int:
        if (key := (module, name.decode())) not in self._kernels:
            self._handles.append((Assembly(self._modules[module - 1], f"{key[1]}.s"), key[1]))
            self._kernels[key] = len(self._handles)
        return self._kernels[key]

    def _guarded_launch(self, kernel: int, *values: Any) -> None:
        """An exception cannot unwind through the host code, so it is raised once that returns."""
        if not vars(self._errors):
            try:
                cluster, grid, block = (values[n : n + 3] for n in (0, 3, 6))
                self._launch(
                    *self._handles[kernel - 1], cluster, grid, block, values[9], values[11]
                )
            except BaseException as error:
                self._errors.error = error

    def raise_error(self) -> None:
        if error := vars(self._errors).pop("error", None):
            raise error

    def _launch(
        self,
        assembly: Assembly,
        name: str,
        cluster: Dim3,
        grid: Dim3,
        block: Dim3,
        lds: int,
        values: Any,
    ) -> None:
        if not self.device:
            raise InputError(
                f"{name} was compiled for the simulated GPU, and is launched outside it"
            )
        (sms, on_launch), memory = self.device, LaunchMemory()
        arguments, buffers = [], dict[int, Buffer]()
        for index, parameter in enumerate(engine.signature(assembly, name).parameters):
            arguments.append(ctypes.string_at(values[index], parameter.size))
            address = int.from_bytes(arguments[-1], "little") if parameter.role == "pointer" else 0
            if address and (buffer := memory.find_buffer(address)):
                buffers.setdefault(
                    buffer.address, dataclasses.replace(buffer, name=f"argument {index}")
                )
        launch = Launch(
            assembly, name, grid, block, arguments, [*buffers.values()], cluster, lds, sms
        )
        if min(grid) > 0:
            with self._launching:
                on_launch(dataclasses.replace(launch, find_buffer=memory.find_buffer))


_runtime = cache(_Runtime)


def _hooked_module(name: str) -> Any:
    module = importlib.import_module(f"flydsl.compiler.{name}")
    for hook in _HOOKS[name]:
        owner, _, attribute = hook.rpartition(".")
        if not hasattr(getattr(module, owner, None) if owner else module, attribute):
            raise InputError(
                f"this FlyDSL has no {module.__name__}.{hook}, which we capture launches by"
            )
    return module


@contextmanager
def _toolkit_option() -> Iterator[str]:
    """Math functions and `grid_dim` need ROCm's device libraries, of which Triton has a copy."""
    triton = importlib.util.find_spec("triton")
    if "ROCM_PATH" in os.environ or Path("/opt/rocm").exists() or not (triton and triton.origin):
        yield ""
        return
    with tempfile.TemporaryDirectory() as root:
        Path(root, "amdgcn").mkdir()
        Path(root, "amdgcn/bitcode").symlink_to(Path(triton.origin).parent / "backends/amd/lib")
        yield f' toolkit="{root}"'


@contextmanager
def _hooked() -> Iterator[None]:
    backend, executor = _hooked_module("backends.rocm").RocmBackend, _hooked_module("jit_executor")
    pipeline, new_engine = backend._pipeline_parts, executor.ExecutionEngine
    host_function, runtime = executor.CompiledArtifact._get_func_exe, _runtime()

    def pipeline_to_assembly(*args: Any, **kwargs: Any) -> tuple[list[str], str]:
        passes, last = pipeline(*args, **kwargs)
        return passes, last.replace("format=fatbin", f"format=isa{toolkit}")

    def engine_that_calls_us(*args: Any, **kwargs: Any) -> Any:
        made = new_engine(*args, **kwargs)
        for name, function in runtime.functions.items():
            made.raw_register_runtime(f"mgpu{name}", ctypes.cast(function, _POINTER))
        return made

    def raising_host_function(artifact: Any) -> Callable[[Any], None]:
        function = host_function(artifact)

        def call(arguments: Any) -> None:
            function(arguments)
            runtime.raise_error()

        return call

    with (
        _toolkit_option() as toolkit,
        replaced(backend, _pipeline_parts=pipeline_to_assembly),
        replaced(executor, ExecutionEngine=engine_that_calls_us, _resolve_runtime_libs=list),
        replaced(executor.CompiledArtifact, _get_func_exe=raising_host_function),
    ):
        yield


@contextmanager
def simulated_flydsl(
    arch: Architecture, sms: int, on_launch: Callable[[Launch], None]
) -> Iterator[None]:
    """Its disk cache stays off: it would mix our builds with real ones, and keep stale lines."""
    with (
        tempfile.TemporaryDirectory() as tunings,
        environment(
            FLYDSL_GPU_ARCH=arch.name,
            FLYDSL_DEBUG_ENABLE_DEBUG_INFO="1",
            FLYDSL_RUNTIME_ENABLE_CACHE="0",
            FLYDSL_RUNTIME_RUN_ONLY="0",
            FLYDSL_AUTOTUNE_CACHE_DIR=tunings,
            **({"ARCH": arch.name} if "ARCH" in os.environ else {}),
        ),
        replaced(_runtime(), device=(sms, on_launch)),
        ExitStack() as hooks,
        on_import("flydsl", lambda: hooks.enter_context(_hooked())),
    ):
        yield
