"""Every form gives its reference's results, is real PTX, and gives the same on a GPU."""

import subprocess

import pytest

from tests.cuda_driver import real_gpu
from tests.instructions.catalogue import BATCHES
from tests.instructions.form import Batch, faults_against_gpu, on_executor


@pytest.fixture(params=BATCHES)
def batch(request):
    return Batch(BATCHES[request.param])


def test_executor_matches_reference(batch):
    assert batch.faults(batch.run(on_executor, batch.targets[0])) == []


@pytest.mark.gpu
def test_gpu_matches_executor_and_reference(batch):
    assert faults_against_gpu(batch, real_gpu()) == []


@pytest.mark.corpus
def test_ptxas_accepts(batch, tmp_path):
    from triton import knobs  # its ptxas knows the newest PTX

    for target in batch.targets:
        (tmp_path / "forms.ptx").write_text(batch.text(target))
        command = [knobs.nvidia.ptxas_blackwell.path, "-O0", "-arch", target, "forms.ptx"]
        assembled = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert assembled.returncode == 0, assembled.stderr
