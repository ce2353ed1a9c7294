"""The simulated GPU that PyTorch, Triton and FlyDSL see."""

import importlib.util
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from fencepost.capture.extras import naming_extras
from fencepost.launch.architectures import Architecture
from fencepost.launch.model import Launch


@contextmanager
def simulated_gpu(
    arch: Architecture, sms: int, on_launch: Callable[[Launch], None], *, every_config: bool = True
) -> Iterator[None]:
    """Inside, `device="cuda"` works on a CPU, and `on_launch` carries out each kernel launch.

    An autotuned kernel is launched in each of its configs, or with `every_config=False` only in
    the first that fits the GPU. Launches come one at a time, whichever thread makes them.
    """
    with naming_extras(arch.is_amd):
        from fencepost.capture.torch_cuda import simulated_cuda_module
        from fencepost.capture.torch_operators import cuda_only_operators
        from fencepost.capture.torch_tensors import simulated_tensors

    with ExitStack() as stack:
        for context in (
            simulated_cuda_module(arch, sms),
            simulated_tensors(),
            cuda_only_operators(),
        ):
            stack.enter_context(context)
        if arch.is_amd:
            from fencepost.capture.flydsl import simulated_flydsl

            stack.enter_context(simulated_flydsl(arch, sms, on_launch))
        if not arch.is_amd or importlib.util.find_spec("triton"):
            stack.enter_context(_simulated_triton(arch, sms, on_launch, every_config))
        yield


@contextmanager
def _simulated_triton(
    arch: Architecture, sms: int, on_launch: Callable[[Launch], None], every_config: bool
) -> Iterator[None]:
    with naming_extras():
        from fencepost.capture.triton_amd import SimulatedAmdDriver
        from fencepost.capture.triton_compiler import checkable_compilation
        from fencepost.capture.triton_driver import SimulatedDriver
        from fencepost.capture.triton_tuning import untimed_tuning

    driver = (SimulatedAmdDriver if arch.is_amd else SimulatedDriver)(arch, sms, on_launch)
    with checkable_compilation(), driver.activated(), untimed_tuning(driver, every_config):
        yield
