"""What an instruction does beyond computing its results, as far as static analysis cares."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import cache

from fencepost.ptx.operands import result_count
from fencepost.ptx.syntax import Address, Instruction, Operand, Register


class Effect(Enum):
    NONE = auto()
    LOAD = auto()
    STORE = auto()
    ATOMIC = auto()
    """A load and a store in one."""
    COPY = auto()
    """From its second state space to its first."""
    COLLECTIVE = auto()
    """Computes across lanes or threads."""
    CONTROL = auto()
    """Branches, synchronizes or configures, so that every operand matters."""


_PREFIXES = {
    Effect.LOAD: "ld ldu ldmatrix wmma.load tcgen05.ld multimem.ld_reduce tex tld4 suld",
    Effect.STORE: "st red stmatrix wmma.store tcgen05.st multimem.st multimem.red sust sured",
    Effect.ATOMIC: "atom",
    Effect.COPY: "cp multimem.cp tcgen05.cp tcgen05.mma",
    Effect.COLLECTIVE: "shfl vote match redux elect mma wmma.mma movmatrix wgmma.mma_async",
    Effect.CONTROL: """
        bra brx call ret exit trap brkpt nanosleep pmevent setmaxnreg alloca stackrestore bar
        barrier mbarrier fence membar griddepcontrol wgmma tcgen05 tensormap prefetch prefetchu
        applypriority discard st.bulk clusterlaunchcontrol.try_cancel""",
}
_EFFECTS = {prefix: effect for effect, text in _PREFIXES.items() for prefix in text.split()}
_SPACES = ("global", "shared", "local", "param", "const")
_POLLS = ("try_wait", "test_wait")


def effect_of(instruction: Instruction) -> Effect:
    return _effect(instruction.opcode, instruction.modifiers)


@cache
def _effect(opcode: str, modifiers: tuple[str, ...]) -> Effect:
    effect = _EFFECTS.get(".".join((opcode, *modifiers[:1]))) or _EFFECTS.get(opcode, Effect.NONE)
    if opcode == "cp" and len(_spaces(modifiers)) < 2:
        return Effect.CONTROL  # a commit, a wait or a prefetch
    return effect


def spaces_of(instruction: Instruction) -> list[str]:
    """Those that it names, in order. An access that names none has a generic address."""
    return _spaces(instruction.modifiers)


@cache
def _spaces(modifiers: tuple[str, ...]) -> list[str]:
    return [space for word in modifiers if (space := word.partition("::")[0]) in _SPACES]


def is_a(instruction: Instruction, opcode: str, *first_modifiers: str) -> bool:
    """Whether it has this opcode, followed by one of these modifiers."""
    modifiers = instruction.modifiers
    return instruction.opcode == opcode and bool(modifiers) and modifiers[0] in first_modifiers


def is_poll(instruction: Instruction) -> bool:
    return is_a(instruction, "mbarrier", *_POLLS)


def steering_operands(instruction: Instruction) -> Sequence[Operand]:
    """The operands, with the guard, that decide where, when or whether something happens."""
    effect = effect_of(instruction)
    if effect is Effect.NONE:
        return ()
    sources = instruction.operands[result_count(instruction) :]
    if effect in (Effect.LOAD, Effect.STORE, Effect.ATOMIC):
        stride = instruction.operands[2:] if instruction.opcode == "wmma" else ()
        sources = (*(operand for operand in sources if isinstance(operand, Address)), *stride)
    elif instruction.opcode == "wgmma":
        sources = tuple(o for o in sources if isinstance(o, Register) and o.type.endswith("64"))
    elif effect is Effect.COLLECTIVE:
        has_mask = "sync" in instruction.modifiers and "aligned" not in instruction.modifiers
        sources = sources[-1:] if has_mask else ()
    elif instruction.opcode in ("bar", "barrier") and "red" in instruction.modifiers:
        sources = sources[:-1]
    return (*sources, instruction.guard) if instruction.guard else sources
