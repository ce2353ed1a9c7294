"""The number formats, against ml_dtypes over every encoding."""

import ml_dtypes
import numpy as np
import pytest

from fencepost.machine import formats
from fencepost.machine.formats import FORMATS, Rounding, narrow, widen
from fencepost.native.vector import F32, F64, U32, Traced, load, repeat, store

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "ue8m0": ml_dtypes.float8_e8m0fnu,
}
WIDTH = 4


def apply(name, function, kind, inputs):
    """The 32 bits that `function` makes of each input."""

    def body(source, target, count):
        def step(index, _):
            lanes = load(source + index * WIDTH * inputs.itemsize, kind, WIDTH)
            store(target + index * WIDTH * 4, function(lanes))
            return []

        repeat(count, step)

    outputs = np.zeros(len(inputs), np.uint32)
    compiled = Traced(f"test {name}", formats.__name__, [int] * 3, body)
    compiled(inputs.ctypes.data, outputs.ctypes.data, len(inputs) // WIDTH)
    return outputs


def decode(name, bits):
    dtype = np.dtype(DTYPES[name])
    with np.errstate(invalid="ignore"):
        return (
            (bits % 2 ** FORMATS[name].bits).astype(f"u{dtype.itemsize}").view(dtype).astype("f4")
        )


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.fixture(params=[True, False], ids=["this CPU", "no F16C"])
def cpu(request, monkeypatch):
    monkeypatch.setattr(formats, "_CPU_CONVERTS_F16", formats._CPU_CONVERTS_F16 and request.param)
    return request.param


@pytest.mark.parametrize("name", DTYPES)
def test_widening_is_exact_and_ignores_high_bits(name, cpu):
    bits = np.arange(2**17, dtype=np.uint32)
    values = apply(f"widen {name} {cpu}", lambda v: widen(v, FORMATS[name]), U32, bits)
    assert_same(values.view("f4"), decode(name, bits))


@pytest.mark.parametrize("kind", [F32, F64], ids=repr)
@pytest.mark.parametrize("name", sorted(DTYPES.keys() - {"ue8m0"}))
def test_narrowing_rounds_to_nearest_even(name, kind, cpu):
    dropped = 22 - FORMATS[name].mantissa_bits
    coarse = np.arange(2 ** (32 - dropped), dtype=np.uint32) << dropped  # has every tie
    values = np.concatenate([coarse - 1, coarse, coarse + 1]).view("f4")
    values[np.isnan(values)] = 0
    inputs = values.astype(f"f{kind.bits // 8}")
    bits = apply(f"narrow {name} {kind} {cpu}", lambda v: narrow(v, FORMATS[name]), kind, inputs)
    with np.errstate(over="ignore", invalid="ignore"):
        assert_same(decode(name, bits), values.astype(DTYPES[name]).astype("f4"))


def test_rounding_to_odd_marks_what_is_inexact():
    values = np.array([1, 1 + 2**-20, -(1 + 3 * 2**-8), 3.4e38], "f4")
    bits = apply("odd", lambda v: narrow(v, FORMATS["bf16"], Rounding.ODD), F32, values)
    assert bits.tolist() == [0x3F80, 0x3F81, 0xBF81, 0x7F7F]


def test_tf32_ignores_its_low_bits_and_ue4m3_its_sign():
    bits = np.array([0x3F801FFF, 0xBF802080, 0x7F, 0xB8], np.uint32)
    tf32 = apply("tf32", lambda v: widen(v, FORMATS["tf32"]), U32, bits).view("f4")
    assert_same(tf32, np.array([1, -1 - 2**-10, 0, 0]))
    ue4m3 = apply("ue4m3", lambda v: widen(v, FORMATS["ue4m3"]), U32, bits).view("f4")
    assert_same(ue4m3, np.array([np.nan, 0, np.nan, 1]))
