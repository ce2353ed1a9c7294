"""Configs for `launch_gemm_a8w8` and `launch_gemm_a8w8_splitk`."""

from math import prod

from fencepost.kernels.fp8.config import LARGE, WIDE, Config
from fencepost.kernels.fp8.cost_model import check_cus, choose_config

MAX_DECODE_M = 256
MIN_PREFILL_K = 512


def select_gemm_a8w8_prefill_config(
    M: int, N: int, K: int, is_bsc: bool = True, num_cus: int = 256
) -> tuple[int, ...]:
    """(tile_m, tile_n, tile_k, m_warp, n_warp, num_buffers, cluster_m, cluster_n), by the rule
    that was measured on a card with 256 CUs. Raises ValueError for shapes outside that rule."""
    if M <= MAX_DECODE_M:
        raise ValueError(f"prefill is M > {MAX_DECODE_M}, not {M}: use the decode selector")
    if N <= 0 or N % LARGE.tile_n:
        raise ValueError(f"N must be a positive multiple of {LARGE.tile_n}, not {N}")
    if K < MIN_PREFILL_K or K % LARGE.tile_k:
        raise ValueError(f"K must be a multiple of {LARGE.tile_k} from {MIN_PREFILL_K} up, not {K}")
    check_cus(num_cus)
    large_tiles, wide_tiles = (prod(tile.grid(M, N)) for tile in (LARGE, WIDE))
    if large_tiles < num_cus and not is_bsc:
        raise ValueError(
            f"with per-token scales, 256x256 tiles must fill all {num_cus} CUs, "
            f"and {M} x {N} makes {large_tiles}"
        )
    tile = WIDE if large_tiles < num_cus and wide_tiles <= num_cus else LARGE
    return tile._replace(cluster_m=2, cluster_n=1 if N // tile.tile_n % 2 else 2)[:-1]


def select_gemm_a8w8_decode_config(
    M: int, N: int, K: int, is_bsc: bool = True, num_cus: int = 256
) -> Config:
    """The prefill selector's fields and then `split_k`, by the cost model."""
    if M > MAX_DECODE_M:
        raise ValueError(f"decode is M <= {MAX_DECODE_M}, not {M}: use the prefill selector")
    return choose_config(M, N, K, is_bsc, num_cus)
