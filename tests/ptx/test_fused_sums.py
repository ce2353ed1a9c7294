import pytest
import torch
import triton
import triton.language as tl

import fencepost


@triton.jit
def sum_of_squares(x, out):
    row = tl.load(x + tl.program_id(0) * 128 + tl.arange(0, 128))
    tl.store(out + tl.program_id(0), tl.sum(row * row))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_lanes_that_round_a_sum_differently_do_not_race(dtype):
    x = torch.randn(64, 128, generator=torch.Generator().manual_seed(0)).to(dtype)
    out = torch.zeros(64, dtype=dtype)
    with fencepost.device("sm_90a") as gpu:
        sum_of_squares[(64,)](x, out, enable_fp_fusion=True)
    gpu.report.assert_clean()
    torch.testing.assert_close(out.float(), x.float().square().sum(1), rtol=0.03, atol=0)
