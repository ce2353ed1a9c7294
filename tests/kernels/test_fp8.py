"""The FP8 GEMM on the executor: every result against f64, and no finding."""

import flydsl.compiler as flyc
import flydsl.expr as fx
import pytest
import torch

import fencepost
from fencepost.capture import run_program
from fencepost.kernels import (
    gemm_fp8,
    launch_gemm_a8w8,
    launch_gemm_a8w8_splitk,
    quantize_activations,
    quantize_weights,
    select_gemm_a8w8_decode_config,
)
from fencepost.kernels.fp8.config import LARGE, NARROW_ROW, ROW, SMALL, TILES, WIDE, Config
from tests.kernels.fp8_cases import both_scales, clustered, make_case, multiply, name


@pytest.fixture
def gpu():
    with fencepost.device("gfx1250", sms="real", strict=True, fail_on="warning") as device:
        yield device


@pytest.fixture
def clean_gpu(gpu):
    yield gpu
    gpu.report.assert_clean()
    assert not gpu.report.findings


@both_scales
@pytest.mark.parametrize(
    ("config", "shape"),
    [
        pytest.param(clustered(LARGE), (300, 512, 13 * 128), id="large, three turns of the ring"),
        pytest.param(clustered(WIDE), (257, 512, 512), id="wide, a workgroup with no rows"),
        pytest.param(clustered(LARGE, 2, 1), (257, 768, 512), id="large, odd N-tiles"),
        pytest.param(clustered(WIDE, 2, 1), (129, 768, 10 * 128), id="wide, odd N-tiles"),
        pytest.param(clustered(LARGE), (1, 16, 128), id="large, the least of everything"),
        pytest.param(NARROW_ROW, (17, 208, 19 * 128), id="rows, three turns of the ring"),
    ],
)
def test_right_and_clean(clean_gpu, config, shape, block_scales):
    case = make_case(*shape, block_scales)
    case.check(multiply(case, config))


# Several K-steps to a tile, tiles that straddle a block of scales, and 1, 2, 3 and 8 waves.
UNUSUAL = (
    Config(128, 96, 256, 2, 2, 2),
    Config(96, 64, 128, 1, 1, 3, cluster_m=2),
    Config(16, 512, 128, 1, 2, 2),
    Config(48, 96, 512, 1, 3, 2, cluster_n=3),
    Config(128, 256, 128, 2, 4, 4, cluster_m=4, cluster_n=2),
)


@both_scales
def test_without_a_split_every_config_gives_the_same_bits(clean_gpu, block_scales):
    case = make_case(70, 272, 1024, block_scales)
    configs = (*TILES, clustered(LARGE), clustered(SMALL, 1, 2), clustered(ROW, 2, 1), *UNUSUAL)
    first, *others = (multiply(case, config, torch.float16) for config in configs)
    case.check(first)
    assert all(torch.equal(first.view(torch.int16), each.view(torch.int16)) for each in others)


@both_scales
@pytest.mark.parametrize("split_k", range(2, 17))
def test_every_split(clean_gpu, split_k, block_scales):
    case = make_case(5, 80, 17 * 128, block_scales)
    case.check(multiply(case, NARROW_ROW._replace(split_k=split_k)))


@both_scales
@pytest.mark.parametrize("config", [clustered(LARGE, 2, 2, 4), clustered(SMALL, 2, 1, 3)], ids=name)
def test_a_split_with_multicast(clean_gpu, config, block_scales):
    case = make_case(260, 272, 9 * 128, block_scales)
    case.check(multiply(case, config))


@pytest.mark.corpus
@both_scales
@pytest.mark.parametrize("cluster", [(1, 1), (1, 2), (2, 1), (2, 2)], ids=name)
@pytest.mark.parametrize("tile", TILES, ids=name)
def test_every_config_that_can_be_chosen(clean_gpu, tile, cluster, block_scales):
    case = make_case(tile.tile_m + 3, tile.tile_n + 16, 17 * 128, block_scales)
    for split_k in (1, 2, 4, 8, 16):
        config = clustered(tile, *cluster, split_k)
        if config.cluster_size <= 16:
            case.check(multiply(case, config))


def test_slices_are_added_in_f32_from_first_to_last(clean_gpu):
    """Each 1 is lost only in this order, and the 3 would be lost in a narrower sum."""
    terms = torch.tensor([2.0**24, 1, 1, -(2.0**24), 2.0**20, 3, -(2.0**20)], device="cuda")
    x = torch.zeros(1, len(terms) * 128, device="cuda")
    x[0, ::128] = terms
    (a, scale_a), (b, scale_b) = (
        quantize_activations(x),
        quantize_weights(x.new_ones(16, x.numel())),
    )
    case = make_case(1, 16, x.numel(), True)._replace(a=a, b=b, scale_a=scale_a, scale_b=scale_b)
    assert (multiply(case, NARROW_ROW._replace(split_k=len(terms))) == 3).all()


@both_scales
@pytest.mark.parametrize("shape", [(1, 256, 8192), (33, 384, 1024), (256, 1024, 256)], ids=name)
def test_decode_shapes(clean_gpu, shape, block_scales):
    case = make_case(*shape, block_scales)
    out = gemm_fp8(*case[:4])
    case.check(out)
    assert torch.equal(out, multiply(case, select_gemm_a8w8_decode_config(*shape, block_scales)))


@pytest.mark.parametrize("scales", ["block", "row"])
def test_from_floats_to_a_product(clean_gpu, scales):
    torch.manual_seed(0)
    x, w = torch.randn(260, 384, device="cuda"), torch.randn(144, 384, device="cuda")
    (a, scale_a), (b, scale_b) = quantize_activations(x, scales), quantize_weights(w, scales)
    out = gemm_fp8(a, b, scale_a, scale_b, out_dtype=torch.float16)
    assert out.dtype == torch.float16
    assert (out - x @ w.T).norm() < 0.05 * (x @ w.T).norm()


def spread(matrix, axis):
    """The same values, with gaps between the rows or the columns."""
    doubled = matrix.view(torch.uint8).repeat_interleave(2, axis).view(matrix.dtype)
    return doubled[:, ::2] if axis else doubled[::2]


def test_operands_in_other_layouts(clean_gpu):
    blocks, rows = make_case(3, 144, 256, True), make_case(3, 144, 256, False)
    a, b, scale_a, scale_b = blocks[:4]
    blocks.check(gemm_fp8(spread(a, 0), b, scale_a.contiguous(), spread(scale_b, 1)))
    blocks.check(gemm_fp8(spread(a, 1), b, spread(scale_a.T, 0).T, scale_b))
    rows.check(gemm_fp8(rows.a, rows.b, rows.scale_a[:, None], rows.scale_b[None]))
    assert gemm_fp8(a[:0], b, scale_a[:0], scale_b).shape == (0, 144)


def test_the_launcher_takes_flydsl_pointers(clean_gpu):
    case = make_case(3, 64, 128, True)
    out = torch.empty(3, 64, dtype=torch.bfloat16, device="cuda")
    pointers = [flyc.from_c_void_p(fx.Uint8, each.data_ptr()) for each in (out, *case[:4])]
    launch_gemm_a8w8(
        *pointers, 3, fx.Stream(None), 64, 128, 3, 128, 64, 16, 64, 128, 1, 4, 0, 6, 1, 1, True
    )
    case.check(out)


BAD_CALLS = {
    "scale_b must be a tensor, not float": lambda a, b, x, y: gemm_fp8(a, b, x, 1.0),
    "b must be float8_e4m3fn, not torch.float32": lambda a, b, x, y: gemm_fp8(a, b.float(), x, y),
    "scales must both be": lambda a, b, x, y: gemm_fp8(a, b, x.float(), y),
    "out_dtype must be": lambda *operands: gemm_fp8(*operands, out_dtype=torch.float32),
    r"not \[3, 128\] and \[32, 256\]": lambda a, b, x, y: gemm_fp8(a[:, :128], b, x, y),
    "b must be contiguous": lambda a, b, x, y: gemm_fp8(a, b[::2], x, y),
    r"scale_a must be \[3, 2\], not \[2, 3\]": lambda a, b, x, y: gemm_fp8(a, b, x.T, y),
    "N must be a multiple of 16, not 24": lambda a, b, x, y: gemm_fp8(a, b[:24], x, y),
    "scale_a is on cpu": lambda a, b, x, y: gemm_fp8(a, b, x.cpu(), y),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_tensors(gpu, message):
    with pytest.raises((TypeError, ValueError), match=message):
        BAD_CALLS[message](*make_case(3, 32, 256, True)[:4])


BAD_LAUNCHES = {
    "M must be from 1": {"M": 0},
    "N must be a multiple of 16": {"N": 250},
    "K must be a multiple of tile_k = 256": {"K": 384, "tile_k": 256, "num_buffers": 2},
    "too few K-tiles to split 8 ways": {"split_k": 8},
    "lda must be from 512": {"lda": 256},
    "ldc must be from 256": {"ldc": 2**27},
    "stride_ascale_k must be from 64": {"stride_ascale_k": 1},
    "positive ints": {"m_warp": 0},
    "tile_k must be": {"tile_k": 64},
    "multiples of 16": {"tile_m": 16},
    "num_buffers must be": {"num_buffers": 1},
    "at most 16": {"cluster_m": 4, "cluster_n": 2, "split_k": 4},
    "bytes of LDS are needed": {"num_buffers": 5},
    "VGPRs": {"m_warp": 1},
    "workspace of 524288 bytes": {"split_k": 2},
    "workspace of 786432 bytes": {"split_k": 3, "workspace": torch.empty(8)},
}


@pytest.mark.parametrize("message", BAD_LAUNCHES)
def test_bad_launches_are_refused_before_they_touch_a_gpu(message):
    good = dict.fromkeys(("C", "A", "B", "scale_a", "scale_b", "stream", "workspace"))
    good |= {"M": 64, "N": 256, "K": 512, "stride_ascale_k": 64, "lda": 512, "ldc": 256}
    good |= {"out_is_f16": False, "is_bsc": True, **LARGE._asdict()}
    with pytest.raises(ValueError, match=message):
        launch_gemm_a8w8_splitk(**good | BAD_LAUNCHES[message])


def test_another_architecture_is_refused():
    with fencepost.device("sm_90a"), pytest.raises(ValueError, match="needs a gfx1250 GPU"):
        gemm_fp8(*make_case(1, 16, 128, True)[:4])


@pytest.mark.parametrize(
    ("arch", "expected"), [("gfx1250", "against no cluster"), ("sm_80", "SKIPPED")]
)
def test_the_benchmark_runs_or_skips(arch, expected, pytestconfig, capsys):
    script = str(pytestconfig.rootpath / "benchmarks/gpu_gemm_fp8.py")
    with fencepost.device(arch):
        status = run_program([script, "--shape", "257", "256", "512", "--samples=1"], False)
    assert status == 0 and expected in capsys.readouterr().out
