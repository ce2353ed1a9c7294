"""PTX's types as Python numbers, with exact rounding. It shares no code with the executor."""

import functools
import math
import re
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Integer:
    bits: int
    signed: bool = False
    unit: float = 1

    @property
    def lowest(self):
        return -(2 ** (self.bits - 1)) if self.signed else 0

    @property
    def highest(self):
        return self.lowest + 2**self.bits - 1

    def wrap(self, value):
        return (value - self.lowest) % 2**self.bits + self.lowest

    def clamp(self, value):
        return min(max(value, self.lowest), self.highest)

    def decode(self, bits):
        return self.wrap(bits) * self.unit

    def edges(self):
        top = 2 ** (self.bits - 1)
        return [n % 2**self.bits for n in (0, 1, 2, -1, -2, top, top - 1, 15, 16, 31, 32, 33, 64)]

    def random(self, rng):
        """Of every magnitude, so that counts and positions of bits are often in range."""
        length = rng.choice([self.bits, self.bits, 4, 6, rng.randint(1, self.bits)])
        return rng.getrandbits(length) * rng.choice([1, 1, 1, -1]) % 2**self.bits


@dataclass(frozen=True)
class Float:
    exponent: int
    mantissa: int
    specials: str = "inf nan"
    signed: bool = True

    @property
    def bits(self):
        return self.signed + self.exponent + self.mantissa

    @property
    def bias(self):
        return 2 ** (self.exponent - 1) - 1

    @property
    def least_exponent(self):
        return 1 - self.bias if self.mantissa else -self.bias

    @property
    def largest_bits(self):
        reserved = {"inf nan": 2**self.mantissa, "nan": 1, "": 0}[self.specials]
        return 2 ** (self.exponent + self.mantissa) - 1 - reserved

    @functools.cached_property
    def largest(self):
        return self.decode(self.largest_bits)

    def decode(self, bits):
        assert bits < 2**self.bits, "padding must be zero"
        sign, magnitude = divmod(bits, 2 ** (self.exponent + self.mantissa))
        exponent, fraction = divmod(magnitude, 2**self.mantissa)
        if magnitude > self.largest_bits:
            value = math.inf if "inf" in self.specials and not fraction else math.nan
        elif exponent == 0 and self.mantissa:
            value = math.ldexp(fraction, self.least_exponent - self.mantissa)
        else:
            value = math.ldexp(fraction + 2**self.mantissa, exponent - self.bias - self.mantissa)
        return -value if sign else value

    def last_place(self, value):
        """The exponent of the last place of a number of this size."""
        numerator, denominator = abs(value).as_integer_ratio()
        exponent = numerator.bit_length() - denominator.bit_length()
        exponent -= numerator << max(-exponent, 0) < denominator << max(exponent, 0)
        return max(exponent if value else -math.inf, self.least_exponent) - self.mantissa

    def round(self, value, mode="rn", saturate=False):
        """`mode` is a PTX rounding, or the fraction of a last place that `.rs` adds."""
        if value != value:
            return math.nan if self.specials else self.largest
        negative = value < 0 or (value == 0 and math.copysign(1, value) < 0)
        outward = mode == ("rm" if negative else "rp")
        result = abs(value)
        if result != math.inf:
            place = self.last_place(value)
            steps, rest = divmod(Fraction(result) / Fraction(2) ** place, 1)
            if isinstance(mode, Fraction):
                steps += rest + mode >= 1
            elif mode in ("rn", "rna"):
                steps += 2 * rest > 1 or (2 * rest == 1 and (mode == "rna" or steps % 2 == 1))
            else:
                steps += outward and rest > 0
                saturate = saturate or not outward
            result = math.inf if steps.bit_length() + place > 1024 else math.ldexp(steps, place)
        if result > self.largest:
            result = self.largest if saturate else math.inf if "inf" in self.specials else math.nan
        if not self.mantissa:
            result = max(result, 2.0**self.least_exponent)
        return -result if negative and self.signed else result

    def flush(self, value):
        return value * 0.0 if abs(value) < 2.0**self.least_exponent else value

    def edges(self):
        one, normal, last = self.bias << self.mantissa, 1 << self.mantissa, self.largest_bits
        sign = self.signed << self.bits - 1
        both = [0, 1, one, last, last + 1]
        more = [normal - 1, normal, one + 1, 2**self.bits - 1]
        return [bits % 2**self.bits for bits in both + [sign | bits for bits in both] + more]

    def random(self, rng):
        """Mostly near 1, so that operands interact, and often with few bits, so that ties occur."""
        spread = rng.choice([2, 2, 8, 30, 70, 2**self.exponent])
        exponent = (self.bias + rng.randint(-spread, spread)) % 2**self.exponent
        zeros = rng.choice([0, rng.randint(0, self.mantissa)])
        fraction = rng.getrandbits(self.mantissa) >> zeros << zeros
        return (
            rng.getrandbits(self.signed) << self.exponent | exponent
        ) << self.mantissa | fraction


@dataclass(frozen=True)
class Packed:
    """Its value is a tuple, lowest element first."""

    element: Integer | Float
    count: int

    @property
    def stride(self):
        return 8 if self.element.bits == 6 else self.element.bits

    @property
    def bits(self):
        return self.stride * self.count

    def join(self, elements):
        return sum(bits << self.stride * n for n, bits in enumerate(elements))

    def decode(self, bits):
        fields = (bits >> self.stride * n & 2**self.stride - 1 for n in range(self.count))
        return tuple(map(self.element.decode, fields))

    def edges(self):
        edges = self.element.edges()
        return [self.join((edges * 2)[n : n + self.count]) for n in range(len(edges))]

    def random(self, rng):
        return self.join(self.element.random(rng) for _ in range(self.count))


FLOATS = {
    "f64": Float(11, 52),
    "f32": Float(8, 23),
    "tf32": Float(8, 10),
    "bf16": Float(8, 7),
    "f16": Float(5, 10),
    "e5m2": Float(5, 2),
    "e4m3": Float(4, 3, "nan"),
    "e3m2": Float(3, 2, ""),
    "e2m3": Float(2, 3, ""),
    "e2m1": Float(2, 1, ""),
    "ue8m0": Float(8, 0, "nan", signed=False),
    "ue4m3": Float(4, 3, "nan", signed=False),
}


@functools.cache
def type_named(name):
    if match := re.fullmatch(r"(.+)x(\d)", name):
        return Packed(type_named(match[1]), int(match[2]))
    special = {"pred": Integer(1), "s2f6": Integer(8, True, 1 / 64), **FLOATS}
    return special.get(name) or Integer(int(name[1:]), name[0] == "s")


def element_named(name):
    return type_named(name.partition("x")[0])
