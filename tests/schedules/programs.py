"""Small random programs, and their PTX."""

import contextlib

from tests.schedules.model import CELLS, MBARRIERS, MisuseError, Program, Step, land, start, take

KINDS = {"read": 3, "write": 2, "arrive": 4, "wait": 8, "copy": 1, "sync": 3, "bar_arrive": 1}
KINDS |= {"expect": 0.3, "cp_async": 0.7, "cp_wait": 1.5}


def walk(rng):
    """Steps are drawn as one schedule runs, so most programs have a schedule that finishes."""
    warps = [[] for _ in range(rng.choice((2, 3)))]
    program = Program(tuple(rng.choice((1, 1, 2)) for _ in range(MBARRIERS)), ())
    state, team = start(Program(program.counts, warps)), rng.randint(2, len(warps))
    for _ in range(rng.randint(4, 16)):
        warp, (kind,) = rng.randrange(len(warps)), rng.choices(list(KINDS), KINDS.values())
        number = {"wait": rng.randrange(2), "expect": 1, "sync": team, "bar_arrive": team}
        steps = [Step(kind, rng.randrange(CELLS), rng.randrange(MBARRIERS), number.get(kind, 0))]
        if kind == "copy":
            steps.insert(rng.randrange(2), steps[0]._replace(kind="arrive", number=1))
        for step in steps:
            with contextlib.suppress(MisuseError):
                if after := take(program, state, warp, step):
                    warps[warp].append(step)
                    state = next(land(program, after), after)
    return Program(program.counts, tuple(map(tuple, warps)))


def ring(rng):
    """A correct pipeline of one slot, with up to two steps then dropped, moved or changed."""
    consumers, full, empty = rng.choice((1, 2)), 0, 1
    fill = rng.choice(
        [
            [Step("write"), Step("arrive", 0, full)],
            [Step("arrive", 0, full, 1), Step("copy", 0, full)],
            [Step("expect", 0, full, 1), Step("copy", 0, full), Step("arrive", 0, full)],
            [Step("cp_async"), Step("cp_wait"), Step("arrive", 0, full)],
        ]
    )
    warps, meets = [[] for _ in range(1 + consumers)], rng.random() < 0.3
    for lap in range(rng.randint(1, 3)):
        warps[0] += fill if meets else [Step("wait", 0, empty, 1 - lap % 2), *fill]
        warps[0] += [Step("sync", number=len(warps))] * meets
        for steps in warps[1:]:
            free = Step("bar_arrive", number=len(warps)) if meets else Step("arrive", 0, empty)
            steps += [Step("wait", 0, full, lap % 2), Step("read"), free]
    for _ in range(rng.randrange(3)):
        steps = rng.choice(warps)
        at = rng.randrange(len(steps))
        step = steps.pop(at)
        if step.kind == "wait" and rng.random() < 0.4:
            step = step._replace(number=1 - step.number)
        if rng.random() < 0.7:
            steps.insert(max(0, at + rng.choice((-1, 0, 1))), step)
    rng.shuffle(warps)
    return Program((1, consumers), tuple(map(tuple, warps)))


# Each ordinary access is fenced, and each write is of another value.
_PTX = {
    "read": "@%one ld.shared.u32 %v, [{cell}]; @%one st.global.u32 [%out+{own}], %v; {fence}",
    "write": "@%one st.shared.u32 [{cell}], {own}; {fence}",
    "cp_async": "@%one cp.async.cg.shared.global [{cell}], [%in+{own}], 16;",
    "cp_wait": "cp.async.wait_all; {fence}",
    "copy": "@%one cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
    " [{cell}], [%in+{own}], 16, [{mbarrier}];",
    "expect": "@%one mbarrier.expect_tx.shared.b64 [{mbarrier}], {bytes};",
    "arrive": "@%one mbarrier.arrive.expect_tx.shared.b64 _, [{mbarrier}], {bytes};",
    "wait": "wait{own}: mbarrier.try_wait.parity.shared.b64 %p, [{mbarrier}], {number};"
    " @!%p bra wait{own}; bar.warp.sync -1;",
    "sync": "bar.sync 1, {threads};",
    "bar_arrive": "bar.arrive 1, {threads};",
}
_KERNEL = """.version 8.8
.target sm_90
.address_size 64
.visible .entry program(.param .u64 in, .param .u64 out)
{{
.shared .align 16 .b8 cells[32], mbarriers[16];
.reg .pred %p, %one; .reg .b32 %t, %v; .reg .b64 %in, %out;
ld.param.u64 %in, [in]; ld.param.u64 %out, [out];
mov.u32 %t, %tid.x; setp.eq.u32 %p, %t, 0;
@%p mbarrier.init.shared.b64 [mbarriers], {0};
@%p mbarrier.init.shared.b64 [mbarriers+8], {1};
@%p st.shared.u32 [cells], 1; @%p st.shared.u32 [cells+16], 1;
fence.proxy.async; bar.sync 0;
and.b32 %v, %t, 31; setp.eq.u32 %one, %v, 0; shr.u32 %t, %t, 5;
{body}
end: bar.sync 0;
}}
"""


def as_ptx(program):
    """Lane 0 acts for its warp. Warps meet at the end, since an exit could open a barrier."""
    lines = []
    for warp, steps in enumerate(program.warps):
        lines.append(f"setp.ne.u32 %p, %t, {warp}; @%p bra after{warp};")
        for step in steps:
            line = _PTX[step.kind].format(
                cell=f"cells+{16 * step.cell}",
                mbarrier=f"mbarriers+{8 * step.mbarrier}",
                number=step.number,
                bytes=16 * step.number,
                threads=32 * step.number,
                own=16 * len(lines),
                fence="fence.proxy.async;",
            )
            lines.append(line)
        lines.append(f"bra end; after{warp}:")
    return _KERNEL.format(*program.counts, body="\n".join(lines))
