"""Times that were published for FlyDSL's pipelined FP8 GEMM, on a gfx1250 card with 256 CUs.

They are of that kernel and not of ours. The cost model is fitted to them.
"""

from typing import NamedTuple


class Row(NamedTuple):
    m: int
    n: int
    k: int
    block_scales: bool
    config: tuple[int, ...]
    microseconds: float


LARGE = (256, 256, 128, 2, 2, 4, 2, 2)
WIDE = (128, 256, 128, 2, 2, 3, 2, 2)
PUBLISHED = (
    Row(8192, 36864, 7168, True, LARGE, 627.48),
    Row(8192, 7168, 18432, True, LARGE, 315.32),
    Row(2048, 7168, 16384, True, LARGE, 71.20),
    Row(8192, 4096, 6144, True, LARGE, 56.09),
    Row(2048, 24576, 1536, True, LARGE, 31.64),
    Row(2048, 4096, 7168, True, WIDE, 23.21),
    Row(2048, 2048, 512, True, WIDE, 4.77),
    Row(16384, 16384, 16384, True, LARGE, 1273.08),
    Row(4096, 4096, 4096, False, LARGE, 20.23),
    Row(8192, 8192, 8192, False, LARGE, 138.44),
    Row(9728, 8192, 8320, False, LARGE, 223.19),
)
