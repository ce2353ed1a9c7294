"""The few calls of the driver that programs built on the runtime make: those for tensor maps."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fencepost.capture.cuda.errors import Status
from fencepost.capture.cuda.runtime import Int, Runtime, find_call, implements
from fencepost.launch import tensor_map
from fencepost.launch.errors import InputError
from fencepost.launch.tensor_map import Im2colMap, TensorMap

_ADDRESS_OFFSET = struct.calcsize(tensor_map.ENCODING.format.partition("Q")[0])


@implements("cudaGetDriverEntryPoint")
def _entry_point(runtime: Runtime, symbol: int, out: int, _flags: int, status_out: int) -> None:
    name = runtime.process.string(symbol)
    find_call(name)
    runtime.process.put(out, "P", runtime.process.address_of(name))
    runtime.process.put(status_out, "i", Status.Success)


@implements("cudaGetDriverEntryPointByVersion")
def _entry_point_by_version(
    runtime: Runtime, symbol: int, out: int, _version: Int, flags: int, status_out: int
) -> None:
    _entry_point(runtime, symbol, out, flags, status_out)


def _named(names: tuple[str, ...], number: int, argument: str) -> str:
    if not 0 <= number < len(names):
        raise InputError(f"invalid tensor map: {number} is not a known {argument}")
    return names[number]


@dataclass(frozen=True)
class _Tensor:
    """The arguments with which every call that encodes a map begins."""

    out: int
    data_type: Int
    rank: Int
    address: int
    dimensions: int
    strides: int


@dataclass(frozen=True)
class _Traversal:
    element_strides: int
    interleave: Int


@dataclass(frozen=True)
class _Delivery:
    swizzle: Int
    l2_promotion: Int
    fill: Int


def _encode(
    runtime: Runtime,
    call: str,
    shared: tuple[_Tensor, _Traversal, _Delivery],
    make: Callable[[dict[str, Any]], TensorMap],
) -> int:
    """`make` adds the box to the fields that all maps have."""
    (tensor, traversal, delivery), get = shared, runtime.process.get
    try:
        if not 1 <= tensor.rank <= tensor_map.MAX_RANK:
            raise InputError(f"invalid tensor map: its rank is {tensor.rank}")
        fields = {
            "data_type": _named(tuple(tensor_map.ELEMENT_BITS), tensor.data_type, "data type"),
            "global_address": tensor.address,
            "global_dim": get(tensor.dimensions, f"{tensor.rank}Q"),
            "global_strides": get(tensor.strides, f"{tensor.rank - 1}Q"),
            "element_strides": get(traversal.element_strides, f"{tensor.rank}I"),
            "interleave": _named(tensor_map.INTERLEAVES, traversal.interleave, "interleave"),
            "swizzle": _named(tensor_map.SWIZZLES, delivery.swizzle, "swizzle"),
            "oob_fill": _named(tensor_map.FILLS, delivery.fill, "fill"),
        }
        encoded = make(fields).encode()
    except InputError as error:
        # The driver gives only a code, which leaves people guessing.
        runtime.warn(f"{call}: {error}")
        return Status.InvalidValue
    runtime.process.write(tensor.out, encoded)
    return Status.Success


@implements("cuTensorMapEncodeTiled")
def _encode_tiled(
    runtime: Runtime, tensor: _Tensor, box: int, traversal: _Traversal, delivery: _Delivery
) -> int:
    def make(fields: dict[str, Any]) -> TensorMap:
        return TensorMap(**fields, box_dim=runtime.process.get(box, f"{tensor.rank}I"))

    return _encode(runtime, "cuTensorMapEncodeTiled", (tensor, traversal, delivery), make)


@implements("cuTensorMapEncodeIm2col")
def _encode_im2col(
    runtime: Runtime,
    tensor: _Tensor,
    lower: int,
    upper: int,
    channels: Int,
    pixels: Int,
    traversal: _Traversal,
    delivery: _Delivery,
) -> int:
    def make(fields: dict[str, Any]) -> TensorMap:
        low, up = (runtime.process.get(at, f"{max(tensor.rank - 2, 0)}i") for at in (lower, upper))
        return Im2colMap(**fields, box_dim=(channels, pixels), lower_corner=low, upper_corner=up)

    return _encode(runtime, "cuTensorMapEncodeIm2col", (tensor, traversal, delivery), make)


@implements("cuTensorMapEncodeIm2colWide")
def _encode_wide(
    runtime: Runtime,
    tensor: _Tensor,
    lower: Int,
    upper: Int,
    channels: Int,
    pixels: Int,
    traversal: _Traversal,
    mode: Int,
    delivery: _Delivery,
) -> int:
    def make(fields: dict[str, Any]) -> TensorMap:
        return Im2colMap(
            **fields,
            box_dim=(channels, pixels),
            lower_corner=(lower,),
            upper_corner=(upper,),
            mode=_named(tensor_map.WIDE_MODES, mode, "wide mode"),
        )

    return _encode(runtime, "cuTensorMapEncodeIm2colWide", (tensor, traversal, delivery), make)


@implements("cuTensorMapReplaceAddress")
def _replace_address(runtime: Runtime, encoded: int, address: int) -> None:
    runtime.process.put(encoded + _ADDRESS_OFFSET, "P", address)
