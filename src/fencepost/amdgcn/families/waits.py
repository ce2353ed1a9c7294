"""s_wait_*, and the instructions that write back and invalidate caches."""

from fencepost.amdgcn.counters import MOST_IN_FLIGHT, RETIRED, retire_all, retire_queue
from fencepost.amdgcn.decoding import Decoding, decodes, integer_of
from fencepost.amdgcn.state import (
    ASYNC_LOADS,
    ASYNC_STORES,
    DOUBLE,
    FLAT_SOURCES,
    LDS,
    LDS_SOURCES,
    LOADS,
    MATRIX,
    MEMORY_QUEUES,
    OTHER_SOURCES,
    PLAIN_ALU,
    SCALAR_LOADS,
    STORES,
    TENSORS,
    TRANSCENDENTAL,
    TRANSLATIONS,
    Wave,
)
from fencepost.machine.op import NEXT, Op
from fencepost.native.function import native
from fencepost.native.primitives import lowest_bit
from fencepost.ordering.clocks import CLUSTER, CTA, EXECUTED, GPU, make_visible
from fencepost.ordering.flags import acquire_imports

SCOPES = {"SCOPE_CU": CTA, "SCOPE_SE": CLUSTER, "SCOPE_DEV": GPU, "SCOPE_SYS": GPU}
COUNTERS = {
    "loadcnt": (LOADS,),
    "storecnt": (STORES,),
    "dscnt": (LDS,),
    "kmcnt": (SCALAR_LOADS,),
    "asynccnt": (ASYNC_LOADS, ASYNC_STORES),
    "tensorcnt": (TENSORS,),
    "xcnt": (TRANSLATIONS,),
}
# A field of `s_wait_alu`: its queues, its first bit, and the value that waits for nothing.
_ALU_FIELDS = {
    "va_vdst": ((PLAIN_ALU, TRANSCENDENTAL, DOUBLE, MATRIX), 12, 15),
    "vm_vsrc": ((LDS_SOURCES, FLAT_SOURCES, OTHER_SOURCES), 2, 7),
}
_INTERLOCKED_FIELDS = ("sa_sdst", "va_sdst", "va_ssrc", "va_vcc", "hold_cnt")


class Wait(Op):
    queues: int  # a bit each
    newest: int


@native
def _wait(wave: Wave, op: Wait, lanes: int) -> int:
    queues = op.queues
    while queues:
        queue = lowest_bit(queues)
        queues &= queues - 1
        # Scalar loads come back in any order.
        if op.newest and (
            queue == SCALAR_LOADS or (queue == TRANSLATIONS and wave.translates_scalar)
        ):
            continue
        time = wave.issued[queue] - op.newest
        if queue < MEMORY_QUEUES:
            retire_queue(wave, op.site, queue, time)
        else:
            wave.retired[queue] = max(wave.retired[queue], time)
    return NEXT


@native
def _wait_idle(wave: Wave, op: Op, lanes: int) -> int:
    retire_all(wave, op.site)
    return NEXT


@native
def _write_back(wave: Wave, op: Op, lanes: int) -> int:
    wave.write_back = wave.issued[STORES]
    return NEXT


@native
def _invalidate(wave: Wave, op: Op, lanes: int) -> int:
    actor = wave.actor
    timeline = actor.timeline
    make_visible(timeline, timeline.warps, actor.clock, actor.clock, EXECUTED)
    make_visible(timeline, timeline.slots, actor.clock, actor.clock, RETIRED)
    acquire_imports(actor, wave.cluster.mail)
    return NEXT


def _emit_wait(decoding: Decoding, queues: tuple[int, ...], newest: int) -> None:
    decoding.emit(_wait, Wait(queues=sum(1 << queue for queue in queues), newest=newest))


@decodes(*(f"s_wait_{name}" for name in (*COUNTERS, "loadcnt_dscnt", "storecnt_dscnt")))
def _decode_wait(decoding: Decoding) -> None:
    counts = integer_of(decoding.expect_operands(1)[0])
    for index, counter in enumerate(reversed(decoding.name.split("_")[2:])):
        _emit_wait(decoding, COUNTERS[counter], counts >> 8 * index & MOST_IN_FLIGHT)


@decodes("s_wait_alu")
def _decode_alu_wait(decoding: Decoding) -> None:
    fields = integer_of(decoding.operands[0]) if decoding.expect_operands(0, 1) else -1
    for name in _INTERLOCKED_FIELDS:
        decoding.number(f"depctr_{name}")
    for name, (queues, first, nothing) in _ALU_FIELDS.items():
        if (newest := decoding.number(f"depctr_{name}", fields >> first & nothing)) < nothing:
            _emit_wait(decoding, queues, newest)


def wait_for_alu(decoding: Decoding) -> None:
    """As `s_wait_alu 0` does."""
    for queues, _, _ in _ALU_FIELDS.values():
        _emit_wait(decoding, queues, 0)


@decodes("s_wait_idle")
def _decode_idle(decoding: Decoding) -> None:
    decoding.emit(_wait_idle, Op())


@decodes("global_inv", "global_wb", "global_wbinv")
def _decode_cache_control(decoding: Decoding) -> None:
    """In LLVM's memory model, only device scope needs a write-back."""
    scope, effects = decoding.choice("scope", SCOPES), decoding.effects
    effects.queues, effects.unit = (STORES if "wb" in decoding.name else LOADS,), FLAT_SOURCES
    if "wb" in decoding.name and scope == GPU:
        decoding.emit(_write_back, Op())
    if "inv" in decoding.name and scope != CTA:
        decoding.emit(_invalidate, Op())
