"""Random programs of flags and fences across CTAs, against the ISA's definition of causality."""

import itertools
import random
from typing import NamedTuple

import numpy as np

from tests.launching import launch_ptx

PROGRAMS = 200
CTAS, WARPS = 4, 2
SCOPES = ("cta", "cluster", "gpu")


class Event(NamedTuple):
    thread: int
    kind: str
    """read, write, fence, barrier; add, which counts a flag up, and spin, until it is full."""
    place: int = 0
    order: str = "relaxed"
    scope: str = "gpu"


def draw(rng):
    """Data passes from thread to thread. Events are listed in an order in which they can run."""
    events, holder = [], rng.randrange(CTAS * WARPS)

    def half_of_a_handover(thread, kind, flag, order):
        is_fenced, is_faulty = rng.random() < 0.6, rng.random() < 0.06
        scope = rng.choice(SCOPES) if rng.random() < 0.2 else "gpu"
        fence = Event(thread, "fence", 0, rng.choice((order, "acq_rel")), scope)
        access = Event(thread, kind, flag, "relaxed" if is_fenced or is_faulty else order)
        half = [fence, access] if is_fenced else [access]
        return half if (kind == "add") != is_faulty else half[::-1]

    for flag in range(rng.randint(1, 5)):
        if not flag or rng.random() < 0.6:
            events.append(Event(holder, rng.choice(("read", "write")), rng.randrange(2)))
        if rng.random() < 0.3:
            events += [Event(holder & -WARPS | warp, "barrier", flag) for warp in range(WARPS)]
            holder ^= 1
        adders = [holder, *rng.sample(range(CTAS * WARPS), rng.randrange(2))]
        for thread in rng.sample(adders, len(adders)):
            events += half_of_a_handover(thread, "add", flag, "release")
        holder = rng.randrange(CTAS * WARPS)
        events += half_of_a_handover(holder, "spin", flag, "acquire")
    return [*events, Event(holder, "write", 0), Event(holder, "write", 1)]


def has_race(events, cluster, is_lenient):
    """By the ISA, a fence and the flag access that it strengthens are in one thread.

    Leniently, it is enough that one happens before the other. The checker accepts some of that.
    """

    def in_scope(first, second):
        size = min((WARPS, WARPS * cluster, 99)[SCOPES.index(e.scope)] for e in (first, second))
        return first.thread // size == second.thread // size

    def pattern(at, near, order):
        """The ends of the release or acquire patterns that an access to a flag is part of."""
        fences = [n for n in np.flatnonzero(near) if events[n].kind == "fence"]
        return [n for n in (at, *fences) if events[n].order in (order, "acq_rel")]

    threads = np.array([event.thread for event in events])
    in_order = np.triu(threads[:, None] == threads)
    before, known = in_order.copy(), 0
    pairs = [
        (i, j, (first.kind, second.kind))
        for (i, first), (j, second) in itertools.combinations(enumerate(events), 2)
        if first.place == second.place
    ]
    while known < (known := before.sum()):
        near = before if is_lenient else in_order
        for i, j, kinds in pairs:
            if kinds == ("barrier", "barrier"):
                before[i, j] = before[j, i] = True
            if kinds == ("add", "spin"):
                ends = pattern(i, near[:, i], "release"), pattern(j, near[j], "acquire")
                for source, sink in itertools.product(*ends):
                    before[source, sink] |= in_scope(events[source], events[sink])
        before |= before @ before
    conflicts = [("write", "write"), ("read", "write"), ("write", "read")]
    return any(kinds in conflicts and not before[i, j] for i, j, kinds in pairs)


def as_ptx(events):
    lines = []
    for thread in range(CTAS * WARPS):
        lines.append(f"setp.ne.u32 %p, %t, {thread}; @%p bra after{thread};")
        for n, (owner, kind, place, order, scope) in enumerate(events):
            data, flag = f"[%memory+{4 * place}]", f"[%memory+{8 + 4 * place}]"
            full = sum((event.kind, event.place) == ("add", place) for event in events)
            texts = {
                "read": f"ld.global.u32 %v, {data}; st.global.u32 [%memory+{32 + 4 * n}], %v;",
                "write": f"st.global.u32 {data}, {n + 1};",
                "fence": f"fence.{order}.{scope};",
                "barrier": "bar.sync 0;",
                "add": f"red.{order}.gpu.global.add.u32 {flag}, 1;",
                "spin": f"spin{n}: ld.{order}.gpu.global.u32 %v, {flag};"
                f" setp.ne.u32 %p, %v, {full}; @%p bra spin{n};",
            }
            lines += [texts[kind]] * (owner == thread)
        lines.append(f"ret; after{thread}:")
    return _KERNEL.format(warps=WARPS, body="\n".join(lines))


_KERNEL = """.version 8.8
.target sm_90
.address_size 64
.visible .entry program(.param .u64 memory)
{{
.reg .pred %p; .reg .b32 %t, %v; .reg .b64 %memory;
ld.param.u64 %memory, [memory];
mov.u32 %v, %laneid; setp.ne.u32 %p, %v, 0; @%p ret;
mov.u32 %t, %tid.x; shr.u32 %t, %t, 5; mov.u32 %v, %ctaid.x; mad.lo.u32 %t, %v, {warps}, %t;
{body}
ret;
}}
"""


def test_races_are_those_that_causality_leaves():
    races = 0
    for seed in range(PROGRAMS):
        events, cluster = draw(random.Random(seed)), (1, 2, 4)[seed % 3]
        shape = {"grid": CTAS, "block": 32 * WARPS, "cluster": cluster}
        result = launch_ptx(as_ptx(events), np.zeros(256, np.uint32), **shape)
        rules = {finding.rule for finding in result.findings}
        assert (result.gaps, rules - {"data-race", "sync-too-weak"}) == ((), set())
        assert bool(rules) == has_race(events, cluster, not rules), f"seed {seed}: {events}"
        races += bool(rules)
    assert PROGRAMS / 5 < races < PROGRAMS * 4 / 5
