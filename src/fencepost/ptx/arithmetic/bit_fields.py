"""Counting, finding, extracting and inserting bits."""

from fencepost.native.vector import S32, U32, Kind, Vector, intrinsic, minimum, select
from fencepost.ptx.arithmetic.logic import shift_left, shift_right, take_count_limit
from fencepost.ptx.decoding import Decoding, decodes
from fencepost.ptx.types import kind_of

_BITS = ("b32", "b64")
_INTEGERS = ("u32", "u64", "s32", "s64")


def _low_ones(count: Vector, kind: Kind) -> Vector:
    return ~shift_left(count.to(kind).like(-1), count)


def _extended(value: Vector, count: Vector) -> Vector:
    """The low `count` bits, which are at most all, extended by their sign or by zeros."""
    spare = value.kind.bits - count
    return shift_right(shift_left(value, spare), spare)


@decodes("popc")
def _popc(decoding: Decoding) -> None:
    kind = kind_of(decoding.need(*_BITS))
    decoding.lanewise(lambda a: intrinsic("ctpop", a).to(U32), [U32], [kind])


@decodes("clz")
def _clz(decoding: Decoding) -> None:
    kind = kind_of(decoding.need(*_BITS))
    decoding.lanewise(lambda a: intrinsic("ctlz", a, False).to(U32), [U32], [kind])


@decodes("brev")
def _brev(decoding: Decoding) -> None:
    kind = kind_of(decoding.need(*_BITS))
    decoding.lanewise(lambda a: intrinsic("bitreverse", a), [kind], [kind])


@decodes("bfind")
def _bfind(decoding: Decoding) -> None:
    as_shift, kind = decoding.take("shiftamt"), kind_of(decoding.need(*_INTEGERS))

    def compute(a: Vector) -> Vector:
        leading = intrinsic("ctlz", select(a < 0, ~a, a), False).to(U32)
        return select(leading == kind.bits, -1, leading if as_shift else kind.bits - 1 - leading)

    decoding.lanewise(compute, [U32], [kind])


def _nth_set_bit(mask: Vector, base: Vector, offset: Vector) -> Vector:
    downward, base = offset < 0, base & 31
    mask = select(downward, intrinsic("bitreverse", mask), mask)
    candidates = mask & select(offset == 0, 1, mask.like(-1)) << select(downward, 31 - base, base)
    wanted = select(offset == 0, 1, abs(offset).view(U32))
    # Search for the highest position that has fewer than `wanted` candidates below it.
    position = mask.like(0)
    for step in (16, 8, 4, 2, 1):
        below = intrinsic("ctpop", candidates & (1 << position + step) - 1)
        position = select(below < wanted, position + step, position)
    found = intrinsic("ctpop", candidates) >= wanted
    return select(found, select(downward, 31 - position, position), -1)


@decodes("fns")
def _fns(decoding: Decoding) -> None:
    decoding.need("b32")
    decoding.lanewise(_nth_set_bit, [U32], [U32, U32, S32])


@decodes("bfe")
def _bfe(decoding: Decoding) -> None:
    kind = kind_of(decoding.need(*_INTEGERS))

    def compute(a: Vector, start: Vector, length: Vector) -> Vector:
        return _extended(shift_right(a, start & 0xFF), minimum(length & 0xFF, kind.bits))

    decoding.lanewise(compute, [kind], [kind, U32, U32])


@decodes("bfi")
def _bfi(decoding: Decoding) -> None:
    kind = kind_of(decoding.need(*_BITS))

    def compute(a: Vector, b: Vector, start: Vector, length: Vector) -> Vector:
        field = shift_left(_low_ones(length & 0xFF, kind), start & 0xFF)
        return shift_left(a, start & 0xFF) & field | b & ~field

    decoding.lanewise(compute, [kind], [kind, kind, U32, U32])


@decodes("szext")
def _szext(decoding: Decoding) -> None:
    limit, kind = take_count_limit(decoding), kind_of(decoding.need("u32", "s32"))
    decoding.lanewise(lambda a, count: _extended(a, limit(count)), [kind], [kind, U32])


@decodes("bmsk")
def _bmsk(decoding: Decoding) -> None:
    decoding.need("b32")
    limit = take_count_limit(decoding)

    def compute(start: Vector, length: Vector) -> Vector:
        return shift_left(_low_ones(limit(length), U32), limit(start))

    decoding.lanewise(compute, [U32], [U32, U32])
