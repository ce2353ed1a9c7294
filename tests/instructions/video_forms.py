"""The video instructions, against Python's integers."""

import operator

from tests.instructions.form import Form
from tests.instructions.number_types import type_named

S8, U8, S16, S32, U32 = map(type_named, ("s8", "u8", "s16", "s32", "u32"))


def _average(a, b):
    return a + b + (a + b >= 0) >> 1


def scalar():
    yield Form("vadd.s32.u32.s32.sat =s32, $u32, $s32", lambda a, b: S32.clamp(a + b))
    yield Form("vsub.u32.u32.u32.sat =u32, $u32, $u32", lambda a, b: max(a - b, 0))
    yield Form(
        "vabsdiff.s32.s32.u32.add =s32, $s8x4.b2, $u16x2.h1, $s32",
        lambda a, b, c: abs(a[2] - b[1]) + c,
    )
    yield Form("vmin.s32.s32.s32.min =s32, $s32, $s32, $s32", min)
    yield Form("vmax.u32.u32.u32.max =u32, $u32, $u32, $u32", max)
    yield Form(
        "vadd.s32.s32.s32.sat =s8x4.b1, $s16x2.h0, $s8x4.b3, $s8x4",
        lambda a, b, c: (c[0], S8.clamp(a[0] + b[3]), *c[2:]),
    )
    yield Form(
        "vshl.u32.u32.u32.clamp.add =u32, $u32, $u32, $u32", lambda a, n, c: (a << min(n, 32)) + c
    )
    yield Form(
        "vshr.u32.u32.u32.clamp.add =u32, $u32, $u32, $u32", lambda a, n, c: (a >> min(n, 32)) + c
    )
    yield Form("vshr.s32.s32.u32.wrap =s32, $s32, $u8x4.b1", lambda a, n: a >> n[1] % 32)
    yield Form(  # The ISA does not say what saturates beyond its 34-bit intermediate.
        "vshl.u32.u32.u32.sat.wrap =u32, $u32, $u32",
        lambda a, n: U32.clamp(a << n % 32) if a << n % 32 < 2**33 else None,
    )
    yield Form("vset.s32.u32.lt =u32, $s32, $u32", operator.lt)
    yield Form("vset.u32.u32.ne.add =u32, $u8x4.b0, $u32, $u32", lambda a, b, c: (a[0] != b) + c)
    yield Form(
        "vmad.u32.u32.u32.shr15 =u32, $u16x2.h0, $u16x2.h1, $u32",
        lambda a, b, c: a[0] * b[1] + c >> 15,
    )
    yield Form(
        "vmad.s32.s32.u32.po.sat =s32, $s32, $u32, $s32", lambda a, b, c: S32.clamp(a * b + c + 1)
    )


def simd():
    operations = {
        "add": operator.add,
        "sub": operator.sub,
        "avrg": _average,
        "absdiff": lambda a, b: abs(a - b),
        "min": min,
        "max": max,
    }
    for name, operation in operations.items():
        yield from _simd(name, operation)
    yield Form(
        "vset4.u32.s32.ge =u8x4, $u8x4, $s8x4, $b32", lambda a, b, c: tuple(map(operator.ge, a, b))
    )
    yield Form(
        "vset2.s32.s32.eq.add =u32.h1, $s16x2, $s16x2, $u32", lambda a, b, c: c + (a[1] == b[1])
    )
    yield Form(
        "vsub4.u32.u32.u32 =u8x4.b20, $u8x4.b0527, $u8x4.b1111, $u8x4",
        lambda a, b, c: (b[3] - a[1], c[1], b[1] - a[1], c[3]),
    )


def _simd(name, operation):
    yield Form(
        f"v{name}4.u32.u32.u32.sat =u8x4, $u8x4, $u8x4, $b32",
        lambda a, b, c: tuple(map(U8.clamp, map(operation, a, b))),
    )
    yield Form(
        f"v{name}2.s32.s32.u32.sat =s16x2, $s16x2, $u16x2, $b32",
        lambda a, b, c: tuple(map(S16.clamp, map(operation, a, b))),
    )
    yield Form(
        f"v{name}4.s32.s32.s32.add =s32, $s8x4, $s8x4, $s32",
        lambda a, b, c: sum(map(operation, a, b)) + c,
    )
