"""Reads a tensor map that is described by the arguments of `cuTensorMapEncodeTiled`."""

import itertools
import operator
import re
from collections.abc import Callable, Collection, Mapping

from fencepost.launch import fields
from fencepost.launch.errors import InputError
from fencepost.launch.tensor_map import ELEMENT_BITS, FILLS, INTERLEAVES, SWIZZLES, TensorMap

REQUIRED_KEYS = ("data_type", "box_dim", "swizzle")
_KEYS = (*TensorMap.__dataclass_fields__, "tensor_rank", "l2_promotion")
_KEY_ALIASES = {"tensor_data_type": "data_type", "type": "data_type", "box": "box_dim"}
_ENUMERATION = re.compile(r"(?i)cu_tensor_map_(data_type|interleave|swizzle|float_oob_fill)_")
_TYPE_ALIASES = {
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"s{bits}": f"int{bits}" for bits in (32, 64)},
    **{f"{short}{bits}": f"float{bits}" for short in ("f", "fp") for bits in (16, 32, 64)},
    **dict.fromkeys(("s8", "int8", "fp8", "e4m3", "e5m2"), "uint8"),
    "bf16": "bfloat16",
    "tf32": "tfloat32",
}
_SPAN_ALIASES = {"0": "none", "16": "16b", "32": "32b", "64": "64b", "128": "128b"}


def missing_keys(value: object) -> list[str]:
    given = fields.table(value, _KEYS, _KEY_ALIASES)
    return [key for key in REQUIRED_KEYS if key not in given]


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

    def sizes(key: str, default: tuple[int, ...] = ()) -> tuple[int, ...]:
        with fields.about(key):
            return fields.integers(given[key]) if key in given else default

    data_type, box = named("data_type", ELEMENT_BITS, _TYPE_ALIASES), sizes("box_dim")
    dims = sizes("global_dim", tuple(max(size, 1 << 31 // len(box)) for size in box))
    if fields.integer(given.get("tensor_rank", len(dims))) != len(dims):
        raise InputError(f"tensor_rank disagrees with global_dim {list(dims)}")
    dense = itertools.accumulate(dims[:-1], operator.mul)
    return TensorMap(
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
