"""Copies that walk the pixels of a batch of images. Sizes and coordinates are innermost first."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fencepost.engine import run_launch
from fencepost.launch.tensor_map import Im2colMap
from tests.execution.kernel import INIT, WAIT, aligned, build, dump_tile, fill_tile, random_bits
from tests.execution.layouts import swizzled
from tests.execution.test_bulk_copies import TO_MBARRIER, expect
from tests.execution.test_tensor_copies import at, store

SIZE, CHANNELS = 16384, 16
SPELLINGS = {"im2col": "im2col", "w": "im2col::w", "w128": "im2col::w::128"}


@dataclass(frozen=True)
class Column:
    dimensions: tuple = (24, 5, 4, 3)
    start: tuple = (0, 0, 0, 0)
    lower: tuple = (0, 0)
    upper: tuple = (0, 0)
    offsets: tuple = (0, 0)
    """In a wide mode, the halo and the offset."""
    steps: tuple = ()
    pixels: int = 40
    mode: str = "im2col"
    swizzle: str = "64b"

    def tensor(self):
        return aligned(random_bits(self.dimensions[::-1]))

    def map(self, tensor):
        layout = tensor.ctypes.data, self.dimensions, tensor.strides[-2::-1]
        corners = {"lower_corner": self.lower, "upper_corner": self.upper}
        box = (CHANNELS, self.pixels), self.steps
        return Im2colMap("uint32", *layout, *box, swizzle=self.swizzle, mode=self.mode, **corners)

    def elements(self):
        """Indices into the flattened tensor in the order of the tile, and which lie inside it."""
        steps, is_wide = self.steps or (1,) * len(self.start), self.mode != "im2col"
        count = (128 if self.mode == "w128" else self.pixels) + is_wide * self.offsets[0]
        sides = enumerate(zip(self.lower, self.upper, strict=True), 1)
        bases = [range(low, self.dimensions[n] + up, steps[n]) for n, (low, up) in sides]
        bases += [[fixed] for fixed in self.start[1 + len(bases) : -1]]
        bases.append(range(self.start[-1], self.start[-1] + count))
        pixels = [pixel[::-1] for pixel in itertools.product(*bases[::-1])]
        pixels = np.array(pixels[pixels.index(self.start[1:]) :][:count])
        shift = self.offsets[is_wide:]
        pixels[:, : len(shift)] += shift
        grid = np.broadcast_arrays(*pixels.T[::-1, :, None], self.start[0] + np.arange(CHANNELS))
        shape = self.dimensions[::-1]
        inside = np.all([(g >= 0) & (g < n) for g, n in zip(grid, shape, strict=True)], 0)
        return np.ravel_multi_index(grid, shape, "clip").ravel(), inside.ravel()

    def load(self, size):
        form = f"tensor.{len(self.start)}d.{SPELLINGS[self.mode]}"
        moves = "".join(f"mov.b16 %h{n}, {offset};" for n, offset in enumerate(self.offsets))
        offsets = "{" + ", ".join(f"%h{n}" for n in range(len(self.offsets))) + "}"
        return f"""{INIT} {moves} {expect(size)}
        @%first cp.async.bulk.prefetch.{form.replace("d.", "d.L2.global.")}
            {at(self.start)}, {offsets};
        @%first cp.async.bulk.{form}.shared::cluster.global.{TO_MBARRIER}
            [tile], {at(self.start)}, [full], {offsets}; {WAIT}"""


WIDE = Column(start=(0, 1, 2, 0), lower=(-1,), upper=(0,), offsets=(2, 0), pixels=12, mode="w")
LOADS = {
    "into the next image": Column(start=(4, 3, 2, 0)),
    "past the batch and the channels": Column(start=(16, 1, 1, 2)),
    "padded": Column(start=(0, -1, -2, 0), lower=(-1, -2), upper=(-1, 1), offsets=(2, 1)),
    "strided": Column((16, 9, 8, 5), (0, 3, 1, 0), (-1, -2), (-2, 0), (1, 2), (1, 2, 3, 1)),
    "3d": Column((16, 300, 2), (0, 10, 0), (-200,), (-280,), (260,), swizzle="none"),
    "5d": Column((16, 3, 4, 3, 2), (0, 1, 0, 1, 0), (0, -1, -1), (0, -2, 0), (1, 2, 0)),
    "wide, with a halo": WIDE,
    "wide, strided and offset": replace(WIDE, offsets=(1, 1), steps=(1, 2, 1, 1)),
    "wide, 128 pixels": Column(
        (16, 50, 2, 2, 4), (0, 7, 1, 0, 1), (0,), (-2,), (0, 1), mode="w128"
    ),
}


@pytest.mark.parametrize("column", LOADS.values(), ids=LOADS)
def test_load(run, column):
    tensor, tiles, (index, inside) = column.tensor(), np.ones(SIZE, np.uint8), column.elements()
    data, expected = np.where(inside, tensor.ravel()[index], 0).view(np.uint8), tiles.copy()
    expected[swizzled(np.arange(data.size), column.swizzle)] = data
    body = fill_tile("tiles", SIZE) + column.load(data.size) + dump_tile("tiles", SIZE)
    map = column.map(tensor).encode()
    run(body, "sm_100a", on_gpu=False, tensor=tensor, tiles=tiles, map=map)
    assert_array_equal(tiles, expected)


@pytest.mark.parametrize("operation", ["", ".add"])
def test_store(run, operation):
    column = Column(start=(12, 2, 1, 1), lower=(1, 0), upper=(-1, -1))
    tensor, tiles, (index, inside) = column.tensor(), random_bits(SIZE, np.uint8), column.elements()
    data, expected = (
        tiles[swizzled(np.arange(4 * index.size), "64b")].view(np.uint32),
        tensor.copy(),
    )
    expected.ravel()[index[inside]] *= bool(operation)
    expected.ravel()[index[inside]] += data[inside]
    body = fill_tile("tiles", SIZE) + store(column.start, ".im2col_no_offs", operation=operation)
    run(body, on_gpu=False, tensor=tensor, tiles=tiles, map=column.map(tensor).encode())
    assert_array_equal(tensor, expected)


def complaints(column, body):
    tensor = column.tensor()
    result = run_launch(build(body, "sm_100a", tensor=tensor, map=column.map(tensor).encode()))
    return " ".join(each.message for each in (*result.findings, *result.gaps))


@pytest.mark.parametrize(
    ("column", "complaint"),
    [
        (Column(start=(0, -1, 0, 0)), "starts at -1 in dimension 1, outside"),
        (Column(start=(0, 0, 3, 0), upper=(0, -1)), "starts at 3 in dimension 2, outside"),
        (Column(offsets=(0, 256)), "of 256, which must be below 256"),
        (replace(WIDE, offsets=(0, 32), pixels=40), "of 32, which must be below 32"),
        (replace(WIDE, mode="w128"), "with a halo"),
    ],
)
def test_a_load_that_breaks_the_rules_is_named(column, complaint):
    assert complaint in complaints(column, column.load(4 * CHANNELS * column.pixels))


def test_a_store_cannot_pad():
    body = fill_tile("tensor", 4096) + store((0, 0, 0, 0), ".im2col_no_offs")
    assert "leaves the tensor in dimension 2" in complaints(Column(lower=(0, -1)), body)


def test_a_tiled_copy_cannot_use_an_im2col_map():
    assert "made for another mode" in complaints(Column(), store((0, 0, 0, 0)))
