"""Each copy runs with a map from the host, and with one that the kernel builds as Triton's do."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fencepost.launch.tensor_map import TensorMap
from tests.execution.kernel import INIT, WAIT, aligned, dump_tile, fill_tile, random_bits
from tests.execution.layouts import TYPES, pack, pack_and_pad, span, swizzled
from tests.execution.test_atomics import OPERATIONS, operands
from tests.execution.test_bulk_copies import FINISH, TO_MBARRIER, expect

SIZE = 4096
# The driver's name for a type, and its number in tensormap.replace.
MAP_TYPES = {
    "u8": ("uint8", 0),
    "u16": ("uint16", 1),
    "u32": ("uint32", 2),
    "s32": ("int32", 3),
    "u64": ("uint64", 4),
    "f16": ("float16", 6),
    "f32": ("float32", 7),
    "f64": ("float64", 9),
    "bf16": ("bfloat16", 10),
    "b4x16": ("16u4_align8b", 13),
    "b4x16_p64": ("16u4_align16b", 14),
    "b6x16_p32": ("16u6_align16b", 15),
}


def build_map(map, type, **changes):
    """PTX that leaves the map at %map."""
    atomicity = {"128b_atom_32b": 1, "128b_atom_64b": 3}.get(map.swizzle)
    fields = ["global_address.b64 [%at], %tensor", f"rank.b32 [%at], {len(map.box_dim) - 1}"]
    numbers = {
        "elemtype": MAP_TYPES[type][1],
        "interleave_layout": 0,
        "swizzle_mode": span(map.swizzle).bit_length() - 5,
        "fill_mode": int(map.oob_fill != "none"),
    } | ({"swizzle_atomicity": atomicity} if atomicity else {})
    fields += [f"{name}.b32 [%at], {value}" for name, value in (numbers | changes).items()]
    arrays = {
        "box_dim.b32": map.box_dim,
        "global_dim.b32": map.global_dim,
        "global_stride.b64": map.global_strides,
        "element_stride.b32": map.element_strides,
    }
    fields += [f"{k} [%at], {n}, {v}" for k, vs in arrays.items() for n, v in enumerate(vs)]
    edits = (field.replace(".", ".shared::cta.b1024.", 1) for field in fields)
    return f"""mad.wide.u32 %map, %cta, 128, %map; add.u32 %at, %tile, {SIZE};
    mad.lo.u32 %r0, %t, 4, %at; st.shared.u32 [%r0], 0; bar.warp.sync -1;
    {"".join(f"@%first tensormap.replace.tile.{edit};" for edit in edits)} bar.warp.sync -1;
    tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned
        [%map], [%at], 128;
    fence.proxy.tensormap::generic.acquire.gpu [%map], 128;"""


@pytest.fixture(params=["host", "kernel"])
def copy(request, run):
    def copy(body, tensor, type, box, tiles, target="sm_90a", width=None, **fields):
        """Runs a CTA for each of `tiles`, and updates them. Dimensions are innermost first."""
        dimensions = (width or tensor.shape[-1], *tensor.shape[-2::-1])
        fields.setdefault("element_strides", (1,) * len(box))
        strides = tensor.strides[-2::-1] if tensor.ndim > 1 else ()
        map = TensorMap(MAP_TYPES[type][0], tensor.ctypes.data, dimensions, strides, box, **fields)
        body = fill_tile("tiles", SIZE) + INIT + body + dump_tile("tiles", SIZE)
        shape = {"grid": len(tiles), "cluster": len(tiles)}
        launch = functools.partial(run, target=target, tensor=tensor, tiles=tiles, **shape)
        if request.param == "host":
            launch(body, map=map.encode(), on_gpu=False)
        else:
            launch(build_map(map, type) + body, map=aligned(np.zeros((len(tiles), 128), np.uint8)))

    return copy


def at(corner):
    return f"[%map, {{{', '.join(map(str, corner))}}}]"


def load(corner, size, mode="", rank=None):
    return f"""{expect(size)}
    @%first cp.async.bulk.tensor.{rank or len(corner)}d.shared::cta.global{mode}.{TO_MBARRIER}
        [tile], {at(corner)}, [full]; {WAIT}"""


def store(corner, mode="", rank=None, operation=""):
    name = f"cp{'.reduce' * bool(operation)}.async.bulk.tensor.{rank or len(corner)}d"
    name += f".global.shared::cta{operation}{mode}.bulk_group"
    return f"@%first {name} {at(corner)}, [tile]; {FINISH}"


def box_of(tensor, corner, box, steps):
    """Indices into the flattened tensor in the order of the tile, and which lie inside it."""
    axes = [np.arange(c, c + b, s) for c, b, s in zip(corner, box, steps, strict=True)]
    grid = np.meshgrid(*axes[::-1], indexing="ij")
    inside = np.all([(g >= 0) & (g < n) for g, n in zip(grid, tensor.shape, strict=True)], 0)
    return np.ravel_multi_index(grid, tensor.shape, "clip").ravel(), inside.ravel()


def target_for(swizzle):
    return "sm_100a" if "atom" in swizzle else "sm_90a"


# A type, the tensor's dimensions, the box, its corner, element strides and a swizzle.
BOXES = [
    ("u8", (208,), (64,), (160,), (1,), "none"),
    ("f64", (10, 7), (6, 5), (6, 4), (1, 1), "none"),
    ("u16", (24, 5, 6), (16, 3, 4), (8, 1, 3), (1, 1, 1), "32b"),
    ("u32", (20, 3, 4, 5), (16, 2, 3, 3), (8, 2, 0, 1), (1, 1, 1, 1), "64b"),
    ("f16", (72, 3, 2, 4, 3), (64, 2, 2, 3, 2), (16, 0, 1, 2, 1), (1, 1, 1, 1, 1), "128b"),
    ("u32", (8, 20, 9), (8, 7, 6), (0, 15, 1), (1, 2, 3), "none"),
    ("f32", (40, 12), (32, 11), (12, 3), (1, 1), "128b_atom_32b"),
]


@pytest.mark.parametrize("shift", [0, -2], ids=["far edge", "near edge"])
@pytest.mark.parametrize(("type", "dimensions", "box", "corner", "steps", "swizzle"), BOXES)
def test_load(copy, type, dimensions, box, corner, steps, swizzle, shift):
    tensor = random_bits(dimensions[::-1], TYPES[type])
    corner = (-16 // tensor.itemsize, *(c + shift for c in corner[1:])) if shift else corner
    tiles = random_bits((1, SIZE), np.uint8, 1)
    index, inside = box_of(tensor, corner, box, steps)
    data, expected = np.where(inside, tensor.ravel()[index], 0).view(np.uint8), tiles.copy()
    expected[0, swizzled(np.arange(data.size), swizzle)] = data
    fields = {"element_strides": steps, "swizzle": swizzle}
    copy(load(corner, data.size), tensor, type, box, tiles, target_for(swizzle), **fields)
    assert_array_equal(tiles, expected)


@pytest.mark.parametrize(
    ("type", "dimensions", "box", "corner", "steps", "swizzle"),
    [*BOXES, ("u8", (128, 6), (128, 5), (0, 2), (1, 1), "128b_atom_64b")],
)
def test_store(copy, type, dimensions, box, corner, steps, swizzle):
    tensor, tiles = random_bits(dimensions[::-1], TYPES[type]), random_bits((1, SIZE), np.uint8, 1)
    index, inside = box_of(tensor, corner, box, steps)
    data = tiles[0, swizzled(np.arange(index.size * tensor.itemsize), swizzle)].view(tensor.dtype)
    expected, fields = tensor.copy(), {"element_strides": steps, "swizzle": swizzle}
    expected.ravel()[index[inside]] = data[inside]
    copy(store(corner), tensor, type, box, tiles, target_for(swizzle), **fields)
    assert tensor.tobytes() == expected.tobytes()


def test_load_with_a_flip(run):
    tensor, tiles = aligned(random_bits((6, 128), np.uint8)), np.zeros(768, np.uint8)
    layout = tensor.ctypes.data, (128, 6), (128,), (128, 6)
    map = TensorMap("uint8", *layout, swizzle="128b_atom_32b_flip_8b").encode()
    body = INIT + load((0, 0), 768) + dump_tile("tiles", 768)
    run(body, "sm_100a", on_gpu=False, tensor=tensor, tiles=tiles, map=map)
    lines = tiles[swizzled(np.arange(768), "128b_atom_32b")].reshape(6, 8, 2, 8)
    lines[1::2] = lines[1::2, :, ::-1]
    assert_array_equal(lines.reshape(6, 128), tensor)


def test_load_with_the_96_byte_swizzle(run):
    """Only a kernel can ask for it. The ISA gives it the table of the 32-byte swizzle."""
    tensor, tiles = aligned(random_bits((8, 96), np.uint8)), np.zeros(768, np.uint8)
    map = TensorMap("uint8", tensor.ctypes.data, (96, 8), (96,), (96, 8), (1, 1))
    body = build_map(map, "u8", swizzle_mode=4) + INIT + load((0, 0), 768) + dump_tile("tiles", 768)
    run(body, "sm_103a", tensor=tensor, tiles=tiles, map=aligned(np.zeros(128, np.uint8)))
    assert_array_equal(tiles[swizzled(np.arange(768), "32b")], tensor.ravel())


@pytest.mark.parametrize("type", ["f16", "bf16", "f32", "f64"])
def test_fill_with_nan(copy, type):
    tensor, tiles = np.ones((3, 8), TYPES[type]), np.zeros((1, SIZE), np.uint8)
    body = load((0, 1), 4 * 16 * tensor.itemsize)
    copy(body, tensor, type, (16, 4), tiles, oob_fill="nan_request_zero_fma")
    got = tiles.view(tensor.dtype)[0, :64].reshape(4, 16).astype(np.float64)
    assert_array_equal(got, np.pad(np.ones((2, 8)), [(0, 2), (0, 8)], constant_values=np.nan))


@pytest.mark.parametrize("form", ["add.f32", "add.bf16", "min.s32", "max.f16", "xor.u64"])
def test_reduction(copy, form):
    operation, type = form.split(".")
    old, new = operands(type, SIZE)
    tensor, width = old.reshape(64, -1), 32 // old.itemsize
    expected = tensor.copy()
    part = expected[61:, width:]
    part[:] = OPERATIONS[operation](part, new[: part.size].reshape(part.shape))
    tiles = new.view(np.uint8).reshape(1, SIZE)
    copy(store((width, 61), operation=f".{operation}"), tensor, type, (width, 5), tiles)
    assert_array_equal(tensor, expected)


def test_gather_and_scatter(copy):
    tensor, tiles = random_bits((10, 80), np.uint16), np.zeros((1, SIZE), np.uint8)
    rows = np.pad(tensor, [(0, 3), (0, 16)])[[7, 0, 12, 3], 32:]
    expected = tensor.copy()
    expected[[1, 9, 4], :64] = rows[[0, 2, 3]]
    body = load((32, 7, 0, 12, 3), 512, ".tile::gather4", 2)
    body += store((0, 1, 10, 9, 4), ".tile::scatter4", 2)
    copy(body, tensor, "u16", (64, 1), tiles, "sm_100a", swizzle="128b")
    assert tiles[0, swizzled(np.arange(512), "128b")].tobytes() == rows.tobytes()
    assert_array_equal(tensor, expected)


@pytest.mark.parametrize(("type", "bits"), [("b4x16", 4), ("b4x16_p64", 4), ("b6x16_p32", 6)])
def test_load_of_packed_elements(copy, type, bits):
    codes, tiles = random_bits((3, 256), np.uint8) >> 8 - bits, np.zeros((1, SIZE), np.uint8)
    wanted, lay_out = codes[1:, 128:], pack if type == "b4x16" else pack_and_pad
    tensor = aligned(pack(codes, bits))
    copy(load((128, 1), 32 * bits), tensor, type, (128, 2), tiles, "sm_100a", 256)
    expected, is_data = lay_out(wanted, bits).ravel(), lay_out(wanted | 255, bits).ravel()
    assert_array_equal(tiles[0, : expected.size] & is_data, expected)


def test_store_of_six_bit_elements(copy):
    tensor, tiles = aligned(np.zeros((2, 96), np.uint8)), random_bits((1, SIZE), np.uint8)
    copy(store((0, 0)), tensor, "b6x16_p32", (128, 2), tiles, "sm_100a", 128)
    assert_array_equal(tensor, pack(tiles[0, :256].reshape(2, 128), 6))


@pytest.mark.parametrize("group", [1, 2])
def test_each_cta_multicasts_a_row(copy, group):
    """With cta_group::2, only the first CTA of each pair is told, of the bytes for both."""
    tensor, tiles = random_bits((4, 32)), np.zeros((4, SIZE), np.uint8)
    pair = ".cta_group::2" * (group == 2)
    body = f"""and.b32 %r0, %cta, {-group}; mapa.shared::cluster.u32 %r1, full, %r0;
    setp.eq.u32 %p1, %r0, %cta; selp.u32 %r2, {512 * group}, 0, %p1; {expect("%r2")}
    mad.lo.u32 %at, %cta, 128, %tile; mov.b16 %h0, 15;
    @%first cp.async.bulk.tensor.2d.shared::cluster.global.{TO_MBARRIER}.multicast::cluster{pair}
        [%at], {at((0, "%cta"))}, [%r1], %h0; {WAIT}"""
    copy(body, tensor, "u32", (32, 1), tiles, "sm_100a" if group == 2 else "sm_90a")
    assert_array_equal(tiles[:, :512], [tensor.view(np.uint8).ravel()] * 4)
