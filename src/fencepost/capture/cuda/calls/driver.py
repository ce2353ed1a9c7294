"""The few calls of the driver that programs built on the runtime make: those for tensor maps."""

import struct

from fencepost.capture.cuda.errors import Status
from fencepost.capture.cuda.runtime import Int, Runtime, find_call, implements
from fencepost.launch import tensor_map
from fencepost.launch.errors import InputError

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


@implements("cuTensorMapEncodeTiled")
def _encode_tiled(
    runtime: Runtime,
    out: int,
    data_type: Int,
    rank: Int,
    address: int,
    dimensions: int,
    strides: int,
    box: int,
    element_strides: int,
    interleave: Int,
    swizzle: Int,
    _l2_promotion: Int,
    fill: Int,
) -> int:
    get = runtime.process.get
    try:
        if not 1 <= rank <= tensor_map.MAX_RANK:
            raise InputError(f"invalid tensor map: its rank is {rank}")
        encoded = tensor_map.TensorMap(
            _named(tuple(tensor_map.ELEMENT_BITS), data_type, "data type"),
            address,
            get(dimensions, f"{rank}Q"),
            get(strides, f"{rank - 1}Q"),
            get(box, f"{rank}I"),
            get(element_strides, f"{rank}I"),
            _named(tensor_map.INTERLEAVES, interleave, "interleave"),
            _named(tensor_map.SWIZZLES, swizzle, "swizzle"),
            _named(tensor_map.FILLS, fill, "fill"),
        ).encode()
    except InputError as error:
        # The driver gives only a code, which leaves people guessing.
        runtime.warn(f"cuTensorMapEncodeTiled: {error}")
        return Status.InvalidValue
    runtime.process.write(out, encoded)
    return Status.Success


@implements("cuTensorMapReplaceAddress")
def _replace_address(runtime: Runtime, encoded: int, address: int) -> None:
    runtime.process.put(encoded + _ADDRESS_OFFSET, "P", address)
