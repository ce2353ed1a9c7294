"""What the addresses of one warp's request cost: passes through banks, and sectors."""

from fencepost.machine.op import LANES
from fencepost.native.function import native
from fencepost.native.memory import I64s
from fencepost.native.primitives import fill_bytes

WORD_SHIFT = 2


@native
def sort_addresses(ordered: I64s, addresses: I64s, lanes: int) -> int:
    """Returns how many there are."""
    count = 0
    for lane in range(LANES):
        if lanes >> lane & 1:
            at = count
            while at and ordered[at - 1] > addresses[lane]:
                ordered[at] = ordered[at - 1]
                at -= 1
            ordered[at] = addresses[lane]
            count += 1
    return count


@native
def units_touched(ordered: I64s, count: int, size: int, shift: int) -> int:
    """The distinct, aligned units of `1 << shift` bytes."""
    units = end = 0
    for index in range(count):
        first = max(ordered[index] >> shift, end)
        end = (ordered[index] + size - 1 >> shift) + 1
        units += end - first
    return units


@native
def extra_passes(ordered: I64s, count: int, size: int, depths: I64s, banks: int) -> int:
    """A bank serves one word a pass, to any number of lanes. `banks` is a power of two."""
    fill_bytes(depths.address, 0, 8 * banks)
    words = deepest = end = 0
    for index in range(count):
        first = max(ordered[index] >> WORD_SHIFT, end)
        end = (ordered[index] + size - 1 >> WORD_SHIFT) + 1
        words += end - first
        for word in range(first, end):
            depths[word & (banks - 1)] += 1
            deepest = max(deepest, depths[word & (banks - 1)])
    return deepest - (words + banks - 1) // banks
