import numpy as np
from numpy.testing import assert_array_equal

from tests.execution.kernel import store_rows

GRID, CLUSTER, BLOCK = (4, 2, 3), (2, 2, 1), (5, 3, 4)


def test_positions_in_three_dimensions(run):
    ctas, threads = np.prod(GRID), np.prod(BLOCK)
    cta, thread = np.divmod(np.arange(ctas * threads), threads)
    ctaid, lane = np.array(np.unravel_index(cta, GRID, "F")), thread % 32
    clusterid, inner = np.divmod(ctaid, np.array(CLUSTER)[:, None])
    vectors = {
        "tid": np.unravel_index(thread, BLOCK, "F"),
        "ntid": BLOCK,
        "ctaid": ctaid,
        "nctaid": GRID,
        "clusterid": clusterid,
        "nclusterid": np.divide(GRID, CLUSTER),
        "cluster_ctaid": inner,
        "cluster_nctaid": CLUSTER,
    }
    expected = {f"{k}.{a}": v for k, vs in vectors.items() for a, v in zip("xyz", vs, strict=True)}
    expected |= {
        "laneid": lane,
        "cluster_ctarank": np.ravel_multi_index(inner, CLUSTER, order="F"),
        "cluster_nctarank": np.prod(CLUSTER),
        "lanemask_eq": 1 << lane,
        "lanemask_lt": (1 << lane) - 1,
        "lanemask_le": (2 << lane) - 1,
        "lanemask_ge": 2**32 - (1 << lane),
        "lanemask_gt": 2**32 - (2 << lane),
        "dynamic_smem_size": 0,
    }
    body = "".join(f"mov.u32 %r{n}, %{name};" for n, name in enumerate(expected))
    body += "mov.u32 %index, 0;"
    for first in (6, 0):  # %ctaid and %nctaid, then %tid and %ntid
        for n in (first + 2, first + 1, first):
            body += f"mad.lo.u32 %index, %index, %r{n + 3}, %r{n};"
    out = np.zeros((len(expected), ctas * threads), np.uint32)
    body += "mad.wide.u32 %my_out, %index, 4, %out;" + store_rows("out", out)
    run(body, grid=GRID, cluster=CLUSTER, block=BLOCK, out=out)
    for (name, values), got in zip(expected.items(), out, strict=True):
        assert_array_equal(got, values, name)


def test_clocks_advance(run):
    body = """mov.u64 %x0, %clock64; mov.u64 %x2, %globaltimer;
    again: mov.u64 %x1, %clock64; sub.u64 %x1, %x1, %x0; setp.lt.u64 %p0, %x1, 5000; @%p0 bra again;
    more: mov.u64 %x3, %globaltimer; setp.eq.u64 %p0, %x2, %x3; @%p0 bra more;
    st.global.v2.u64 [%out], {%x2, %x3};"""
    out = np.zeros(2, np.uint64)
    run(body, block=1, out=out)
    assert out[0] < out[1]
