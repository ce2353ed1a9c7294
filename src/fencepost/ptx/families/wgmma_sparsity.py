"""Gives a sparse A its zeros back. The lanes hold the metadata as they do for mma.sp."""

from fencepost.machine.matrix import STRIP
from fencepost.native.function import native
from fencepost.native.memory import Struct, U32s
from fencepost.native.primitives import copy_bytes, fill_bytes

BYTE_DEPTH = 32


class Sparsity(Struct):
    metadata: int  # a register
    selector: int
    depth: int  # elements that are stored for each row
    width: int  # bytes of a panel's numbers


@native
def expand(sparsity: Sparsity, registers: U32s, stored: int, dense: int) -> None:
    """From one panel to another. Each 2-bit index places a unit of one or two bytes among four."""
    width, units = sparsity.width, max(16 // sparsity.depth, 1)
    fill_bytes(dense, 0, 2 * sparsity.depth * STRIP * width)
    for k in range(sparsity.depth):
        unit = k * units
        for row in range(STRIP):
            if sparsity.depth == BYTE_DEPTH:
                member, field = unit // 16 * 2 + row // 8, unit % 16
            else:
                member, field = 2 * sparsity.selector + unit // 8, row // 8 * 8 + unit % 8
            index = registers[sparsity.metadata + row % 8 * 4 + member] >> 2 * field & 3
            place = (unit // 2 * 4 + index) // units
            source = stored + (k * STRIP + row) * width
            copy_bytes(dense + (place * STRIP + row) * width, source, width)
