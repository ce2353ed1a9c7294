"""Spreads the A of a sparse tcgen05.mma over all of K, as its metadata in tensor memory says.

Each sixteen lanes of the accumulator have their metadata in the same lanes. The layouts are those
of CUTLASS's `tmem_e_frg`.
"""

from fencepost.machine.matrix import STRIP
from fencepost.native.function import inline, native
from fencepost.native.memory import I64s, U32s, view
from fencepost.native.primitives import fill_bytes
from fencepost.ptx.families.tensor_memory import TENSOR_LANES

HALF = STRIP // 2


@inline
def metadata_columns(depth: int) -> int:
    """`depth` elements are stored for each row. Of one-column kinds, a selector picks from two."""
    return 1 if depth <= STRIP else 2


@inline
def _index(cells: U32s, depth: int, row: int, unit: int) -> int:
    """Which of the four places in its chunk a unit takes."""
    if depth <= STRIP:
        return cells[row % HALF + unit // HALF * HALF] >> 2 * (row // HALF * HALF + unit % HALF) & 3
    return cells[row + unit // STRIP * TENSOR_LANES] >> 2 * (unit % STRIP) & 3


@native
def expand_strip(cells: U32s, depth: int, is_wide: bool, stored: int, dense: int) -> None:
    """From one panel to another, in which a place without an element has all its bits set.

    A unit is half of a TF32 element, two 4-bit elements, or one of any other type.
    """
    fill_bytes(dense, 0xFF, 2 * depth * STRIP * (8 if is_wide else 4))
    units = STRIP * metadata_columns(depth)
    together = max(depth // units, 1)
    for k in range(depth):
        unit = k * units // depth
        for row in range(STRIP):
            place = (unit // 2 * 4 + _index(cells, depth, row, unit)) * depth // units
            source, target = k * STRIP + row, (place + k % together) * STRIP + row
            if is_wide:
                view(I64s, dense)[target] = view(I64s, stored)[source]
            else:
                view(U32s, dense)[target] = view(U32s, stored)[source]
