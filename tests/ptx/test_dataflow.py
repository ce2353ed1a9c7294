import pytest

from fencepost.ptx.dataflow import Dataflow
from fencepost.ptx.flow import arrange
from fencepost.ptx.signature import signature
from tests.ptx.front_end import analyse, inlined, only

# %r1 is loaded data, %r2 a shared address that depends on the thread, %rd1 a global one.
START = """ld.param.u64 %rd1, [a]; ld.global.u32 %r1, [%rd1];
    mov.u32 %r2, smem; mov.u32 %r0, %tid.x; mad.lo.s32 %r2, %r0, 4, %r2;
    .local .b8 depot[16];"""
BRANCH_ON_R3 = "setp.eq.s32 %p1, %r3, 0; @%p1 bra END; bar.sync 0; END: ret;"
TILE = "st.shared.u32 [%r2], %r1;"


def mnemonics(instructions):
    return [instruction.mnemonic for instruction in instructions]


@pytest.mark.parametrize(
    ("steers", "text"),
    [
        (True, "add.s32 %r3, %r1, 1;"),
        (False, "add.s32 %r3, %r1, 1; st.global.u32 [%rd1], %r3; mov.b32 %r3, 0;"),
        (True, "mov.b32 %r3, %r1; @%p2 mov.b32 %r3, 0;"),
        (True, "shfl.sync.idx.b32 %r3, %r1, 0, 31, -1;"),
        (False, "shfl.sync.idx.b32 %r4, %r1, %r1, 31, -1;"),
        (True, "setp.eq.s32 %p2, %r1, 0; @%p2 st.global.u32 [%rd1], 0;"),
        (False, "setp.eq.s32 %p2, %r1, 0; @%p2 add.s32 %r4, %r4, 1;"),
        (True, TILE + "ld.shared.u32 %r3, [%r2+4];"),
        (True, TILE + "ld.shared.u32 %r3, [smem];"),
        (True, TILE + "ld.shared.u32 %r3, [alias];"),
        (False, TILE + ".shared .b32 other; ld.shared.u32 %r3, [other];"),
        (False, TILE + "st.shared.u32 [smem+64], 1; ld.shared.u32 %r3, [smem+64];"),
        (False, TILE + "st.shared.u32 [smem+68], 257; ld.shared.u8 %r3, [%r2+64];"),
        (True, "st.shared.v2.u32 [smem], {0, %r1}; ld.shared.u32 %r3, [smem+4];"),
        (False, "st.shared.v2.u32 [smem], {0, %r1}; ld.shared.v2.u32 {%r3, %r4}, [smem];"),
        (True, "cvta.local.u64 %rd2, depot; st.u32 [%rd2+4], %r1; ld.local.u32 %r3, [depot+4];"),
        (False, "cvta.local.u64 %rd2, depot; st.u32 [%rd2], %r1; ld.local.u32 %r3, [depot+4];"),
        (True, "tcgen05.st.b32 [%r5], {%r1}; tcgen05.ld.b32 {%r3}, [%r5];"),
        (
            False,
            "tcgen05.alloc.shared::cta.b32 [smem], 32; ld.shared.b32 %r3, [smem];"
            "st.shared.b32 [smem], %r1;",
        ),
    ],
)
def test_whether_loaded_data_steers(steers, text):
    before = ".extern .shared .b8 smem[]; .extern .shared .b8 alias[];"
    dataflow = analyse(START + text + BRANCH_ON_R3, before=before)
    load = only(dataflow, "ld.global")
    assert dataflow.steers(load) == steers
    assert dataflow.data_limits() == [load] * steers


def test_copied_data_steers():
    copy = "cp.async.ca.shared.global [%r2], [%rd1], 4; ld.shared.u32 %r3, [%r2];"
    assert mnemonics(analyse(START + copy + BRANCH_ON_R3).data_limits()) == [
        "cp.async.ca.shared.global"
    ]


@pytest.mark.parametrize(("text", "used"), [("", False), ("st.global.u32 [%rd1], %r3;", True)])
def test_arithmetic_alone_is_no_use(text, used):
    dataflow = analyse(START + "neg.s32 %r3, %r1;" + text)
    assert dataflow.is_used(only(dataflow, "ld.global")) == used


def test_loads_behind_an_address_and_behind_a_branch():
    dataflow = analyse(
        START
        + """ld.global.s64 %rd2, [%rd1+8]; ld.global.f32 %r5, [%rd1+16];
        setp.eq.s32 %p1, %r1, 0; @%p1 bra SKIP;
        red.global.add.f32 [%rd2], %r5;
        SKIP: st.global.u32 [%rd1], %r5;"""
    )
    inside, after = only(dataflow, "red"), only(dataflow, "st")
    assert mnemonics(dataflow.loads_behind(inside, False)) == ["ld.global.s64"]
    assert mnemonics(dataflow.loads_behind(inside, True)) == ["ld.global.u32", "ld.global.s64"]
    assert dataflow.loads_behind(after, True) == []


POLL = "mbarrier.try_wait.parity.shared.b64 %p2, [smem], 0;"
SPIN = f"SPIN: {POLL} @%p2 bra DONE; bra SPIN; DONE:"
COUNTING = f"mov.b32 %r4, 0; SPIN: add.s32 %r4, %r4, 1; {POLL}"


@pytest.mark.parametrize(
    ("limits", "text"),
    [
        ("", SPIN),
        ("", f"{POLL} selp.b32 %r4, 1, 0, %p2; setp.ne.s32 %p3, %r4, 0; @%p3 bra DONE; {SPIN}"),
        ("", f"{COUNTING} @%p2 bra DONE; setp.lt.s32 %p3, %r4, 9; @%p3 bra SPIN; trap; DONE:"),
        (
            "mbarrier",
            f"{COUNTING} @%p2 bra DONE; setp.lt.s32 %p3, %r4, 9; @%p3 bra SPIN; DONE:",
        ),
        ("mbarrier", f"{COUNTING} @!%p2 bra SPIN; mov.b32 %r3, %r4;"),
        ("mbarrier", f"{POLL} @%p2 bra DONE; st.global.u32 [%rd1], 0; DONE:"),
        ("mbarrier", f"{POLL} @%p2 st.global.u32 [%rd1], 0;"),
        (
            "",
            f"SPIN: {POLL} @%p2 bra DONE; mov.u32 %r4, %clock; nanosleep.u32 %r4; bra SPIN; DONE:",
        ),
        ("mov", "mov.u32 %r3, %clock;"),
        ("mov", "mov.u32 %r3, %smid;"),
        ("atom", "atom.global.add.u32 %r3, [%rd1], 1;"),
        ("", "atom.global.add.u32 %r4, [%rd1], 1; st.global.u32 [%rd1+4], %r4;"),
        ("ld", "ld.acquire.gpu.u32 %r3, [%rd1];"),
        ("activemask", "activemask.b32 %r4; bar.warp.sync %r4;"),
    ],
)
def test_schedule_limits(limits, text):
    found = analyse(START + text + BRANCH_ON_R3).schedule_limits()
    assert [instruction.opcode for instruction in found] == limits.split()


def test_a_cancel_response_depends_on_the_schedule_but_not_on_tiles():
    dataflow = analyse(
        START
        + TILE
        + """.reg .b128 response;
        clusterlaunchcontrol.try_cancel.async.shared::cta.b128 [%r2], [smem];
        ld.shared.b128 response, [%r2];
        clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %r3, response;"""
        + BRANCH_ON_R3
    )
    assert dataflow.schedule_limits() == [only(dataflow, "clusterlaunchcontrol.try_cancel")]
    assert dataflow.data_limits() == []


SHARED, TENSOR = "ld.shared.v2.b32 {%r3, %r4}, [%r2];", "tcgen05.ld.b32 {%r3, %r4}, [%r2];"
SUM, STORE = "add.f32 %r5, %r3, %r4;", "st.global.b32 [%rd1], %r5;"
ARRIVE = "mbarrier.arrive.shared.b64 _, [smem];"


@pytest.mark.parametrize(
    ("pinning", "load", "text"),
    [
        ("none", SHARED, SUM + ARRIVE + STORE),
        ("store", SHARED, SUM + STORE + ARRIVE),
        ("store", SHARED, SUM + "bar.warp.sync -1;" + STORE + ARRIVE),
        ("none", SHARED, "mov.b32 %r5, %r3;" + STORE + ARRIVE + SUM + STORE),
        ("store", SHARED, "mov.b32 %r5, %r3;" + STORE + ARRIVE),
        ("none", SHARED, SUM + "@%p1 bra SKIP;" + STORE + "SKIP: bar.sync 0;"),
        ("store", SHARED, SUM + "LOOP:" + STORE + "@%p1 bra LOOP;" + ARRIVE),
        ("store", TENSOR, SUM + "tcgen05.st.b32 [%r2], {%r5};" + ARRIVE),
        ("awaited", TENSOR, SUM + "tcgen05.st.b32 [%r2], {%r5}; tcgen05.wait::st;" + ARRIVE),
        ("none", TENSOR, SUM + "tcgen05.dealloc.b32 %r2, 32;" + STORE),
    ],
)
def test_pinning(pinning, load, text):
    dataflow = analyse(START + load + text)
    assert dataflow.pinning(only(dataflow, load.split()[0])) == pinning


def signature_of(body, parameters):
    module, kernel = inlined(body, parameters=parameters, before=".extern .shared .b8 smem[];")
    return signature(module, kernel, Dataflow(arrange(kernel.body)))


def test_parameter_roles():
    found = signature_of(
        """ld.param.u64 %rd1, [base]; ld.param.u64 %rd2, [offset]; ld.param.u64 %rd3, [seed];
        cvta.to.global.u64 %rd4, %rd1; add.s64 %rd5, %rd2, %rd4; st.global.u64 [%rd5], %rd3;
        prefetch.param.tensormap [map];""",
        """.param .u64 base, .param .u64 offset, .param .u64 seed, .param .u64 spare,
        .param .u64 .ptr scratch, .param .b8 map[128]""".replace("\n", ""),
    )
    assert [(p.type, p.role, p.first_use) for p in found.parameters] == [
        ("u64", "pointer", 6),
        ("u64", "steers", 6),
        ("u64", "data", 6),
        ("u64", "unused", None),
        ("u64", "pointer", None),
        ("b8[128]", "steers", 8),
    ]
    assert not found.needs_dynamic_shared


def test_a_pointer_is_followed_through_shared_memory_and_told_from_its_stride():
    found = signature_of(
        """ld.param.u64 %rd1, [p]; ld.param.u64 %rd2, [stride];
        st.shared.v2.b64 [smem], {%rd1, %rd2}; bar.sync 0; ld.shared.v2.b64 {%rd3, %rd4}, [smem];
        shl.b64 %rd5, %rd4, 1; add.s64 %rd6, %rd4, %rd3; add.s64 %rd7, %rd5, %rd6;
        st.u8 [%rd7], 0;""",
        ".param .u64 p, .param .u64 stride",
    )
    assert [parameter.role for parameter in found.parameters] == ["pointer", "steers"]
    assert found.needs_dynamic_shared
