"""The bytes of arrays, in memory and in `.npy` and safetensors files. Never pickle."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fencepost.launch.errors import InputError
from fencepost.launch.fields import about

Bytes = NDArray[np.uint8]


def bytes_of(array: NDArray[Any]) -> Bytes:
    """A view, so that the kernel's results appear in the array."""
    if array.dtype.hasobject or not array.dtype.isnative:
        raise InputError(f"an array of {array.dtype} cannot be given to a kernel")
    if not array.flags.c_contiguous:
        raise InputError("the array is not contiguous. Pass numpy.ascontiguousarray(array)")
    view = np.asarray(array).reshape(-1).view(np.uint8)
    return view if view.flags.writeable else view.copy()


def read_npy(path: Path) -> Bytes:
    """In row-major order and little-endian, however the file stores it."""
    with about(path):
        try:
            array = np.lib.format.open_memmap(path, mode="r")
        except OSError:
            raise
        except Exception as error:  # NumPy's header parser lets many kinds through
            raise InputError(f"not a complete .npy file of numbers ({error})") from None
        return bytes_of(np.array(array, array.dtype.newbyteorder("="), order="C"))


def read_safetensors(path: Path) -> dict[str, Bytes]:
    import safetensors

    with about(path):
        try:
            tensors = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
        except safetensors.SafetensorError as error:
            raise InputError(f"not a complete safetensors file ({error})") from None
    return {name: bytes_of(np.frombuffer(tensor["data"], np.uint8)) for name, tensor in tensors}
