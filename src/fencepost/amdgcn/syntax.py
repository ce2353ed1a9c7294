"""Parsed gfx1250 assembly. Plain data: a kernel is a list of instructions that keep their lines."""

from dataclasses import dataclass
from typing import NamedTuple

from fencepost.findings.model import SourceLine
from fencepost.launch.model import Dim3

TARGET = "gfx1250"
# Scalar registers, numbered as instructions encode them (ISA 3.3.1).
SGPRS, VCC, TTMP, NULL, M0, EXEC = 106, 106, 108, 124, 125, 126


class Register(NamedTuple):
    is_vector: bool
    first: int
    """For a VGPR, as written: without the bits that `s_set_vgpr_msb` supplies."""
    length: int = 1
    half: str = ""
    negated: bool = False
    absolute: bool = False


class Constant(NamedTuple):
    value: int | float
    negated: bool = False
    absolute: bool = False
    is_64_bit: bool = False


Operand = Register | Constant | str
"""A string is a label, `off`, or something like `hwreg(...)`."""


@dataclass(frozen=True, slots=True, eq=False)
class Instruction:
    mnemonic: str
    operands: tuple[Operand, ...]
    modifiers: dict[str, str]
    """Such as `{"offset": "16", "offen": ""}`."""
    line: int
    source: tuple[SourceLine, ...] = ()
    partner: "Instruction | None" = None
    """The second half of a dual instruction."""


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str
    """The metadata's `.value_kind`."""
    offset: int
    size: int


@dataclass(frozen=True)
class Function:
    name: str
    instructions: list[Instruction]
    labels: dict[str, int]
    """The index of the instruction that follows each."""
    descriptor: dict[str, int]
    """The `.amdhsa_` directives that are plain numbers, without that prefix."""
    arguments: list[Argument]
    vgprs: int
    lds_bytes: int
    scratch_bytes: int
    most_threads: int
    required_block: Dim3 | None
    cluster: Dim3 | None
    tables: bytes
    """The read-only data that it names."""
