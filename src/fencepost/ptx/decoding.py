"""What an instruction family sees while it turns one instruction into ops."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from fencepost.machine.faults import UnsupportedError as UnsupportedError
from fencepost.machine.lanewise import Compute, Slot, lanewise_op
from fencepost.machine.op import ALL_LANES, Op
from fencepost.native.function import Compiled
from fencepost.native.vector import BOOL, U8, U32, U64, Kind
from fencepost.ptx.syntax import (
    Address,
    Discard,
    Function,
    Group,
    Immediate,
    Instruction,
    Operand,
    Register,
    Special,
    Symbol,
)
from fencepost.ptx.types import type_bits

AnyOp = TypeVar("AnyOp", bound=Op)


class Storage(Protocol):
    """Where a kernel's values are in the register file."""

    kernel: Function
    fused_sums: set[str]
    tracked: dict[str, int]  # numbers the registers that a wgmma may own

    def register(self, register: Register) -> int: ...
    def constant(self, value: int, bits: int) -> int: ...
    def preset(self, operand: Special | Symbol, bits: int) -> int: ...
    def scratch(self, bits: int, number: int = 0) -> int: ...
    def space_of(self, symbol: Symbol) -> str: ...
    def is_read(self, register: Register) -> bool: ...


class Decoding:
    """A family takes the modifiers that it honours. Any left make the instruction unsupported."""

    def __init__(self, instruction: Instruction, storage: Storage, features: set[str]) -> None:
        self.instruction, self.storage = instruction, storage
        self.features = features  # what the kernel uses, so that others pay nothing for it
        self.opcode, self.operands = instruction.opcode, instruction.operands
        self.modifiers = list(instruction.modifiers)
        self.ops: list[Op] = []

    def take(self, *choices: str) -> str | None:
        """Removes and returns the first modifier that is one of `choices`."""
        for modifier in self.modifiers:
            if modifier in choices:
                self.modifiers.remove(modifier)
                return modifier
        return None

    def need(self, *choices: str) -> str:
        if modifier := self.take(*choices):
            return modifier
        raise UnsupportedError(f"it has none of .{', .'.join(choices)}")

    def expect_operands(self, *counts: int) -> None:
        if len(self.operands) not in counts:
            raise UnsupportedError(f"it has {len(self.operands)} operands")

    def slot(self, operand: Operand, kind: Kind) -> Slot:
        match operand:
            case Register(type=declared, negated=negated, selector=""):
                bits = type_bits(declared)
                if bits < kind.bits or (bits == 1) != (kind == BOOL):
                    raise UnsupportedError(f"a .{declared} register does not fit its type")
                return Slot(self.storage.register(operand), bits, kind, negated)
            case Immediate():
                return Slot(self.storage.constant(_bits(operand, kind), kind.bits), kind.bits, kind)
            case Special() | Symbol():
                return Slot(self.storage.preset(operand, kind.bits), kind.bits, kind)
            case Discard():
                return Slot(self.storage.scratch(kind.bits), kind.bits, kind)
            case Group(items=(only,)):
                return self.slot(only, kind)
        raise UnsupportedError("one of its operands has a form that we do not know")

    def word(self, operand: Operand) -> int:
        """The register of a 32-bit operand."""
        if isinstance(operand, Register) and type_bits(operand.type) not in (8, 16, 32):
            raise UnsupportedError(f"{operand.name} is not a 32-bit register")
        return self.slot(operand, U8 if isinstance(operand, Register) else U32).register

    def wide(self, operand: Operand) -> int:
        """The register of a 64-bit operand."""
        return self.slot(operand, U64).register

    def predicate(self, operand: Operand) -> tuple[int, int]:
        """Its register, and the bits to flip in it."""
        slot = self.slot(operand, BOOL)
        return slot.register, ALL_LANES if slot.negated else 0

    def emit(self, function: Compiled[..., int], op: AnyOp) -> AnyOp:
        op.run = function.address
        self.ops.append(op)
        return op

    def lanewise(
        self,
        compute: Compute,
        results: Sequence[Kind],
        sources: Sequence[Kind],
        operands: Sequence[Operand] | None = None,
        variant: str = "",
    ) -> None:
        """Emits `results = compute(*sources)` over the operands, with groups flattened.

        The code is shared by all instructions with this mnemonic and these kinds, so whatever else
        `compute` depends on, such as an immediate operand's value, must go in `variant`.
        """
        operands = flatten(self.operands) if operands is None else operands
        if len(operands) != len(results) + len(sources):
            raise UnsupportedError(f"it has {len(operands)} operands")
        if not all(isinstance(o, Register | Discard) for o in operands[: len(results)]):
            raise UnsupportedError("its result is not a register")
        slots = list(map(self.slot, operands, [*results, *sources]))
        name = self.instruction.mnemonic + variant
        self.ops.append(lanewise_op(name, compute, slots[: len(results)], slots[len(results) :]))


def flatten(operands: Sequence[Operand]) -> list[Operand]:
    return [item for o in operands for item in (o.items if isinstance(o, Group) else [o])]


def address_of(operand: Operand) -> Address:
    if not isinstance(operand, Address):
        raise UnsupportedError("it lacks an address in brackets")
    return operand


def integer_of(operand: Operand) -> int:
    if not isinstance(operand, Immediate) or isinstance(operand.value, float):
        raise UnsupportedError("it lacks a constant integer")
    return operand.value


def _bits(immediate: Immediate, kind: Kind) -> int:
    """A float literal takes the width of its use (PTX ISA, "Floating-Point Constants")."""
    formats: dict[int, str] = {16: "<e", 32: "<f", 64: "<d"}
    value: Any = immediate.value
    if immediate.float_bits not in (0, kind.bits):
        width = immediate.float_bits
        (value,) = struct.unpack(formats[width], value.to_bytes(width // 8, "little"))
    if isinstance(value, float):
        try:
            return int.from_bytes(struct.pack(formats[kind.bits], value), "little")
        except (KeyError, OverflowError):
            raise UnsupportedError(f"{value} does not fit its type") from None
    return int(value != 0) if kind == BOOL else int(value) % (1 << kind.bits)


Decoder = Callable[[Decoding], None]
DECODERS: dict[str, Decoder] = {}


def decodes(*prefixes: str) -> Callable[[Decoder], Decoder]:
    """Registers a decoder for mnemonics by prefix, such as `cp.async`. The longest one wins."""

    def register(decoder: Decoder) -> Decoder:
        assert not DECODERS.keys() & prefixes
        DECODERS.update(dict.fromkeys(prefixes, decoder))
        return decoder

    return register


def decode(decoding: Decoding) -> list[Op]:
    words = [decoding.opcode, *decoding.modifiers]
    for length in range(len(words), 0, -1):
        if decoder := DECODERS.get(".".join(words[:length])):
            del decoding.modifiers[: length - 1]
            decoder(decoding)
            if decoding.modifiers:
                raise UnsupportedError(f"we do not know .{decoding.modifiers[0]} here")
            return decoding.ops
    raise UnsupportedError("we do not know this instruction")
