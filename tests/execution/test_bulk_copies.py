import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.execution.kernel import INIT, SYNC, WAIT, dump_tile, fill_tile, random_bits
from tests.execution.test_atomics import OPERATIONS, operands

TO_MBARRIER = "mbarrier::complete_tx::bytes"
FINISH = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
# The next CTA's tile and mbarrier.
NEIGHBOUR = """xor.b32 %r0, %cta, 1;
mapa.shared::cluster.u32 %r1, %tile, %r0; mapa.shared::cluster.u32 %r2, full, %r0;"""


def expect(size):
    return f"@%first mbarrier.arrive.expect_tx.shared.b64 _, [full], {size};"


def test_in_and_out_again(run):
    source, out = random_bits(1024, np.uint8), np.zeros(1024, np.uint8)
    body = f"""{INIT} {expect(32 * 16)}
    mad.lo.u32 %at, %t, 16, %tile; mad.wide.u32 %x0, %t, 32, %source;
    cp.async.bulk.shared::cta.global.{TO_MBARRIER} [%at], [%x0], 16, [full]; {WAIT}
    @%first cp.async.bulk.global.shared::cta.bulk_group [%out+16], [tile+32], 400; {FINISH}"""
    run(body, source=source, out=out)
    assert_array_equal(out, np.pad(source.reshape(32, 32)[:, :16].ravel()[32:432], (16, 608)))


def test_multicast_reaches_the_ctas_of_its_mask(run):
    source, tiles = random_bits(64), np.zeros((4, 64), np.uint32)
    body = f"""{fill_tile("tiles", 256)} {INIT}
    setp.eq.u32 %p1, %cta, 2; selp.u32 %r0, 0, 256, %p1; {expect("%r0")}
    and.pred %p1, %p1, %first; mov.b16 %h0, 0b1011;
    @%p1 cp.async.bulk.shared::cluster.global.{TO_MBARRIER}.multicast::cluster
        [tile], [%source], 256, [full], %h0;
    {WAIT} {dump_tile("tiles", 256)}"""
    run(body, grid=4, cluster=4, source=source, tiles=tiles)
    assert_array_equal(tiles, np.outer([1, 1, 0, 1], source))


@pytest.mark.parametrize("form", ["", "add.u32", "min.s32", "xor.b32", "inc.u32", "add.u64"])
def test_between_ctas(run, form):
    operation, _, type = form.partition(".")
    old, new = (values.reshape(2, -1) for values in operands(type or "u32", 256))
    tiles = np.concatenate([old, new], 1)
    route = f"async.bulk.shared::cluster.shared::cta.{TO_MBARRIER}"
    body = f"""{fill_tile("tiles", 256)} {INIT} {NEIGHBOUR} {expect(128)}
    @%first {f"cp.reduce.{route}.{form}" if form else f"cp.{route}"}
        [%r1], [tile+128], 128, [%r2];"""
    run(body + WAIT + dump_tile("tiles", 256), grid=2, cluster=2, tiles=tiles)
    assert_array_equal(tiles[:, : old.shape[1]], OPERATIONS[operation or "exch"](old, new[::-1]))


@pytest.mark.parametrize(
    "form", ["add.f32", "add.f64", "add.noftz.bf16", "max.f16", "min.s64", "dec.u32", "or.b64"]
)
def test_reduction_into_global_memory(run, form):
    operation, *_, type = form.split(".")
    memory, new = operands(type, 256)
    expected = OPERATIONS[operation](memory, new)
    body = f"""{fill_tile("new", 256)}
    @%first cp.reduce.async.bulk.global.shared::cta.bulk_group.{form} [%memory], [tile], 256;"""
    run(body + FINISH, memory=memory, new=new)
    assert_array_equal(memory, expected)


def test_st_async_and_red_async(run):
    tiles = random_bits((2, 32, 8))
    body = f"""{fill_tile("tiles", 1024)} {INIT} {NEIGHBOUR} {expect(32 * 32)}
    mad.lo.u32 %r1, %t, 32, %r1; mov.b64 %x0, {{%t, %cta}};
    st.async.shared::cluster.{TO_MBARRIER}.v4.b32 [%r1], {{%t, %cta, %index, %t}}, [%r2];
    st.async.shared::cluster.{TO_MBARRIER}.b64 [%r1+16], %x0, [%r2];
    red.async.relaxed.cluster.shared::cluster.{TO_MBARRIER}.add.u32 [%r1+24], %index, [%r2];
    red.async.relaxed.cluster.shared::cluster.{TO_MBARRIER}.and.b32 [%r1+28], %index, [%r2];"""
    index = np.arange(64, dtype=np.uint32).reshape(2, 32)[::-1]
    cta, t = np.divmod(index, 32)
    expected = np.stack([t, cta, index, t, t, cta, tiles[..., 6] + index, tiles[..., 7] & index], 2)
    run(body + WAIT + dump_tile("tiles", 1024), grid=2, cluster=2, tiles=tiles)
    assert_array_equal(tiles, expected)


@pytest.mark.parametrize("cluster", [1, 2])
def test_cancelled_clusters_hand_over_their_work(run, cluster):
    done = np.zeros((5, 6), np.uint32)
    ask = f"clusterlaunchcontrol.try_cancel.async.shared::cta.{TO_MBARRIER}"
    body = f""".shared .align 16 .b8 response[16]; .reg .b128 %response;
    {INIT} mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ctaid.y; mov.u32 %r4, 0;
    mov.u32 %r5, %cluster_ctarank; setp.eq.u32 %p1, %r5, 0;
    work: mad.lo.u32 %at, %r1, 6, %r0; mad.wide.u32 %x0, %at, 4, %done;
    red.global.add.u32 [%x0], 1;
    {expect(16)} {SYNC}
    @%p1 {ask}.multicast::cluster::all.b128 [response], [full];
    {WAIT.replace("], 0", "], %r4")} xor.b32 %r4, %r4, 1;
    ld.shared.b128 %response, [response];
    clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p2, %response; @!%p2 bra end;
    clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 {{%r0, %r1, _, _}}, %response;
    add.u32 %r0, %r0, %r5; bra work;
    end: {SYNC}"""
    run(body, "sm_100a", block=1, grid=(6, 5), cluster=cluster, done=done)
    assert_array_equal(done, 1)
