"""The simulated GPU that PyTorch and Triton see."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fencepost.launch.architectures import Architecture
from fencepost.launch.errors import InputError
from fencepost.launch.model import Launch


@contextmanager
def needing_triton() -> Iterator[None]:
    """Around imports of the modules that use PyTorch or Triton."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in ("torch", "triton"):
            raise
        raise InputError(
            f"running Triton code needs {package}: pip install 'fencepost[triton]'"
        ) from None


@contextmanager
def simulated_gpu(
    arch: Architecture, sms: int, on_launch: Callable[[Launch], None], *, every_config: bool = True
) -> Iterator[None]:
    """Inside, `device="cuda"` works on a CPU, and `on_launch` carries out each kernel launch.

    An autotuned kernel is launched in each of its configs, or with `every_config=False` only in
    the first that fits the GPU. Launches come one at a time, whichever thread makes them.
    """
    with needing_triton():
        from fencepost.capture.torch_cuda import simulated_cuda_module
        from fencepost.capture.torch_operators import cuda_only_operators
        from fencepost.capture.torch_tensors import simulated_tensors
        from fencepost.capture.triton_compiler import checkable_compilation
        from fencepost.capture.triton_driver import SimulatedDriver
        from fencepost.capture.triton_tuning import untimed_tuning

    driver = SimulatedDriver(arch, sms, on_launch)
    with (
        simulated_cuda_module(arch, sms),
        simulated_tensors(),
        cuda_only_operators(),
        checkable_compilation(),
        driver.activated(),
        untimed_tuning(driver, every_config),
    ):
        yield
