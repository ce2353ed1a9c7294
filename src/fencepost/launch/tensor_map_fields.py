"""Reads a tensor map that is described by the arguments of the driver's call that makes it."""

import itertools
import operator
import re
from collections.abc import Callable, Collection, Mapping

from fencepost.launch import fields
from fencepost.launch.errors import InputError
from fencepost.launch.tensor_map import (
    ELEMENT_BITS,
    FILLS,
    INTERLEAVES,
    SWIZZLES,
    WIDE_MODES,
    Im2colMap,
    TensorMap,
)

_COLUMN_KEYS = ("channels_per_pixel", "pixels_per_column")
_CORNER_KEYS = ("pixel_box_lower_corner", "pixel_box_upper_corner")
_IM2COL_KEYS = (*_COLUMN_KEYS, *_CORNER_KEYS, "mode")
_KEYS = (*TensorMap.__dataclass_fields__, *_IM2COL_KEYS, "tensor_rank", "l2_promotion")
_KEY_ALIASES = {"tensor_data_type": "data_type", "type": "data_type", "box": "box_dim"}
_KEY_ALIASES |= {f"{key}_width": key for key in _CORNER_KEYS}
_ENUMERATION = re.compile(
    r"(?i)cu_tensor_map_(data_type|interleave|swizzle|float_oob_fill|im2col_wide_mode)_"
)
_TYPE_ALIASES = {
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"s{bits}": f"int{bits}" for bits in (32, 64)},
    **{f"{short}{bits}": f"float{bits}" for short in ("f", "fp") for bits in (16, 32, 64)},
    **dict.fromkeys(("s8", "int8", "fp8", "e4m3", "e5m2"), "uint8"),
    "bf16": "bfloat16",
    "tf32": "tfloat32",
}
_SPAN_ALIASES = {"0": "none", "16": "16b", "32": "32b", "64": "64b", "128": "128b"}


def required_keys(is_im2col: bool) -> tuple[str, ...]:
    # The tensor's sizes say where an im2col column wraps, and where it may start.
    shape = ("global_dim", *_CORNER_KEYS, *_COLUMN_KEYS) if is_im2col else ("box_dim",)
    return ("data_type", *shape, "swizzle")


def missing_keys(value: object) -> list[str]:
    given = fields.table(value, _KEYS, _KEY_ALIASES)
    return [key for key in required_keys(_is_im2col(given)) if key not in given]


def _is_im2col(given: Mapping[str, object]) -> bool:
    named = [key for key in _IM2COL_KEYS if key in given]
    if named and "box_dim" in given:
        raise InputError(f"box_dim is for a tiled map, and {named[0]} for an im2col one")
    return bool(named)


def read_tensor_map(value: object, locate: Callable[[object], int]) -> TensorMap:
    """Without an address and sizes, the map describes a very large tensor of invented data."""
    given = fields.table(value, _KEYS, _KEY_ALIASES)
    if missing := missing_keys(value):
        raise InputError(f"the tensor map needs {' and '.join(missing)}")
    if "global_address" in given and "global_dim" not in given:
        raise InputError("a tensor map with a global_address needs global_dim")

    def named(key: str, choices: Collection[str], aliases: Mapping[str, str]) -> str:
        with fields.about(key):
            spelling = _ENUMERATION.sub("", str(given.get(key, "none")))
            usable = {alias: name for alias, name in aliases.items() if name in choices}
            return fields.choice(spelling, choices, usable)

    def sizes(key: str, default: tuple[int, ...] = (), least: int = 0) -> tuple[int, ...]:
        with fields.about(key):
            return fields.integers(given[key], least) if key in given else default

    def count(key: str) -> int:
        with fields.about(key):
            return fields.integer(given[key])

    data_type = named("data_type", ELEMENT_BITS, _TYPE_ALIASES)
    box = tuple(map(count, _COLUMN_KEYS)) if _is_im2col(given) else sizes("box_dim")
    dims = sizes("global_dim", tuple(max(size, 1 << 31 // len(box)) for size in box))
    if fields.integer(given.get("tensor_rank", len(dims))) != len(dims):
        raise InputError(f"tensor_rank disagrees with global_dim {list(dims)}")
    dense = itertools.accumulate(dims[:-1], operator.mul)
    tiled = TensorMap(
        data_type,
        locate(given.get("global_address", "pointer")),
        dims,
        sizes("global_strides", tuple(n * ELEMENT_BITS[data_type] // 8 for n in dense)),
        box,
        sizes("element_strides"),
        named("interleave", INTERLEAVES, _SPAN_ALIASES),
        named("swizzle", SWIZZLES, _SPAN_ALIASES),
        named("oob_fill", FILLS, {"zero": "none", "nan": "nan_request_zero_fma"}),
    )
    if not _is_im2col(given):
        return tiled
    lower, upper = (sizes(key, least=-(1 << 31)) for key in _CORNER_KEYS)
    mode = named("mode", WIDE_MODES, {}) if "mode" in given else Im2colMap.mode
    return Im2colMap(**vars(tiled), lower_corner=lower, upper_corner=upper, mode=mode)
