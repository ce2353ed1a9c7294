"""Where matrices lie in shared memory, from the ISA's "Canonical Layouts" and CuTe's swizzles."""

import ml_dtypes
import numpy as np

TYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "f32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "ue8m0": ml_dtypes.float8_e8m0fnu,
    "ue4m3": ml_dtypes.float8_e4m3fn,
    **{
        f"{s}{bits}": np.dtype(f"{k}{bits // 8}")
        for s, k in ("uu", "si", "bu")
        for bits in (8, 16, 32, 64)
    },
}
NARROW_BITS = {"e2m3": 6, "e3m2": 6, "e2m1": 4}
# CuTe's Swizzle<bits, base, shift> on byte addresses.
SWIZZLES = {
    "none": (0, 4, 3),
    "32b": (1, 4, 3),
    "64b": (2, 4, 3),
    "128b": (3, 4, 3),
    "128b_atom_32b": (2, 5, 2),
    "128b_atom_64b": (1, 6, 1),
}


def swizzled(address, swizzle):
    bits, base, shift = SWIZZLES[swizzle]
    return address ^ (address >> shift & (1 << bits) - 1 << base)


def span(swizzle):
    return 1 << sum(SWIZZLES[swizzle][:2])


def offsets(shape, strides):
    """A CuTe layout at each coordinate in turn. The first mode runs fastest."""
    return np.dot(strides, np.unravel_index(np.arange(np.prod(shape)), shape, order="F"))


def small_values(type, shape, seed):
    """Every sum of their products is exact, in any order and any accumulator."""
    low, high = {"u8": (0, 256), "s8": (-128, 128)}.get(type, (-4, 5))
    return np.random.default_rng(seed).integers(low, high, shape).astype(np.float64)


def pack(codes, bits):
    """Fields of `bits`, each in a byte, packed from the lowest bit along the last axis."""
    fields = np.unpackbits(codes[..., None], -1, bits, "little")
    return np.packbits(fields.reshape(*codes.shape[:-1], -1), -1, "little")


def pack_and_pad(codes, bits):
    """Each sixteen fields are packed into the start of 16 bytes."""
    groups = pack(codes.reshape(-1, 16), bits)
    return np.pad(groups, [(0, 0), (0, 16 - 2 * bits)]).reshape(codes.shape)


def encode(values, type):
    return np.ascontiguousarray(values.astype(np.float32).astype(TYPES[type])).view(np.uint8)


def place(tile, start, data, swizzle, is_k_major=True):
    """Lays out rows of bytes: rows of the matrix if K-major, else one for each k.

    Returns the descriptor without its swizzle, whose `start` is still relative to the tile.
    """
    width, (rows, size) = span(swizzle), data.shape
    atom_rows = 4 if swizzle == "128b_atom_32b" else 8
    stride = atom_rows * width
    leading = -(-rows // atom_rows) * stride
    down = offsets((atom_rows, -(-rows // atom_rows)), (width, stride))[:rows]
    across = offsets((width, -(-size // width)), (1, leading))[:size]
    tile[swizzled(start + down[:, None] + across, swizzle)] = data
    if not is_k_major and swizzle == "none":
        leading, stride = stride, leading
    return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32


def set_descriptor(register, descriptor):
    return f"""cvt.u64.u32 {register}, %tile; and.b64 {register}, {register}, 0x3ffff;
    shr.u64 {register}, {register}, 4; add.u64 {register}, {register}, {descriptor:#x};"""
