import contextvars
import os
import re
import runpy
import struct
from collections import namedtuple

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from fencepost.capture import simulated_gpu
from fencepost.launch.architectures import find_architecture
from fencepost.launch.tensor_map import TensorMap


@triton.jit
def take(a, b=None, c=None, d=None):
    pass


@triton.jit
def take_narrow(a: tl.int8, b: tl.float16, c: tl.bfloat16, d: tl.float64):
    pass


@triton.jit
def clear(x):
    tl.store(x + tl.arange(0, 128), 0)


@triton.jit
def move_tile(source, target):
    target.store([0, 0], source.load([0, 0]))


@triton.jit
def make_descriptor(x):
    tl.make_tensor_descriptor(x, [16, 16], [16, 1], [16, 16]).store(
        [0, 0], tl.zeros([16, 16], tl.float32)
    )


@triton.jit
def invalid_assembly(x):
    tl.store(x, tl.inline_asm_elementwise("nonsense $0;", "=r", [], tl.float32, False, 1))


def record(arch, program):
    launches = []
    with simulated_gpu(find_architecture(arch), 3, launches.append):
        program()
    return launches


def declared_sizes(launch):
    parameters = re.findall(
        r"\.param (?:\.align \d+ )?\.[a-z](\d+)[^,\[)]*(\[\d+)?", launch.assembly.text
    )
    return [int(count[1:] or 1) * -(-int(bits) // 8) for bits, count in parameters]


def pointer(tensor):
    return struct.pack("<Q", tensor.data_ptr())


def test_shape(launches):
    clear[5, 2](torch.ones(128, device="cuda"), num_warps=2, num_ctas=2, launch_pdl=True)
    take[(3,)](0, launch_cooperative_grid=True)
    take[(0,)](0, launch_cooperative_grid=True)
    first, second = launches
    assert (first.grid, first.cluster, first.block) == ((10, 2, 1), (2, 1, 1), (64, 1, 1))
    assert (first.kernel, first.sms) == ("clear", 3)
    assert (first.overlaps_previous, first.cooperative) == (True, False)
    assert (second.overlaps_previous, second.cooperative) == (False, True)


def test_a_grid_beyond_the_hardware_limit_fails(launches):
    with pytest.raises(RuntimeError, match="invalid argument"):
        take[1, 65536](0)


def test_scalars(launches):
    take[(1,)](-2, 1 << 40, 1e300, True)
    take_narrow[(1,)](-3, 1.5, 1.5, 0.1)
    scratch = bytes(16)
    assert b"".join(launches[0].arguments) == struct.pack("<iqf?", -2, 1 << 40, np.inf, 1) + scratch
    assert b"".join(launches[1].arguments) == struct.pack("<beHd", -3, 1.5, 0x3FC0, 0.1) + scratch
    for launch in launches:
        assert list(map(len, launch.arguments)) == declared_sizes(launch)


def test_tuples_are_flattened_and_constants_dropped(launches):
    x, y = torch.zeros(4, device="cuda"), torch.zeros(4, device="cuda", dtype=torch.int8)
    pair = namedtuple("Pair", "data size")(x, 4)
    take[(1,)](pair, (1, (triton.reinterpret(y, tl.float8e5), None)), 1)
    (launch,) = launches
    assert launch.arguments[:-2] == [pointer(x), struct.pack("<i", 4), pointer(y)]
    assert [buffer.name for buffer in launch.buffers] == ["a.data", "b.1.0"]


def test_buffers_are_whole_storages_in_place(launches):
    x = torch.zeros(8, dtype=torch.uint8, device="cuda")
    take[(1,)](x[4:], torch.empty(0, device="cuda"), x[:2])
    (buffer,) = launches[0].buffers
    assert (buffer.name, buffer.address, buffer.size) == ("a/c", x.data_ptr(), 8)
    assert launches[0].arguments[0] == pointer(x[4:])
    buffer.data[:] = range(8)
    assert x.tolist() == list(range(8))
    assert x.resize_(100).numel() == 100


def test_overlapping_storages_become_one_buffer(launches):
    array = np.zeros(96, np.uint8)
    take[(1,)](torch.from_numpy(array[32:]), torch.from_numpy(array[:64]))
    assert [(b.address, b.size) for b in launches[0].buffers] == [(array.ctypes.data, 96)]


def test_only_tensors_that_a_pointer_can_lead_to_are_found():
    older = torch.zeros(4)
    table = torch.tensor([older.data_ptr()])
    bystander = torch.zeros(4)
    bystander_address = bystander.data_ptr()
    launches = []
    with simulated_gpu(find_architecture("sm_90a"), 3, launches.append):
        take[(1,)](bystander)
        newer = torch.zeros(4, device="cuda")
        take[(1,)](table, newer.data_ptr())
    find = launches[-1].find_buffer
    for tensor in (older, newer):
        buffer = find(tensor.data_ptr() + 15)
        assert (buffer.address, buffer.size) == (tensor.data_ptr(), 16)
        assert find(tensor.data_ptr()) is buffer
    assert find(bystander_address) is None
    assert find(8) is None


def move_padded_tile():
    x = torch.zeros(40, 80, dtype=torch.bfloat16, device="cuda")[:, :72]
    move_tile[(1,)](*(TensorDescriptor.from_tensor(x, [16, 128], pad) for pad in ("nan", "zero")))


def test_a_host_descriptor_is_a_tensor_map():
    (launch,) = record("sm_90a", move_padded_tile)
    address = launch.buffers[0].address
    expected = TensorMap(
        "bfloat16",
        address,
        (72, 40),
        (160,),
        (64, 16),
        swizzle="128b",
        oob_fill="nan_request_zero_fma",
    )
    assert b"".join(launch.arguments[:5]) == expected.encode() + struct.pack("<iiqq", 40, 72, 80, 1)
    assert list(map(len, launch.arguments)) == declared_sizes(launch)


def test_a_host_descriptor_is_a_pointer_without_tma():
    (launch,) = record("sm_80", move_padded_tile)
    expected = struct.pack("<5q?", launch.buffers[0].address, 40, 72, 80, 1, True)
    assert b"".join(launch.arguments[:6]) == expected
    assert list(map(len, launch.arguments)) == declared_sizes(launch)


def test_scratch_memory_needs_an_allocator_and_is_aligned(launches):
    def launch():
        make_descriptor[(3,)](torch.zeros(16, 16, device="cuda"))

    def launch_with_allocator():
        triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
        launch()

    with pytest.raises(RuntimeError, match="no allocator"):
        contextvars.Context().run(launch)
    contextvars.Context().run(launch_with_allocator)
    scratch = launches[0].buffers[-1]
    assert (scratch.name, scratch.size, scratch.address % 128) == ("global_scratch", 3 * 128, 0)
    assert launches[0].arguments[-2] == struct.pack("<Q", scratch.address)


def test_each_architecture_has_its_own_kernel_and_keeps_it():
    first, other, again = (
        record(arch, lambda: take[(1,)](0))[0].assembly for arch in ("sm_90a", "sm_80", "sm_90a")
    )
    assert ".target sm_90a" in first.text and ".target sm_80" in other.text
    assert again is first


def test_a_precompiled_kernel_has_statistics_and_launches(launches):
    kernel = take.warmup(7, grid=(1,))
    kernel[2, 1, 1](7, None, None, None)
    assert kernel.n_regs > 0 and kernel.n_spills == 0
    assert [launch.grid for launch in launches] == [(2, 1, 1)]


def test_too_much_shared_memory_fails_as_on_a_gpu(launches):
    x = TensorDescriptor.from_tensor(torch.zeros(256, 256, device="cuda"), [256, 256])
    with pytest.raises(triton.OutOfResources, match="shared memory"):
        move_tile[(1,)](x, x, num_warps=32)


def test_what_ptxas_rejects_fails_as_on_a_gpu(launches):
    with pytest.raises(triton.runtime.errors.PTXASError, match="nonsense"):
        invalid_assembly[(1,)](torch.zeros(1, device="cuda"))


def test_lines_name_the_file_that_ran_whatever_the_environment_says(tmp_path, monkeypatch):
    settings = ("TRITON_DISABLE_LINE_INFO", "TRITON_STORE_BINARY_ONLY", "TRITON_INTERPRET")
    for name in settings:
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    for path in (tmp_path / "original.py", tmp_path / "copy.py"):
        path.write_text("import triton\n@triton.jit\ndef kernel():\n    pass\nkernel[(1,)]()")
        (launch,) = record("sm_90a", lambda path=path: runpy.run_path(str(path)))
        assert f'"{path}"' in launch.assembly.text and ".loc" in launch.assembly.text
    assert [os.environ[name] for name in settings] == ["1"] * 3
