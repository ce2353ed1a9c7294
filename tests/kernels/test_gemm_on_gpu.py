import pytest
import torch

import fencepost
from fencepost.kernels import gemm
from tests.kernels.gemm_cases import VARIANTS, integers, multiply, shapes

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        not torch.cuda.is_available() or torch.cuda.get_device_capability()[0] != 9,
        reason="needs a Hopper GPU",
    ),
]


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_the_executor_and_the_gpu_agree_bit_for_bit(variant):
    for shape in shapes(variant):
        with fencepost.device("sm_90a"):
            simulated, _ = multiply(variant, *shape)
        real, _ = multiply(variant, *shape)
        assert torch.equal(simulated.view(torch.int16), real.view(torch.int16))


@pytest.mark.parametrize("fence", ["producer", "consumer"])
def test_several_tiles_for_every_sm(fence):
    sms = torch.cuda.get_device_properties(0).multi_processor_count
    a, b = integers(96 * sms, 1026), integers(1026, 1020)
    assert torch.equal(gemm(a, b, fence=fence), (a.double() @ b.double()).half())
