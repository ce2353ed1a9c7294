import pytest

from fencepost.analysis.fences import repair as search
from fencepost.engine import run_launch
from fencepost.findings.policy import Suppression
from tests.fences.studying import changes, edited, launch_of, study
from tests.ptxas import assert_assembles
from tests.rules.case import FOLDER, Case

PROXY = "fence.proxy.async.shared::cta;"
CLUSTER = ["barrier.cluster.arrive;", "barrier.cluster.wait;"]
REPAIRS = {
    "async-dest-not-ready/barrier-before-the-wait": ["cp.async.wait_all;"],
    "async-dest-not-ready/wait-group-off-by-one": ["cp.async.wait_group 0;"],
    "async-source-overwritten/bulk-store-source": ["cp.async.bulk.wait_group.read 0;"],
    "bulk-read-wait-publishes/flag-after-read-wait": ["cp.async.bulk.wait_group 0;"],
    "data-race/tile-reused-in-a-loop": ["bar.sync 0;"],
    "dsmem-lifetime/peer-may-not-have-started": CLUSTER,
    "griddep-wait-missing/one-role-does-not-wait": ["griddepcontrol.wait;"],
    "lane-race/one-lane-signals-for-writes": ["bar.warp.sync 0xffffffff;"],
    "lane-race/one-thread-signals-for-a-warpgroup": ["barrier.sync 1, 128;"],
    "mbarrier-uninitialized/no-barrier-after-init": ["bar.sync 0;"],
    "mbarrier-uninitialized/relaxed-cluster-barrier": ["fence.mbarrier_init.release.cluster;"],
    "proxy-fence-missing/fence-for-the-wrong-space": ["fence.proxy.async.global;"],
    "proxy-fence-missing-cp-async/mbarrier-then-wgmma": ["cp.async.wait_all;", PROXY],
    "proxy-fence-missing-war/load-then-refill": [PROXY],
    "sync-too-weak/flag-in-shared-memory": ["fence.acq_rel.cta;"],
    "sync-too-weak/relaxed-flag": ["fence.acq_rel.gpu;"],
    "tcgen05-fence-missing/across-a-relaxed-mbarrier": [
        "tcgen05.fence::before_thread_sync;",
        "tcgen05.fence::after_thread_sync;",
    ],
    "tcgen05-wait-missing/store-not-awaited": ["tcgen05.wait::st.sync.aligned;"],
    "tensormap-fence-missing/no-release": ["fence.proxy.tensormap::generic.release.gpu;"],
    "tmem-pair-unsynchronized/freed-under-the-peer": CLUSTER,
    "wgmma-fence-missing/accumulator-rescaled": ["wgmma.fence.sync.aligned;"],
    "wgmma-register-in-flight/accumulator-read-early": ["wgmma.wait_group.sync.aligned 0;"],
}

EXCHANGE = """
  st.shared.u32 [%mine], %v;
  ld.shared.u32 %w, [%theirs];
  st.global.u32 [%my_out], %w;
"""


def faulty(name):
    return Case(FOLDER / f"{name}.ptx").launch("faulty")


@pytest.mark.parametrize("name", REPAIRS)
def test_the_repair_is_the_known_one_and_leaves_nothing(name):
    launch = faulty(name)
    repairs = study(launch, strict=True).repairs
    assert [edit.text for edit in repairs[0].edits] == REPAIRS[name]
    for repair in repairs:
        result = run_launch(edited(faulty(name), repair.edits))
        assert (result.findings, result.gaps) == ((), ())


@pytest.mark.corpus
@pytest.mark.parametrize(
    "name",
    [
        *REPAIRS,
        "mbarrier-phase-unobserved/phase-skipped",
        "tensormap-fence-missing/no-fence-at-all",
    ],
)
def test_ptxas_accepts_each_repair(name):
    launch = faulty(name)
    repairs = study(launch, strict=True).repairs
    assert repairs
    for repair in repairs:
        assert_assembles(edited(launch, repair.edits).assembly.text)


def test_both_sides_are_offered_and_the_consumers_is_marked():
    consumer, producer = study(faulty("proxy-fence-missing-cp-async/mbarrier-then-wgmma")).repairs
    assert consumer.summary == "a fence on the consumer side" and consumer.unblessed
    assert producer.summary == "a fence on the producer side" and not producer.unblessed
    assert consumer.added < producer.added


def test_a_ring_of_tensor_memory_gets_one_wait_at_its_release():
    launch = faulty("tcgen05-wait-missing/output-released-after-rescaling")
    assert not study(launch).has_faults
    (repair,) = study(launch, strict_rule=("tcgen05-wait-missing",)).repairs
    (wait,) = repair.edits
    assert wait.text == "tcgen05.wait::ld.sync.aligned;"
    later = "".join(launch.assembly.text[wait.statement.start :].partition("mbarrier.arrive")[:2])
    assert later.endswith("mbarrier.arrive") and "tcgen05.st" not in later


def test_a_fault_that_a_repair_uncovers_is_repaired_too():
    launch = launch_of("""
      st.shared.v4.u32 [%mine], {%v, %v, %v, %v};
      @%thread0 cp.async.bulk.global.shared::cta.bulk_group [%out], [tile], 1024;
      cp.async.bulk.commit_group;
      cp.async.bulk.wait_group 0;
    """)
    repair = study(launch).repairs[0]
    assert {edit.text for edit in repair.edits} == {"bar.sync 0;", PROXY}


def test_an_aligned_barrier_stays_out_of_divergent_code():
    launch = launch_of("""
      st.shared.u32 [%mine], %v;
      @!%thread0 bra done;
      ld.shared.u32 %w, [%theirs];
      st.global.u32 [%my_out], %w;
    done:
    """)
    assert changes(study(launch).repairs[0]) == [("bar.sync 0;", "after", "st.shared.u32")]


def test_a_role_gets_a_barrier_of_its_own_size():
    launch = launch_of(f"\n setp.ge.u32 %p, %t, 128;\n @%p ret;{EXCHANGE}", "block=256")
    assert [edit.text for edit in study(launch).repairs[0].edits] == ["barrier.sync 1, 128;"]


def test_a_barrier_goes_outside_a_loop_that_does_not_need_it():
    launch = launch_of("""
      st.shared.u32 [%mine], %v;
    again:
      ld.shared.u32 %w, [%theirs];
      st.global.u32 [%my_out], %w;
      add.u32 %i, %i, 1;
      setp.lt.u32 %p, %i, 10;
      @%p bra again;
    """)
    assert study(launch).repairs[0].added == 2  # once by each warp


def test_a_new_wait_is_as_loose_as_it_can_be():
    copy = "cp.async.ca.shared.global [%mine+{}], [%my_in], 4; cp.async.commit_group;\n"
    copies = "".join(map(copy.format, (0, 4, 8)))
    use = "ld.shared.u32 %w, [%mine];\n st.global.u32 [%my_out], %w;"
    launch = launch_of(f"\n{copies} {use}\n cp.async.wait_all;")
    assert [edit.text for edit in study(launch).repairs[0].edits] == ["cp.async.wait_group 2;"]


@pytest.mark.parametrize("count", [2, 3])
def test_a_ring_of_copies_gets_one_barrier_after_its_wait(count):
    copy = "cp.async.ca.shared.global [%mine+{}], [%my_in], 4; cp.async.commit_group;\n"
    launch = launch_of(f"""
      .reg .u32 %slot;
      {"".join(map(copy.format, (0, 4, 8)))}
    again:
      cp.async.wait_group {count};
      setp.ge.u32 %p, %i, 9;
      @%p bra read;
      mad.lo.u32 %slot, %i, 4, 12;
      and.b32 %slot, %slot, 12;
      add.u32 %slot, %slot, %mine;
      cp.async.ca.shared.global [%slot], [%my_in], 4;
    read:
      cp.async.commit_group;
      shl.b32 %slot, %i, 2;
      and.b32 %slot, %slot, 12;
      add.u32 %slot, %slot, %theirs;
      ld.shared.u32 %w, [%slot];
      st.global.u32 [%my_out], %w;
      add.u32 %i, %i, 1;
      setp.lt.u32 %p, %i, 12;
      @%p bra again;
    """)
    *tighter, barrier = changes(study(launch).repairs[0])
    assert barrier == ("bar.sync 0;", "after", "cp.async.wait_group")
    assert [text for text, *_ in tighter] == ["cp.async.wait_group 2;"] * (count - 2)


def test_a_wrong_count_has_no_repair():
    result = study(faulty("barrier-misuse/counts-differ"))
    assert result.has_faults and not result.repairs and not result.gave_up


def test_nothing_is_offered_while_something_is_unchecked():
    result = study(launch_of(EXCHANGE + "frobnicate.u32 %w, %w;"))
    assert not result.is_conclusive and not result.repairs and result.needs is None


def test_a_suppressed_finding_is_not_repaired():
    suppress = (Suppression("data-race", "kernel.ptx", "on purpose"),)
    assert not study(launch_of(EXCHANGE), suppress=suppress).has_faults


def test_the_search_says_when_it_gives_up(monkeypatch):
    monkeypatch.setattr(search, "MAX_TRIALS", 0)
    result = study(launch_of(EXCHANGE))
    assert result.gave_up and not result.repairs
