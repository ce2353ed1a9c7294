"""The comparison with a GPU, as far as a CPU allows: against a stand-in for the driver."""

import ctypes
import subprocess
from ctypes import c_char_p, c_int, c_uint64, c_void_p

import numpy as np
import pytest

from tests import cuda_driver
from tests.cuda_driver import CONSTANTS, PROTOTYPES, DriverError, Gpu
from tests.instructions.catalogue import BATCHES
from tests.instructions.form import Batch, faults_against_gpu, on_executor
from tests.launching import make_launch

CONTEXT, MODULE, KERNEL = (2**40 + n for n in range(3))  # handles that must not be truncated


class StandIn:
    """An sm_90 that is called through C, keeps its own memory and runs one-argument kernels."""

    def __init__(self, edit=lambda text: text, load_status=0):
        self.edit, self.load_status, self.memory, self.loaded = edit, load_status, {}, False

    def gpu(self):
        def callback(name):
            method = getattr(self, name, lambda *arguments: None)
            return PROTOTYPES[name](lambda *arguments: method(*arguments) or 0)

        return Gpu({name: callback(name) for name in PROTOTYPES})

    def cuGetErrorName(self, status, name):
        c_char_p.from_address(name).value = b"CUDA_ERROR_INVALID_PTX"

    def cuDeviceGetAttribute(self, value, attribute, device):
        c_int.from_address(value).value = {cuda_driver.MAJOR: 9, cuda_driver.MINOR: 0}[attribute]

    def cuDevicePrimaryCtxRetain(self, context, device):
        c_void_p.from_address(context).value = CONTEXT

    def cuCtxSetCurrent(self, context):
        return context != CONTEXT

    def cuModuleLoadDataEx(self, module, image, count, options, values):
        given = (c_int * count).from_address(options), (c_void_p * count).from_address(values)
        if self.load_status:
            ctypes.memmove(dict(zip(*given, strict=True))[cuda_driver.ERROR_LOG], b"line 7\0", 7)
            return self.load_status
        self.text, self.loaded = self.edit(image.decode()), True
        c_void_p.from_address(module).value = MODULE

    def cuModuleGetFunction(self, kernel, module, name):
        c_void_p.from_address(kernel).value = KERNEL
        return module != MODULE or f".entry {name.decode()}(" not in self.text

    def cuModuleUnload(self, module):
        self.loaded = module != MODULE

    def cuMemAlloc_v2(self, address, size):
        array = np.empty(size, np.uint8)
        self.memory[array.ctypes.data] = array
        c_uint64.from_address(address).value = array.ctypes.data

    def cuMemFree_v2(self, address):
        del self.memory[address]

    def cuMemcpyHtoD_v2(self, device, host, size):
        ctypes.memmove(self.memory[device].ctypes.data, host, size)

    def cuMemcpyDtoH_v2(self, host, device, size):
        ctypes.memmove(host, self.memory[device].ctypes.data, size)

    def cuLaunchKernel(self, kernel, *arguments):
        address = c_uint64.from_address(c_void_p.from_address(arguments[-2]).value).value
        shape = {"grid": arguments[:3], "block": arguments[3:6]}
        on_executor(make_launch(self.text, self.memory[address], **shape))
        return kernel != KERNEL


def batch_of(name):
    return Batch(BATCHES[f"{name}-ptx8.8"])


@pytest.mark.parametrize("name", ["integer-sm_90", "approximate-sm_90", "mma-sm_89"])
def test_equal_results_pass_and_nothing_leaks(name):
    driver = StandIn()
    assert faults_against_gpu(batch_of(name), driver.gpu()) == []
    assert not driver.memory
    assert not driver.loaded


def test_a_difference_names_its_form():
    driver = StandIn(edit=lambda text: text.replace("max.u16x2", "max.s16x2"))
    (fault,) = faults_against_gpu(batch_of("integer-sm_90"), driver.gpu())
    assert fault.startswith("max.u16x2")


@pytest.mark.parametrize("name", ["float-sm_100", "mma-sm_120a"])
def test_forms_that_the_gpu_lacks_are_skipped(name):
    with pytest.raises(pytest.skip.Exception, match="this GPU is sm_90"):
        faults_against_gpu(batch_of(name), StandIn().gpu())


def test_ptx_newer_than_the_driver_is_skipped():
    driver = StandIn(load_status=cuda_driver.UNSUPPORTED_PTX_VERSION)
    with pytest.raises(pytest.skip.Exception, match="driver is older"):
        faults_against_gpu(batch_of("integer-sm_90"), driver.gpu())


def test_rejected_ptx_shows_the_log():
    with pytest.raises(DriverError, match=r"INVALID_PTX.*line 7"):
        faults_against_gpu(batch_of("integer-sm_90"), StandIn(load_status=218).gpu())


@pytest.mark.corpus
def test_prototypes_and_constants_are_those_of_cuda_h(tmp_path):
    checks = [f"static_assert({name} == {value});" for name, value in CONSTANTS.items()]
    for name, prototype in PROTOTYPES.items():
        sizes = ", ".join(str(ctypes.sizeof(parameter)) for parameter in prototype._argtypes_)
        checks.append(f"static_assert(std::is_same_v<decltype(sizes({name})), Sizes<{sizes}>>);")
        checks.append(f'static_assert(std::string_view(SYMBOL({name})) == "{name}");')
    (tmp_path / "check.cpp").write_text(
        "#include <cuda.h>\n#include <string_view>\n#include <type_traits>\n"
        "#define QUOTE(name) #name\n#define SYMBOL(name) QUOTE(name)\n"
        "template <int...> struct Sizes {};\n"
        "template <class... T> Sizes<sizeof(T)...> sizes(CUresult (*)(T...));\n" + "\n".join(checks)
    )
    command = ["nvcc", "-std=c++17", "-c", "check.cpp"]
    built = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
