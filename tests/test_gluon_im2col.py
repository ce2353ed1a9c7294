"""Gluon's im2col descriptors unfold images as PyTorch does."""

import pytest
import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor, TensorDescriptorIm2Col

import fencepost
from tests.test_triton_pipelines import assert_uses, clean_on, integers

PIXELS, CHANNELS = 64, 32
# Each is the height, then the width.
FILTER, PADDING, STRIDE, DILATION = (3, 2), (2, 1), (2, 3), (1, 2)


@gluon.jit
def unfold(images, out, rows, columns, geometry: gl.constexpr, waits: gl.constexpr):
    taps, padding, stride, dilation = geometry
    pixel, tap = gl.program_id(0) * images.block_shape[0], gl.program_id(1)
    y = pixel // columns % rows * stride[0] - padding[0]
    x = pixel % columns * stride[1] - padding[1]
    down, across = tap // taps[1] * dilation[0], tap % taps[1] * dilation[1]

    tile = gl.allocate_shared_memory(images.dtype, images.block_shape, images.layout)
    landed = mbarrier.allocate_mbarrier()
    mbarrier.init(landed, count=1)
    mbarrier.expect(landed, images.block_type.nbytes)
    offsets = [down.to(gl.int16), across.to(gl.int16)]
    tma.async_load_im2col(images, [pixel // (rows * columns), y, x, 0], offsets, landed, tile)
    if waits:
        mbarrier.wait(landed, phase=0)
    tma.async_store(out, [pixel, tap * images.block_shape[1]], tile)
    tma.store_wait(pendings=0)
    mbarrier.wait(landed, phase=0)


def unfold_both_ways(waits):
    images, geometry = integers(3, 13, 17, CHANNELS), (FILTER, PADDING, STRIDE, DILATION)
    planes = images.permute(0, 3, 1, 2).float()
    patches = torch.nn.functional.unfold(planes, FILTER, DILATION, PADDING, STRIDE)
    expected = patches.unflatten(1, (CHANNELS, -1)).permute(0, 3, 2, 1).flatten(2).flatten(0, 1)

    upper = [p - (f - 1) * d for f, p, d in zip(FILTER, PADDING, DILATION, strict=True)]
    sides = zip(images.shape[1:3], PADDING, upper, STRIDE, strict=True)
    rows, columns = (len(range(-pad, size + up, step)) for size, pad, up, step in sides)
    out, block = torch.zeros_like(expected, dtype=torch.half), [PIXELS, CHANNELS]
    layout = gl.NVMMASharedLayout.get_default_for(block, gl.float16)
    source = TensorDescriptorIm2Col.from_tensor(
        images,
        block,
        layout,
        element_strides=[1, *STRIDE, 1],
        pixel_box_lower_corner=[-pad for pad in PADDING],
        pixel_box_upper_corner=upper,
    )
    target = TensorDescriptor.from_tensor(out, block, layout)
    grid = -(-len(out) // PIXELS), FILTER[0] * FILTER[1]
    kernel = unfold[grid](source, target, rows, columns, geometry, waits, num_warps=1)
    assert_uses(kernel, r"cp\.async\.bulk\.tensor\.4d\S*\.im2col")
    return out.float(), expected


@pytest.mark.parametrize("arch", ["sm_90a", "sm_100a"])
def test_it_matches_unfold(arch):
    with clean_on(arch):
        assert torch.equal(*unfold_both_ways(waits=True))


def test_a_missing_wait_is_found():
    with fencepost.device("sm_90a") as gpu:
        unfold_both_ways(waits=False)
    assert {finding.rule for finding in gpu.report.findings} == {"async-source-overwritten"}
