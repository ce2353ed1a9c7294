"""Tensor maps. The hardware's 128 bytes are opaque, so we choose our own encoding."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

from fencepost.launch.errors import InputError

MAX_RANK = 5
MAGIC = 0x70614D54
# magic, element type, rank, interleave, swizzle, fill, mode, address, then five each of
# dimensions, strides in bytes, box sizes and element strides.
ENCODING = struct.Struct("<I5BxB5xQ5I4x5Q5I5I")
MODES = ("tiled", "im2col", "w", "w128")
WIDE_MODES = MODES[2:]  # in the order of CUtensorMapIm2ColWideMode
MAX_PIXELS = 1024
# The bits of an im2col corner or offset, for one, two and three spatial dimensions.
SPATIAL_BITS = (16, 8, 5)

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

# The types whose elements are spread out in shared memory, and the swizzles that each allows.
_PADDED_SWIZZLES = {
    "16u4_align16b": ("none", "128b", "128b_atom_32b"),
    "16u6_align16b": ("none", "128b", "128b_atom_32b", "128b_atom_64b"),
}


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
        """Raises InputError for arguments that the driver documents as invalid."""
        for holds, requirement in self._requirements():
            if not holds:
                raise InputError(f"invalid tensor map: {requirement}")

        def padded(values: tuple[int, ...], filler: int) -> tuple[int, ...]:
            return values + (filler,) * (MAX_RANK - len(values))

        # Coordinates are signed 32-bit numbers, so none can tell 2^32 from one less.
        dims = tuple(min(size, (1 << 32) - 1) for size in self.global_dim)
        return ENCODING.pack(
            MAGIC,
            list(ELEMENT_BITS).index(self.data_type),
            len(self.global_dim),
            INTERLEAVES.index(self.interleave),
            SWIZZLES.index(self.swizzle),
            FILLS.index(self.oob_fill),
            MODES.index(self._mode()),
            self.global_address,
            *padded(dims, 1),
            *padded((0, *self.global_strides), 0),
            *padded(self._box_words(), 1),
            *padded(self.element_strides, 1),
        )

    def _mode(self) -> str:
        return "tiled"

    def _box_words(self) -> tuple[int, ...]:
        return self.box_dim

    def _box_requirements(self) -> Iterator[tuple[bool, str]]:
        rank, box = len(self.global_dim), list(self.box_dim)
        yield len(box) == rank, f"box_dim {box} must have {rank} entries, like global_dim"
        yield all(1 <= n <= 256 for n in box), f"box_dim {box} must be 1 to 256"

    def _requirements(self) -> Iterator[tuple[bool, str]]:
        """In order: each may assume that those before it hold."""
        rank, dims, box = len(self.global_dim), list(self.global_dim), list(self.box_dim)
        strides, steps = list(self.global_strides), list(self.element_strides)
        yield 1 <= rank <= MAX_RANK, f"global_dim {dims} must have 1 to {MAX_RANK} entries"
        yield from self._box_requirements()
        yield len(strides) == rank - 1, f"global_strides {strides} must have {rank - 1} entries"
        yield len(steps) in (0, rank), f"element_strides {steps} must have {rank} entries"
        yield all(1 <= n <= 1 << 32 for n in dims), f"global_dim {dims} must be 1 to 2^32"
        yield all(1 <= n <= 8 for n in steps), f"element_strides {steps} must be 1 to 8"

        kind, address = self.data_type, self.global_address
        align = 32 if kind in _PADDED_SWIZZLES or self.interleave == "32b" else 16
        yield (
            0 <= address < 1 << 64 and address % align == 0,
            f"global_address {address:#x} must be aligned to {align} bytes",
        )
        yield (
            all(0 <= n < 1 << 40 and n % align == 0 for n in strides),
            f"global_strides {strides} must be multiples of {align} bytes, below 2^40",
        )

        if self.interleave == "none":
            row = box[0] * ELEMENT_BITS[kind] / 8
            yield row % 16 == 0, f"a box row of {row:g} bytes must be a multiple of 16"
            if self.swizzle != "none":
                span = int(self.swizzle.partition("b")[0])
                yield row <= span, f"a box row of {row:g} bytes must fit the {span}-byte swizzle"
        else:
            yield rank >= 3, "an interleaved tensor must have at least 3 dimensions"
            yield kind != "16u6_align16b", f"{kind} cannot be interleaved"
            yield (
                self.interleave != "32b" or self.swizzle == "32b",
                "interleave 32b needs swizzle 32b",
            )

        if kind in _PADDED_SWIZZLES:
            yield dims[0] % 128 == 0, f"global_dim[0] must be a multiple of 128 for {kind}"
            yield box[0] == 128, f"the elements in a box row must be 128 for {kind}"
            yield self.swizzle in _PADDED_SWIZZLES[kind], f"{kind} has no swizzle {self.swizzle}"
        yield kind != "16u4_align8b" or dims[0] % 2 == 0, f"global_dim[0] must be even for {kind}"
        yield self.oob_fill == "none" or "float" in kind, f"{kind} has no NaN to fill with"


@dataclass(frozen=True)
class Im2colMap(TensorMap):
    """The arguments of `cuTensorMapEncodeIm2col`, or in a wide mode of `...Im2colWide`.

    `box_dim` is the channels of a pixel and the pixels of a column. Corners start with the width.
    """

    lower_corner: tuple[int, ...] = ()
    upper_corner: tuple[int, ...] = ()
    mode: str = "im2col"

    def _mode(self) -> str:
        return self.mode

    @property
    def _pixels(self) -> int:
        return 128 if self.mode == "w128" else self.box_dim[1]

    def _box_words(self) -> tuple[int, ...]:
        corners = zip(self.lower_corner, self.upper_corner, strict=True)
        packed = (lower & 0xFFFF | (upper & 0xFFFF) << 16 for lower, upper in corners)
        return self.box_dim[0], self._pixels, *packed

    def _box_requirements(self) -> Iterator[tuple[bool, str]]:
        rank, channels, pixels = len(self.global_dim), self.box_dim[0], self._pixels
        yield rank >= 3, "an im2col tensor must have at least 3 dimensions"
        yield 1 <= channels <= 256, f"channels_per_pixel {channels} must be 1 to 256"
        yield 1 <= pixels <= MAX_PIXELS, f"pixels_per_column {pixels} must be 1 to {MAX_PIXELS}"
        count = 1 if self.mode in WIDE_MODES else rank - 2
        limit = 1 << SPATIAL_BITS[count - 1] - 1
        for name, corner in ("lower", self.lower_corner), ("upper", self.upper_corner):
            what = f"the {name} corner {list(corner)}"
            yield len(corner) == count, f"{what} must have {count} entries"
            yield (
                all(-limit <= n < limit for n in corner),
                f"{what} must be {-limit} to {limit - 1}",
            )
        sides = zip(self.lower_corner, self.upper_corner, self.global_dim[1:], strict=False)
        yield all(low < size + up for low, up, size in sides), "the corners must enclose a pixel"
        if self.mode in WIDE_MODES:
            swizzles = ("64b", "128b", "128b_atom_32b")
            yield self.swizzle in swizzles, f"a wide im2col map has no swizzle {self.swizzle}"
