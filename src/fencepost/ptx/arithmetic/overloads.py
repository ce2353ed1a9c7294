"""Opcodes such as `add` name an integer instruction and a floating-point one."""

from collections.abc import Callable

from fencepost.ptx.arithmetic.float_types import FLOAT_TYPES
from fencepost.ptx.decoding import Decoder, Decoding, decodes

_overloads: dict[tuple[str, bool], Decoder] = {}


@decodes("abs", "add", "div", "mad", "max", "min", "mul", "neg", "sub")
def _by_type(decoding: Decoding) -> None:
    is_float = any(modifier in FLOAT_TYPES for modifier in decoding.modifiers)
    _overloads[decoding.opcode, is_float](decoding)


def overloads(*opcodes: str, floats: bool) -> Callable[[Decoder], Decoder]:
    def register(decoder: Decoder) -> Decoder:
        _overloads.update({(opcode, floats): decoder for opcode in opcodes})
        return decoder

    return register
