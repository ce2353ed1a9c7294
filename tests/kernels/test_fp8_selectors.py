import subprocess
import sys
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.fp8_published import LARGE, PUBLISHED, WIDE
from fencepost.kernels import select_gemm_a8w8_decode_config, select_gemm_a8w8_prefill_config
from fencepost.kernels.fp8 import cost_model
from fencepost.kernels.fp8.config import Config, check_config, check_fit
from fencepost.kernels.fp8.cost_model import choose_config, count_work


@pytest.mark.parametrize("row", PUBLISHED, ids=lambda row: f"{row.m}x{row.n}x{row.k}")
def test_the_prefill_selector_gives_the_published_config(row):
    assert select_gemm_a8w8_prefill_config(row.m, row.n, row.k, row.block_scales) == row.config


@pytest.mark.parametrize(
    ("arguments", "config"),
    [
        ((8192, 2304, 512), (*LARGE[:-1], 1)),
        ((257, 256, 512), (*WIDE[:-1], 1)),
        ((2049, 4096, 512), LARGE),
        ((2048, 4096, 512, True, 128), LARGE),
        ((2048, 4096, 512, False, 128), LARGE),
    ],
)
def test_the_prefill_selector_at_its_thresholds(arguments, config):
    assert select_gemm_a8w8_prefill_config(*arguments) == config


@pytest.mark.parametrize(
    ("select", "arguments", "message"),
    [
        (select_gemm_a8w8_prefill_config, (256, 4096, 4096), "M > 256"),
        (select_gemm_a8w8_prefill_config, (4096, 4224, 4096), "N must be"),
        (select_gemm_a8w8_prefill_config, (4096, 4096, 4160), "K must be"),
        (select_gemm_a8w8_prefill_config, (4096, 4096, 384), "K must be"),
        (select_gemm_a8w8_prefill_config, (3840, 4096, 4096, False), "makes 240"),
        (select_gemm_a8w8_prefill_config, (4096, 4096, 4096, True, 0), "CUs must be positive"),
        (select_gemm_a8w8_decode_config, (257, 4096, 4096), "M <= 256"),
        (select_gemm_a8w8_decode_config, (0, 4096, 4096), "M must be from 1"),
        (select_gemm_a8w8_decode_config, (1, 4100, 4096), "N must be a multiple of 16"),
        (select_gemm_a8w8_decode_config, (1, 4096, 192), "K must be a multiple of 128"),
        (select_gemm_a8w8_decode_config, (1, 2**26, 128), "more than 65535 tiles"),
        (select_gemm_a8w8_decode_config, (1, 4096, 4096, True, 0), "CUs must be positive"),
    ],
)
def test_rejected_shapes(select, arguments, message):
    with pytest.raises(ValueError, match=message):
        select(*arguments)


def test_decode_splits_a_long_k_only():
    long, short = (select_gemm_a8w8_decode_config(8, 2048, k) for k in (16384, 512))
    assert long.tile_m == short.tile_m == 16
    assert long.split_k > 1 == short.split_k
    assert len(long) == len(LARGE) + 1


def fit(rows):
    """Least squares on relative errors."""
    terms = np.array([work(row) / row.microseconds for row in rows])
    return np.linalg.lstsq(terms, np.ones(len(rows)))[0]


def work(row):
    return np.array(count_work(Config(*row.config), row.m, row.n, row.k, row.block_scales, 256))


def test_the_constants_are_the_fit():
    constants = [cost_model.MICROSECONDS_PER_START, cost_model.MICROSECONDS_PER_MEGABYTE]
    assert constants == pytest.approx(fit(PUBLISHED), abs=0.005)


def test_the_model_predicts_rows_that_it_was_not_fitted_to():
    errors = [
        abs(work(row) @ fit([other for other in PUBLISHED if other != row]) / row.microseconds - 1)
        for row in PUBLISHED
    ]
    assert np.mean(errors) < 0.08


def test_a_split_fills_the_gpu_where_tiles_alone_would_not():
    config = choose_config(512, 7168, 16384)
    assert config.split_k > 1
    assert 0.85 * 256 <= prod(config.grid(512, 7168)) <= 256


@settings(derandomize=True, deadline=None)
@given(
    st.integers(1, 20000),
    st.integers(1, 4096),
    st.integers(1, 256),
    st.booleans(),
    st.integers(1, 304),
)
def test_every_shape_gets_a_config_with_no_idle_workgroup(m, strips, k_tiles, block_scales, cus):
    n, k = 16 * strips, 128 * k_tiles
    config = choose_config(m, n, k, block_scales, cus)
    check_config(config, block_scales)
    check_fit(config, m, n, k)
    x, y, _ = config.grid(m, n)
    assert (x - 1) * config.tile_m < m and (y - 1) * config.tile_n < n
    assert config.cluster_size <= cus


def test_the_selectors_need_no_compiler():
    script = (
        "import sys, fencepost.kernels as kernels\n"
        "kernels.select_gemm_a8w8_prefill_config(512, 512, 512)\n"
        "kernels.select_gemm_a8w8_decode_config(1, 512, 512)\n"
        "print({'torch', 'flydsl', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
