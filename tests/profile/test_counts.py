"""Kernels that are built to have known counts."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fencepost.analysis.profile import patterns
from fencepost.analysis.profile.launches import profile_launch
from fencepost.engine import run_launch
from fencepost.launch.settings import Settings
from fencepost.native.memory import I64s
from tests.execution.kernel import INIT, SYNC, WAIT, aligned, build, random_bits

pytestmark = pytest.mark.usefixtures("no_ptxas")
VALUES = {1: ".u8 %r0", 4: ".b32 %r0", 8: ".b64 %x0", 16: ".v4.b32 {%r0, %r1, %r2, %r3}"}


def memory():
    return aligned(random_bits(8192))


def total(body, **options):
    profile = profile_launch(build(body, data=memory(), **options))
    assert profile.is_whole
    return profile.total


@pytest.mark.parametrize(
    ("size", "stride", "conflicts"),
    [
        (4, 4, 0),
        (4, 8, 1),
        (4, 12, 0),
        pytest.param(4, 128, 31, id="a column"),
        pytest.param(4, 132, 0, id="a padded column"),
        pytest.param(4, 0, 0, id="a broadcast"),
        pytest.param(1, 1, 0, id="bytes of one word"),
        (8, 8, 0),
        pytest.param(8, 16, 2, id="two ways in each half"),
        (16, 16, 0),
        pytest.param(16, 128, 28, id="eight ways in each quarter"),
        (16, 144, 0),
    ],
)
def test_bank_conflicts(size, stride, conflicts):
    counts = total(f"mad.lo.u32 %at, %t, {stride}, %tile; ld.shared{VALUES[size]}, [%at];")
    assert (counts.shared_requests, counts.bank_conflicts) == (1, conflicts)
    assert counts.global_requests == 0


@pytest.mark.parametrize(("pitch", "conflicts"), [(128, 4 * 7), (144, 0), (64, 4 * 3)])
def test_each_matrix_of_ldmatrix_is_served_on_its_own(pitch, conflicts):
    load = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0, %r1, %r2, %r3}, [%at];"
    assert total(f"mad.lo.u32 %at, %t, {pitch}, %tile; {load}").bank_conflicts == conflicts


def test_only_active_lanes_conflict():
    body = "setp.lt.u32 %p0, %t, 5; mad.lo.u32 %at, %t, 128, %tile; @%p0 st.shared.b32 [%at], %t;"
    counts = total(body, block=64, grid=3)
    assert (counts.shared_requests, counts.bank_conflicts) == (3, 3 * 4)


@pytest.mark.parametrize(
    ("size", "stride", "offset", "sectors", "excess"),
    [
        (4, 4, 0, 4, 0),
        pytest.param(4, 4, 4, 5, 1, id="misaligned"),
        (4, 8, 0, 8, 4),
        (4, 128, 0, 32, 28),
        pytest.param(4, 0, 0, 1, 0, id="a broadcast"),
        (1, 1, 0, 1, 0),
        (16, 16, 0, 16, 0),
    ],
)
def test_coalescing(size, stride, offset, sectors, excess):
    address = f"mad.wide.u32 %address, %t, {stride}, %data;"
    counts = total(f"{address} ld.global{VALUES[size]}, [%address+{offset}];")
    assert (counts.global_requests, counts.sectors, counts.excess_sectors) == (1, sectors, excess)
    assert counts.uncoalesced == (excess > 0)
    assert counts.loaded == size * (32 if stride else 1)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 2000), min_size=1, max_size=32), st.sampled_from([1, 4, 12, 16]))
def test_patterns_agree_with_sets_of_bytes(addresses, size):
    touched = {address + byte for address in addresses for byte in range(size)}
    words = {byte // 4 for byte in touched}
    deepest = np.bincount([word % 32 for word in words]).max()
    ordered, depths = I64s([0] * 32), I64s([0] * 32)
    count = patterns.sort_addresses(ordered, I64s(addresses), (1 << len(addresses)) - 1)
    assert patterns.units_touched(ordered, count, size, 5) == len({b // 32 for b in touched})
    assert patterns.extra_passes(ordered, count, size, depths, 32) == deepest + len(words) // -32


def test_a_generic_address_counts_for_the_memory_that_it_reaches():
    body = """cvt.u64.u32 %x0, %tile; cvta.shared.u64 %x0, %x0; mad.wide.u32 %x0, %t, 8, %x0;
    st.b32 [%x0], %t; st.b32 [%my_data], %t;"""
    counts = total(body)
    assert (counts.shared_requests, counts.bank_conflicts) == (1, 1)
    assert (counts.global_requests, counts.stored) == (1, 128)


@pytest.mark.parametrize(("source_size", "copied"), [(16, 512), (4, 128), (0, 0)])
def test_cp_async_counts_what_it_reads(source_size, copied):
    body = f"""mad.lo.u32 %at, %t, 16, %tile; mad.wide.u32 %address, %t, 16, %data;
    cp.async.cg.shared.global [%at], [%address], 16, {source_size}; cp.async.wait_all;"""
    counts = total(body)
    assert (counts.copied_in, counts.loaded, counts.multicast_saved) == (copied, 0, 0)


BULK_LOAD = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
EXPECT = "@%first mbarrier.arrive.expect_tx.shared.b64 _, [full], 1024;"


def test_multicast_reads_once_for_four_ctas():
    alone = f"@%first {BULK_LOAD} [tile], [%data], 1024, [full];"
    shared = f"""setp.eq.and.u32 %p1, %cta, 0, %first; mov.b16 %h0, 15;
    @%p1 {BULK_LOAD}.multicast::cluster [tile], [%data], 1024, [full], %h0;"""
    separate, together = (
        total(f"{INIT} {EXPECT} {load} {WAIT} {SYNC}", grid=4, cluster=4)
        for load in (alone.replace("::cluster", "::cta"), shared)
    )
    assert (separate.copied_in, separate.multicast_saved) == (4096, 0)
    assert (together.copied_in, together.multicast_saved) == (1024, 3072)


def test_a_bulk_store_counts_as_copied_out():
    counts = total("""@%first cp.async.bulk.global.shared::cta.bulk_group [%data], [tile], 768;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;""")
    assert (counts.copied_out, counts.copied_in, counts.stored) == (768, 0, 0)


def test_the_launch_takes_effect_once():
    data = np.zeros(32, np.uint32)
    body = "ld.global.b32 %r0, [%my_data]; add.u32 %r0, %r0, 1; st.global.b32 [%my_data], %r0;"
    counts = profile_launch(build(body, data=aligned(data))).total
    assert (counts.loaded, counts.stored) == (128, 128)  # though a surprise restarts the first run
    profile_launch(build(body, data=data))
    assert data.tolist() == [1] * 32


def test_a_sample_and_a_stop_are_not_the_whole_launch():
    launch = build("st.global.b32 [%my_data], %t;", grid=8, data=memory())
    sampled = profile_launch(launch, Settings(sample=2))
    assert (sampled.total.stored, sampled.is_whole) == (2 * 128, False)
    assert not profile_launch(build("trap;")).is_whole


def test_executions_by_line():
    body = """mov.u32 %r0, 0;
    again: add.u32 %r0, %r0, 1;
    @%first st.shared.b32 [tile], %r0;
    bar.sync 0;
    setp.lt.u32 %p0, %r0, 5; @%p0 bra again;"""
    launch = build(body, block=96)
    first = launch.assembly.text[: launch.assembly.text.index("again:")].count("\n") + 1
    by_line = run_launch(dataclasses.replace(launch, grid=(2, 1, 1))).executions.by_line
    assert [by_line[first + n] for n in range(-1, 3)] == [6, 30, 10, 30]
