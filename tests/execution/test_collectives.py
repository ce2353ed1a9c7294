import functools
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.execution.kernel import load_rows, random_bits, store_rows

LANES = np.arange(32)
# Each lane's member mask: the whole warp, and three teams that run the instruction together.
TEAMS = {"warp": np.zeros(32, int), "teams": LANES % 5 % 3}


def mask_of(chosen):
    return sum(1 << int(lane) for lane in LANES[chosen])


def run_in_teams(run, teams, values, body, results, target="sm_90a"):
    """`body` has a value in %r10 and its member mask in %r11, and leaves results from %r0."""
    table = np.array([values, [mask_of(teams == team) for team in teams]], np.uint32)
    out = np.zeros((results, 32), np.uint32)
    run(load_rows("table", table, 10) + body + store_rows("out", out), target, table=table, out=out)
    return out


@pytest.mark.parametrize("mode", ["up", "down", "bfly", "idx"])
def test_shfl(run, mode):
    value, b = random_bits((2, 256))
    segment = np.repeat([0, 0, 16, 24, 28, 30, 31, 0], 32)
    clamp = np.repeat([31, 0, 31, 0, 31, 0, 31, 13], 32)
    table, out = np.array([value, b, segment << 8 | clamp], np.uint32), np.zeros((2, 256), "u4")
    body = f"shfl.sync.{mode}.b32 %r0|%p0, %r0, %r1, %r2, -1; selp.u32 %r1, 1, 0, %p0;"
    run(load_rows("table", table) + body + store_rows("out", out), block=256, table=table, out=out)

    lane, b = np.arange(256) % 32, b.astype(int) % 32
    last = lane & segment | clamp & ~segment
    sources = {"up": lane - b, "down": lane + b, "bfly": lane ^ b}
    source = sources.get(mode, lane & segment | b & ~segment)
    is_valid = source >= last if mode == "up" else source <= last
    assert_array_equal(out, [value[np.arange(256) + (source - lane) * is_valid], is_valid])


@pytest.mark.parametrize("teams", TEAMS.values(), ids=TEAMS)
def test_vote(run, teams):
    votes = (LANES % 5 % 3 == 1) | (LANES == 7)
    body = "setp.ne.u32 %p0, %r10, 0; vote.sync.ballot.b32 %r0, !%p0, %r11;"
    for n, mode in enumerate(["all", "any", "uni"], 1):
        body += f"vote.sync.{mode}.pred %p1, %p0, %r11; selp.u32 %r{n}, 1, 0, %p1;"
    for team, got in zip(teams, run_in_teams(run, teams, votes, body, 4).T, strict=True):
        ours = votes[teams == team]
        ballot = mask_of(~votes & (teams == team))
        assert list(got) == [ballot, ours.all(), ours.any(), ours.all() == ours.any()]


@pytest.mark.parametrize("teams", TEAMS.values(), ids=TEAMS)
def test_match(run, teams):
    values = np.where(LANES % 5 % 3 == 1, 9, LANES % 4)
    body = """match.any.sync.b32 %r0, %r10, %r11;
    mov.b64 %x0, {%r11, %r10}; match.any.sync.b64 %r1, %x0, %r11;
    match.all.sync.b32 %r2|%p0, %r10, %r11; selp.u32 %r3, 1, 0, %p0;"""
    for lane, got in enumerate(run_in_teams(run, teams, values, body, 4).T):
        team = teams == teams[lane]
        alike = mask_of(team & (values == values[lane]))
        agree = alike == mask_of(team)
        assert list(got) == [alike, alike, alike * agree, agree]


@pytest.mark.parametrize("teams", TEAMS.values(), ids=TEAMS)
def test_redux(run, teams):
    forms = {"add.s32": operator.add, "min.s32": min, "min.u32": min, "max.s32": max}
    forms |= {"max.u32": max, "and.b32": operator.and_, "or.b32": operator.or_}
    forms |= {"xor.b32": operator.xor}
    values = random_bits(32) & 0xFFFF00FF | 0x0F00
    body = "".join(f"redux.sync.{form} %r{n}, %r10, %r11;" for n, form in enumerate(forms))
    out = run_in_teams(run, teams, values, body, len(forms))
    for (form, combine), got in zip(forms.items(), out, strict=True):
        typed = values.view(np.int32) if "s32" in form else values
        expected = [functools.reduce(combine, typed[teams == team].tolist()) for team in teams]
        assert list(got) == [value % 2**32 for value in expected]


def test_redux_of_floats(run):
    teams, values = LANES // 8, np.random.default_rng(0).normal(size=(4, 8)).astype(np.float32)
    values[1, 3] = np.nan
    forms = ["min", "max.abs", "max.NaN"]
    body = "".join(f"redux.sync.{form}.f32 %r{n}, %r10, %r11;" for n, form in enumerate(forms))
    out = run_in_teams(run, teams, values.view(np.uint32).ravel(), body, 3, "sm_100a")
    expected = [np.nanmin(values, 1), np.nanmax(abs(values), 1), values.max(1)]
    assert_array_equal(out.view(np.float32), np.repeat(expected, 8, 1))


def test_elect_picks_one_member(run):
    body = """setp.lt.u32 %p1, %t, 5; mov.u32 %r0, 99; mov.u32 %r1, 0; @%p1 bra done;
    elect.sync %r0|%p0, %r11; selp.u32 %r1, 1, 0, %p0; done:"""
    leaders, is_leader = run_in_teams(run, LANES < 5, LANES, body, 2)
    (leader,) = np.flatnonzero(is_leader)
    assert leader >= 5
    assert leaders[leader] == leader


def test_exited_lanes_do_not_take_part(run):
    out = np.zeros((2, 32), np.uint32)
    body = """setp.ge.u32 %p0, %t, 20; @%p0 ret;
    vote.sync.ballot.b32 %r0, !%p0, -1; redux.sync.add.u32 %r1, %t, -1;"""
    run(body + store_rows("out", out), out=out)
    assert_array_equal(out, np.outer([(1 << 20) - 1, sum(range(20))], LANES < 20))


def test_barrier_reductions(run):
    out = np.zeros((3, 96), np.uint32)
    body = """setp.lt.u32 %p0, %t, 41;
    bar.red.popc.u32 %r0, 0, !%p0;
    bar.red.and.pred %p1, 0, %p0; selp.u32 %r1, 1, 0, %p1;
    barrier.red.or.pred %p1, 1, 96, %p0; selp.u32 %r2, 1, 0, %p1;"""
    run(body + store_rows("out", out), block=96, out=out)
    assert_array_equal(out.T, [[55, 0, 1]] * 96)


@pytest.mark.parametrize("teams", TEAMS.values(), ids=TEAMS)
@pytest.mark.parametrize(
    "exchange",
    [
        "shfl.sync.idx.b32 {0}, {0}, %r12, 31, %r11;",
        "setp.{2}.u32 %p2, {0}, 2; vote.sync.ballot.b32 {0}, {1}%p2, %r11;",
        "mov.b64 %x0, {{%r11, {0}}}; match.any.sync.b64 {0}, %x0, %r11;",
        "redux.sync.add.u32 {0}, {0}, %r11;",
        "elect.sync {0}|%p2, %r11;",
    ],
    ids=["shfl", "vote", "match", "redux", "elect"],
)
def test_lanes_in_different_branches_exchange_as_if_together(run, teams, exchange):
    def side(register, *sense):
        code = exchange.format(register, *sense)
        return f"mov.b32 {register}, %r10; {code} mov.b32 %r0, {register};"

    start = "bfind.u32 %r12, %r11; mov.b32 %r1, %t;"
    apart = f"""and.b32 %r13, %t, 3;
    setp.eq.u32 %p0, %r13, 0; @%p0 bra second; setp.eq.u32 %p0, %r13, 1; @%p0 bra third;
    {side("%r20", "", "lt")} bra done;
    second: {side("%r21", "!", "ge")} bra done;
    third: {side("%r1", "", "lt")}
    done:"""
    values = LANES * 7 % 5 + LANES // 30
    together = run_in_teams(run, teams, values, start + side("%r20", "", "lt"), 1)
    results, lent = run_in_teams(run, teams, values, start + apart, 2)
    assert_array_equal(results, together[0])
    assert_array_equal(lent[LANES % 4 != 1], LANES[LANES % 4 != 1])
