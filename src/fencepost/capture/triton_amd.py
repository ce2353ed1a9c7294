"""The simulated Triton driver for gfx1250."""

import math
import re
from collections.abc import Iterator
from typing import Any

from triton.backends.compiler import GPUTarget

from fencepost.capture.properties import WARP_SIZE
from fencepost.capture.triton_driver import SimulatedDriver

# The first bit of each dimension's field, innermost first, with the four groups end to end.
_EXTENTS, _SIZES, _STRIDES = (
    (176, 208, 384, 416, 560),
    (240, 256, 272, 496, 592),
    (288, 336, 448, 512),
)


class SimulatedAmdDriver(SimulatedDriver):
    language = "amdgcn"

    def get_current_target(self) -> Any:
        return GPUTarget("hip", self._arch.name, WARP_SIZE)

    def registers_and_spills(self, kernel: Any) -> tuple[int, int]:
        keys = ("vgpr_count", "private_segment_fixed_size")
        registers, scratch = (re.findall(rf"\.{k}:\s+(\d+)", kernel.asm["amdgcn"])[0] for k in keys)
        return int(registers), int(scratch) // 4

    def encode_descriptor(
        self, name: str, descriptor: Any, address: int, layout: dict[str, Any], warps: int
    ) -> bytes:
        """The tensor data mover's descriptor of one wave's share, as Triton's launcher fills it."""
        element_bytes = layout["elem_bits"] // 8
        bits = 1 | address << 64 | 2 << 126 | element_bytes.bit_length() - 1 << 144
        for interval, amount in layout.get("interval_padding_pairs", ()):
            interval, amount = (each * element_bytes // 4 for each in (interval, amount))
            if interval and amount:
                bits |= 1 << 148 | interval.bit_length() - 2 << 150 | amount - 1 << 153
        for firsts, values in (
            (_EXTENTS, descriptor.shape),
            (_SIZES, list(_shares(layout["block_size"], warps))),
            (_STRIDES, descriptor.strides[:-1]),
        ):
            bits |= sum(int(v) << first for first, v in zip(firsts, values[::-1], strict=False))
        return int(bits).to_bytes(48 if len(descriptor.shape) <= 2 else 80, "little")


def _shares(block: list[int], warps: int) -> Iterator[int]:
    """Waves divide the outermost dimensions first."""
    for size in block:
        parts = warps if len(block) == 1 else min(warps, 1 << size.bit_length() - 1)
        warps //= parts
        yield math.ceil(size / parts)
