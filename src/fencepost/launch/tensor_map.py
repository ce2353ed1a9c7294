"""Tensor maps. The hardware's 128 bytes are opaque, so we choose our own encoding."""

import struct
from dataclasses import dataclass

MAX_RANK = 5
MAGIC = 0x70614D54
# magic, element type, rank, interleave, swizzle, fill, address, then five each of
# dimensions, strides in bytes, box sizes and element strides.
ENCODING = struct.Struct("<I5B7xQ5I4x5Q5I5I")

# In the order of CUtensorMapDataType, with the bits that one element takes in global memory.
ELEMENT_BITS = {
    "uint8": 8,
    "uint16": 16,
    "uint32": 32,
    "int32": 32,
    "uint64": 64,
    "int64": 64,
    "float16": 16,
    "float32": 32,
    "float64": 64,
    "bfloat16": 16,
    "float32_ftz": 32,
    "tfloat32": 32,
    "tfloat32_ftz": 32,
    "16u4_align8b": 4,
    "16u4_align16b": 4,
    "16u6_align16b": 6,
}
# In the order of CUtensorMapInterleave, CUtensorMapSwizzle and CUtensorMapFloatOOBfill.
INTERLEAVES = ("none", "16b", "32b")
SWIZZLES = ("none", "32b", "64b", "128b", "128b_atom_32b", "128b_atom_32b_flip_8b", "128b_atom_64b")
FILLS = ("none", "nan_request_zero_fma")


@dataclass(frozen=True)
class TensorMap:
    """The arguments of `cuTensorMapEncodeTiled`. The innermost dimension comes first."""

    data_type: str
    global_address: int
    global_dim: tuple[int, ...]
    global_strides: tuple[int, ...]
    """In bytes, for every dimension but the first."""
    box_dim: tuple[int, ...]
    element_strides: tuple[int, ...] = ()
    interleave: str = "none"
    swizzle: str = "none"
    oob_fill: str = "none"

    def encode(self) -> bytes:
        def padded(values: tuple[int, ...], filler: int) -> tuple[int, ...]:
            return values + (filler,) * (MAX_RANK - len(values))

        return ENCODING.pack(
            MAGIC,
            list(ELEMENT_BITS).index(self.data_type),
            len(self.global_dim),
            INTERLEAVES.index(self.interleave),
            SWIZZLES.index(self.swizzle),
            FILLS.index(self.oob_fill),
            self.global_address,
            *padded(self.global_dim, 1),
            *padded((0, *self.global_strides), 0),
            *padded(self.box_dim, 1),
            *padded(self.element_strides, 1),
        )
