import struct
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from fencepost.launch.build import build_launch, choose_kernels, invented_arguments
from fencepost.launch.description import Description
from fencepost.launch.errors import InputError
from fencepost.launch.model import Assembly, Parameter, Signature
from fencepost.launch.scalars import encode_scalar
from fencepost.launch.tensor_map import TensorMap

POINTER = Parameter("p", "u64", 8, "pointer")
COUNT = Parameter("n", "u32", 4, "steers", first_use=12)
SCALE = Parameter("s", "f32", 4, "data")
UNUSED = Parameter("u", "u64", 8, "unused")
STRUCT = Parameter("t", "b8[192]", 192, "steers")


def signature(*parameters, **changes):
    return replace(Signature("k", "sm_90a", parameters, (128, 1, 1), None, None, False), **changes)


def build(signature, **given):
    return build_launch(Assembly("", "k.ptx"), signature, Description().updated(given))


def address(argument):
    return int.from_bytes(argument, "little")


def test_what_is_declared_needs_no_option():
    launch = build(signature(required_block=None, largest_block=(64, 2, 1), cluster=(2, 1, 1)))
    assert (launch.grid, launch.block, launch.cluster) == ((2, 1, 1), (64, 2, 1), (2, 1, 1))


def test_values_that_do_not_steer_are_invented():
    kernel = signature(POINTER, SCALE, UNUSED, POINTER)
    launch = build(kernel)
    buffers = [(each.name, each.address, each.data) for each in launch.buffers]
    assert buffers == [("argument 0", 1 << 40, None), ("argument 3", 4 << 40, None)]
    assert [address(launch.arguments[i]) for i in (0, 2, 3)] == [1 << 40, 0, 4 << 40]
    for dtype in (np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn):
        values = np.frombuffer(launch.arguments[1], dtype).astype(float)
        assert np.isfinite(values).all() and values.all()
    assert build(kernel).arguments == launch.arguments
    assert invented_arguments(kernel, Description()) == [1]


def test_missing_values_are_asked_for_together():
    kernel = signature(
        POINTER, COUNT, COUNT, required_block=None, needs_dynamic_shared=True, needs_cluster=True
    )
    with pytest.raises(InputError) as error:
        build(kernel, args={1: 5})
    assert "Add: --block X,Y,Z --cluster X,Y,Z --smem BYTES --arg 2=VALUE\n" in str(error.value)
    assert "u32, read at line 12" in str(error.value)


@pytest.mark.parametrize(
    ("value", "scalar_type", "expected"),
    [
        ("256", "u32", struct.pack("<I", 256)),
        (" 0X100 ", "u32", struct.pack("<I", 256)),
        ("0256", "u32", struct.pack("<I", 256)),
        ("1e3", "u32", struct.pack("<I", 1000)),
        ("-1", "u32", b"\xff" * 4),
        ("-0x10", "u64", struct.pack("<q", -16)),
        (str(2**64 - 1), "u64", b"\xff" * 8),
        (True, "u8", b"\1"),
        (np.int64(7), "u16", b"\7\0"),
        ("2", "f32", struct.pack("<f", 2)),
        ("2", "b32", struct.pack("<I", 2)),
        ("2.0", "b32", struct.pack("<f", 2)),
        ("0x3f800000", "f32", struct.pack("<f", 1)),
        ("-inf", "f64", struct.pack("<d", -np.inf)),
        (0.3, "f16", np.float16(0.3).tobytes()),
        (0.3, "bf16", ml_dtypes.bfloat16(0.3).tobytes()),
    ],
)
def test_scalars(value, scalar_type, expected):
    assert encode_scalar(value, scalar_type) == expected


@pytest.mark.parametrize(
    ("value", "scalar_type", "cause"),
    [
        ("1.5", "u32", "whole number"),
        (2**32, "u32", "above"),
        (-129, "u8", "below"),
        ("1,024", "u32", "expected a number"),
        ("1.5", "b16", "f16:1.5 or bf16:1.5"),
        (1e39, "f32", "too large"),
    ],
)
def test_bad_scalars(value, scalar_type, cause):
    with pytest.raises(InputError, match=cause):
        encode_scalar(value, scalar_type)


def test_arrays_are_shared_with_the_kernel_and_aliases_stay_aliases():
    array = np.zeros(8, np.float32)
    launch = build(signature(POINTER, POINTER, POINTER), args=[array[2:], array, array])
    (buffer,) = launch.buffers
    assert [address(each) - buffer.address for each in launch.arguments] == [8, 0, 0]
    buffer.data[:4] = np.frombuffer(struct.pack("<f", 3), np.uint8)
    assert array[0] == 3


@pytest.mark.parametrize("saved", [np.asfortranarray, lambda array: array.astype(">i4")])
def test_npy_files_give_row_major_little_endian_bytes(tmp_path, saved):
    array = np.arange(6, dtype="<i4").reshape(2, 3)
    np.save(tmp_path / "a.npy", saved(array))
    launch = build(signature(POINTER), args={"0": f"@{tmp_path}/a.npy"})
    assert launch.buffers[0].data.tobytes() == array.tobytes()


def test_pickles_and_cut_files_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    np.save(tmp_path / "cut.npy", np.zeros(100))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:200])
    for name in ("objects.npy", "cut.npy"):
        with pytest.raises(InputError, match=r"not a complete \.npy"):
            build(signature(POINTER), args=[f"@{tmp_path / name}"])


def test_a_struct_with_pointers_and_a_tensor_map():
    tensor_map = {
        "data_type": "f32",
        "global_address": {"buffer": "a", "offset": 16},
        "global_dim": [8, 4],
        "box_dim": [8, 2],
        "swizzle": "none",
    }
    members = {"0": {"u32": 5}, "8": {"buffer": "a"}, "16": "pointer", "24": "f32:1.5"}
    launch = build(
        signature(STRUCT),
        buffers={"a": {"zeros": 144}},
        args=[{"struct": members | {"0x40": {"tensor_map": tensor_map}}}],
    )
    a, invented = launch.buffers
    assert (a.size, invented.name, invented.data) == (144, "argument 0, offset 16", None)
    head = struct.pack("<I4xQQf36x", 5, a.address, invented.address, 1.5)
    tail = TensorMap("float32", a.address + 16, (8, 4), (32,), (8, 2)).encode()
    assert launch.arguments == [head + tail]


def test_a_table_of_pointers_may_come_before_its_targets():
    buffers = {
        "table": {"values": [{"buffer": "b"}, {"buffer": "b", "offset": 4}]},
        "b": {"type": "s32", "values": [7, -1]},
    }
    table, b = build(signature(), buffers=buffers).buffers
    assert table.data.view("<u8").tolist() == [b.address, b.address + 4]
    assert b.data.view("<i4").tolist() == [7, -1]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"args": {3: 1}}, "no argument 3"),
        ({"args": {0: {"buffer": "a"}}}, "argument 0: 'a' is not among"),
        ({"args": {0: np.zeros((4, 4)).T}}, "not contiguous"),
        ({"args": {1: 5}}, "argument 1: 5 needs a type"),
        ({"args": {1: {"bytes": "00"}}}, "has 1 bytes, but a b8.192. has 192"),
        ({"args": {1: {"struct": {"0": "u64:1", "4": "u32:1"}}}}, "offset 4: it overlaps"),
        ({"args": {1: {"struct": {"190": "u32:1"}}}}, "ends outside"),
        ({"args": {1: {"struct": {"8": {"u32": None}}}}}, "argument 1, offset 8  is null"),
        ({"grid": "1,2,3,4"}, "grid: expected X"),
        ({"grid": 0}, "grid: 0 is below"),
        ({"smem": "lots"}, "smem: expected a whole number"),
        ({"gird": 1}, "Did you mean 'grid'"),
        ({"buffers": {"a": {"zeros": 1 << 50}}}, "buffer a: .* above"),
        ({"buffers": {"a": {"address": 256}, "b": {"address": 512}}}, "overlap"),
    ],
)
def test_impossible_descriptions(given, cause):
    with pytest.raises(InputError, match=cause):
        build(signature(POINTER, STRUCT), **{"args": {1: {"struct": {}}}} | given)


def test_choosing_kernels():
    names = ["_Z4gemmPf", "gemm", "_Z6reducePf"]
    assert choose_kernels(names, None) == names
    assert choose_kernels(names, "gemm") == ["gemm"]
    assert choose_kernels(names, "reduce") == ["_Z6reducePf"]
    with pytest.raises(InputError, match=r"Choose from: 'gemm\(float\*\)', gemm"):
        choose_kernels(names, "scan")
    with pytest.raises(InputError, match="--kernel"):
        choose_kernels(names, None, only_one=True)


def test_a_cpp_name_is_preferred_to_a_part_of_another():
    names = ["_Z10scale_rowsPf", "_ZN2ns5scaleIfEEvPT_", "_ZN2ns5scaleIiEEvPT_", "_Zjunk"]
    assert choose_kernels(names, "scale") == names[1:3]
    assert choose_kernels(names, "ns::scale<int>", only_one=True) == [names[2]]
    assert choose_kernels(names, "junk") == ["_Zjunk"]


def test_a_symbol_that_would_demangle_to_gigabytes_is_left_alone():
    symbol = "_Z1f1AIiiE" + "".join(f"S_IS{n}_S{n}_E" for n in "0123456789ABCDEFGHIJKLMNOPQRSTU")
    with pytest.raises(InputError, match=symbol):
        choose_kernels([symbol], "scan")
