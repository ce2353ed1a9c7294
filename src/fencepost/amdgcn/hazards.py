"""Registers that are used before the wait that makes them safe.

Each register has a *mark* for each kind of work that may still be under way on it: the site, its
queue, its time there, and the halves of the register that it concerns.
"""

from fencepost.amdgcn import syntax
from fencepost.amdgcn.counters import issue
from fencepost.amdgcn.decoding import WHOLE, Effects
from fencepost.amdgcn.modes import EXPERT, REPLAYS, Mode
from fencepost.amdgcn.registers import FIRST_VGPR_NUMBER
from fencepost.amdgcn.state import (
    ASYNC_LOADS,
    DOUBLE,
    LDS,
    LDS_SOURCES,
    LOADS,
    MATRIX,
    NO_QUEUE,
    PLAIN_ALU,
    SCALAR_LOADS,
    TRANSCENDENTAL,
    TRANSLATIONS,
    Wave,
)
from fencepost.machine.faults import complain_of, fault
from fencepost.machine.op import ALL_LANES, NEXT, Op
from fencepost.native.function import inline, native
from fencepost.native.memory import I32s, I64s

LOADED, LOADED_TOO, COMPUTED, ALU_READ, MEMORY_READ, REPLAYED, COMPUTED_APART = range(7)
MARKS = 7
EXEC_NUMBER = syntax.EXEC
# Words of an entry, before its spans.
SITE, UNIT, WEIGHT, QUEUE, SECOND_QUEUE, FLAGS, READ_WORDS, WRITE_WORDS, SPANS = range(9)
IS_EXPERT, MAY_REPLAY, IS_SCALAR_ACCESS, IS_VECTOR_ACCESS, DRAINS = 1, 2, 4, 8, 16


def _load_fault(counter: str, verb: str) -> int:
    return fault(
        "waitcnt-missing",
        f"{{register}} is used while a load to it may be in flight ({counter})",
        fix=f"add s_wait_{counter} {verb} before the use",
        here="uses it",
        earlier="loads {register}",
    )


EARLY_LOAD, EARLY_LDS = (_load_fault(c, "with a lower count") for c in ("loadcnt", "dscnt"))
EARLY_SCALAR = _load_fault("kmcnt", "0")
EARLY_RESULT = fault(
    "wait-alu-missing",
    "in expert mode, a memory instruction uses {register} while a VALU may still be using it",
    fix="add s_wait_alu depctr_va_vdst({b}) before the memory instruction",
    here="uses it",
    earlier="uses {register} in a VALU instruction",
)
OVERTAKEN = fault(
    "wait-alu-missing",
    "a memory instruction uses {register} after a wait that holds only if VALUs finish in order",
    fix="lower the wait to s_wait_alu depctr_va_vdst({b})",
    here="uses it",
    earlier="writes {register}",
    level="strict",
)
EARLY_OVERWRITE = fault(
    "wait-alu-missing",
    "in expert mode, {register} is overwritten while a memory instruction may still read it",
    fix="add s_wait_alu depctr_vm_vsrc({b}) before the write",
    here="overwrites it",
    earlier="reads {register}",
)
EARLY_REUSE = fault(
    "wait-xcnt-missing",
    "{register} is overwritten while an access that uses it may be replayed after a page fault",
    fix="add s_wait_xcnt 0 before the write",
    here="overwrites it",
    earlier="accesses memory through {register}",
    level="warning",
)


class Check(Op):
    """Covers a run of instructions of which only the last may be anything but arithmetic."""

    entries: I32s
    words: int


@inline
def _mark(site: int, queue: int, time: int, halves: int) -> int:
    return site << 38 | halves << 36 | queue << 32 | time & 0xFFFFFFFF


@inline
def _is_pending(wave: Wave, mark: int, halves: int) -> bool:
    return mark & 0xFFFFFFFF > wave.retired[mark >> 32 & 15] and mark >> 36 & halves != 0


@native
def _report(wave: Wave, site: int, number: int, mark: int) -> None:
    queue, most = mark >> 32 & 15, 0
    if queue in (LOADS, LDS, SCALAR_LOADS):
        code = EARLY_LOAD if queue == LOADS else EARLY_LDS if queue == LDS else EARLY_SCALAR
    elif queue < LDS_SOURCES:
        code, most = OVERTAKEN if queue in (DOUBLE, MATRIX) else EARLY_RESULT, 14
    else:
        code, most = EARLY_REUSE if queue == TRANSLATIONS else EARLY_OVERWRITE, 6
    newer = min(most, wave.issued[queue] - (mark & 0xFFFFFFFF))
    complain_of(wave, code, site, mark >> 38, wave.actor.warp, number, newer)
    # One missing wait is one finding, so later uses of what the same instruction left are let off.
    for other in range(max(0, number - 15), number + 16):
        for kind in range(MARKS):
            if wave.marks[other * MARKS + kind] == mark:
                wave.marks[other * MARKS + kind] = 0


@inline
def _is_excused(wave: Wave, marks: I64s, kind: int, unit: int) -> bool:
    """One unit reads its sources in order. A VALU is over once another has read its result."""
    if kind == MEMORY_READ:
        return marks[kind] >> 32 & 15 == unit
    return (
        kind in (COMPUTED, COMPUTED_APART)
        and marks[ALU_READ] != 0
        and not _is_pending(wave, marks[ALU_READ], WHOLE)
    )


@inline
def _check_spans(wave: Wave, entry: I32s, spans: I32s, words: int, kinds: int) -> None:
    """`kinds` has a bit for each kind of mark that matters. The first that is pending is named."""
    for index in range(0, words, 3):
        for number in range(spans[index], spans[index] + spans[index + 1]):
            marks = wave.marks + number * MARKS
            for kind in range(MARKS):
                if (
                    kinds >> kind & 1
                    and _is_pending(wave, marks[kind], spans[index + 2])
                    and not _is_excused(wave, marks, kind, entry[UNIT])
                ):
                    _report(wave, entry[SITE], number, marks[kind])
                    break


@inline
def _mark_spans(wave: Wave, site: int, spans: I32s, words: int, kind: int, queue: int) -> None:
    is_for_vgprs = kind in (COMPUTED, COMPUTED_APART, ALU_READ, MEMORY_READ)
    for index in range(0, words, 3):
        if spans[index] >= FIRST_VGPR_NUMBER or not is_for_vgprs:
            mark = _mark(site, queue, wave.issued[queue], spans[index + 2])
            for number in range(spans[index], spans[index] + spans[index + 1]):
                wave.marks[number * MARKS + kind] = mark
                if kind == COMPUTED:  # hardware keeps it behind the VALUs that read the old value
                    wave.marks[number * MARKS + ALU_READ] = 0
                    wave.marks[number * MARKS + COMPUTED_APART] = 0


@inline
def _follow_translations(wave: Wave, writes: I32s, words: int) -> None:
    """Vector addresses are translated in order, so a load follows those whose sources it fills."""
    for index in range(0, words, 3):
        for number in range(writes[index], writes[index] + writes[index + 1]):
            time = wave.marks[number * MARKS + REPLAYED] & 0xFFFFFFFF
            wave.retired[TRANSLATIONS] = max(wave.retired[TRANSLATIONS], time)


@native
def _memory_instruction(wave: Wave, entry: I32s) -> None:
    site, unit, flags = entry[SITE], entry[UNIT], entry[FLAGS]
    reads, writes = entry + SPANS, entry + (SPANS + entry[READ_WORDS])
    kinds = 1 << LOADED | 1 << LOADED_TOO | 1 << COMPUTED | 1 << COMPUTED_APART
    _check_spans(wave, entry, reads, entry[READ_WORDS], kinds)
    is_translated = flags & (IS_SCALAR_ACCESS | IS_VECTOR_ACCESS) != 0
    if is_translated and wave.translates_scalar != (flags & IS_SCALAR_ACCESS != 0):
        wave.translates_scalar = not wave.translates_scalar
        wave.retired[TRANSLATIONS] = wave.issued[TRANSLATIONS]
    if flags & IS_VECTOR_ACCESS:
        _follow_translations(wave, writes, entry[WRITE_WORDS])
    kinds |= 1 << ALU_READ | 1 << MEMORY_READ | 1 << REPLAYED
    _check_spans(wave, entry, writes, entry[WRITE_WORDS], kinds)
    wave.issued[unit] += 1
    wave.issued[TRANSLATIONS] += is_translated
    if flags & IS_EXPERT:
        _mark_spans(wave, site, reads, entry[READ_WORDS], MEMORY_READ, unit)
    if flags & MAY_REPLAY:
        _mark_spans(wave, site, reads, entry[READ_WORDS], REPLAYED, TRANSLATIONS)
        if flags & IS_VECTOR_ACCESS:
            mark = _mark(site, TRANSLATIONS, wave.issued[TRANSLATIONS], WHOLE)
            wave.marks[EXEC_NUMBER * MARKS + REPLAYED] = mark
    for second in range(2):
        queue = entry[QUEUE + second]
        if queue != NO_QUEUE:
            issue(wave, site, queue, unit, is_translated and queue < ASYNC_LOADS)
            _mark_spans(wave, site, writes, entry[WRITE_WORDS], LOADED + second, queue)


@inline
def _mark_valu(wave: Wave, entry: I32s, reads: I32s, writes: I32s) -> None:
    """The ordinary queue counts every VALU, since slower ones cannot overtake an ordinary one.

    Triton's LLVM also takes WMMAs to be in that order, and other versions do not.
    """
    site, unit, written = entry[SITE], entry[UNIT], entry[WRITE_WORDS]
    wave.issued[PLAIN_ALU] += entry[WEIGHT]
    wave.issued[unit] += entry[WEIGHT] * (unit != PLAIN_ALU)
    _mark_spans(wave, site, reads, entry[READ_WORDS], ALU_READ, PLAIN_ALU)
    _mark_spans(
        wave, site, writes, written, COMPUTED, unit if unit == TRANSCENDENTAL else PLAIN_ALU
    )
    if unit in (DOUBLE, MATRIX):
        _mark_spans(wave, site, writes, written, COMPUTED_APART, unit)


@native
def _check(wave: Wave, op: Check, lanes: int) -> int:
    at = 0
    while at < op.words:
        entry = op.entries + at
        unit, read, written = entry[UNIT], entry[READ_WORDS], entry[WRITE_WORDS]
        at += SPANS + read + written
        if entry[FLAGS] & DRAINS:
            wave.retired[TRANSLATIONS] = wave.issued[TRANSLATIONS]
        if entry[QUEUE] != NO_QUEUE or LDS_SOURCES <= unit < NO_QUEUE:
            _memory_instruction(wave, entry)
            continue
        reads, writes, loads = entry + SPANS, entry + (SPANS + read), 1 << LOADED | 1 << LOADED_TOO
        _check_spans(wave, entry, reads, read, loads)
        _check_spans(wave, entry, writes, written, loads | 1 << MEMORY_READ | 1 << REPLAYED)
        if entry[FLAGS] & IS_EXPERT:
            _mark_valu(wave, entry, reads, writes)
    return NEXT


def entry_of(site: int, effects: Effects, mode: Mode) -> list[int]:
    """Empty for an instruction that no rule here concerns."""
    reads, writes, translates = effects.reads, effects.writes, effects.translates
    if other := effects.other_half:
        reads, writes = reads + other.reads, writes + other.writes
    if not (reads or writes or effects.queues or effects.drains or effects.unit != NO_QUEUE):
        return []
    flags = IS_EXPERT if mode.bits & EXPERT and effects.unit != NO_QUEUE else 0
    flags |= DRAINS * effects.drains
    if translates:
        flags |= IS_SCALAR_ACCESS if translates == "scalar" else IS_VECTOR_ACCESS
        flags |= MAY_REPLAY if mode.bits & REPLAYS and translates != "copy" else 0
    queues = (*effects.queues, NO_QUEUE, NO_QUEUE)[:2]
    entry = [site, effects.unit, effects.weight, *queues, flags, 3 * len(reads), 3 * len(writes)]
    for span in (*reads, *writes):
        entry += span
    return entry


def check_op(entries: list[int]) -> Check:
    return Check(
        run=_check.address, guard_flip=ALL_LANES, entries=I32s(entries), words=len(entries)
    )
