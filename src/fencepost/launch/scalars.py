"""Encodes one number as the bytes of a PTX type."""

import contextlib
import struct

import numpy as np

from fencepost.launch import fields
from fencepost.launch.errors import InputError

_FLOATS = {"f16": "<e", "bf16": "<f", "f32": "<f", "f64": "<d"}
TYPES = (*(f"{kind}{bits}" for kind in "usb" for bits in (8, 16, 32, 64)), *_FLOATS)


def size_of(scalar_type: str) -> int:
    return int(scalar_type.lstrip("usbf")) // 8


def encode_scalar(value: object, scalar_type: str) -> bytes:
    """Hexadecimal gives any type's bits. In a `b` type, `2` is an integer and `2.0` a float."""
    size = size_of(scalar_type)
    number = _number(value)
    if scalar_type in _FLOATS and not (isinstance(value, str) and "x" in value.lower()):
        return _encode_float(number, scalar_type)
    if isinstance(number, float) and scalar_type.startswith("b"):
        if size < 4:
            raise InputError(f"say which format {number} is in: f16:{number} or bf16:{number}")
        return _encode_float(number, f"f{8 * size}")
    # Compilers declare signed parameters as unsigned, so either reading may fit.
    whole = fields.integer(number, -(1 << 8 * size - 1), (1 << 8 * size) - 1)
    return whole.to_bytes(size, "little", signed=whole < 0)


def _number(value: object) -> int | float:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float):
        return +value  # a bool becomes 0 or 1
    if isinstance(value, str):
        if value.strip().lower() in ("true", "false"):
            return int(value.strip().lower() == "true")
        with contextlib.suppress(InputError):
            return fields.integer(value)
        with contextlib.suppress(ValueError):
            return float(value)
    raise InputError(f"expected a number, not {fields.shown(value)}")


def _encode_float(number: float, scalar_type: str) -> bytes:
    try:
        packed = struct.pack(_FLOATS[scalar_type], float(number))
    except OverflowError:
        raise InputError(f"the number is too large for {scalar_type}") from None
    if scalar_type != "bf16":
        return packed
    bits = int.from_bytes(packed, "little")
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).to_bytes(2, "little")  # to nearest even
