"""What an instruction family sees while it turns one instruction into ops."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from fencepost.amdgcn import syntax
from fencepost.amdgcn.modes import MSB_SHIFT, Mode
from fencepost.amdgcn.registers import (
    EXEC,
    FIRST_VGPR_NUMBER,
    SCALARS,
    SINK,
    VECTORS,
    ZEROS,
    RegisterFile,
)
from fencepost.amdgcn.state import NO_QUEUE
from fencepost.amdgcn.syntax import Constant, Function, Instruction, Operand, Register
from fencepost.machine.faults import UnsupportedError
from fencepost.machine.op import ALL_LANES, LANES, Op
from fencepost.native.function import Compiled

AnyOp = TypeVar("AnyOp", bound=Op)

# Which two bits of the mode complete a VGPR's number.
DST, SRC0, SRC1, SRC2, NO_MSBS = range(5)
LOW_HALF, HIGH_HALF, WHOLE = 1, 2, 3
UNGUARDED = 0
_NULL = Register(False, syntax.NULL)
_ENCODING = re.compile(r"(_e32|_e64)?(_dpp)?$")

Span = tuple[int, int, int]
"""The number of a first register, how many there are, and which halves of them."""


@dataclass(slots=True)
class Effects:
    """What an instruction does to registers, for hazards and for dataflow."""

    reads: list[Span] = field(default_factory=list)
    writes: list[Span] = field(default_factory=list)
    steering: list[Span] = field(default_factory=list)
    """The reads that are an address, a descriptor or a condition."""
    is_partial: bool = False
    """What it writes keeps some of its old value."""
    unit: int = NO_QUEUE
    """Its queue under `va_vdst` or `vm_vsrc`."""
    weight: int = 1
    queues: tuple[int, ...] = ()
    """The memory counters that it raises."""
    translates: Literal["", "scalar", "vector", "copy"] = ""
    drains: bool = False
    """It waits as `s_wait_xcnt 0` does."""
    source: int | None = None
    """The memory that its data comes from, and the one that it goes to."""
    target: int | None = None
    depends_on_schedule: bool = False
    offset: int = 0
    """Of a load, for when its base points to the kernel's arguments."""
    scope: int = 0
    may_be_atomic: bool = False
    """It is an atomic, or a load or store that an atomic one could have been compiled to."""
    other_half: "Effects | None" = None

    @property
    def halves(self) -> "tuple[Effects, ...]":
        """Both of a dual instruction, else itself."""
        return (self, self.other_half) if self.other_half else (self,)


def numbers_in(spans: Iterable[Span]) -> list[int]:
    return [first + n for first, count, _ in spans for n in range(count)]


class Context(NamedTuple):
    function: Function
    registers: RegisterFile
    features: set[str]
    """What the kernel uses, so that others pay nothing for it."""
    first_guesses: set[Instruction]
    """Loads that start a compare-and-swap loop, which corrects whatever they read."""


class Decoding:
    """A family takes the modifiers that it honours. Any left make the instruction unsupported."""

    def __init__(self, instruction: Instruction, mode: Mode, context: Context) -> None:
        self.instruction, self.mode = instruction, mode
        self.function, self.registers, self.features, self.first_guesses = context
        self.name = _ENCODING.sub("", instruction.mnemonic, count=1).replace("v_dual_", "v_")
        self.operands, self.modifiers = list(instruction.operands), dict(instruction.modifiers)
        self.effects = Effects()
        self.guard = EXEC
        self.first_source = 0
        """Where the first source is once DPP has gathered it."""
        self.ops: list[Op] = []

    def flag(self, name: str) -> bool:
        return self.modifiers.pop(name, "0") != "0"

    def number(self, name: str, default: int = 0) -> int:
        return _integer(self.modifiers.pop(name), name) if name in self.modifiers else default

    def numbers(self, name: str, count: int, default: int = 0) -> list[int]:
        items = self.modifiers.pop(name, "").strip("[]").split(",")
        given = [_integer(item, name) for item in items if item]
        return (given + [default] * count)[: max(count, len(given))]

    def choice(self, name: str, choices: dict[str, int]) -> int:
        """The first of `choices` is the default."""
        value = self.modifiers.pop(name, next(iter(choices)))
        if value not in choices:
            raise UnsupportedError(f"we do not know {name}:{value}")
        return choices[value]

    def expect_operands(self, *counts: int) -> list[Operand]:
        if len(self.operands) not in counts:
            raise UnsupportedError(f"it has {len(self.operands)} operands")
        return self.operands

    def span(self, operand: Operand, length: int, slot: int, halves: int = WHOLE) -> Span:
        if not isinstance(operand, Register):
            name = operand.value if isinstance(operand, Constant) else operand
            raise UnsupportedError(f"we do not know the operand {name} here")
        if operand.length != length:
            raise UnsupportedError(f"an operand has {operand.length} registers, not {length}")
        first = operand.first
        if not operand.is_vector:
            return first, length, halves
        if slot != NO_MSBS and first < 256:
            if self.mode.unknown >> MSB_SHIFT + 2 * slot & 3:
                raise UnsupportedError("paths reach it with different s_set_vgpr_msb bits")
            first += (self.mode.bits >> MSB_SHIFT + 2 * slot & 3) << 8
        if first + length > self.registers.vgprs:
            raise UnsupportedError(f"it uses v{first + length - 1}, which the kernel does not own")
        return FIRST_VGPR_NUMBER + first, length, halves

    def read(self, operand: Operand, length: int, slot: int, halves: int = WHOLE) -> int:
        """The first word of a register of either file."""
        if is_absent(operand):
            return ZEROS
        self.effects.reads.append(span := self.span(operand, length, slot, halves))
        return word_of(span[0])

    def write(self, operand: Operand, length: int, slot: int = DST, halves: int = WHOLE) -> int:
        if is_absent(operand):
            return SINK
        self.effects.writes.append(span := self.span(operand, length, slot, halves))
        return word_of(span[0])

    def vector(self, operand: Operand, length: int, slot: int, halves: int = WHOLE) -> int:
        return self.read(_of_file(operand, True), length, slot, halves)

    def vector_result(self, operand: Operand, length: int, halves: int = WHOLE) -> int:
        return self.write(_of_file(operand, True), length, DST, halves)

    def scalar(self, operand: Operand, length: int = 1) -> int:
        """An SGPR, `null`, `off` or a constant."""
        if isinstance(operand, Constant) and length == 1:
            return self.registers.constant(integer_of(operand) % (1 << 32))
        return self.read(
            operand if is_absent(operand) else _of_file(operand, False), length, NO_MSBS
        )

    def scalar_result(self, operand: Operand, length: int = 1) -> int:
        return self.write(_of_file(operand, False), length)

    def reads_steer(self) -> None:
        """Call once the addresses and conditions are read, and before the data is."""
        self.effects.steering = list(self.effects.reads)

    def emit(self, function: Compiled[..., int], op: AnyOp, guard: int = UNGUARDED) -> AnyOp:
        op.run = function.address
        return self.add(op, guard)

    def add(self, op: AnyOp, guard: int) -> AnyOp:
        if guard == UNGUARDED:
            op.guard_flip = ALL_LANES
        else:
            op.guard = guard
        self.ops.append(op)
        return op


def word_of(number: int) -> int:
    is_scalar = number < FIRST_VGPR_NUMBER
    return SCALARS + number if is_scalar else VECTORS + (number - FIRST_VGPR_NUMBER) * LANES


def is_absent(operand: Operand) -> bool:
    return operand == "off" or operand == _NULL


def is_vector(operand: Operand) -> bool:
    return isinstance(operand, Register) and operand.is_vector


def _of_file(operand: Operand, vector: bool) -> Operand:
    if not isinstance(operand, Register) or operand.is_vector != vector:
        raise UnsupportedError(f"one of its operands must be {'a VGPR' if vector else 'an SGPR'}")
    return operand


def integer_of(operand: Operand) -> int:
    if not isinstance(operand, Constant) or isinstance(operand.value, float):
        raise UnsupportedError("it lacks a constant integer")
    return operand.value


def _integer(text: str, name: str) -> int:
    if not re.fullmatch(r"\s*-?(0x[0-9a-fA-F]{1,8}|0|[1-9]\d{0,9})\s*", text):
        raise UnsupportedError(f"we do not know {name}:{text}")
    return int(text, 0)


Decoder = Callable[[Decoding], None]
DECODERS: dict[str, Decoder] = {}


def decodes(*names: str) -> Callable[[Decoder], Decoder]:
    """Registers a decoder for mnemonics, given without their `_e32`, `_e64` or `_dpp`."""

    def register(decoder: Decoder) -> Decoder:
        assert not DECODERS.keys() & names, DECODERS.keys() & names
        DECODERS.update(dict.fromkeys(names, decoder))
        return decoder

    return register
