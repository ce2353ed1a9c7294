import shutil
from pathlib import Path

import pytest

from fencepost.capture.cuda import nvcc
from fencepost.launch.architectures import find_architecture
from tests.command_line import command  # noqa: F401


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nvcc, "cache_folder", lambda: folder)
        yield


@pytest.fixture(scope="module")
def toolkit():
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not on PATH")


@pytest.fixture(scope="module")
def scenarios(toolkit, tmp_path_factory):
    binary = tmp_path_factory.mktemp("binary") / "scenarios"
    source = Path(__file__).with_name("scenarios.cu")
    nvcc.build_program(source, find_architecture("sm_90a"), [], binary)
    return binary
