"""Lets CPU tensors pass for CUDA ones.

Every tensor stays an ordinary CPU tensor, and its storage remembers where the program put it. A
storage that was never placed, because it is older than the simulation or was made inside autograd,
says that it is on the GPU, yet is copied when moved in either direction.
"""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial, wraps
from typing import Any

import torch
import torch.utils._device as default_device
from torch import Tensor
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

from fencepost.capture.patching import do_nothing, replaced
from fencepost.capture.torch_cuda import GPU, require_only_gpu
from fencepost.capture.torch_memory import note_address_taken
from fencepost.capture.torch_operators import layer_norm

HOST = torch.device("cpu")
Place = torch.device | None
Function = Callable[..., Any]


def _storage(tensor: Tensor) -> Any:
    """None for a tensor with no host memory of its own, such as a meta or sparse one."""
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if tensor.is_cpu and torch._C._has_storage(tensor) else None


def _place(tensor: Tensor) -> Place:
    return getattr(_storage(tensor), "simulated_place", None)


def _tensors(values: Iterable[object]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        # A sequence holds only tensors or none, and one of numbers can be very long.
        elif isinstance(value, list | tuple) and value and isinstance(value[0], Tensor):
            yield from _tensors(value)


def _placed(result: Any, place: Place) -> Any:
    """Places the new storages in `result`."""
    if place is not None:
        for storage in map(_storage, _tensors((result,))):
            if storage is not None:
                vars(storage).setdefault("simulated_place", place)
    return result


def _place_of_result(inputs: Iterable[object]) -> Place:
    places = set(map(_place, _tensors(inputs)))
    return GPU if GPU in places else None if None in places else HOST


def _named_place(device: object) -> Place:
    if isinstance(device, int) and not isinstance(device, bool):
        device = torch.device("cuda", int(device))
    if not isinstance(device, str | torch.device):
        return None
    parsed = torch.device(device)
    if parsed.type == "cuda":
        require_only_gpu(parsed.index)
    return {"cuda": GPU, "cpu": HOST}.get(parsed.type)


def _device(tensor: Tensor) -> torch.device:
    return (_place(tensor) or GPU) if tensor.is_cpu else tensor.device


def _moved(source: Tensor, converted: Tensor, place: Place) -> Any:
    """A move between host and GPU copies, so that a kernel cannot change the original."""
    if place is not None and _storage(converted) is _storage(source) and _place(source) != place:
        converted = converted.clone()
    return _placed(converted, place or _place(source))


def _to(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    target = args[0] if args else kwargs.get("device")
    if isinstance(target, Tensor):
        return _moved(tensor, tensor.to(*args, **kwargs), _place(target))
    place = _named_place(target)
    if place is not None and args:
        args = (HOST, *args[1:])
    elif place is not None:
        kwargs["device"] = HOST
    return _moved(tensor, tensor.to(*args, **kwargs), place)


def _cuda(tensor: Tensor, device: object = None, non_blocking: bool = False, **kwargs: Any) -> Any:
    return _to(tensor, GPU if device is None else device, **kwargs)


def _type(tensor: Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    if dtype is None:
        prefix = "torch.cuda." if _device(tensor) == GPU else "torch."
        return prefix + tensor.type().rpartition(".")[2]
    if isinstance(dtype, torch.dtype):
        return _to(tensor, dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    converted = tensor.type(name.replace(".cuda", ""))
    return _moved(tensor, converted, GPU if ".cuda" in name else HOST)


def _data_ptr(tensor: Tensor) -> int:
    # Triton looks at the alignment of every argument, which gives no kernel a way to reach it.
    caller = sys._getframe(2)
    if not caller.f_globals.get("__name__", "triton.").startswith("triton."):
        note_address_taken(tensor.untyped_storage())
    return tensor.data_ptr()


def _dlpack(tensor: Tensor, **kwargs: Any) -> Any:
    note_address_taken(tensor.untyped_storage())
    return tensor.__dlpack__(**kwargs)


def _getter(name: str) -> Any:
    return getattr(Tensor, name).__get__


HANDLERS: dict[object, Function] = {
    _getter("device"): _device,
    _getter("is_cuda"): lambda tensor: _device(tensor).type == "cuda",
    _getter("is_cpu"): lambda tensor: _device(tensor).type == "cpu",
    Tensor.get_device: lambda tensor: 0 if _device(tensor) == GPU else tensor.get_device(),
    Tensor.to: _to,
    Tensor.cuda: _cuda,
    Tensor.cpu: lambda tensor, **kwargs: _to(tensor, HOST, **kwargs),
    Tensor.type: _type,
    Tensor.type_as: lambda tensor, other: _to(tensor, other),
    Tensor.pin_memory: lambda tensor, device=None: _placed(tensor.clone(), HOST),
    Tensor.data_ptr: _data_ptr,
    Tensor.__dlpack__: _dlpack,
    torch.nn.functional.layer_norm: lambda x, *args, **kwargs: _placed(
        layer_norm(x, *args, **kwargs), _place(x)
    ),
    # These only describe a device.
    torch.device: torch.device,
    torch._C._nn._parse_to: torch._C._nn._parse_to,
}
# These return what they were given if it needs no conversion.
CONVERTERS = (torch.as_tensor, torch.asarray)


class _SimulatedPlacement(TorchFunctionMode):
    # Threads and custom ops that began in a simulation keep this mode after it.
    is_on = False

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = dict(kwargs or ())
        if not self.is_on:
            return func(*args, **kwargs)
        if handler := HANDLERS.get(func):
            return handler(*args, **kwargs)

        device = kwargs.get("device")
        if device is None and func in default_device._device_constructors():
            device = default_device.CURRENT_DEVICE
        place = _named_place(device)
        if place is not None:
            kwargs["device"] = HOST
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False

        result = func(*args, **kwargs)
        if place is not None and func in CONVERTERS:
            source = args[0] if args and isinstance(args[0], Tensor) else _placed(result, HOST)
            return _moved(source, result, place)
        if not isinstance(result, Tensor | tuple | list):
            return result
        return _placed(result, place or _place_of_result((*args, *kwargs.values())))


_MODE = _SimulatedPlacement()


def _mode_entered() -> AbstractContextManager[object]:
    # Entered twice, it would take its own redirection for a request to use the host.
    modes = _get_current_function_mode_stack()  # type: ignore[no-untyped-call]
    return nullcontext() if _MODE in modes else _MODE


def _in_mode(function: Function) -> Function:
    """For code that PyTorch runs with no mode: a thread, a backward pass, a custom op."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with _mode_entered():
            return function(*args, **kwargs)

    return call


@contextmanager
def simulated_tensors() -> Iterator[None]:
    from_numpy = torch.from_numpy
    start_thread = vars(threading.Thread)["_bootstrap_inner"]
    run_backward = vars(torch.autograd)["_engine_run_backward"]
    register = vars(torch.library.Library)["impl"]
    # A storage that was never placed may be meant for either side.
    assert_close = partial(torch.testing.assert_close, check_device=False)

    def register_in_mode(
        library: Any, op_name: Any, fn: Function, *args: Any, **kwargs: Any
    ) -> None:
        is_custom = (
            library.ns not in ("aten", "prims") and fn is not torch.library.fallthrough_kernel
        )
        register(library, op_name, _in_mode(fn) if is_custom else fn, *args, **kwargs)

    with (
        replaced(_MODE, is_on=True),
        _mode_entered(),
        replaced(threading.Thread, _bootstrap_inner=_in_mode(start_thread)),
        replaced(torch.autograd, _engine_run_backward=_in_mode(run_backward)),
        replaced(torch.library.Library, impl=register_in_mode),
        replaced(torch, from_numpy=lambda array: _placed(from_numpy(array), HOST)),
        replaced(torch.serialization, default_restore_location=lambda storage, location: storage),
        replaced(torch.testing, assert_close=assert_close),
        replaced(Tensor, record_stream=do_nothing),
    ):
        yield
