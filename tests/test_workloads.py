import pytest
import torch

import fencepost
from benchmarks.workloads import WORKLOADS, timed


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a", "gfx1250"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_right_and_clean(name, arch):
    torch.manual_seed(0)
    with fencepost.device(arch) as gpu:
        timed(WORKLOADS[name], large=False)  # It compares the result with PyTorch's.
    gpu.report.assert_clean()
    assert not gpu.report.findings


def result_of(workload):
    torch.manual_seed(0)
    launch, out, _ = workload(large=False)
    launch()
    return out.cpu()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", WORKLOADS)
def test_the_executor_and_the_gpu_agree(name):
    with fencepost.device("sm_{}{}".format(*torch.cuda.get_device_capability())):
        simulated = result_of(WORKLOADS[name])
    real = result_of(WORKLOADS[name])
    # Each uses an instruction whose rounding the ISA leaves open: mma, ex2, rsqrt or div.full.
    tolerance = max(torch.finfo(real.dtype).eps, 2**-20) * real.abs().max().item()
    torch.testing.assert_close(simulated, real, rtol=0, atol=tolerance)
