import numpy as np

from tests.launching import launch_ptx
from tests.ptxas import assert_assembles

# Each call fills two blocks of a size that differs by thread, and adds the last word of each.
KERNEL = """.version 8.0
.target sm_80
.address_size 64
.func (.reg .u32 sum) two_blocks(.reg .u64 size, .reg .u32 value)
{
    .reg .u64 a, b, saved, again;
    .reg .u32 x;
    .reg .pred bad;
    alloca.u64 a, size;
    stacksave.u64 saved;
    alloca.u64 again, size, 64;
    stackrestore.u64 saved;
    alloca.u64 b, size, 64;
    xor.b64 again, again, b;
    and.b64 saved, b, 63;
    or.b64 again, again, saved;
    setp.ne.u64 bad, again, 0;
    @bad trap;
    add.u64 a, a, size;
    add.u64 b, b, size;
    st.local.u32 [a+-4], value;
    st.local.u32 [b+-4], 1000;
    ld.local.u32 sum, [a+-4];
    ld.local.u32 x, [b+-4];
    add.u32 sum, sum, x;
    ret;
}
.visible .entry stack(.param .u64 out, .param .u32 unit)
{
    .reg .u64 p, size;
    .reg .u32 t, n, total, bytes;
    .reg .pred more;
    mov.u32 t, %tid.x;
    ld.param.u32 bytes, [unit];
    mad.lo.u32 bytes, t, bytes, bytes;
    cvt.u64.u32 size, bytes;
    mov.u32 total, t;
    mov.u32 n, 0;
AGAIN:
    call (total), two_blocks, (size, total);
    add.u32 n, n, 1;
    setp.lt.u32 more, n, 100;
    @more bra AGAIN;
    ld.param.u64 p, [out];
    mad.wide.u32 p, t, 4, p;
    st.global.u32 [p], total;
    ret;
}
"""


def test_a_function_frees_what_it_allocates():
    assert_assembles(KERNEL)
    out = np.zeros(32, np.uint32)
    result = launch_ptx(KERNEL, out, 12)
    assert (result.findings, result.gaps) == ((), ())
    assert out.tolist() == [100_000 + thread for thread in range(32)]


def test_an_overflow_is_out_of_bounds():
    result = launch_ptx(KERNEL, np.zeros(32, np.uint32), 1024)
    assert {finding.rule for finding in result.findings} == {"out-of-bounds"}
