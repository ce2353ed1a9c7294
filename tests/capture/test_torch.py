import copy
import io
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.utils.checkpoint
import triton
from triton.runtime import driver

from fencepost.capture import simulated_gpu
from fencepost.launch.architectures import find_architecture
from fencepost.launch.errors import InputError

GPU = torch.device("cuda", 0)


def simulation(arch="sm_90a"):
    return simulated_gpu(find_architecture(arch), 3, print)


def in_default_device():
    with torch.device("cuda"):
        return torch.ones(3)


ON_GPU = {
    "string": lambda: torch.ones(3, device="cuda"),
    "index": lambda: torch.ones(3, device=0),
    "Triton's index": lambda: torch.ones(3, device=driver.active.get_current_device()),
    "object": lambda: torch.tensor([1, 1, 1], device=torch.device("cuda:0")),
    "cuda": lambda: torch.ones(3).cuda(non_blocking=True),
    "to": lambda: torch.ones(3).to("cuda", torch.half),
    "to keyword": lambda: torch.ones(3).to(device="cuda"),
    "to tensor": lambda: torch.ones(3).to(torch.zeros(1, device="cuda")),
    "type": lambda: torch.ones(3).type("torch.cuda.HalfTensor"),
    "type_as": lambda: torch.ones(3).type_as(torch.zeros(1, device="cuda")),
    "like": lambda: torch.ones_like(torch.zeros(3, device="cuda")),
    "derived": lambda: torch.cat([torch.ones(2, device="cuda")] * 2)[1:] * torch.tensor(1),
    "tuple result": lambda: torch.ones(3, 2, device="cuda").max(1).values,
    "pinned": lambda: torch.ones(3, pin_memory=True).pin_memory().cuda(),
    "copied": lambda: copy.deepcopy(torch.ones(3, device="cuda")),
    "default device": in_default_device,
}
ON_HOST = {
    "plain": lambda: torch.ones(3) * 1,
    "cpu": lambda: torch.ones(3, device="cuda").cpu(),
    "numpy": lambda: torch.from_numpy(np.ones(3)),
    "like": lambda: torch.ones_like(torch.zeros(3, device="cuda"), device="cpu"),
    "filled from the GPU": lambda: torch.zeros(3).copy_(torch.ones(3, device="cuda")),
}


@pytest.mark.parametrize("make", ON_GPU.values(), ids=ON_GPU)
def test_tensors_on_the_gpu(launches, make):
    x = make()
    assert (x.device, x.is_cuda, x.is_cpu, x.get_device()) == (GPU, True, False, 0)
    assert x.type().startswith("torch.cuda.")
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize("make", ON_HOST.values(), ids=ON_HOST)
def test_tensors_on_the_host(launches, make):
    x = make()
    assert (x.device.type, x.is_cuda, x.is_cpu, x.get_device()) == ("cpu", False, True, -1)
    assert x.tolist() == [1, 1, 1]


def test_other_kinds_of_tensor_are_left_alone(launches):
    assert (torch.ones(3, device="meta") + 1).device.type == "meta"
    assert torch.eye(2).to_sparse().to_dense().sum() == 2
    assert torch.vmap(torch.sum)(torch.ones(2, 3, device="cuda")).tolist() == [3, 3]


def test_only_a_move_between_devices_copies(launches):
    array = np.zeros(3)
    host = torch.from_numpy(array)
    for moved in (host.cuda(), torch.as_tensor(host, device=0), torch.as_tensor(array, device=0)):
        moved += 1
        moved.cpu().add_(1)
        assert moved.tolist() == [1, 1, 1]
        assert moved.cuda() is moved and moved.to(moved.device) is moved
    assert host.cpu() is host
    assert not array.any()


def test_an_older_tensor_serves_on_either_side():
    older = torch.zeros(3)
    with simulation():
        assert older.is_cuda
        older.cuda().add_(1)
        older.cpu().add_(1)
        torch.testing.assert_close(torch.zeros(3), older)


def test_a_saved_tensor_loads_onto_the_gpu(launches):
    file = io.BytesIO()
    torch.save(torch.ones(3, device="cuda"), file)
    file.seek(0)
    assert torch.load(file, map_location="cuda").tolist() == [1, 1, 1]


def test_generators(launches):
    def draw():
        generator = torch.Generator(device="cuda").manual_seed(5)
        assert isinstance(generator, torch.Generator)
        return torch.rand(4, device="cuda", generator=generator)

    assert torch.equal(draw(), draw())
    torch.cuda.manual_seed(5)
    with torch.random.fork_rng():
        torch.rand(4, device="cuda")
    assert torch.equal(torch.rand(4, device="cuda"), draw())


def test_streams_and_events(launches):
    side, start = torch.cuda.Stream(priority=-1), torch.cuda.Event(enable_timing=True)
    start.record()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.device(0), torch.cuda.stream(side), torch.cuda.nvtx.range("fill"):
        torch.ones(3, device="cuda").record_stream(side)
    end = side.record_event()
    torch.cuda.synchronize()
    assert end.query() and start.elapsed_time(end) > 0


def test_threads(launches):
    with ThreadPoolExecutor() as pool:
        assert pool.submit(lambda: torch.ones(1, device="cuda").device).result() == GPU


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return 2 * x

    @staticmethod
    def backward(context, gradient):
        assert gradient.is_cuda
        return gradient * torch.full((), 2, device="cuda")


def test_backward_runs_on_the_gpu(launches):
    x = torch.ones(3, device="cuda", requires_grad=True)
    torch.utils.checkpoint.checkpoint(Double.apply, x, use_reentrant=False).sum().backward()
    assert x.grad.is_cuda and x.grad.tolist() == [2, 2, 2]
    assert torch.autograd.grad(Double.apply(x).sum(), x)[0].tolist() == [2, 2, 2]


def test_a_training_step(launches):
    model = torch.nn.Linear(2, 2).to("cuda")
    before = model.weight.cpu()
    with torch.autocast("cuda", torch.bfloat16):
        out = model(torch.ones(2, device="cuda"))
    out.sum().backward()
    torch.optim.AdamW(model.parameters()).step()
    assert out.dtype == torch.bfloat16 and not torch.is_autocast_enabled("cpu")
    assert model.weight.is_cuda and not torch.equal(model.weight.cpu(), before)


def test_custom_operators_run_on_the_gpu(launches):
    @torch.library.custom_op("capture_test::increment", mutates_args=())
    def increment(x: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda
        return x + torch.ones(1, device="cuda")

    assert increment(torch.ones(1, device="cuda")).item() == 2


@pytest.mark.parametrize("name", ["sm_80", "sm_120a"])
def test_device_properties(name):
    arch = find_architecture(name)
    with simulation(name):
        assert torch.cuda.is_available() and torch.accelerator.current_accelerator().type == "cuda"
        assert torch.cuda.get_device_capability() == arch.capability
        assert torch.cuda.get_device_name(0) == arch.product
        assert torch.cuda.get_device_properties("cuda").multi_processor_count == 3
        driver = triton.runtime.driver.active
        assert driver.get_active_torch_device() == torch.device("cuda", driver.get_current_device())
        assert driver.utils.get_device_properties(0)["max_shared_mem"] == arch.max_shared_bytes


@pytest.mark.parametrize(
    ("attempt", "name"),
    [
        (lambda: torch.cuda.CUDAGraph(), "CUDAGraph"),
        (lambda: torch.ones(1, device="cuda:1"), "cuda:1"),
        (lambda: torch.cuda.set_device(2), "cuda:2"),
    ],
)
def test_what_cannot_work_is_named(launches, attempt, name):
    with pytest.raises(InputError, match=name):
        attempt()


def test_classes_can_still_be_named_in_annotations(launches):
    for name in ("CUDAGraph", "graph", "device", "Stream", "Event"):
        assert isinstance(None, getattr(torch.cuda, name) | None)


def test_products_with_a_wider_result(launches):
    a = torch.full((2, 257), 1.0, dtype=torch.bfloat16, device="cuda")
    wide = torch.mm(a, a.T, out_dtype=torch.float32)
    torch.addmm(wide, a, a.T, out_dtype=torch.float32, alpha=2, out=wide)
    assert wide.is_cuda and wide.tolist() == [[771, 771]] * 2


def test_layer_norm_sums_gradients_in_float32(launches):
    norm = torch.nn.LayerNorm(2, device="cuda", dtype=torch.bfloat16)
    result = norm(torch.tensor([[-1, 1]] * 16384, device="cuda", dtype=torch.bfloat16))
    result.sum().backward()
    assert result.is_cuda and result.dtype == torch.bfloat16
    assert norm.weight.grad.tolist() == [-16384, 16384]


def test_compile_is_eager_and_says_so(launches, capsys):
    assert torch.compile(fullgraph=True)(abs) is abs
    assert "torch.compile" in capsys.readouterr().err


def test_everything_is_restored_after_an_error():
    owners = (torch.cuda, torch.version, torch.autograd, triton.testing, triton.runtime.driver)
    owners += (threading.Thread, triton.runtime.Autotuner, triton.compiler.CompiledKernel)
    with simulation():
        pass
    before = [dict(vars(owner)) for owner in owners]
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyError), simulation():
            x = pool.submit(torch.ones, 1, device="cuda").result()
            raise KeyError
        assert not x.is_cuda and not pool.submit(lambda: x.is_cuda).result()
    assert [dict(vars(owner)) for owner in owners] == before


def test_importing_is_light_and_a_missing_package_names_the_extra():
    script = """
import sys
from fencepost.capture import simulated_gpu
from fencepost.launch.architectures import find_architecture
assert not {"torch", "triton", "numba"} & set(sys.modules)
sys.modules["torch"] = None
simulated_gpu(find_architecture("sm_90a"), 1, print).__enter__()
"""
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert error.endswith("needs torch: pip install 'fencepost[triton]'\n")


def test_simulations_nest(launches):
    with simulation("sm_80"):
        assert torch.ones(1, device="cuda").is_cuda
        assert torch.cuda.get_device_capability() == (8, 0)
    assert torch.ones(1, device="cuda").is_cuda
    assert torch.cuda.get_device_capability() == (9, 0)
