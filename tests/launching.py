"""Runs PTX text on NumPy arrays."""

import numpy as np

from fencepost.launch.model import Assembly, Buffer, Launch
from fencepost.launch.settings import Settings
from fencepost.ptx.parser import parse


def make_launch(text, *arguments, block=32, grid=1, cluster=1, smem=0, kernel=None, **fields):
    """An array is passed by address and updated in place; a number or bytes, by value.

    `kernel` defaults to the only one. Other keywords are fields of `Launch`.
    """
    assembly = Assembly(text, "test.ptx")
    functions = parse(assembly).functions
    if kernel is None:
        (kernel,) = (name for name, function in functions.items() if function.is_kernel)
    buffers, values = {}, []
    for parameter, value in zip(functions[kernel].parameters, arguments, strict=True):
        if isinstance(value, np.ndarray):
            assert value.flags.c_contiguous
            address, data = value.ctypes.data, value.reshape(-1).view(np.uint8)
            buffers.setdefault(address, Buffer(f"argument {len(values)}", address, data))
            value = address
        values.append(_encode(value, parameter.size))
    shape = _dim3(grid), _dim3(block)
    return Launch(
        assembly, kernel, *shape, values, list(buffers.values()), _dim3(cluster), smem, **fields
    )


def launch_ptx(text, *arguments, settings=Settings(), **options):  # noqa: B008
    """Takes what `make_launch` takes, and returns the `LaunchResult`."""
    from fencepost.engine import run_launch

    return run_launch(make_launch(text, *arguments, **options), settings)


def _encode(value, size):
    if isinstance(value, bytes | np.generic):
        return bytes(memoryview(value))
    if isinstance(value, float):
        return np.array(value, f"f{size}").tobytes()
    return (value % (1 << 8 * size)).to_bytes(size, "little")


def _dim3(size):
    return (*np.atleast_1d(size).tolist(), 1, 1)[:3]
