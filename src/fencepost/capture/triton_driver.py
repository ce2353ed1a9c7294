"""A Triton driver with no GPU behind it: each launch becomes a `Launch`."""

import math
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any
from weakref import WeakSet

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import CudaDriver
from triton.compiler.compiler import CompiledKernel
from triton.runtime import _allocation

from fencepost.capture.patching import do_nothing, replaced
from fencepost.capture.properties import MAX_THREADS_PER_CTA, REGISTERS_PER_SM, WARP_SIZE
from fencepost.capture.torch_cuda import GPU
from fencepost.capture.torch_memory import LaunchMemory
from fencepost.capture.triton_arguments import encode_arguments, encode_scalar, tensor_map
from fencepost.launch.architectures import Architecture
from fencepost.launch.model import Assembly, Dim3, Launch

MAX_GRID = (2**31 - 1, 65535, 65535)

# One object for each kernel, so that it is decoded once.
_assembly = cache(Assembly)


class _DeviceZero(int):
    """Equal to 0, but a dictionary key of its own.

    Triton keeps compiled kernels and device limits by device number. Those of each simulated
    architecture must stay apart from one another, and from those of a real GPU 0.
    """

    target: int

    def __hash__(self) -> int:
        return getattr(self, "target", 0)


@cache
def _registers_and_spills(cubin: bytes) -> tuple[int, int]:
    """Programs size their grids by these."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        usage = subprocess.check_output(command, text=True)
    registers, stack_bytes = max(
        (int(registers), int(stack))
        for registers, stack in re.findall(r"REG:(\d+) STACK:(\d+)", usage)
    )
    return registers, stack_bytes // 4


class _Utilities:
    unload_module = set_printf_fifo_size = staticmethod(do_nothing)

    def __init__(self, arch: Architecture, sms: int) -> None:
        self._properties = {
            "max_shared_mem": arch.max_shared_bytes,
            "max_num_regs": REGISTERS_PER_SM,
            "multiprocessor_count": sms,
            "warpSize": WARP_SIZE,
            **dict.fromkeys(("sm_clock_rate", "mem_clock_rate", "mem_bus_width"), 1),
        }

    def get_device_properties(self, device: int) -> dict[str, int]:
        return dict(self._properties)

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> tuple[object, ...]:
        """The driver counts registers and spills afterwards."""
        module = function = object()
        return module, function, 0, 0, MAX_THREADS_PER_CTA


class SimulatedDriver(CudaDriver):  # type: ignore[misc]
    language = "ptx"

    def __init__(self, arch: Architecture, sms: int, on_launch: Callable[[Launch], None]) -> None:
        self.on_launch = on_launch
        self.launching = threading.RLock()
        self.utils = _Utilities(arch, sms)
        self.launcher_cls = self.set_current_device = do_nothing
        self._arch = arch
        self._sms = sms
        self._device = _DeviceZero()
        self._device.target = 10 * arch.capability[0] + arch.capability[1]

    def get_current_device(self) -> int:
        return self._device

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return self._arch.capability

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self._device.target, WARP_SIZE)

    def get_active_torch_device(self) -> torch.device:
        return GPU

    def get_empty_cache_for_benchmark(self) -> torch.Tensor:
        return torch.empty(0)

    def registers_and_spills(self, kernel: Any) -> tuple[int, int]:
        return _registers_and_spills(kernel.kernel)

    def encode_descriptor(
        self, name: str, descriptor: Any, address: int, layout: dict[str, Any], warps: int
    ) -> bytes:
        return tensor_map(descriptor, address, layout).encode()

    @contextmanager
    def activated(self) -> Iterator[None]:
        loaded: WeakSet[Any] = WeakSet()
        load = CompiledKernel._init_handles

        def load_with_assembly(kernel: Any) -> None:
            if kernel.module is None:
                loaded.add(kernel)
                load(kernel)
                kernel.n_regs, kernel.n_spills = self.registers_and_spills(kernel)
                name = f"{kernel.name}.{self.language}"
                kernel.function = _assembly(kernel.asm[self.language], name)
                kernel._run = partial(_call_kernel, kernel.src, kernel.metadata)

        with (
            replaced(triton.runtime.driver, _active=self),
            replaced(CompiledKernel, _init_handles=load_with_assembly),
        ):
            try:
                yield
            finally:
                # Or Triton would later ask a real driver to unload them.
                for kernel in loaded:
                    kernel.module = kernel.function = kernel._run = None

    def launch(
        self,
        source: Any,
        metadata: Any,
        assembly: Assembly,
        programs: Dim3,
        values: tuple[Any, ...],
    ) -> None:
        grid = (programs[0] * metadata.num_ctas, programs[1], programs[2])
        if any(size > most for size, most in zip(grid, MAX_GRID, strict=True)):
            raise RuntimeError(f"Triton Error [CUDA]: invalid argument: grid {grid} > {MAX_GRID}")
        if min(grid) <= 0:
            return
        scratch_bytes = (metadata.global_scratch_size or 0) * math.prod(grid)
        if scratch_bytes:
            # Asked only so that a program with no allocator fails as it would on a GPU. What it
            # returns has the CPU's alignment, which is too little for a tensor map.
            _allocation._allocator.get()(scratch_bytes, metadata.global_scratch_align, 0)

        memory = LaunchMemory()
        typed = zip(map(str, source.signature), source.signature.values(), values, strict=False)
        encoders = (
            partial(self.encode_descriptor, layout=layout, warps=metadata.num_warps)
            if layout
            else None
            for layout in getattr(metadata, "tensordesc_meta", None) or ()
        )
        with torch._C.DisableTorchFunction():
            arguments = list(encode_arguments(typed, encoders, memory))
            for name in ("global_scratch", "profile_scratch"):
                size = (getattr(metadata, f"{name}_size") or 0) * math.prod(grid)
                address = size and memory.allocate(name, size, getattr(metadata, f"{name}_align"))
                arguments.append(encode_scalar("u64", address))

        launch = Launch(
            assembly=assembly,
            kernel=metadata.name,
            grid=grid,
            block=(metadata.num_warps * WARP_SIZE, 1, 1),
            arguments=arguments,
            buffers=list(memory.buffers),
            cluster=(metadata.num_ctas, 1, 1),
            shared_bytes=metadata.shared,
            sms=self._sms,
            cooperative=metadata.launch_cooperative_grid,
            overlaps_previous=getattr(metadata, "launch_pdl", False),
            find_buffer=memory.find_buffer,
        )
        with self.launching:
            self.on_launch(launch)


def _call_kernel(
    source: Any,
    metadata: Any,
    x: int,
    y: int,
    z: int,
    stream: int,
    assembly: Assembly,
    packed_metadata: object,
    hook_argument: object,
    enter_hook: Callable[[object], None] | None,
    exit_hook: Callable[[object], None] | None,
    *values: Any,
) -> None:
    """After the first two, these are the parameters of `CompiledKernel.run`."""
    (enter_hook or do_nothing)(hook_argument)
    triton.runtime.driver.active.launch(
        source, metadata, assembly, (int(x), int(y), int(z)), values
    )
    (exit_hook or do_nothing)(hook_argument)
