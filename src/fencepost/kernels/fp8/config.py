"""How the FP8 GEMM cuts up a problem, where that puts things in LDS, and which cuts can run."""

from dataclasses import dataclass
from functools import cache
from math import gcd
from typing import NamedTuple

LANES = 32
FRAGMENT = 16
"""One WMMA gives this many rows and columns of C. B is shuffled in squares of this side."""
BLOCK = 128
"""The K of one WMMA, which is also the side of a block with one scale."""
ROW_PADDING = 16
"""Bytes between rows in LDS, so that 16 rows start in different banks."""
LDS_CAPACITY = 320 << 10
MAX_CLUSTER = 16
MAX_WAVES = 32
MAX_BUFFERS = 12
VGPRS_PER_SIMD = 1024
SIMDS = 4
# The kernel holds sizes and byte strides in 32 bits, and B's stride is 16 K.
SIZE_LIMIT = 2**27
GRID_Y_LIMIT = 2**16


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def round_up(size: int, unit: int) -> int:
    return ceil_div(size, unit) * unit


class Config(NamedTuple):
    tile_m: int
    tile_n: int
    tile_k: int
    m_warp: int
    n_warp: int
    num_buffers: int
    cluster_m: int = 1
    cluster_n: int = 1
    split_k: int = 1

    @property
    def waves(self) -> int:
        return self.m_warp * self.n_warp

    @property
    def wave_rows(self) -> int:
        return self.tile_m // self.m_warp

    @property
    def wave_columns(self) -> int:
        return self.tile_n // self.n_warp

    @property
    def k_steps(self) -> int:
        return self.tile_k // BLOCK

    @property
    def cluster(self) -> tuple[int, int, int]:
        """The slices of one tile's K share a cluster, so that they can wait for each other."""
        return self.cluster_m, self.cluster_n, self.split_k

    @property
    def cluster_size(self) -> int:
        return self.cluster_m * self.cluster_n * self.split_k

    def grid(self, m: int, n: int) -> tuple[int, int, int]:
        return (
            round_up(ceil_div(m, self.tile_m), self.cluster_m),
            round_up(ceil_div(n, self.tile_n), self.cluster_n),
            self.split_k,
        )

    def workspace_bytes(self, m: int, n: int) -> int:
        """A tile of f32 partial sums for each workgroup, if K is split."""
        x, y, z = self.grid(m, n)
        return x * y * z * self.tile_m * self.tile_n * 4 if self.split_k > 1 else 0


LARGE = Config(256, 256, 128, 2, 2, num_buffers=4)
WIDE = Config(128, 256, 128, 2, 2, num_buffers=3)
MEDIUM = Config(128, 128, 128, 2, 2, num_buffers=4)
SMALL = Config(64, 128, 128, 2, 2, num_buffers=4)
ROW = Config(16, 128, 128, 1, 4, num_buffers=4)
NARROW_ROW = Config(16, 64, 128, 1, 4, num_buffers=6)
TILES = (LARGE, WIDE, MEDIUM, SMALL, ROW, NARROW_ROW)


@dataclass(frozen=True)
class Layout:
    """Byte offsets in LDS.

    First comes a ring of slots, each holding one K-tile: A, B and their block scales. Once the
    ring has drained, C is staged over it. Per-token and per-channel scales lie behind both.
    """

    config: Config
    block_scales: bool

    @property
    def a_pitch(self) -> int:
        return self.config.tile_k + ROW_PADDING

    @property
    def b_pitch(self) -> int:
        """Of 16 rows of B."""
        return self.config.tile_k * FRAGMENT

    @property
    def c_pitch(self) -> int:
        """Of one wave's part of C."""
        return self.config.wave_columns * 2 + ROW_PADDING

    @property
    def b_blocks(self) -> int:
        """The most blocks of 128 columns that a tile overlaps."""
        return ceil_div(self.config.tile_n + BLOCK - gcd(self.config.tile_n, BLOCK), BLOCK)

    @property
    def b(self) -> int:
        return self.config.tile_m * self.a_pitch

    @property
    def a_scales(self) -> int:
        return self.b + self.config.tile_n * self.config.tile_k

    @property
    def b_scales(self) -> int:
        return self.a_scales + self.config.tile_m * self.config.k_steps

    @property
    def slot(self) -> int:
        end = self.b_scales + self.b_blocks * self.config.k_steps
        return round_up(end, 16) if self.block_scales else self.a_scales

    @property
    def ring(self) -> int:
        return self.config.num_buffers * self.slot

    @property
    def token_scales(self) -> int:
        return max(self.ring, self.config.waves * self.config.wave_rows * self.c_pitch)

    @property
    def channel_scales(self) -> int:
        return self.token_scales + 4 * self.config.tile_m

    @property
    def size(self) -> int:
        end = self.channel_scales + 4 * self.config.tile_n
        return self.token_scales if self.block_scales else end


@cache
def check_config(config: Config, block_scales: bool) -> None:
    def require(condition: bool, problem: str) -> None:
        if not condition:
            raise ValueError(f"{problem}: {config}")

    require(all(type(each) is int and each > 0 for each in config), "sizes must be positive ints")
    require(config.tile_k in (128, 256, 512, 1024), "tile_k must be 128, 256, 512 or 1024")
    require(config.tile_n % (2 * FRAGMENT) == 0, "tile_n must be a multiple of 32")
    require(
        config.tile_m % (FRAGMENT * config.m_warp) == 0
        and config.tile_n % (FRAGMENT * config.n_warp) == 0,
        "each wave's rows and columns must be multiples of 16",
    )
    require(config.waves <= MAX_WAVES, f"a workgroup has at most {MAX_WAVES} waves")
    require(2 <= config.num_buffers <= MAX_BUFFERS, f"num_buffers must be 2 to {MAX_BUFFERS}")
    require(
        config.cluster_size <= MAX_CLUSTER,
        f"cluster_m * cluster_n * split_k must be at most {MAX_CLUSTER}",
    )
    lds = Layout(config, block_scales).size
    require(lds <= LDS_CAPACITY, f"{lds} bytes of LDS are needed, and a CU has {LDS_CAPACITY}")
    rows, columns = config.wave_rows, config.wave_columns
    vgprs = (rows * columns + (rows + columns) * BLOCK // 4) // LANES
    require(
        vgprs * ceil_div(config.waves, SIMDS) < VGPRS_PER_SIMD,
        f"sums and operands take {vgprs} VGPRs a wave, which do not fit",
    )


def check_shape(m: int, n: int, k: int) -> None:
    for name, size, unit in (("M", m, 1), ("N", n, FRAGMENT), ("K", k, BLOCK)):
        if not 0 < size < SIZE_LIMIT:
            raise ValueError(f"{name} must be from 1 to {SIZE_LIMIT - 1}, not {size}")
        if size % unit:
            raise ValueError(f"{name} must be a multiple of {unit}, not {size}")


def check_fit(config: Config, m: int, n: int, k: int) -> None:
    check_shape(m, n, k)
    if k % config.tile_k:
        raise ValueError(f"K must be a multiple of tile_k = {config.tile_k}, not {k}")
    if k // config.tile_k < config.split_k:
        raise ValueError(f"K = {k} has too few K-tiles to split {config.split_k} ways")
    if config.grid(m, n)[1] >= GRID_Y_LIMIT:
        raise ValueError(f"N = {n} needs more than {GRID_Y_LIMIT - 1} tiles of {config.tile_n}")
