"""Estimates the FP8 GEMM's time, and so picks a config for any shape.

A CU pays a fixed time for each workgroup that it starts, and then takes in bytes at a fixed rate;
at that rate the WMMAs always keep up. Both constants are fitted to the published times of another
kernel with this design: see docs/gemm-fp8.md.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from fencepost.kernels.fp8.config import (
    GRID_Y_LIMIT,
    LDS_CAPACITY,
    MAX_CLUSTER,
    TILES,
    Config,
    Layout,
    ceil_div,
    check_shape,
)

MICROSECONDS_PER_START = 3.24
MICROSECONDS_PER_MEGABYTE = 8.21
UNSHARED_SLOWDOWN = 1.158 / 1.020
"""Of no cluster against 2x2: the published gain with clusters over that without."""
STARTS_PER_REDUCTION = 0.5
"""An assumption: like a start it waits for one store and one load, but it launches nothing."""
SPLITS = (1, 2, 4, 8, 16)
"""Powers of two, since clusters of another size may not pack into a shader engine."""


class Work(NamedTuple):
    """Of the busiest CU."""

    starts: float
    megabytes: float


def count_work(config: Config, m: int, n: int, k: int, block_scales: bool, cus: int) -> Work:
    workgroups = ceil_div(prod(config.grid(m, n)), cus)
    # Workgroups that fit in a CU together wait out their latencies together.
    starts: float = ceil_div(workgroups, LDS_CAPACITY // Layout(config, block_scales).size)
    rows = config.tile_m + config.tile_n
    rows_from_l2 = config.tile_m / config.cluster_n + config.tile_n / config.cluster_m
    slowdown = 1 + (UNSHARED_SLOWDOWN - 1) * (2 * rows_from_l2 / rows - 1)
    moved = slowdown * rows * config.tile_k * ceil_div(k // config.tile_k, config.split_k)
    if config.split_k > 1:
        starts *= 1 + STARTS_PER_REDUCTION
        # A tile of f32 sums is written, and as many are read.
        moved += 2 * 4 * config.tile_m * config.tile_n
    return Work(starts, workgroups * moved / 1e6)


def estimate_microseconds(
    config: Config, m: int, n: int, k: int, block_scales: bool = True, cus: int = 256
) -> float:
    work = count_work(config, m, n, k, block_scales, cus)
    return work.starts * MICROSECONDS_PER_START + work.megabytes * MICROSECONDS_PER_MEGABYTE


def _candidates(m: int, n: int, k: int, cus: int) -> Iterator[Config]:
    for tile, cluster_m, cluster_n, split_k in product(TILES, (1, 2), (1, 2), SPLITS):
        config = tile._replace(cluster_m=cluster_m, cluster_n=cluster_n, split_k=split_k)
        x, y, _ = config.grid(m, n)
        # AITER reports that a workgroup with no rows hangs its cluster, so none is ever chosen.
        is_padded = (x, y) != tile.grid(m, n)[:2]
        fits = config.cluster_size <= min(MAX_CLUSTER, cus) and y < GRID_Y_LIMIT
        if fits and not is_padded and split_k <= k // tile.tile_k:
            yield config


def check_cus(cus: int) -> None:
    if cus < 1:
        raise ValueError(f"the number of CUs must be positive, not {cus}")


@lru_cache(maxsize=4096)
def choose_config(m: int, n: int, k: int, block_scales: bool = True, cus: int = 256) -> Config:
    check_shape(m, n, k)
    check_cus(cus)
    if not (candidates := list(_candidates(m, n, k, cus))):
        raise ValueError(f"N = {n} needs more than {GRID_Y_LIMIT - 1} tiles")
    return min(candidates, key=lambda each: estimate_microseconds(each, m, n, k, block_scales, cus))
