"""The video instructions: arithmetic on the bytes, halves or whole of 32-bit registers."""

from collections.abc import Callable
from dataclasses import replace

from fencepost.machine.formats import bit_field
from fencepost.native.vector import S32, S64, S128, U32, Kind, Vector, clamp, maximum, minimum
from fencepost.ptx.arithmetic.comparison import RELATIONS
from fencepost.ptx.arithmetic.conversion import limits
from fencepost.ptx.arithmetic.logic import take_count_limit
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes
from fencepost.ptx.syntax import Register
from fencepost.ptx.types import kind_of

Operation = Callable[[Vector, Vector], Vector]

_OPERATIONS: dict[str, Operation] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "absdiff": lambda a, b: abs(a - b),
    "min": minimum,
    "max": maximum,
    "avrg": lambda a, b: a + b + (a + b >= 0).to(a.kind) >> 1,
}
_SIMD = [f"v{name}{count}" for name in (*_OPERATIONS, "set") for count in (2, 4)]
# A part's width and its index.
_PARTS = {"": (32, 0), "h0": (16, 0), "h1": (16, 1)} | {f"b{n}": (8, n) for n in range(4)}


def _take_types(decoding: Decoding) -> list[Kind]:
    """Those of the result and the two sources. A comparison's result is unsigned."""
    implied = [U32] if decoding.opcode.startswith("vset") else []
    return implied + [kind_of(decoding.need("u32", "s32")) for _ in range(3 - len(implied))]


def _take_operation(decoding: Decoding) -> Operation:
    name = decoding.opcode[1:].rstrip("24")
    if name == "set":
        relation = RELATIONS[decoding.need(*RELATIONS)]
        return lambda a, b: relation(a, b).to(a.kind)
    if name in ("shl", "shr"):
        limit = take_count_limit(decoding)
        return lambda a, b: a >> limit(b) if name == "shr" else a << limit(b)
    return _OPERATIONS[name]


def _selectors(decoding: Decoding) -> list[str]:
    return [o.selector if isinstance(o, Register) else "" for o in decoding.operands]


def _emit(decoding: Decoding, compute: Callable[..., Vector]) -> None:
    whole = [replace(o, selector="") if isinstance(o, Register) else o for o in decoding.operands]
    decoding.lanewise(compute, [U32], [U32] * (len(whole) - 1), whole, str(_selectors(decoding)))


def _parts(decoding: Decoding) -> list[tuple[int, int]]:
    selectors = _selectors(decoding)
    if not set(selectors[:3]) <= _PARTS.keys() or any(selectors[3:]):
        raise UnsupportedError("it selects a part that a register does not have")
    return [_PARTS[selector] for selector in selectors]


def _extract(word: Vector, part: tuple[int, int], type: Kind, wide: Kind) -> Vector:
    bits, index = part
    return bit_field(word, index, bits, type == S32).to(wide)


def _saturate(value: Vector, type: Kind, bits: int) -> Vector:
    return clamp(value, *limits(Kind(type.family, bits)))


def _merge(word: Vector, value: Vector, part: tuple[int, int]) -> Vector:
    bits, index = part
    field = (1 << bits) - 1 << bits * index
    return value.to(U32) << bits * index & field | word & ~field


@decodes("vadd", "vsub", "vabsdiff", "vmin", "vmax", "vshl", "vshr", "vset")
def _scalar(decoding: Decoding) -> None:
    decoding.expect_operands(3, 4)
    (d_type, a_type, b_type), operation = _take_types(decoding), _take_operation(decoding)
    saturates, second = decoding.take("sat"), decoding.take("add", "min", "max")
    d_part, a_part, b_part, *_ = _parts(decoding)
    decoding.expect_operands(4 if second or d_part != _PARTS[""] else 3)
    # Only where the bits that a shift pushes past 64 can matter: 128-bit lanes are slow.
    wide = S128 if decoding.opcode == "vshl" and (saturates or second in ("min", "max")) else S64

    def compute(a: Vector, b: Vector, *c: Vector) -> Vector:
        value = operation(_extract(a, a_part, a_type, wide), _extract(b, b_part, b_type, wide))
        if saturates:
            value = _saturate(value, d_type, d_part[0])
        if second:
            value = _OPERATIONS[second](value, c[0].view(d_type).to(wide))
        return _merge(c[0], value, d_part) if c else value.to(U32)

    _emit(decoding, compute)


@decodes("vmad")
def _vmad(decoding: Decoding) -> None:
    decoding.expect_operands(4)
    _, a_type, b_type = _take_types(decoding)
    plus_one, saturates = bool(decoding.take("po")), decoding.take("sat")
    shift = int((decoding.take("shr7", "shr15") or "shr0")[3:])
    _, a_part, b_part, _ = _parts(decoding)
    type, wide = S32 if S32 in (a_type, b_type) else U32, S128 if saturates else S64

    def compute(a: Vector, b: Vector, c: Vector) -> Vector:
        product = _extract(a, a_part, a_type, wide) * _extract(b, b_part, b_type, wide)
        value = product + c.view(type).to(wide) + plus_one >> shift
        return (_saturate(value, type, 32) if saturates else value).to(U32)

    _emit(decoding, compute)


@decodes(*_SIMD)
def _simd(decoding: Decoding) -> None:
    decoding.expect_operands(4)
    count = int(decoding.opcode[-1])
    bits, letter = 32 // count, "h" if count == 2 else "b"
    (d_type, a_type, b_type), operation = _take_types(decoding), _take_operation(decoding)
    saturates, sums = decoding.take("sat"), decoding.take("add")
    selectors = _selectors(decoding)
    # A selector lists parts from the highest. Those of `b` are numbered after those of `a`.
    defaults = range(count), range(count), range(count, 2 * count)
    written, a_picks, b_picks = (
        [int(digit) for digit in reversed(selector[1:])] or list(default)
        for selector, default in zip(selectors, defaults, strict=False)
    )
    if (
        any(selector[:1] not in ("", letter) for selector in selectors)
        or max(written) >= count
        or any(len(picks) != count or max(picks) >= 2 * count for picks in (a_picks, b_picks))
    ):
        raise UnsupportedError("it selects a part that a register does not have")

    def compute(a: Vector, b: Vector, c: Vector) -> Vector:
        def picked(part: int, type: Kind) -> Vector:
            return _extract((a, b)[part // count], (bits, part % count), type, S32)

        for n in set(written):
            value = operation(picked(a_picks[n], a_type), picked(b_picks[n], b_type))
            value = _saturate(value, d_type, bits) if saturates else value
            c = c + value if sums else _merge(c, value, (bits, n))
        return c

    _emit(decoding, compute)
