import dataclasses

import pytest

from fencepost.engine import run_launch
from tests.cuda_driver import real_gpu
from tests.execution.kernel import build
from tests.ptxas import assert_assembles

PLACES = [
    "executor",
    pytest.param("gpu", marks=pytest.mark.gpu),
    pytest.param("ptxas", marks=pytest.mark.corpus),
]


@pytest.fixture(params=PLACES)
def run(request):
    """Takes what `build` takes. A test thus also runs on a GPU, and has its PTX assembled."""

    def run(body, target="sm_90a", on_gpu=True, **options):
        launch = build(body, target, **options)
        if request.param == "gpu":
            if not on_gpu:
                pytest.skip("a GPU has another format for this")
            real_gpu().choose_target([target])
            # The kernel declares its cluster.
            return real_gpu().run(dataclasses.replace(launch, cluster=(1, 1, 1)))
        if request.param == "ptxas":
            assert_assembles(launch.assembly.text)
        result = run_launch(launch)
        assert ([f for f in result.findings if f.level != "strict"], result.gaps) == ([], ())

    return run
