"""PTX's fundamental types."""

from fencepost.native.vector import BOOL, Kind

UNSIGNED = ("u8", "u16", "u32", "u64")
SIGNED = ("s8", "s16", "s32", "s64")
UNTYPED = ("b8", "b16", "b32", "b64", "b128")
FLOATS = ("f16", "f32", "f64")

TYPE_BITS = {name: int(name[1:]) for name in UNSIGNED + SIGNED + UNTYPED + FLOATS} | {
    "pred": 1,
    "bf16": 16,
    "f16x2": 32,
    "bf16x2": 32,
    "tf32": 32,
}


def type_bits(name: str) -> int:
    return TYPE_BITS[name]


def kind_of(name: str) -> Kind:
    """Formats that LLVM has no arithmetic for are seen as their bits."""
    if name == "pred":
        return BOOL
    if name in FLOATS:
        return Kind("float", TYPE_BITS[name])
    return Kind("signed" if name in SIGNED else "unsigned", TYPE_BITS[name])
