from dataclasses import replace

from tests.fences.studying import launch_of, study

WRITE = "\n st.shared.u32 [%mine], %v;"
READ = "\n ld.shared.u32 %w, [%theirs];\n st.global.u32 [%my_out], %w;"
BARRIER = "\n bar.sync 0;"


def statuses(result):
    return [need.status for need in result.needs]


def test_a_needed_barrier_comes_with_the_finding_that_its_removal_causes():
    needed, idle = study(launch_of(WRITE + BARRIER + READ + BARRIER)).needs
    assert (needed.status, needed.finding.rule) == ("needed", "data-race")
    assert [site.asm_line for site in needed.finding.sites] in ([2, 4], [4, 2])
    assert (idle.status, idle.executions) == ("not needed", 2)


def test_of_two_that_cover_for_each_other_only_one_is_offered():
    needs = study(launch_of(WRITE + BARRIER + BARRIER + READ)).needs
    assert [(need.status, need.is_spare) for need in needs] == [
        ("not needed", False),
        ("needed", True),
    ]


def test_a_strict_finding_keeps_a_barrier():
    unused_read = "\n ld.shared.u32 %w, [%theirs];"
    (need,) = study(launch_of(WRITE + BARRIER + unused_read)).needs
    assert (need.status, need.finding.level) == ("needed", "strict")


def test_advice_holds_for_every_launch():
    read_own_warp = "\n ld.shared.u32 %w, [tile];\n st.global.u32 [%my_out], %w;"
    wide = launch_of(WRITE + BARRIER + read_own_warp)
    alone = replace(wide, block=(1, 1, 1))
    assert statuses(study(alone)) == ["not needed"]
    assert statuses(study(alone, wide)) == ["needed"]


def test_advice_is_withheld_where_the_schedule_steers():
    ticket = "\n atom.global.add.u32 %w, [%flags], 1;\n setp.eq.u32 %p, %w, 0;\n @%p ret;"
    result = study(launch_of(WRITE + BARRIER + READ + BARRIER + ticket))
    assert statuses(result) == ["needed", "not judged"]
    assert "schedule" in result.withheld.reason


def test_a_barrier_between_volatile_accesses_is_not_called_needless():
    body = (WRITE + BARRIER + READ).replace(".shared", ".volatile.shared")
    result = study(launch_of(WRITE + BARRIER + body))
    assert statuses(result) == ["not judged"] * 2 and "volatile" in result.withheld.reason


def test_what_reaches_outside_the_launch_is_not_judged():
    body = "\n membar.sys;\n griddepcontrol.wait;\n fence.proxy.alias;\n membar.cta;"
    assert statuses(study(launch_of(body))) == [*["not judged"] * 3, "not needed"]


def test_code_that_never_ran_gets_no_advice():
    assert statuses(study(launch_of("\n setp.gt.u32 %p, %t, 999;\n @%p bar.sync 0;"))) == [
        "never ran"
    ]


def test_a_count_that_could_be_looser_is_named():
    copy = "\n cp.async.ca.shared.global [%mine+{}], [%my_in], 4; cp.async.commit_group;"
    body = "".join(map(copy.format, (0, 4, 8, 12))) + "\n cp.async.wait_group 0;"
    body += READ.replace("%theirs", "%mine+4") + copy.format(0) + "\n cp.async.wait_all;"
    need = study(launch_of(body)).needs[0]
    assert (need.status, need.looser) == ("needed", "cp.async.wait_group 2;")


def test_the_halves_of_a_cluster_barrier_go_together():
    body = "\n barrier.cluster.arrive;\n barrier.cluster.wait;"
    (need,) = study(launch_of(body, "block=64 grid=2 cluster=2")).needs
    assert (need.status, len(need.statements)) == ("not needed", 2)


def test_buffers_are_left_as_they_were():
    launch = launch_of(WRITE + BARRIER + READ)
    study(launch)
    assert not next(each for each in launch.buffers if each.name == "out").data.any()
