"""The latest signals and waits of a cluster, kept to show how two accesses were ordered."""

from fencepost.native.arena import Arena, reserve
from fencepost.native.function import native
from fencepost.native.memory import I32, Array, Struct, sizeof, view
from fencepost.native.primitives import copy_bytes

LENGTH = 1024

# SIGNAL hands on what its warp knows; COMPLETION only one agent's work; RETIRE learns of that work.
SIGNAL, COMPLETION, WAIT, RETIRE = range(4)


class Step(Struct):
    kind: I32
    warp: I32
    site: I32
    slot: I32
    time: I32
    generation: I32
    channel: int  # the barrier or flag, which with `generation` pairs signals and waits


class Trail(Struct):
    steps: Array[Step]  # a ring
    count: int
    frozen: "Trail"


@native
def next_step(trail: Trail) -> Step:
    trail.count += 1
    return trail.steps[(trail.count - 1) % LENGTH]


@native
def freeze(trail: Trail, arena: Arena) -> Trail:
    """A copy that later steps leave alone."""
    if not trail.frozen or trail.frozen.count != trail.count:
        size = min(trail.count, LENGTH) * sizeof(Step)
        frozen = view(Trail, reserve(arena, sizeof(Trail) + size))
        frozen.count = trail.count
        copy_bytes(frozen.address + sizeof(Trail), trail.steps.address, size)
        frozen.steps = view(Steps, frozen.address + sizeof(Trail))
        trail.frozen = frozen
    return trail.frozen


Steps = Array[Step]


def find_path(trail: Trail, slot: int, time: int, warp: int) -> list[int]:
    """The sites of the earliest chain that leads from an agent's work to a warp."""
    at_warp: dict[int, list[int]] = {}
    at_channel: dict[tuple[int, int], list[int]] = {}
    for index in range(max(0, trail.count - LENGTH), trail.count):
        step = trail.steps[index % LENGTH]
        kind, here, channel = step.kind, step.warp, (step.channel, step.generation)
        starts = step.slot == slot and step.time >= time
        if kind == WAIT and channel in at_channel:
            at_warp.setdefault(here, [*at_channel[channel], step.site])
            if here == warp:
                return at_warp[here] if slot != warp else [*at_channel[channel], step.site]
        elif kind == RETIRE and starts:
            at_warp.setdefault(here, [step.site])
        elif kind in (SIGNAL, COMPLETION) and (starts or here in at_warp):
            at_channel.setdefault(channel, [*([] if starts else at_warp[here]), step.site])
    return at_warp.get(warp, [])
