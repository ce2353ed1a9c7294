from dataclasses import replace

import pytest

from fencepost.launch.errors import InputError
from fencepost.launch.tensor_map import Im2colMap, TensorMap
from fencepost.launch.tensor_map_fields import read_tensor_map

TILE = TensorMap("float16", 0x1000, (512, 256), (1024,), (64, 128), swizzle="128b")
CUBE = {"global_dim": (16, 8, 8), "global_strides": (32, 256), "box_dim": (16, 8, 8)}

CORNERS = {"lower_corner": (-1, -2), "upper_corner": (0, -1)}
COLUMN = Im2colMap("float16", 0x1000, (64, 9, 7, 2), (128, 1152, 8064), (64, 512), **CORNERS)
WIDE = replace(COLUMN, mode="w", swizzle="128b", lower_corner=(-200,), upper_corner=(3,))
DESCRIBED_COLUMN = {
    "tensorDataType": "f16",
    "globalDim": [64, 9, 7, 2],
    "channelsPerPixel": 64,
    "pixelsPerColumn": 512,
}


def locate(address):
    return 0x1000


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"global_dim": (8,) * 6}, "1 to 5 entries"),
        ({"box_dim": (64,)}, "box_dim .* 2 entries"),
        ({"global_strides": (2, 1024)}, "global_strides .* 1 entries"),
        ({"global_dim": (0, 256)}, "1 to 2\\^32"),
        ({"box_dim": (64, 257)}, "1 to 256"),
        ({"element_strides": (1, 9)}, "1 to 8"),
        ({"global_address": 0x1008}, "aligned to 16"),
        ({"global_strides": (1000,)}, "multiples of 16"),
        ({"global_strides": (1 << 40,)}, "below 2\\^40"),
        ({"box_dim": (4, 128)}, "8 bytes must be a multiple of 16"),
        ({"box_dim": (128, 128)}, "256 bytes must fit the 128-byte swizzle"),
        ({"interleave": "16b"}, "at least 3 dimensions"),
        ({"interleave": "32b", **CUBE}, "needs swizzle 32b"),
        ({"data_type": "16u4_align16b"}, "must be 128"),
        ({"data_type": "16u6_align16b", "global_address": 0x1010}, "aligned to 32"),
        ({"data_type": "16u4_align16b", "box_dim": (128, 8), "swizzle": "64b"}, "no swizzle 64b"),
        ({"data_type": "16u4_align8b", "global_dim": (511, 256)}, "must be even"),
        ({"data_type": "uint16", "oob_fill": "nan_request_zero_fma"}, "no NaN"),
    ],
)
def test_what_the_driver_refuses_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        replace(TILE, **changes).encode()


@pytest.mark.parametrize(
    ("tensor_map", "cause"),
    [
        (replace(COLUMN, global_dim=(64, 9)), "at least 3 dimensions"),
        (replace(COLUMN, box_dim=(264, 8)), "channels_per_pixel 264"),
        (replace(COLUMN, box_dim=(64, 1025)), "pixels_per_column 1025"),
        (replace(COLUMN, lower_corner=(0,)), "lower corner .* 2 entries"),
        (replace(COLUMN, upper_corner=(0, 128)), "upper corner .* -128 to 127"),
        (replace(COLUMN, upper_corner=(0, -9)), "enclose a pixel"),
        (replace(COLUMN, swizzle="64b"), "128 bytes must fit the 64-byte swizzle"),
        (replace(WIDE, swizzle="none"), "no swizzle none"),
    ],
)
def test_an_im2col_map_that_the_driver_refuses_is_refused(tensor_map, cause):
    with pytest.raises(InputError, match=cause):
        tensor_map.encode()


def test_an_im2col_map_is_read():
    corners = {"pixelBoxLowerCorner": [-1, -2], "pixelBoxUpperCorner": [0, -1], "swizzle": "none"}
    assert read_tensor_map(DESCRIBED_COLUMN | corners, locate) == COLUMN


def test_a_wide_im2col_map_is_read():
    described = DESCRIBED_COLUMN | {
        "pixelBoxLowerCornerWidth": -200,
        "pixelBoxUpperCornerWidth": 3,
        "mode": "CU_TENSOR_MAP_IM2COL_WIDE_MODE_W",
        "swizzle": 128,
    }
    assert read_tensor_map(described, locate).encode() == WIDE.encode()


def test_an_im2col_map_has_corners_and_no_box():
    with pytest.raises(InputError, match="needs pixel_box_lower_corner and"):
        read_tensor_map(DESCRIBED_COLUMN, locate)
    with pytest.raises(InputError, match="box_dim is for a tiled map"):
        read_tensor_map(DESCRIBED_COLUMN | {"box_dim": [64, 8]}, locate)


def test_the_largest_dimension_that_the_driver_allows():
    assert len(replace(TILE, global_dim=(512, 1 << 32)).encode()) == 128


def test_the_drivers_own_spellings():
    described = {
        "tensorDataType": "CU_TENSOR_MAP_DATA_TYPE_FLOAT16",
        "tensorRank": 2,
        "globalAddress": "a",
        "globalDim": [512, 256],
        "globalStrides": [1024],
        "boxDim": [64, 128],
        "interleave": "CU_TENSOR_MAP_INTERLEAVE_NONE",
        "swizzle": "CU_TENSOR_MAP_SWIZZLE_128B",
        "l2Promotion": "CU_TENSOR_MAP_L2_PROMOTION_L2_128B",
        "oobFill": "CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE",
    }
    assert read_tensor_map(described, locate) == TILE


def test_strides_default_to_dense():
    described = {"type": "f16", "global_dim": [512, 256], "box": [64, 128], "swizzle": 128}
    assert read_tensor_map(described, locate) == TILE


@pytest.mark.parametrize("box", [[8], [8, 256], [8, 4, 4], [8, 256, 1, 1], [8, 2, 2, 2, 256]])
def test_box_type_and_swizzle_are_enough(box):
    described = {"data_type": "float64", "box_dim": box, "swizzle": "none"}
    tensor_map = read_tensor_map(described, locate)
    assert len(tensor_map.encode()) == 128
    assert all(size >= part for size, part in zip(tensor_map.global_dim, box, strict=True))


def test_missing_fields_are_asked_for_together():
    with pytest.raises(InputError, match="needs box_dim and swizzle"):
        read_tensor_map({"data_type": "f16", "box_dim": None}, locate)
