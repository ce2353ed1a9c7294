"""Integer arithmetic, logic and moves, against Python's integers."""

import functools
import operator
from fractions import Fraction
from itertools import product

from tests.instructions.form import Form, uniform
from tests.instructions.number_types import Integer, element_named, type_named

INTEGERS = ["u16", "s16", "u32", "s32", "u64", "s64"]
CONNECTIVES = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
S32 = type_named("s32")


def bit(value, position):
    return value >> position & 1


def arithmetic():
    for name in INTEGERS:
        yield uniform("add", name, 2, operator.add)
        yield uniform("sub", name, 2, operator.sub)
        yield uniform("min", name, 2, min)
        yield uniform("max", name, 2, max)
        yield uniform("sad", name, 3, lambda a, b, c: abs(a - b) + c)
        yield uniform("div", name, 2, lambda a, b: int(Fraction(a, b)) if b else None)
        yield uniform("rem", name, 2, lambda a, b: a - int(Fraction(a, b)) * b if b else None)
        yield from _products(name, type_named(name).bits)
    for name in ("s16", "s32", "s64"):
        yield uniform("abs", name, 1, abs)
        yield uniform("neg", name, 1, operator.neg)
    yield uniform("add.sat", "s32", 2, lambda a, b: S32.clamp(a + b))
    yield uniform("sub.sat", "s32", 2, lambda a, b: S32.clamp(a - b))
    yield uniform("mad.hi.sat", "s32", 3, lambda a, b, c: S32.clamp((a * b >> 32) + c))
    yield uniform("min.relu", "s32", 2, lambda a, b: max(min(a, b), 0), "sm_90")
    yield uniform("max.relu", "s16x2", 2, lambda a, b: max(a, b, 0), "sm_90")
    for name in ("u16x2", "s16x2"):
        for opcode, function in (("add", operator.add), ("min", min), ("max", max)):
            yield uniform(opcode, name, 2, function, "sm_90")
    for name in ("u8x4", "s8x4"):
        yield from _packed_bytes(name, element_named(name).clamp)
    yield uniform("neg", "s8x4", 1, operator.neg, "sm_120a", "9.2")
    for name in ("u32", "s32"):
        yield from _products_of_24_bits(name, Integer(24, name == "s32").wrap)
    for a, b in product("us", repeat=2):
        yield Form(f"dp4a.{a}32.{b}32 =s32, ${a}8x4, ${b}8x4, $s32", _dot)
        halves = f".{a}32.{b}32 =s32, ${a}16x2, ${b}8x4, $s32"
        yield Form("dp2a.lo" + halves, lambda a, b, c: _dot(a, b[:2], c))
        yield Form("dp2a.hi" + halves, lambda a, b, c: _dot(a, b[2:], c))
    yield uniform("clmad.lo", "u64", 3, lambda a, b, c: _carryless(a, b) ^ c, version="9.3")
    yield uniform("clmad.hi", "u64", 3, lambda a, b, c: _carryless(a, b) >> 64 ^ c, version="9.3")


def _products(name, bits):
    yield uniform("mul.lo", name, 2, operator.mul)
    yield uniform("mul.hi", name, 2, lambda a, b: a * b >> bits)
    yield uniform("mad.lo", name, 3, lambda a, b, c: a * b + c)
    yield uniform("mad.hi", name, 3, lambda a, b, c: (a * b >> bits) + c)
    if bits < 64:
        wide = f"{name[0]}{2 * bits}"
        yield Form(f"mul.wide.{name} ={wide}, ${name}, ${name}", operator.mul)
        yield Form(f"mad.wide.{name} ={wide}, ${name}, ${name}, ${wide}", lambda a, b, c: a * b + c)


def _packed_bytes(name, clamp):
    for opcode, function in {
        "add": operator.add,
        "add.sat": lambda a, b: clamp(a + b),
        "sub.sat": lambda a, b: clamp(a - b),
        "min": min,
    }.items():
        yield uniform(opcode, name, 2, function, "sm_120a", "9.2")


def _products_of_24_bits(name, low):
    yield uniform("mul24.lo", name, 2, lambda a, b: low(a) * low(b))
    yield uniform("mul24.hi", name, 2, lambda a, b: low(a) * low(b) >> 16)
    yield uniform("mad24.lo", name, 3, lambda a, b, c: low(a) * low(b) + c)
    if name == "s32":
        yield uniform(
            "mad24.hi.sat", name, 3, lambda a, b, c: S32.clamp((low(a) * low(b) >> 16) + c)
        )


def _dot(a, b, c):
    return sum(map(operator.mul, a, b)) + c


def _carryless(a, b):
    return functools.reduce(operator.xor, (bit(a, n) * b << n for n in range(64)))


def carry_chains():
    for name in ("u32", "s32", "u64"):
        yield from _carry_chains(name, f"b{name[1:]}", type_named(name))
    # What ptxas makes of chains that mix the two, as nvcc's own 128-bit division does
    yield Form("sub.cc.u32 =u32, $u32, $u32; addc.u32 =u32, 0, 0", lambda a, b: [a - b, a >= b])
    yield Form(
        "add.cc.u32 =u32, $u32, $u32; subc.u32 =u32, 1, 0", lambda a, b: [a + b, a + b >> 32]
    )


def _carry_chains(name, bits, type):
    word = 2**type.bits

    def words(total):
        return [total, total // word, total // word**2]

    for opcode, sign in (("add", 1), ("sub", -1)):
        yield Form(
            f"{opcode}.cc.{name} ={bits}, ${bits}, ${bits}; "
            f"{opcode}c.cc.{name} ={bits}, ${bits}, ${bits}; {opcode}c.{name} ={bits}, 0, 0",
            lambda a, b, c, d, sign=sign: words(a + c * word + sign * (b + d * word)),
        )

    def multiply_add(a, b, low, c, d, high):
        upper = type.wrap(c) * type.wrap(d) // word % word
        return words(a * b % word + low + (upper + high) * word)

    three = f"{name} ={bits}, ${bits}, ${bits}, ${bits}"
    yield Form(
        f"mad.lo.cc.{three}; madc.hi.cc.{three}; madc.lo.{name} ={bits}, 0, 0, 0", multiply_add
    )


def bit_fields():
    for bits in (32, 64):
        yield from _bit_fields(bits)
    yield Form("fns.b32 =b32, $b32, 0, $s32", lambda mask, n: _nth_set(mask, 0, n))
    yield Form(
        ".reg .b32 %base, %n; and.b32 %base, $b32, 31; rem.s32 %n, $s32, 9; "
        "fns.b32 =b32, $b32, %base, %n",
        lambda base, n, mask: _nth_set(mask, base % 32, n - int(Fraction(n, 9)) * 9),
    )
    for mode, limit in (("clamp", lambda n: min(n, 32)), ("wrap", lambda n: n % 32)):
        yield from _limited_counts(mode, limit)


def _bit_fields(bits):
    def highest(a):
        return (~a if a < 0 else a).bit_length() - 1

    def extract(a, start, length, signed):
        start, length = start % 256, length % 256
        return Integer(length, signed).wrap(a >> start) if length else 0

    def insert(a, b, start, length):
        field = 2 ** (length % 256) - 1 << start % 256
        return b & ~field | a << start % 256 & field

    untyped = f"b{bits}"
    yield Form(f"popc.{untyped} =u32, ${untyped}", int.bit_count)
    yield Form(f"clz.{untyped} =u32, ${untyped}", lambda a: bits - a.bit_length())
    yield uniform("brev", untyped, 1, lambda a: int(f"{a:0{bits}b}"[::-1], 2))
    yield Form(f"bfi.{untyped} ={untyped}, ${untyped}, ${untyped}, $u32, $u32", insert)
    for name in (f"u{bits}", f"s{bits}"):
        yield Form(f"bfind.{name} =u32, ${name}", highest)
        yield Form(
            f"bfind.shiftamt.{name} =u32, ${name}",
            lambda a: bits - 1 - highest(a) if highest(a) >= 0 else -1,
        )
        text = f"bfe.{name} ={name}, ${name}, $u32, $u32"
        yield Form(text, functools.partial(extract, signed=name[0] == "s"))


def _nth_set(mask, base, offset):
    order = range(base, 32) if offset > 0 else range(base, -1, -1) if offset else [base]
    found = [position for position in order if bit(mask, position)]
    index = max(abs(offset) - 1, 0)
    return found[index] if index < len(found) else -1


def _limited_counts(mode, limit):
    yield Form(f"szext.{mode}.u32 =u32, $u32, $u32", lambda a, n: a % 2 ** limit(n))
    yield Form(
        f"szext.{mode}.s32 =s32, $s32, $u32",
        lambda a, n: Integer(limit(n), True).wrap(a) if limit(n) else 0,
    )
    yield uniform(f"bmsk.{mode}", "b32", 2, lambda at, n: 2 ** limit(n) - 1 << limit(at))
    yield uniform(f"shf.l.{mode}", "b32", 3, lambda a, b, n: (b << 32 | a) << limit(n) >> 32)
    yield uniform(f"shf.r.{mode}", "b32", 3, lambda a, b, n: (b << 32 | a) >> limit(n))


def logic():
    for name in ("pred", "b16", "b32", "b64"):
        yield from (uniform(opcode, name, 2, function) for opcode, function in CONNECTIVES.items())
        yield uniform("not", name, 1, operator.invert)
    for name in ("b16", "b32", "b64"):
        yield uniform("cnot", name, 1, lambda a: a == 0)
        yield Form(f"shl.{name} ={name}, ${name}, $u32", lambda a, n: a << min(n, 64))
    for name in ("b32", *INTEGERS):
        yield Form(f"shr.{name} ={name}, ${name}, $u32", operator.rshift)
    for function in (
        lambda a, b, c: a & b | c,
        lambda a, b, c: a ^ b ^ c,
        lambda a, b, c: a & ~b | ~a & c,
        lambda a, b, c: -1,
    ):
        yield Form(
            f"lop3.b32 =b32, $b32, $b32, $b32, {function(0xF0, 0xCC, 0xAA) & 0xFF}", function
        )
    yield Form(
        "lop3.or.b32 =b32|=pred, $b32, $b32, $b32, 0x80, $pred",
        lambda a, b, c, q: [a & b & c, a & b & c != 0 or q],
    )
    yield Form(
        "lop3.and.b32 _|=pred, $b32, $b32, $b32, 0x40, $pred",
        lambda a, b, c, q: a & b & ~c != 0 and q,
    )
    yield Form("prmt.b32 =u8x4, $u8x4, $u8x4, $b32", _permute)
    for selector in (0x7632, 0x5410, 0x9F80):
        text = f"prmt.b32 =u8x4, $u8x4, $u8x4, {selector}"
        yield Form(text, functools.partial(_permute, selector=selector))
    for mode, source in {
        "f4e": lambda c, n: c + n,
        "b4e": lambda c, n: (c - n) % 8,
        "rc8": lambda c, n: c,
        "ecl": max,
        "ecr": min,
        "rc16": lambda c, n: c % 2 * 2 + n % 2,
    }.items():
        yield Form(
            f"prmt.b32.{mode} =u8x4, $u8x4, $u8x4, $b32",
            lambda a, b, c, source=source: tuple((a + b)[source(c % 4, n)] for n in range(4)),
        )


def _permute(a, b, selector):
    codes = [selector >> 4 * n & 15 for n in range(4)]
    return tuple((a + b)[code] if code < 8 else 255 * bit((a + b)[code - 8], 7) for code in codes)


def moves():
    for name in ("pred", "b16", "u32", "s64", "f32", "f64"):
        yield uniform("mov", name, 1, lambda a: a)
    yield Form(
        "mov.b32 =f32, 0f3FC00000; mov.pred =pred, 1; mov.b16 =s16, -2", lambda: [1.5, 1, -2]
    )
    yield Form("add.f32 =f32, $f32, 0d0000000000000000", lambda a: a + 0.0)
    for bits, count in ((8, 2), (8, 4), (16, 2), (16, 4), (32, 2)):
        whole, mov = f"u{bits}x{count}", f"mov.b{bits * count}"
        yield Form(f"{mov} ={whole}, {{{', '.join([f'$b{bits}'] * count)}}}", lambda *parts: parts)
        yield Form(f"{mov} {{{', '.join([f'=b{bits}'] * count)}}}, ${whole}", list)
    yield Form("mov.b64 {_, =b32}, $b64", lambda a: a >> 32)
    yield Form("mov.b32 =u16x2, {7, $b16}", lambda a: (7, a))
    yield Form(
        ".reg .b128 %all; mov.b128 %all, {$b64, $b64}; mov.b128 {=b32, =b32, =b32, =b32}, %all",
        lambda a, b: [a, a >> 32, b, b >> 32],
    )
    yield Form(
        ".reg .v2 .b32 %pair; mov.v2.b32 %pair, {$b32, $b32}; mov.b64 =b64, %pair",
        lambda a, b: b << 32 | a,
    )
    yield Form(
        ".reg .b32 %old; mov.b32 %old, $b32; @!$pred add.s32 %old, %old, 1; mov.b32 =b32, %old",
        lambda a, skip: a + (not skip),
    )
