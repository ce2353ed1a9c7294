"""Conversions between address spaces."""

from fencepost.machine.memory import (
    CLUSTER_SHARED,
    GENERIC,
    LOCAL_WINDOW,
    MODULE_CONSTANTS,
    PARAMETERS,
    SHARED_STRIDE,
    SHARED_WINDOW,
    WINDOW_SHIFT,
)
from fencepost.native.vector import BOOL, U32, U64, Vector
from fencepost.ptx.decoding import Decoding, decodes
from fencepost.ptx.qualifiers import SPACES, take_space
from fencepost.ptx.syntax import Immediate, Special
from fencepost.ptx.types import kind_of

_LOW_WORD = 0xFFFFFFFF
_WINDOWS = {
    "shared": SHARED_WINDOW,
    "local": LOCAL_WINDOW,
    "param": PARAMETERS,
    "const": MODULE_CONSTANTS,
}


@decodes("cvta")
def _decode_convert(decoding: Decoding) -> None:
    leaves_generic, space = decoding.take("to"), decoding.need(*SPACES).partition("::")[0]
    kind = kind_of(decoding.need("u32", "u64"))

    def convert(address: Vector) -> Vector:
        if space == "global":
            return address
        return address & _LOW_WORD | (0 if leaves_generic else _WINDOWS[space])

    decoding.lanewise(convert, [kind], [kind])


@decodes("isspacep")
def _decode_test(decoding: Decoding) -> None:
    name = decoding.need(*SPACES)

    def test(address: Vector, rank: Vector) -> Vector:
        window = address >> WINDOW_SHIFT << WINDOW_SHIFT
        if name == "global":  # the parameter window lies inside the global one
            others = [window != _WINDOWS[other] for other in ("shared", "local", "const")]
            return others[0] & others[1] & others[2]
        inside = window == _WINDOWS[name.partition("::")[0]]
        is_own = address.to(U32) // SHARED_STRIDE == rank
        return inside & is_own if name in ("shared", "shared::cta") else inside

    decoding.lanewise(test, [BOOL], [U64, U32], [*decoding.operands, Special("%cluster_ctarank")])


def _take_cluster_address(decoding: Decoding) -> str:
    if take_space(decoding) not in (CLUSTER_SHARED, GENERIC):
        decoding.need("shared::cluster")
    return decoding.need("u32", "u64")


@decodes("mapa")
def _decode_map(decoding: Decoding) -> None:
    kind = kind_of(_take_cluster_address(decoding))

    def in_cta(address: Vector, rank: Vector) -> Vector:
        return address & ~(_LOW_WORD & -SHARED_STRIDE) | (rank * SHARED_STRIDE).to(kind)

    decoding.lanewise(in_cta, [kind], [kind, U32])


@decodes("getctarank")
def _decode_rank(decoding: Decoding) -> None:
    kind = kind_of(_take_cluster_address(decoding))
    decoding.lanewise(lambda address: address.to(U32) // SHARED_STRIDE, [U32], [kind])


@decodes("createpolicy")
def _decode_policy(decoding: Decoding) -> None:
    """A cache policy is opaque and changes no result."""
    priorities = ("last", "normal", "first", "unchanged")
    forms = ("range", "fractional", "cvt", "global", "L2", "b64")
    while decoding.take(*forms, *(f"L2::evict_{priority}" for priority in priorities)):
        pass
    decoding.lanewise(lambda zero: zero, [U64], [U64], [*decoding.operands[:1], Immediate(0)])
