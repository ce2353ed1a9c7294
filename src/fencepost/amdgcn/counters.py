"""Wait counters (ISA 5.7.1). Each queue of a wave is an agent, whose time counts its instructions.

Three planes say how far an access has come in the eyes of a wave. It is ISSUED, then RETIRED by a
wait, and these follow every edge. It is VISIBLE if no cache can hide it as well.
"""

from fencepost.amdgcn.state import (
    LDS,
    LOADS,
    MEMORY_QUEUES,
    NO_QUEUE,
    STORES,
    TENSORS,
    TRANSLATIONS,
    Wave,
)
from fencepost.native.function import inline, native
from fencepost.ordering.access import begin
from fencepost.ordering.actor import release_fence, retire
from fencepost.ordering.clocks import (
    ALL_LANES,
    EXECUTED,
    GPU,
    HALFWAY,
    MAP_RELEASED,
    PLANES,
    PUBLISHED,
    VISIBLE,
    advance,
    lift,
    new_slot,
)
from fencepost.ordering.records import SCOPE_SHIFT, WRITES

ISSUED, RETIRED, WRITTEN_BACK = EXECUTED, HALFWAY, MAP_RELEASED
MOST_IN_FLIGHT = 63
IMPLIED_WORDS = 3 * MEMORY_QUEUES * (MOST_IN_FLIGHT + 1)


@inline
def _entry(queue: int, time: int) -> int:
    return 3 * (queue * (MOST_IN_FLIGHT + 1) + (time & MOST_IN_FLIGHT))


@native
def retire_queue(wave: Wave, site: int, queue: int, time: int) -> None:
    """An access that is retired has also read its sources and been translated."""
    retired, actor = wave.retired, wave.actor
    if time <= retired[queue]:
        return
    for done in range(retired[queue] + 1, time + 1):
        entry = wave.implied + _entry(queue, done)
        retired[entry[0]] = max(retired[entry[0]], entry[1])
        retired[TRANSLATIONS] = max(retired[TRANSLATIONS], entry[2])
    retired[queue] = time
    for is_through in range(2):
        slot = wave.slots[2 * queue + is_through]
        if slot:
            retire(actor, ALL_LANES, site, slot, time)
            advance(actor.clock, RETIRED, slot, time)
            if is_through:
                advance(actor.clock, WRITTEN_BACK, slot, time)
                advance(actor.clock, PUBLISHED + GPU, slot, time)
    if queue == STORES and 0 < wave.write_back <= time:
        wave.write_back = 0
        for plane in (WRITTEN_BACK, PUBLISHED + GPU):
            lift(actor.timeline.slots, actor.clock, plane, actor.clock, RETIRED)
        release_fence(actor, GPU)


@native
def issue(wave: Wave, site: int, queue: int, sources: int, is_translated: bool) -> None:
    """Issue stalls rather than let a counter overflow, which retires the oldest."""
    issued = wave.issued
    issued[queue] += 1
    retire_queue(wave, site, queue, issued[queue] - MOST_IN_FLIGHT)
    entry = wave.implied + _entry(queue, issued[queue])
    entry[0], entry[1] = sources, issued[sources] if sources != NO_QUEUE else 0
    entry[2] = issued[TRANSLATIONS] if is_translated else 0


@native
def retire_all(wave: Wave, site: int) -> None:
    for queue in range(MEMORY_QUEUES):
        retire_queue(wave, site, queue, wave.issued[queue])
    for queue in range(MEMORY_QUEUES, NO_QUEUE):
        wave.retired[queue] = wave.issued[queue]


@inline
def _show_own(wave: Wave, queue: int, is_credited: bool) -> None:
    """Own LDS, TDM and ordinary global accesses each stay in order, and so need no wait."""
    if queue <= LDS or queue == TENSORS:
        times = wave.issued if is_credited else wave.retired
        is_global = queue <= STORES
        for index in range(2 * (LOADS if is_global else queue), 2 * max(queue, STORES) + 2):
            if wave.slots[index]:
                wave.actor.clock[wave.slots[index] * PLANES + VISIBLE] = times[index >> 1]


@native
def slot_of(wave: Wave, queue: int, is_through: bool) -> int:
    index = 2 * queue + is_through
    if not wave.slots[index]:
        wave.slots[index] = new_slot(wave.actor.timeline)
    return wave.slots[index]


@native
def begin_access(wave: Wave, site: int, queue: int, kind: int, lanes: int) -> None:
    """For the instruction that `queue` issued last. `end_access` must follow before any signal."""
    slot = slot_of(wave, queue, kind & WRITES != 0 and kind >> SCOPE_SHIFT & 3 == GPU)
    record = begin(wave.run.access, wave.actor, wave.cluster.mail, site, kind, lanes)
    record.slot, record.time = slot, wave.issued[queue]
    advance(wave.actor.clock, ISSUED, slot, record.time)
    _show_own(wave, queue, True)


@native
def end_access(wave: Wave, queue: int) -> None:
    _show_own(wave, queue, False)
