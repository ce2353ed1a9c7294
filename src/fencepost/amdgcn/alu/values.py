"""How typed values lie in 32-bit words."""

from collections.abc import Sequence
from typing import NamedTuple

from fencepost.machine.formats import FORMATS, Rounding, narrow, widen
from fencepost.machine.op import LANES
from fencepost.native.vector import BOOL, F32, F64, U32, U64, Kind, Vector, select

Value = Vector | list[Vector]


class Form(NamedTuple):
    type: str
    """Such as `u32`, `s16` or a float format; `mask` for a bit per lane; `scc`."""
    is_uniform: bool
    length: int = 1
    """More than one makes the value a list."""
    first_bit: int = 0
    negated: bool = False
    absolute: bool = False

    @property
    def bits(self) -> int:
        return bits_of(self.type)

    @property
    def words(self) -> int:
        return -(-self.length * self.bits // 32)


def bits_of(type: str) -> int:
    if type in FORMATS:
        return FORMATS[type].bits
    return 32 if type in ("mask", "scc") else int(type[1:])


def _integer_kind(type: str) -> Kind:
    return Kind("signed" if type[0] == "s" else "unsigned", bits_of(type))


def field(words: Sequence[Vector], first_bit: int, bits: int) -> Vector:
    """With the bits above it left in, if it is narrower than a word."""
    index, shift = divmod(first_bit, 32)
    if bits == 64:
        return words[index].to(U64) | words[index + 1].to(U64) << 32
    low = words[index] >> shift
    return low | words[index + 1] << 32 - shift if shift + bits > 32 else low


def decode(bits: Vector, type: str) -> Vector:
    """Floats narrower than f32 become f32."""
    if type in ("f32", "f64"):
        return bits.view(F32 if type == "f32" else F64)
    return widen(bits, FORMATS[type]) if type in FORMATS else bits.to(_integer_kind(type))


def read_all(form: Form, words: Sequence[Vector], lanes: int) -> list[Vector]:
    words = [word.repeat(lanes) if len(word) != lanes else word for word in words]
    values, sign = [], 1 << form.bits - 1
    for index in range(form.length):
        bits = field(words, form.first_bit + index * form.bits, form.bits)
        bits = bits & ~sign if form.absolute else bits
        values.append(decode(bits ^ sign if form.negated else bits, form.type))
    return values


def read(form: Form, words: Sequence[Vector], lanes: int) -> Value:
    if form.type in ("mask", "scc"):
        return words[0].view(BOOL) if form.type == "mask" else words[0] != 0
    values = read_all(form, words, lanes)
    return values if form.length > 1 else values[0]


def encode(value: Vector, type: str, rounding: Rounding, saturates: bool) -> Vector:
    if type not in FORMATS:
        assert value.kind.bits == bits_of(type), f"computed {value.kind}, not {type}"
        return value.as_bits().to(U64 if bits_of(type) == 64 else U32)
    if repr(value.kind) == type:
        return value.as_bits()
    format = FORMATS[type]
    if not saturates:
        return narrow(value, format, rounding)
    largest = narrow(value, format, rounding, saturate=True)
    if format.bits < 16:
        return largest
    return select(abs(value) == float("inf"), narrow(value, format), largest)


def pack(form: Form, encodings: Sequence[Vector], old: Vector | None) -> list[Vector]:
    """`old` is the word that holds what is narrower than a word."""
    if form.bits == 64:
        return [half.to(U32) for bits in encodings for half in (bits, bits >> 32)]
    written = (1 << form.bits * form.length) - 1 << form.first_bit
    words = [encodings[0].like(0) if old is None else old & ~written] * form.words
    for position, bits in enumerate(encodings):
        index, shift = divmod(form.first_bit + position * form.bits, 32)
        words[index] = words[index] | bits << shift
        if shift + form.bits > 32:
            words[index + 1] = words[index + 1] | bits >> 32 - shift
    return words


def lanes_of(forms: Sequence[Form]) -> int:
    return 1 if all(form.is_uniform and form.type != "mask" for form in forms) else LANES
