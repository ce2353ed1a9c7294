"""Turns a Triton kernel's arguments into the bytes of its PTX parameters, as its launcher does."""

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from triton.backends.nvidia.driver import TMA_DTYPE_DEVICE_TO_HOST

from fencepost.capture.torch_memory import LaunchMemory
from fencepost.launch.errors import InputError
from fencepost.launch.tensor_map import ELEMENT_BITS, FILLS, SWIZZLES, Im2colMap, TensorMap

# A tuple argument has a tuple of types.
ArgumentType = str | tuple["ArgumentType", ...]
Argument = tuple[str, ArgumentType, Any]
Encoder = Callable[[str, Any, int], bytes]

INTEGER_BYTES = {f"{sign}{bits}": -(-bits // 8) for sign in "iu" for bits in (1, 8, 16, 32, 64)}


def encode_scalar(kind: str, value: Any) -> bytes:
    if size := INTEGER_BYTES.get(kind):
        return (int(value) % (1 << 8 * size)).to_bytes(size, "little")
    match kind:
        case "fp64":
            return struct.pack("<d", value)
        case "fp32" | "f32":
            with np.errstate(over="ignore"):
                return np.float32(value).tobytes()
        case "bf16":  # Triton truncates.
            return encode_scalar("fp32", value)[2:]
        case "fp16":
            return struct.pack("<e", value)
    raise InputError(f"kernel arguments of type {kind} are not supported")


def encode_arguments(
    arguments: Iterable[Argument], encoders: Iterator[Encoder | None], memory: LaunchMemory
) -> Iterator[bytes]:
    """`encoders` has one for each descriptor, or nothing if the GPU cannot use descriptors."""
    for name, kind, value in arguments:
        if isinstance(kind, tuple):
            fields = getattr(value, "_fields", range(len(kind)))
            names = (f"{name}.{field}" for field in fields)
            yield from encode_arguments(zip(names, kind, value, strict=True), encoders, memory)
        elif kind.startswith("*"):
            yield encode_scalar("u64", memory.address_of(name, value))
        elif kind.startswith("tensordesc"):
            address = memory.address_of(name, value.base)
            if encode := next(encoders, None):
                yield encode(name, value, address)
            else:
                yield from _descriptor_without_tma(value, address)
            yield from (encode_scalar("i32", size) for size in value.shape)
            yield from (encode_scalar("i64", stride) for stride in value.strides)
        elif kind != "constexpr":
            yield encode_scalar(kind, value)


def _descriptor_without_tma(descriptor: Any, address: int) -> Iterator[bytes]:
    for number in (address, *descriptor.shape, *descriptor.strides):
        yield encode_scalar("i64", number)
    yield encode_scalar("i1", descriptor.padding == "nan")
    if hasattr(descriptor, "round_f32_to_tf32"):  # Since Triton 3.7.
        yield encode_scalar("i1", descriptor.round_f32_to_tf32)


def tensor_map(descriptor: Any, address: int, layout: dict[str, Any]) -> TensorMap:
    data_type = list(ELEMENT_BITS)[TMA_DTYPE_DEVICE_TO_HOST[layout["elem_type"]]]
    innermost, *outer = reversed(descriptor.shape)
    tiled = TensorMap(
        data_type="tfloat32" if getattr(descriptor, "round_f32_to_tf32", False) else data_type,
        global_address=address,
        global_dim=(innermost * 2 if layout["fp4_padded"] else innermost, *outer),
        global_strides=tuple(each * layout["elem_size"] for each in descriptor.strides[-2::-1]),
        box_dim=tuple(reversed(layout["block_size"])),
        swizzle=SWIZZLES[layout["swizzle"]],
        oob_fill=FILLS[descriptor.padding == "nan"],
    )
    if not layout.get("is_im2col"):
        return tiled
    return Im2colMap(
        **vars(replace(tiled, element_strides=tuple(reversed(descriptor.element_strides or ())))),
        lower_corner=tuple(reversed(descriptor.pixel_box_lower_corner)),
        upper_corner=tuple(reversed(descriptor.pixel_box_upper_corner)),
    )
