"""Runs a `Launch` on a real GPU, with nothing but the CUDA driver."""

import contextlib
import ctypes
import functools
import re
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

import pytest

PROTOTYPES = {
    name: ctypes.CFUNCTYPE(c_int, *parameters)
    for name, parameters in {
        "cuInit": [c_uint],
        "cuGetErrorName": [c_int, c_void_p],
        "cuDeviceGet": [c_void_p, c_int],
        "cuDeviceGetAttribute": [c_void_p, c_int, c_int],
        "cuDevicePrimaryCtxRetain": [c_void_p, c_int],
        "cuCtxSetCurrent": [c_void_p],
        "cuCtxSynchronize": [],
        "cuModuleLoadDataEx": [c_void_p, c_char_p, c_uint, c_void_p, c_void_p],
        "cuModuleGetFunction": [c_void_p, c_void_p, c_char_p],
        "cuModuleUnload": [c_void_p],
        "cuMemAlloc_v2": [c_void_p, c_size_t],
        "cuMemFree_v2": [c_uint64],
        "cuMemcpyHtoD_v2": [c_uint64, c_void_p, c_size_t],
        "cuMemcpyDtoH_v2": [c_void_p, c_uint64, c_size_t],
        "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p],
    }.items()
}
CONSTANTS = {
    "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": 75,
    "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR": 76,
    "CU_JIT_ERROR_LOG_BUFFER": 5,
    "CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES": 6,
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": 222,
}
MAJOR, MINOR, ERROR_LOG, ERROR_LOG_SIZE, UNSUPPORTED_PTX_VERSION = CONSTANTS.values()


class DriverError(Exception):
    pass


class Gpu:
    def __init__(self, functions):
        self.functions, self.log = functions, ctypes.create_string_buffer(4096)
        device, major, minor, self.context = c_int(), c_int(), c_int(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(device), 0)
        self.call("cuDeviceGetAttribute", byref(major), MAJOR, device)
        self.call("cuDeviceGetAttribute", byref(minor), MINOR, device)
        self.call("cuDevicePrimaryCtxRetain", byref(self.context), device)
        self.capability = 10 * major.value + minor.value

    def call(self, name, *arguments):
        status = self.functions[name](*arguments)
        if status == UNSUPPORTED_PTX_VERSION:
            pytest.skip("the driver is older than this PTX")
        if status:
            error = c_char_p(b"an unknown error")
            self.functions["cuGetErrorName"](status, byref(error))
            raise DriverError(f"{name}: {error.value} {self.log.value.decode()}")

    def choose_target(self, targets):
        """The first that this GPU runs. Skips the test if there is none."""
        for target in targets:
            number, is_specific = re.fullmatch(r"sm_(\d+)(a?)", target).groups()
            if self.capability == int(number) or (
                self.capability > int(number) and not is_specific
            ):
                return target
        pytest.skip(f"needs {' or '.join(targets)}, and this GPU is sm_{self.capability}")

    def run(self, launch):
        """Updates the buffers in place. An argument that is a buffer's address is translated."""
        assert launch.cluster == (1, 1, 1)
        self.call("cuCtxSetCurrent", self.context)
        with contextlib.ExitStack() as cleanup:
            module, kernel = self._load(launch.assembly.text), c_void_p()
            cleanup.callback(self.functions["cuModuleUnload"], module)
            self.call("cuModuleGetFunction", byref(kernel), module, launch.kernel.encode())
            copies = {buffer: c_uint64() for buffer in launch.buffers}
            for buffer, copy in copies.items():
                self.call("cuMemAlloc_v2", byref(copy), buffer.size)
                cleanup.callback(self.functions["cuMemFree_v2"], copy)
                self.call("cuMemcpyHtoD_v2", copy, buffer.data.ctypes.data, buffer.size)
            moved = {bytes(c_uint64(b.address)): bytes(copy) for b, copy in copies.items()}
            values = [ctypes.create_string_buffer(moved.get(a, a)) for a in launch.arguments]
            pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
            shape = *launch.grid, *launch.block, launch.shared_bytes
            self.call("cuLaunchKernel", kernel, *shape, None, pointers, None)
            self.call("cuCtxSynchronize")
            for buffer, copy in copies.items():
                self.call("cuMemcpyDtoH_v2", buffer.data.ctypes.data, copy, buffer.size)

    def _load(self, text):
        module, options = c_void_p(), (c_int * 2)(ERROR_LOG, ERROR_LOG_SIZE)
        values = (c_void_p * 2)(ctypes.addressof(self.log), len(self.log))
        self.call("cuModuleLoadDataEx", byref(module), text.encode(), 2, options, values)
        return module


@functools.cache
def real_gpu():
    """Skips the test if there is none."""
    try:
        library = ctypes.CDLL("libcuda.so.1")
        return Gpu({name: prototype((name, library)) for name, prototype in PROTOTYPES.items()})
    except (OSError, DriverError) as error:
        pytest.skip(f"no GPU: {error}")
