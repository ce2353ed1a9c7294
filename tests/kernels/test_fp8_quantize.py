import pytest
import torch

from fencepost.kernels import preshuffle_weights, quantize_activations, quantize_weights
from tests.kernels.fp8_cases import expand, shuffled_positions


def restore_activations(x, scales):
    values, factors = quantize_activations(x, scales)
    return values.double(), expand(factors, 1, x.shape)


def restore_weights(w, scales):
    values, factors = quantize_weights(w, scales)
    return values.double().flatten()[shuffled_positions(*w.shape)], expand(factors, 128, w.shape)


every_kind = pytest.mark.parametrize("scales", ["block", "row"])
both_operands = pytest.mark.parametrize("restore", [restore_activations, restore_weights])


@every_kind
@both_operands
@pytest.mark.parametrize("magnitude", [1e-30, 1.0, 1e30])
def test_values_are_rounded_once_and_use_the_range(restore, scales, magnitude):
    torch.manual_seed(0)
    matrix = (magnitude * torch.randn(256, 144) * 2 ** torch.randint(6, (144,))).T
    values, factors = restore(matrix, scales)
    half_a_step = torch.maximum(matrix.abs() / 16, factors * 2**-10) * 1.001
    assert ((values * factors - matrix).abs() <= half_a_step).all()
    assert 224 <= values.abs().max() <= 448


@every_kind
@both_operands
def test_zeros_stay_zeros_and_infinity_is_not_hidden(restore, scales):
    matrix = torch.zeros(256, 128)
    matrix[0, 0] = torch.inf
    values, factors = restore(matrix, scales)
    assert not values[0, 0].isfinite() or not factors[0, 0] < 2.0**128
    assert ((values * factors)[128:] == 0).all()


def test_the_largest_value_needs_no_larger_scale():
    _, scales = quantize_activations(torch.tensor([[448.0], [449.0]]).expand(2, 128))
    assert scales.view(torch.uint8).tolist() == [[127], [128]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: quantize_activations(torch.ones(128)), "expected a matrix"),
        (lambda: quantize_activations(torch.ones(1, 100)), "columns must be a multiple of 128"),
        (lambda: quantize_weights(torch.ones(8, 128)), "rows must be a multiple of 16"),
        (lambda: quantize_weights(torch.ones(16, 128), "tensor"), "not 'tensor'"),
        (lambda: preshuffle_weights(torch.ones(16, 128)), "already be quantized"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
