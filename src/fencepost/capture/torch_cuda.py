"""`torch.cuda` for one simulated GPU, on which all work ends before the call that starts it."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any, NoReturn, Self

import torch

from fencepost.capture.patching import do_nothing, notify_once, replaced
from fencepost.capture.properties import (
    DEFAULT_SHARED_BYTES,
    ELAPSED_MS,
    L2_BYTES,
    MAX_THREADS_PER_CTA,
    MEMORY_BYTES,
    REGISTERS_PER_SM,
    WARP_SIZE,
)
from fencepost.launch.architectures import Architecture
from fencepost.launch.errors import InputError

GPU = torch.device("cuda", 0)
CUDA_VERSION = "13.0"
HIP_VERSION = "7.2.0"

HostGenerator = torch.Generator


def _always(value: object) -> Callable[..., object]:
    return lambda *args, **kwargs: value


def _unsupported(feature: str) -> type:
    """A class, since libraries that never call it still name it in annotations and subclass it."""

    class Unsupported:
        def __new__(cls, *args: object, **kwargs: object) -> NoReturn:
            raise InputError(f"{feature} cannot run on the simulated GPU")

    return Unsupported


class _Selection(nullcontext[None]):
    """Of a device or a stream, where there is only one."""

    __init__ = do_nothing
    enter_result = None


def require_only_gpu(index: int | None) -> None:
    if index is not None and index > 0:
        raise InputError(f"the program asks for cuda:{index}, but only cuda:0 is simulated")


def _set_device(device: int | str | torch.device) -> None:
    require_only_gpu(device if isinstance(device, int) else torch.device(device).index)


class Event:
    __init__ = record = wait = synchronize = do_nothing
    device = GPU

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: "Event") -> float:
        return ELAPSED_MS


class Stream:
    __init__ = wait_event = wait_stream = synchronize = __exit__ = do_nothing
    device = GPU
    device_index = cuda_stream = stream_id = priority = 0

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()

    def __enter__(self) -> Self:
        return self


class _AnyGenerator(type(HostGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, HostGenerator)


class Generator(HostGenerator, metaclass=_AnyGenerator):
    """Draws the CPU's numbers for any device."""

    def __new__(cls, device: object = None) -> Any:
        return HostGenerator()


def _eager(model: object = None, **options: object) -> object:
    notify_once("torch.compile runs eagerly, so kernels that it would generate are not checked")
    return _eager if model is None else model


def _also_for_cpu(setter: Callable[..., None]) -> Callable[..., None]:
    """Autocast goes by where a tensor really is."""

    def set_both(*arguments: object) -> None:
        setter(*arguments)
        if arguments[0] == "cuda":
            setter("cpu", *arguments[1:])

    return set_both


def _properties(arch: Architecture, sms: int) -> SimpleNamespace:
    return SimpleNamespace(
        name=arch.product,
        major=arch.capability[0],
        minor=arch.capability[1],
        multi_processor_count=sms,
        total_memory=MEMORY_BYTES,
        L2_cache_size=L2_BYTES,
        warp_size=WARP_SIZE,
        regs_per_multiprocessor=REGISTERS_PER_SM,
        max_threads_per_block=MAX_THREADS_PER_CTA,
        max_threads_per_multi_processor=arch.max_threads_per_sm,
        shared_memory_per_block=DEFAULT_SHARED_BYTES,
        shared_memory_per_block_optin=arch.max_shared_bytes,
        shared_memory_per_multiprocessor=arch.shared_bytes_per_sm,
        is_integrated=0,
        is_multi_gpu_board=0,
        gcnArchName=arch.name if arch.is_amd else arch.product,
        uuid=uuid.UUID(int=0),
    )


def _accelerator_functions() -> dict[str, object]:
    """Those that `torch.cuda` and `torch.accelerator` have in common."""
    counters = ("memory_allocated", "memory_reserved")
    return {
        "is_available": _always(True),
        "device_count": _always(1),
        "current_stream": _always(Stream()),
        "memory_stats": _always(defaultdict(int)),
        **{prefix + name: _always(0) for name in counters for prefix in ("", "max_")},
        **dict.fromkeys(("synchronize", "set_stream", "empty_cache"), do_nothing),
        "reset_peak_memory_stats": do_nothing,
    }


def _random_functions() -> dict[str, object]:
    generator = torch.default_generator
    return {
        "default_generators": (generator,),
        "initial_seed": generator.initial_seed,
        **dict.fromkeys(("seed", "seed_all"), generator.seed),
        **dict.fromkeys(
            ("manual_seed", "manual_seed_all"), lambda seed: generator.manual_seed(int(seed))
        ),
        "get_rng_state": lambda device=None: generator.get_state(),
        "set_rng_state": lambda new_state, device=None: generator.set_state(new_state),
        "get_rng_state_all": lambda: [generator.get_state()],
        "set_rng_state_all": lambda new_states: generator.set_state(*new_states),
    }


@contextmanager
def simulated_cuda_module(arch: Architecture, sms: int) -> Iterator[None]:
    common = _accelerator_functions()
    graphs = ("CUDAGraph", "graph", "graph_pool_handle", "make_graphed_callables")
    cuda = {
        **common,
        **_random_functions(),
        **{name: _unsupported(f"torch.cuda.{name} (a CUDA graph)") for name in graphs},
        **dict.fromkeys(("device", "device_of", "stream"), _Selection),
        **dict.fromkeys(("init", "ipc_collect", "reset_max_memory_allocated"), do_nothing),
        **dict.fromkeys(("is_bf16_supported", "is_tf32_supported"), _always(True)),
        "cudart": _unsupported("torch.cuda.cudart"),
        "current_device": _always(0),
        "set_device": _set_device,
        "get_arch_list": _always([arch.name]),
        "get_device_capability": _always(arch.capability),
        "get_device_name": _always(arch.product),
        "get_device_properties": _always(_properties(arch, sms)),
        "mem_get_info": _always((MEMORY_BYTES, MEMORY_BYTES)),
        "is_current_stream_capturing": _always(False),
        "default_stream": common["current_stream"],
        "Event": Event,
        "Stream": Stream,
        "ExternalStream": Stream,
    }
    accelerator = {
        **common,
        "current_accelerator": _always(torch.device("cuda")),
        "current_device_index": _always(0),
        "set_device_index": _set_device,
        "device_index": cuda["device"],
    }
    top_level = {
        "Generator": Generator,
        "compile": _eager,
        "set_autocast_enabled": _also_for_cpu(torch.set_autocast_enabled),
        "set_autocast_dtype": _also_for_cpu(torch.set_autocast_dtype),
    }
    nvtx = dict.fromkeys(
        ("range_push", "range_pop", "range_start", "range_end", "mark"), do_nothing
    )
    versions = {"cuda": torch.version.cuda or CUDA_VERSION}
    changes: list[tuple[object, dict[str, Any]]] = [
        (torch, top_level),
        (torch.cuda, cuda),
        (torch.cuda.nvtx, nvtx),
        (torch.accelerator, accelerator),
        (torch.version, {"cuda": None, "hip": HIP_VERSION} if arch.is_amd else versions),
    ]
    with ExitStack() as stack:
        for module, attributes in changes:
            stack.enter_context(replaced(module, **attributes))
        yield
