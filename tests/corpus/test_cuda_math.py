"""NVIDIA's math library, as nvcc compiles it, against arbitrary-precision results."""

import math
import operator
import subprocess
from fractions import Fraction
from pathlib import Path

import llvmlite.binding as llvm
import mpmath
import numpy as np
import pytest

from tests.launching import launch_ptx

pytestmark = pytest.mark.corpus

THREADS = 64
WIDE, UNIT, POSITIVE = (-20, 20), (-0.999, 0.999), (0.01, 30)
# A wrong instruction costs far more than this. The library's own errors are a few units.
ULPS = 12


def normcdfinv(p):
    return mpmath.sqrt(2) * mpmath.erfinv(2 * p - 1)


FUNCTIONS = {
    **{name: (getattr(mpmath, name), UNIT) for name in ("asin", "acos", "atanh", "erfinv")},
    **{name: (getattr(mpmath, name), (-1e9, 1e9)) for name in ("sin", "cos", "tan")},
    **{
        name: (getattr(mpmath, name), WIDE)
        for name in [
            "atan",
            "sinh",
            "cosh",
            "tanh",
            "asinh",
            "exp",
            "expm1",
            "erf",
            "sinpi",
            "cospi",
            "floor",
            "ceil",
        ]
    },
    **{
        name: (getattr(mpmath, name), POSITIVE)
        for name in ["log", "log10", "log1p", "sqrt", "cbrt"]
    },
    "acosh": (mpmath.acosh, (1, 1e6)),
    "exp2": (lambda x: 2**x, (-140, 120)),
    "exp10": (lambda x: 10**x, WIDE),
    "log2": (lambda x: mpmath.log(x, 2), POSITIVE),
    "rsqrt": (lambda x: x**-0.5, POSITIVE),
    "rcbrt": (lambda x: 1 / mpmath.cbrt(x), POSITIVE),
    "erfc": (mpmath.erfc, (-5, 9)),
    "erfcx": (lambda x: mpmath.erfc(x) * mpmath.exp(x * x), (-5, 20)),
    "erfcinv": (lambda x: mpmath.erfinv(1 - x), (0.001, 1.999)),
    "normcdf": (mpmath.ncdf, (-9, 5)),
    "normcdfinv": (normcdfinv, (0.001, 0.999)),
    "tgamma": (mpmath.gamma, (-10, 30)),
    "lgamma": (mpmath.loggamma, POSITIVE),
    "j0": (mpmath.j0, (-2, 2)),
    "j1": (mpmath.j1, (-3, 3)),
    "y0": (lambda x: mpmath.bessely(0, x), (0.01, 0.7)),
    "y1": (lambda x: mpmath.bessely(1, x), (0.01, 1.5)),
    "cyl_bessel_i0": (lambda x: mpmath.besseli(0, x), WIDE),
    "cyl_bessel_i1": (lambda x: mpmath.besseli(1, x), WIDE),
    "rint": (mpmath.nint, WIDE),
    "round": (mpmath.nint, WIDE),
    "trunc": (int, WIDE),
    "logb": (lambda x: mpmath.floor(mpmath.log(x, 2)), POSITIVE),
    "pow": (mpmath.power, POSITIVE, WIDE),
    "atan2": (mpmath.atan2, WIDE, WIDE),
    "hypot": (mpmath.hypot, WIDE, WIDE),
    "rhypot": (lambda x, y: 1 / mpmath.hypot(x, y), WIDE, WIDE),
    "fmod": (math.fmod, (-1e20, 1e20), WIDE),
    "remainder": (math.remainder, (-1e20, 1e20), WIDE),
    "fdim": (lambda x, y: max(x - y, 0), WIDE, WIDE),
}
HALF_FUNCTIONS = [
    "exp",
    "exp2",
    "exp10",
    "log",
    "log2",
    "log10",
    "sin",
    "cos",
    "sqrt",
    "rsqrt",
    "tanh",
    "floor",
    "ceil",
    "rint",
]
C_TYPES = {"f4": "float", "f8": "double", "i8": "long long"}


def evaluate(folder, expressions, operands, prelude="", flags=()):
    """Each expression of `x` and `y`, over its own two rows of `operands`."""
    type = C_TYPES[operands.dtype.str[1:]]
    statements = "\n".join(
        f"x = in[{2 * n * THREADS}]; y = in[{(2 * n + 1) * THREADS}]; out[{n * THREADS}] = {text};"
        for n, text in enumerate(expressions)
    )
    (folder / "math.cu").write_text(
        f"{prelude}\n__global__ void evaluate(const {type}* in, {type}* out) {{\n"
        f"in += threadIdx.x; out += threadIdx.x; {type} x, y;\n{statements}\n}}\n"
    )
    subprocess.run(["nvcc", "-ptx", "-arch=sm_90", *flags, "math.cu"], cwd=folder, check=True)
    results = np.zeros((len(expressions), THREADS), operands.dtype)
    launch = launch_ptx((folder / "math.ptx").read_text(), operands, results, block=THREADS)
    assert (launch.findings, launch.gaps) == ((), ())
    return results


def draw(functions, dtype):
    rng = np.random.default_rng(0)
    ranges = [(ranges * 2)[:2] for _, *ranges in functions.values()]
    return np.array([[rng.uniform(*r, THREADS) for r in pair] for pair in ranges], dtype)


def worst_errors(functions, operands, results, spacing):
    """In units of the last place."""
    errors = {}
    for (name, (function, *ranges)), rows, row in zip(
        functions.items(), operands, results, strict=True
    ):
        with mpmath.workprec(100):
            points = rows[: len(ranges)].T.tolist()
            true = np.array([float(function(*map(mpmath.mpf, point))) for point in points])
        errors[name] = np.max(abs(row - true) / spacing(abs(true)))
    return errors


@pytest.mark.parametrize(("dtype", "suffix"), [("f4", "f"), ("f8", "")])
def test_math_functions(tmp_path, dtype, suffix):
    calls = [f"{name}{suffix}({'x, y' if len(f) == 3 else 'x'})" for name, f in FUNCTIONS.items()]
    operands = draw(FUNCTIONS, dtype)
    results = evaluate(tmp_path, calls, operands)
    errors = worst_errors(FUNCTIONS, operands, results, lambda x: np.spacing(x.astype(dtype)))
    assert {name: error for name, error in errors.items() if not error <= ULPS} == {}


def test_fast_math(tmp_path):
    functions = {name: FUNCTIONS[name] for name in ("exp", "exp10", "tanh", "rsqrt", "sqrt", "pow")}
    functions |= {name: (getattr(mpmath, name), (0.1, 1.4)) for name in ("sin", "cos", "tan")}
    calls = [f"{name}f({'x, y' if len(f) == 3 else 'x'})" for name, f in functions.items()]
    operands = draw(functions, "f4")
    results = evaluate(tmp_path, calls, operands, flags=["--use_fast_math"])
    errors = worst_errors(functions, operands, results, lambda x: x * 2**-14)
    assert {name: error for name, error in errors.items() if not error <= 1} == {}


@pytest.mark.parametrize(("type", "bits"), [("__half", 10), ("__nv_bfloat16", 7)])
def test_half_precision(tmp_path, type, bits):
    small = (0.25, 3.5)
    functions = {
        **{f"h{name}(a)": (FUNCTIONS[name][0], small) for name in HALF_FUNCTIONS},
        "hrcp(a)": (lambda x: 1 / x, small),
        "a / b": (operator.truediv, small, small),
        "__hfma(a, b, a)": (lambda x, y: x * y + x, small, small),
        "__hmax(a, b)": (max, small, small),
        f"__high2float(h2exp({type}2(a, b)))": (lambda x, y: mpmath.exp(y), small, small),
    }
    operands = np.round(draw(functions, "f4") * 64) / 64  # exact in both types
    prelude = (
        f"#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n#define a {type}(x)\n#define b {type}(y)"
    )
    results = evaluate(tmp_path, [f"float({text})" for text in functions], operands, prelude)
    errors = worst_errors(functions, operands, results, lambda x: np.maximum(x, 1e-3) * 2**-bits)
    assert {name: error for name, error in errors.items() if not error <= 1} == {}


def test_wide_integers(tmp_path):
    def quotient(a, b):
        return int(Fraction(a, b))

    functions = {
        "x / y": quotient,
        "x % y": lambda x, y: x - quotient(x, y) * y,
        "x / 1000003": lambda x, y: quotient(x, 1000003),
        "__mul64hi(x, y)": lambda x, y: x * y >> 64,
        "(__int128)x * x * 3 / y": lambda x, y: quotient(x * x * 3, y),
        "(__int128)x * x % y": lambda x, y: x * x % abs(y),
        "((__int128)x * y + x) >> 70": lambda x, y: x * y + x >> 70,
        "__ffsll(x << 5)": lambda x, y: (x & -x).bit_length() + 5,
        "__vabsdiffu4(x, y) & 255": lambda x, y: abs(x % 256 - y % 256),
        "(short)__vaddss2(x, y)": lambda x, y: np.clip(_short(x) + _short(y), -(2**15), 2**15 - 1),
    }
    rng, shape = np.random.default_rng(0), (len(functions), 2, THREADS)
    operands = rng.integers(-(2**62), 2**62, shape) >> rng.integers(0, 60, shape) | 4
    results = evaluate(tmp_path, list(functions), operands).view("u8")
    for (text, function), rows, row in zip(functions.items(), operands, results, strict=True):
        assert row.tolist() == [int(n) % 2**64 for n in map(function, *rows.tolist())], text


def _short(value):
    return (value + 2**15) % 2**16 - 2**15


def test_every_function_of_libdevice_runs(tmp_path):
    import triton

    library = Path(triton.__file__).parent / "backends/nvidia/lib/libdevice.10.bc"
    types = {"i16": "short", "i32": "int", "i64": "long long", "ptr": "void*"}
    declarations, calls = ["__device__ double cells[64][4];"], []
    for function in llvm.parse_bitcode(library.read_bytes()).functions:
        if function.name.startswith("__nv_") and not function.is_declaration:
            result, *parameters = (
                types.get(str(t), str(t)) for t in function.global_value_type.elements
            )
            declarations.append(
                f'extern "C" __device__ {result} {function.name}({", ".join(parameters)});'
            )
            arguments = [
                "cells[threadIdx.x]" if type == "void*" else f"({type}){'xy'[n % 2]}"
                for n, type in enumerate(parameters)
            ]
            call = f"{function.name}({', '.join(arguments)})"
            calls.append(f"({call}, 0)" if result == "void" else call)
    assert len(calls) > 300
    operands = np.random.default_rng(0).uniform(1, 4, (len(calls), 2, THREADS))
    assert evaluate(tmp_path, calls, operands, "\n".join(declarations)).any()
