"""Random accesses of every width and stride, against a reference that lists their bytes."""

import itertools
import random
from typing import NamedTuple

import numpy as np
import pytest

from tests.execution.kernel import registers
from tests.launching import launch_ptx

PROGRAMS = 150
WARPS, SIZE = 3, 4096
TYPES = {1: "u8", 2: "u16", 4: "u32", 8: "v2.u32", 16: "v4.u32"}
_HEAD = """.version 8.8
.target sm_90
.address_size 64
.visible .entry program(.param .u64 memory, .param .u64 out)
{{
.shared .align 16 .b8 tile[{size}];
.reg .pred %p; .reg .b32 %t, %lane, %warp, %r<4>; .reg .b64 %base, %out, %x;
mov.u32 %t, %tid.x; mov.u32 %lane, %laneid; shr.u32 %warp, %t, 5;
ld.param.u64 %out, [out]; mad.wide.u32 %out, %t, 4, %out;
{base}; mad.wide.u32 %x, %t, 64, %base; setp.lt.u32 %p, %t, {size} / 64;
{clear}
bar.sync 0;"""


class Access(NamedTuple):
    line: int
    warp: int
    writes: bool
    touched: set
    clock: np.ndarray


def draw(rng, space):
    """PTX with a line for each access, and those accesses."""
    base = "mov.u64 %base, tile" if space == "shared" else "ld.param.u64 %base, [memory]"
    clear = " ".join(f"@%p st.{space}.v2.u64 [%x+{n}], {{0, 0}};" for n in range(0, 64, 16))
    lines = _HEAD.format(size=SIZE, base=base, clear=clear).splitlines()
    accesses, clocks = [], np.eye(WARPS, dtype=int)
    for _ in range(rng.randint(3, 14)):
        if rng.random() < 0.25:
            left_out = rng.randrange(WARPS + 1)
            team = [warp for warp in range(WARPS) if warp != left_out]
            clocks[team] = clocks[team].max(0)
            clocks[team, team] += 1
            lines.append(f"setp.ne.u32 %p, %warp, {left_out};")
            lines.append(f"@%p bar.sync {1 + left_out}, {32 * len(team)};")
            continue
        warp, writes, width = rng.randrange(WARPS), rng.random() < 0.4, rng.choice(list(TYPES))
        lanes, stride = rng.choice((1, 2, 7, 32, 32)), width * rng.choice((1, 1, 2, 3))
        start = (rng.choice((0, 960)) + rng.randrange(128)) // width * width
        touched = {start + lane * stride + byte for lane in range(lanes) for byte in range(width)}
        form, values = f"{space}.{TYPES[width]}", registers(max(width // 4, 1))
        lines += [
            f"access{len(lines)}: setp.eq.u32 %p, %warp, {warp};",
            f"setp.lt.and.u32 %p, %lane, {lanes}, %p; mad.wide.u32 %x, %lane, {stride}, %base;",
            "".join(f"mov.u32 %r{n}, {0x01010101 * len(lines)};" for n in range(4)),
            f"@%p st.{form} [%x+{start}], {values};"
            if writes
            else f"@%p ld.{form} {values}, [%x+{start}];",
        ]
        accesses.append(Access(len(lines), warp, writes, touched, clocks[warp].copy()))
        lines.append("@%p st.global.u32 [%out], %r0;" * (not writes) + "bar.warp.sync -1;")
    return "\n".join([*lines, "bar.sync 0; ret; }"]), accesses


@pytest.mark.parametrize("space", ["shared", "global"])
def test_only_accesses_that_share_a_byte_race(space):
    faulty = 0
    for seed in range(PROGRAMS):
        text, accesses = draw(random.Random(seed), space)
        races = {
            frozenset((first.line, second.line))
            for first, second in itertools.combinations(accesses, 2)
            if (first.writes or second.writes) and first.touched & second.touched
            if second.clock[first.warp] < first.clock[first.warp]
        }
        memory, out = np.zeros(SIZE, np.uint8), np.zeros(32 * WARPS, np.uint32)
        result = launch_ptx(text, memory, out, block=32 * WARPS)
        assert result.gaps == ()
        assert all((f.rule, f.level) == ("data-race", "error") for f in result.findings), seed
        found = {frozenset(site.asm_line for site in f.sites) for f in result.findings}
        assert found <= races and bool(found) == bool(races), seed
        faulty += bool(races)
    assert PROGRAMS / 5 < faulty < PROGRAMS * 4 / 5
