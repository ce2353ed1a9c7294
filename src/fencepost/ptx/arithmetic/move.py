"""`mov`: copying, packing and unpacking."""

from collections.abc import Sequence

from fencepost.native.vector import Kind, Vector
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, flatten
from fencepost.ptx.types import TYPE_BITS, kind_of


def pack(parts: Sequence[Vector], kind: Kind) -> Vector:
    """Unsigned parts side by side, the first lowest."""
    whole = parts[0].to(kind)
    for index, part in enumerate(parts[1:], 1):
        whole |= part.to(kind) << index * kind.bits // len(parts)
    return whole


def unpack(whole: Vector, count: int) -> list[Vector]:
    part = Kind("unsigned", whole.kind.bits // count)
    return [(whole >> index * part.bits).to(part) for index in range(count)]


@decodes("mov")
def _mov(decoding: Decoding) -> None:
    decoding.expect_operands(2)
    kind = Kind("unsigned", kind_of(decoding.need(*TYPE_BITS)).bits)
    results, sources = (len(flatten([operand])) for operand in decoding.operands)
    vector = decoding.take("v2", "v4")
    count = int(vector[1:]) if vector else 1
    if results == sources == count:
        return decoding.lanewise(lambda *values: values, [kind] * count, [kind] * count)
    count = results * sources
    if vector or min(results, sources) != 1 or count not in (2, 4) or kind.bits < 8 * count:
        raise UnsupportedError("its operands do not add up to its type")
    part = Kind("unsigned", kind.bits // count)
    if results == 1:
        decoding.lanewise(lambda *parts: pack(parts, kind), [kind], [part] * count)
    else:
        decoding.lanewise(lambda whole: unpack(whole, count), [part] * count, [kind])
