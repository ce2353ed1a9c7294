"""The kernel-argument segment, and the SGPRs that point to it or hold parts of it."""

import struct
from typing import NamedTuple

import numpy as np

from fencepost.amdgcn.syntax import Argument, Function
from fencepost.launch.errors import InputError
from fencepost.launch.model import Buffer, Launch
from fencepost.machine.memory import PARAMETERS

MAX_USER_SGPRS = 32
HOST_CALL_BUFFER = PARAMETERS + (1 << 30)
# Compilers widen their loads past the last argument.
_PADDING = 64
_PACKET_BYTES = 64
_HOST_CALLS = "hidden_hostcall_buffer"
_USER_SGPRS = {
    "dispatch_ptr": 2,
    "queue_ptr": 2,
    "kernarg_segment_ptr": 2,
    "dispatch_id": 2,
    "private_segment_size": 1,
}


class UserSgprs(NamedTuple):
    firsts: dict[str, int]
    preloaded_at: int
    preloaded: range
    """Dwords of the arguments."""


def user_sgprs(function: Function) -> UserSgprs:
    firsts, count, setting = {}, 0, function.descriptor.get
    for name, length in _USER_SGPRS.items():
        if setting(f"user_sgpr_{name}"):
            firsts[name], count = count, count + length
    first, length = (setting(f"user_sgpr_kernarg_preload_{key}", 0) for key in ("offset", "length"))
    if count + length > MAX_USER_SGPRS or 4 * (first + length) > dispatch_offset(function):
        raise InputError(f"{function.name} preloads more arguments than it has, or than SGPRs hold")
    return UserSgprs(firsts, count, range(first, first + length))


def visible(function: Function) -> list[Argument]:
    return [each for each in function.arguments if not each.kind.startswith("hidden_")]


def may_call_host(function: Function) -> bool:
    return any(each.kind == _HOST_CALLS for each in function.arguments)


def dispatch_offset(function: Function) -> int:
    """The dispatch packet follows the arguments."""
    end = max((each.offset + each.size for each in function.arguments), default=0)
    return end + -end % _PADDING + _PADDING


def argument_buffer(function: Function, launch: Launch) -> Buffer:
    hidden = {"hidden_grid_dims": 3, "hidden_dynamic_lds_size": launch.shared_bytes}
    hidden[_HOST_CALLS] = HOST_CALL_BUFFER
    for axis, groups, threads in zip("xyz", launch.grid, launch.block, strict=True):
        hidden |= {f"hidden_block_count_{axis}": groups, f"hidden_group_size_{axis}": threads}
    packet = dispatch_offset(function)
    data, given = bytearray(packet + _PACKET_BYTES), iter(launch.arguments)
    for each in function.arguments:
        number = hidden.get(each.kind, 0) % (1 << 8 * each.size)
        is_hidden = each.kind.startswith("hidden_")
        value = number.to_bytes(each.size, "little") if is_hidden else next(given)
        data[each.offset : each.offset + each.size] = value
    items = (g * b % (1 << 32) for g, b in zip(launch.grid, launch.block, strict=True))
    sizes = function.scratch_bytes, function.lds_bytes + launch.shared_bytes
    struct.pack_into("<4x3H2x5I", data, packet, *launch.block, *items, *sizes)
    return Buffer("the kernel's arguments", PARAMETERS, np.frombuffer(data, np.uint8))
