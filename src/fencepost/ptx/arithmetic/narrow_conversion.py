"""`cvt` to and from packed and narrow floating-point formats."""

from dataclasses import dataclass

from fencepost.machine.formats import FORMATS, Rounding, narrow, widen
from fencepost.native.vector import F32, S8, U8, U32, Kind, Vector, clamp, intrinsic, select
from fencepost.ptx.arithmetic.float_types import ROUNDINGS, relu
from fencepost.ptx.arithmetic.move import pack
from fencepost.ptx.decoding import Decoding, UnsupportedError

_FIXED_POINT, _FIXED_POINT_ONE = "s2f6", 64
_ROUNDINGS = ROUNDINGS | {"rna": Rounding.NEAREST_AWAY}


@dataclass(frozen=True)
class _Packing:
    element: str
    stride: int
    count: int = 1

    @property
    def name(self) -> str:
        return f"{self.element}x{self.count}" if self.count > 1 else self.element

    @property
    def kind(self) -> Kind:
        return Kind("unsigned", self.stride * self.count)

    def read(self, register: Vector) -> list[Vector]:
        """The values, lowest first."""
        fields = [register >> n * self.stride for n in range(self.count)]
        if self.element == _FIXED_POINT:
            return [field.to(S8).to(F32) / _FIXED_POINT_ONE for field in fields]
        return [widen(field, FORMATS[self.element]) for field in fields]

    def encode(self, value: Vector, rounding: Rounding | Vector, saturate: bool) -> Vector:
        if self.element != _FIXED_POINT:
            return narrow(value, FORMATS[self.element], rounding, saturate)
        steps = clamp(intrinsic("rint", value * _FIXED_POINT_ONE), -128, 127)
        return select(value.is_nan(), 127, steps).to(S8).view(U8)


_STRIDES = {"f32": 32, "tf32": 32, "f16": 16, "bf16": 16, "e2m1": 4} | dict.fromkeys(
    ("e4m3", "e5m2", "e2m3", "e3m2", "ue8m0", _FIXED_POINT), 8
)
PACKINGS = {
    packing.name: packing
    for element, stride in _STRIDES.items()
    for count in {32: (1,), 16: (1, 2), 8: (2, 4), 4: (2, 4)}[stride]
    for packing in [_Packing(element, stride, count)]
}


def _rounding_modes(result: _Packing) -> tuple[str, ...]:
    if result.element == _FIXED_POINT:
        return ("rn",)
    if result.element == "ue8m0":
        return "rz", "rp"
    if result.count == 4:
        return ("rs",)
    return "rn", "rz", *{"tf32": ["rna"], "f16x2": ["rs"], "bf16x2": ["rs"]}.get(result.name, [])


def _random_fractions(bits: Vector, result: _Packing) -> list[Vector]:
    """What `.rs` adds to each element, lowest first, as a fraction of its last place."""
    if result.count == 2:
        used = FORMATS["f32"].mantissa_bits - FORMATS[result.element].mantissa_bits
        return [bits << 32 - used, bits >> 16 << 32 - used]
    if result.stride == 4:
        pairs = [(bits & 0xFF) | (bits >> 8 & 0xFF00), (bits >> 8 & 0xFF) | (bits >> 16 & 0xFF00)]
    else:
        pairs = [bits & 0xFFFF, bits >> 16]
    # The ISA gives each pair 16 bits without saying how it shares them. We read them from each end.
    return [fraction for p in pairs for fraction in (p << 16, intrinsic("bitreverse", p))]


def convert_narrow(decoding: Decoding, result_type: str, source_type: str) -> None:
    result, source = PACKINGS.get(result_type), PACKINGS.get(source_type)
    if not result or not source or (source_type != "f32" and source.count != result.count):
        raise UnsupportedError(f"there is no conversion from .{source_type} to .{result_type}")
    mode = decoding.need(*_rounding_modes(result))
    rectifies, saturates = decoding.take("relu"), bool(decoding.take("satfinite"))
    scaled = mode == "rn" and result.count == 2 and decoding.take("scaled::n2::ue8m0")
    scales = PACKINGS["ue8m0x2"]
    inputs = result.count // source.count

    def compute(*operands: Vector) -> Vector:
        values = [value for operand in operands[inputs - 1 :: -1] for value in source.read(operand)]
        if scaled:
            factors = scales.read(operands[-1])
            widens = result.stride > source.stride
            values = [v * f if widens else v / f for v, f in zip(values, factors, strict=True)]
        roundings: list[Vector] | list[Rounding] = (
            _random_fractions(operands[-1], result)
            if mode == "rs"
            else [_ROUNDINGS[mode]] * len(values)
        )
        encodings = [
            result.encode(relu(value) if rectifies else value, roundings[n], saturates)
            for n, value in enumerate(values)
        ]
        return pack(encodings, result.kind)

    last = [U32] if mode == "rs" else [scales.kind] if scaled else []
    decoding.lanewise(compute, [result.kind], [source.kind] * inputs + last)
