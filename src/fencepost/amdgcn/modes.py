"""The mode bits at each instruction. Compilers set them from constants, so decoding knows them."""

import re
from typing import NamedTuple

from fencepost.amdgcn.syntax import Constant, Function, Instruction, Operand

# MODE (ISA 3.4.3) is in the low word, and SCHED_MODE in the high one.
ROUNDING = 0xF
MSB_SHIFT = 12
MSBS = 0xFF << MSB_SHIFT  # two bits each for the destination and the three sources
SATURATES = 1 << 23
REPLAYS = 1 << 25
EXPERT = 2 << 32
SHIFTS = {"MODE": 0, "SCHED_MODE": 32}

_HARDWARE_REGISTER = re.compile(r"hwreg\((?:HW_REG_)?(?:WAVE_)?(\w+)(?:, *(\d\d?), *(\d\d?))?\)")
_NUMBERED = {"1": "MODE", "26": "SCHED_MODE", "28": "IB_STS2"}


class Mode(NamedTuple):
    bits: int
    unknown: int = 0
    """Those that differ between the paths that lead here. They read as zero."""

    def with_field(self, mask: int, bits: int) -> "Mode":
        return Mode(self.bits & ~mask | bits & mask, self.unknown & ~mask)


def hardware_field(operand: Operand) -> tuple[str, int, int]:
    """The register, first bit and width that `hwreg(...)` names."""
    if not (match := _HARDWARE_REGISTER.fullmatch(str(operand))):
        return str(operand), 0, 0
    return _NUMBERED.get(match[1], match[1]), int(match[2] or 0), int(match[3] or 32)


def successors(function: Function, site: int) -> list[int]:
    instruction, following = function.instructions[site], [site + 1]
    if instruction.mnemonic in ("s_endpgm", "s_branch") or site + 1 == len(function.instructions):
        following = []
    if instruction.mnemonic.startswith(("s_branch", "s_cbranch")):
        targets = (function.labels.get(str(operand)) for operand in instruction.operands)
        following += [t for t in targets if t is not None and t < len(function.instructions)]
    return following


def modes_of(function: Function) -> list[Mode | None]:
    """By site. None where no path leads."""
    setting = function.descriptor.get
    rounding = setting("float_round_mode_32", 0) | setting("float_round_mode_16_64", 0) << 2
    modes: list[Mode | None] = [None] * len(function.instructions)
    pending = [(0, Mode(rounding | SATURATES * setting("fp16_overflow", 0)))]
    while pending:
        site, mode = pending.pop()
        if known := modes[site]:
            mode = Mode(
                mode.bits & known.bits, mode.unknown | known.unknown | mode.bits ^ known.bits
            )
        if mode != known:
            modes[site] = mode
            mode = _after(function.instructions[site], mode)
            pending += [(following, mode) for following in successors(function, site)]
    return modes


def _after(instruction: Instruction, mode: Mode) -> Mode:
    if not instruction.mnemonic.startswith(("s_set", "s_round")):
        return mode
    match instruction.mnemonic, instruction.operands:
        case "s_set_vgpr_msb", (Constant(int(value)),):
            return mode.with_field(MSBS, (value << 2 | value >> 6 & 3) << MSB_SHIFT)
        case "s_round_mode", (Constant(int(value)),):
            return mode.with_field(ROUNDING, value)
        case "s_setreg_imm32_b32", (field, Constant(int(value))):
            register, first, width = hardware_field(field)
            if register == "MODE":
                # LLVM expects these bits of the constant to be written whatever the field.
                mode = mode.with_field(MSBS, value)
            if register in SHIFTS:
                first += SHIFTS[register]
                return mode.with_field((1 << width) - 1 << first, value << first)
    return mode
