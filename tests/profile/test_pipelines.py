"""Loops, stages and the timeline, on rings whose depth is known."""

import itertools
from pathlib import Path

import pytest

import fencepost
from fencepost.analysis.profile import timeline, trace
from fencepost.analysis.profile.launches import profile_launch
from fencepost.analysis.profile.model import Pipeline
from tests.execution.kernel import INIT, WAIT, aligned, build, random_bits

pytestmark = pytest.mark.usefixtures("no_ptxas")
EXAMPLE = Path(__file__).parents[2] / "examples" / "pipeline.ptx"
MMA = """mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
    {%r4, %r5, %r6, %r7}, {%r1, %r1}, {%r1}, {%r4, %r5, %r6, %r7};"""


def ring(pending, trips=12):
    """Two warps keep four slots filled with cp.async, and leave `pending` groups in flight."""
    fill = """and.b32 %r2, %r3, 3; mad.lo.u32 %at, %r2, 1024, %r8;
    cp.async.cg.shared.global [%at], [%data], 16; cp.async.commit_group; add.u32 %r3, %r3, 1;"""
    body = f"""mov.u32 %r0, 0; mov.u32 %r3, 0; mad.lo.u32 %r8, %t, 16, %tile;
    {fill * (pending + 1)}
    again:
    cp.async.wait_group {pending}; bar.sync 0;
    and.b32 %r2, %r0, 3; mad.lo.u32 %at, %r2, 1024, %r8; ld.shared.b32 %r1, [%at];
    {MMA} {MMA}
    {fill}
    nanosleep.u32 1; add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, {trips}; @%p0 bra again;
    cp.async.wait_all;"""
    return profile_launch(build(body, block=64, data=aligned(random_bits(4))))


def lane(profile, name):
    return next(each for each in profile.timeline.lanes if each.name == name)


def test_a_trip_by_class():
    (loop,) = ring(pending=1).loops
    assert (loop.trips, loop.steady_trips, loop.warps, loop.depth) == (12, 12, (0, 1), 0)
    expected = {"sync": 4, "alu": 7, "shared": 1, "mma": 2, "copy": 1, "branch": 1}
    assert loop.instructions == expected
    assert loop.before_first_mma == {"sync": 2, "alu": 2, "shared": 1}


def test_nested_loops_that_test_at_the_top():
    body = """mov.u32 %r0, 0;
    outer: setp.ge.u32 %p0, %r0, 3; @%p0 bra done; mov.u32 %r1, 0;
    inner: setp.ge.u32 %p1, %r1, 4; @%p1 bra next;
    add.u32 %r2, %r2, 1; add.u32 %r2, %r2, 1; add.u32 %r1, %r1, 1; bra inner;
    next: add.u32 %r0, %r0, 1; bra outer;
    done:"""
    outer, inner = profile_launch(build(body)).loops
    assert [(each.depth, each.trips) for each in (outer, inner)] == [(0, 3), (1, 12)]
    assert inner.instructions == {"alu": 4, "branch": 2}
    assert outer.instructions.total() == 3 + 4 * 6 + 2 + 2
    assert outer.before_first_mma is None


@pytest.mark.parametrize("pending", [0, 1, 2])
def test_the_wait_count_decides_the_stages_in_flight(pending):
    assert ring(pending).pipeline == Pipeline(stages=12, slots=4, in_flight=pending + 1)


def test_of_two_rings_the_one_that_moves_more_is_described():
    """Warp 0 keeps three stages of 512 bytes in flight, and warp 1 one of 128, in step."""

    def loop(name, start, size, pending):
        fill = f"""and.b32 %r2, %r3, 3; mad.lo.u32 %at, %r2, 512, %r8; add.u32 %r3, %r3, 1;
        cp.async.ca.shared.global [%at+{start}], [%data], {size}; cp.async.commit_group;"""
        return f"""{fill * (pending + 1)}
        {name}: cp.async.wait_group {pending}; barrier.sync 0;
        and.b32 %r2, %r0, 3; mad.lo.u32 %at, %r2, 512, %r8; ld.shared.b32 %r1, [%at+{start}];
        {fill} add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 12; @%p0 bra {name};
        cp.async.wait_all; ret;"""

    body = f"""mov.u32 %r0, 0; mov.u32 %r3, 0; mad.lo.u32 %r8, %t, 16, %tile;
    setp.ge.u32 %p0, %t, 32; @%p0 bra second;
    {loop("deep", 0, 16, 2)} second: {loop("shallow", 4096, 4, 0)}"""
    profile = profile_launch(build(body, block=64, data=aligned(random_bits(4))))
    assert profile.pipeline == Pipeline(stages=12, slots=4, in_flight=3)
    assert sum(each.kind == "slot" for each in profile.timeline.lanes) == 8


def test_a_warp_specialized_ring():
    profile = fencepost.profile(EXAMPLE.with_suffix(".fenced.ptx"))
    assert profile.pipeline == Pipeline(stages=8, slots=2, in_flight=2)
    # However long a wait takes, its poll counts once.
    assert [(loop.trips, loop.steady_trips) for loop in profile.loops] == [(8, 8), (8, 8)]
    assert profile.main_loop.warps == (4, 5, 6, 7)
    names = [each.name for each in profile.timeline.lanes]
    assert names == ["warps 0-3", "warps 4-7", "copies in", "tensor core", "slot 0", "slot 1"]
    routes = [(names[a.start.lane], names[a.end.lane]) for a in profile.timeline.arrows]
    assert routes.count(("copies in", "warps 4-7")) == 8
    assert routes.count(("warps 4-7", "warps 0-3")) == 8 - 2
    assert all(arrow.start.time <= arrow.end.time for arrow in profile.timeline.arrows)
    spans = lane(profile, "slot 1").spans
    assert [span.kind for span in spans] == ["filling", "in use"] * 4
    assert all(first.end <= second.start for first, second in itertools.pairwise(spans))


def test_a_finding_is_marked_on_the_copy_and_the_product():
    profile = fencepost.profile(EXAMPLE)
    (finding,) = (each for each in profile.result.findings if each.level == "error")
    for point, kind in zip(profile.timeline.marks[finding], ("copy", "mma"), strict=True):
        first = next(s for s in profile.timeline.lanes[point.lane].spans if s.kind == kind)
        assert first.start <= point.time <= first.end


def test_a_deadlock_is_drawn_as_a_warp_that_stays_blocked():
    profile = profile_launch(build(f"{INIT} {WAIT}"))
    assert not profile.is_whole
    last = lane(profile, "warp 0").spans[-1]
    assert (last.kind, last.end) == ("stuck", profile.timeline.steps)
    assert last.site.instruction.startswith("mbarrier.try_wait")
    assert profile.loops == []


@pytest.mark.parametrize("limit", ["MAX_EVENTS", "MAX_INSTRUCTIONS"])
def test_a_long_run_is_counted_in_full_and_traced_in_part(monkeypatch, limit):
    monkeypatch.setattr(trace, limit, 500)
    profile = ring(pending=1, trips=200)
    assert profile.total.copied_in == (200 + 2) * 2 * 16
    assert profile.is_whole and not profile.is_fully_traced and profile.timeline.is_cut_short
    assert profile.pipeline.in_flight == 2 and profile.main_loop.instructions.total() == 16


def test_the_picture_is_bounded():
    profile = ring(pending=1, trips=timeline.MAX_SPANS // 4)
    spans = [span for each in profile.timeline.lanes for span in each.spans]
    assert profile.is_fully_traced and profile.timeline.is_cut_short
    assert timeline.MAX_SPANS - 10 < len(spans) <= timeline.MAX_SPANS
    assert max(span.end for span in spans) == profile.timeline.steps
