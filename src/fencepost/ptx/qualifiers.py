"""Modifiers and operands that many memory instructions share."""

from collections.abc import Sequence

from fencepost.machine.memory import (
    CLUSTER_SHARED,
    GENERIC,
    GLOBAL,
    LOCAL,
    MODULE_CONSTANTS,
    OWN_SHARED,
    PARAMETERS,
    Place,
)
from fencepost.machine.strong import ACQUIRES, RELEASES
from fencepost.machine.transfer import Elements
from fencepost.native.memory import I32s
from fencepost.native.vector import U64, Kind
from fencepost.ordering.clocks import CLUSTER, CTA, GPU
from fencepost.ptx.decoding import Decoding, UnsupportedError, address_of
from fencepost.ptx.syntax import Immediate, Operand, Register, Symbol
from fencepost.ptx.types import SIGNED, TYPE_BITS, kind_of, type_bits

# Parameters and constants lie in windows of global memory, which stand for their spaces here.
SPACES = {
    "global": GLOBAL,
    "const": MODULE_CONSTANTS,
    "param": PARAMETERS,
    "param::entry": PARAMETERS,
    "shared": OWN_SHARED,
    "shared::cta": OWN_SHARED,
    "shared::cluster": CLUSTER_SHARED,
    "local": LOCAL,
}
SCOPES = {"cta": CTA, "cluster": CLUSTER, "gpu": GPU, "sys": GPU}
ORDERS = {"relaxed": 0, "acquire": ACQUIRES, "release": RELEASES, "acq_rel": ACQUIRES | RELEASES}
_PRIORITIES = ("evict_normal", "evict_unchanged", "evict_first", "evict_last", "no_allocate")
_CACHE_HINTS = (
    *("ca", "cg", "cs", "lu", "cv", "wb", "wt", "L2::64B", "L2::128B", "L2::256B"),
    *(f"{level}::{priority}" for level in ("L1", "L2") for priority in _PRIORITIES),
)


def take_space(decoding: Decoding) -> int:
    space = decoding.take(*SPACES)
    return SPACES[space] if space else GENERIC


def take_scope(decoding: Decoding, default: str) -> int:
    return SCOPES[decoding.take(*SCOPES) or default]


def take_cache_hints(decoding: Decoding) -> list[Operand]:
    """Hints change no result. Returns the operands without the cache policy."""
    while decoding.take(*_CACHE_HINTS):
        pass
    return list(decoding.operands[: -1 if decoding.take("L2::cache_hint") else None])


def take_vector(decoding: Decoding) -> int:
    return int((decoding.take("v2", "v4", "v8") or "v1")[1:])


def place(decoding: Decoding, operand: Operand, space: int) -> Place:
    address = address_of(operand)
    base = Immediate(0) if address.base is None else address.base
    if isinstance(base, Symbol) and space == GENERIC:
        space = SPACES[decoding.storage.space_of(base)]
    is_wide = not isinstance(base, Register) or type_bits(base.type) == 64
    register = decoding.slot(base, U64).register if is_wide else decoding.word(base)
    window, space = (space, GLOBAL) if space in (PARAMETERS, MODULE_CONSTANTS) else (0, space)
    return Place(space=space, register=register, is_wide=is_wide, offset=window + address.offset)


def elements(decoding: Decoding, operands: Sequence[Operand], type: str, count: int) -> Elements:
    if len(operands) != count or count * TYPE_BITS[type] > 256:
        raise UnsupportedError(f"it moves {len(operands)} values")
    kind: Kind = kind_of(type)
    slots = [decoding.slot(operand, kind) for operand in operands]
    return Elements(
        count=count,
        size=kind.bits // 8,
        is_signed=type in SIGNED,
        registers=I32s(slot.register for slot in slots),
        words=I32s(max(slot.stored_bits // 32, 1) for slot in slots),
    )
