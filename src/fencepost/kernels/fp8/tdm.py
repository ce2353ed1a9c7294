"""Copies by the tensor data mover, and their descriptors (CDNA5 ISA 10.11.4)."""

from dataclasses import dataclass, fields
from typing import Self

import flydsl.expr as fx
from flydsl.expr import rocdl
from flydsl.expr.typing import as_ir_value

from fencepost.kernels.fp8.config import ROW_PADDING
from fencepost.kernels.fp8.isa import Value, lds

IMAGE_TYPE = -(1 << 31)
PAD = 1 << 20
EARLY_TIMEOUT = 1 << 21
"""A multicast does not wait for a partner that has yet to ask."""


def pad_rows(width: int) -> int:
    """The flags that skip `ROW_PADDING` bytes of LDS after every `width`, a power of two."""
    return PAD | (width // 8).bit_length() - 1 << 22 | ROW_PADDING // 4 - 1 << 25


def address_of(pointer: Value, offset: Value) -> Value:
    return fx.Int64(fx.ptrtoint(pointer)) + fx.Int64(offset)


@dataclass(frozen=True)
class Copy:
    """A rectangle of bytes. Outside its valid part, loads give zeros and stores do nothing."""

    address: Value
    lds_offset: Value
    width: Value
    valid_width: Value
    rows: Value = 1
    valid_rows: Value = 1
    stride: Value = 0
    flags: Value = 0
    """The low 16 bits are the workgroups that share a load."""
    advance: Value = 0
    """From one K-tile's address to the next one's."""

    def unless(self, condition: Value, other: Self) -> Self:
        """`other` in the waves where `condition` holds."""

        def choose(name: str) -> Value:
            dtype = fx.Int64 if name == "address" else fx.Int32
            return condition.select(dtype(getattr(other, name)), dtype(getattr(self, name)))

        return type(self)(*(choose(field.name) for field in fields(self)))

    def load(self, k_tile: Value = 0, slot: Value = 0, enabled: Value = 1) -> None:
        """A load that is not enabled moves nothing, but counts in tensorcnt like any other."""
        rocdl.tensor_load_to_lds(*self._descriptor(k_tile, slot, enabled))

    def store(self) -> None:
        rocdl.tensor_store_from_lds(*self._descriptor(0, 0, 1))

    def _descriptor(self, k_tile: Value, slot: Value, enabled: Value) -> list[Value]:
        address = self.address + fx.Int64(k_tile) * fx.Int64(self.advance)
        target = fx.Int32(fx.ptrtoint(lds(self.lds_offset))) + slot
        place = _words(enabled, target, address, fx.Int32(address >> 32) | IMAGE_TYPE)
        # Valid sizes never exceed the rectangle's, so their high halves are zero.
        extents = (self.valid_width << 16, self.valid_rows << 16)
        shape = _words(self.flags, *extents, self.width << 16, self.rows, self.stride, 0, 0)
        higher_dimensions = (fx.Vector.filled(size, 0, fx.Int32) for size in (4, 4, 8))
        return [as_ir_value(group) for group in (place, shape, *higher_dimensions)]


def _words(*words: Value) -> Value:
    return fx.Vector.from_elements([fx.Int32(word) for word in words], fx.Int32)
