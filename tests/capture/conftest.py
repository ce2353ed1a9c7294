import pytest

from fencepost.capture import simulated_gpu
from fencepost.launch.architectures import find_architecture


@pytest.fixture
def launches():
    """The launches on a simulated H100 with 3 SMs, which are recorded and not executed."""
    recorded = []
    with simulated_gpu(find_architecture("sm_90a"), 3, recorded.append):
        yield recorded
