import math

import numpy as np
from numpy.testing import assert_array_equal

from fencepost.engine import run_launch
from tests.execution.kernel import build, store_rows

THREADS = np.arange(64)


def results(run, body, count=1, **options):
    out = np.zeros((count, 64), np.uint32)
    run(body + store_rows("out", out), block=64, out=out, **options)
    return out


def collatz(n):
    return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)


def test_lanes_leave_a_loop_one_by_one_and_meet_again(run):
    body = """add.u32 %r2, %t, 1; mov.u32 %r0, 0;
    again: setp.eq.u32 %p0, %r2, 1; @%p0 bra done;
    add.u32 %r0, %r0, 1; and.b32 %r3, %r2, 1; setp.eq.u32 %p0, %r3, 1; @%p0 bra odd;
    shr.u32 %r2, %r2, 1; bra again;
    odd: mad.lo.u32 %r2, %r2, 3, 1; bra again;
    done: shfl.sync.bfly.b32 %r1, %r0, 1, 31, -1;"""
    steps = np.array([collatz(n + 1) for n in THREADS])
    assert_array_equal(results(run, body, 2), [steps, steps[THREADS ^ 1]])


def test_a_loop_with_two_entries(run):
    body = """mov.u32 %r0, %t; and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 1; @%p0 bra second;
    first: add.u32 %r0, %r0, 7;
    second: add.u32 %r0, %r0, 100; setp.lt.u32 %p0, %r0, 340; @%p0 bra first;"""
    expected = [
        next(v for v in range(t + 107 - 7 * (t % 2), 999, 107) if v >= 340) for t in THREADS
    ]
    assert_array_equal(results(run, body), [expected])


def test_brx_goes_where_each_lane_says(run):
    body = """rem.u32 %r1, %t, 4; mov.u32 %r0, %t;
    table: .branchtargets twice, done, more, twice;
    brx.idx %r1, table;
    more: add.u32 %r0, %r0, 100;
    twice: shl.b32 %r0, %r0, 1;
    done:"""
    expected = np.choose(THREADS % 4, [2 * THREADS, THREADS, 2 * THREADS + 200, 2 * THREADS])
    assert_array_equal(results(run, body), [expected])


def test_lanes_of_one_warp_take_a_lock_in_turn(run):
    memory = np.zeros(2, np.uint32)
    body = """lock: atom.acquire.gpu.global.cas.b32 %r0, [%memory], 0, 1;
    setp.ne.u32 %p0, %r0, 0; @%p0 bra lock;
    ld.global.u32 %r1, [%memory+4]; add.u32 %r1, %r1, %t; st.global.u32 [%memory+4], %r1;
    st.release.gpu.global.u32 [%memory], 0;"""
    run(body, block=64, grid=2, memory=memory)
    assert list(memory) == [0, 2 * THREADS.sum()]


def test_a_lane_waits_for_another_of_its_warp(run):
    body = """mad.lo.u32 %at, %t, 4, %tile; st.shared.u32 [%at], 0; bar.sync 0;
    mov.u32 %r0, 0; setp.eq.u32 %p0, %t, 63; @%p0 bra pass;
    spin: ld.volatile.shared.u32 %r0, [%at+4]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;
    pass: add.u32 %r0, %r0, 1; st.volatile.shared.u32 [%at], %r0;"""
    assert_array_equal(results(run, body), [64 - THREADS])


FUNCTIONS = """
.func (.param .b32 result) factorial(.param .b32 n) {
  .reg .pred %p; .reg .b32 %n, %r;
  ld.param.b32 %n, [n]; mov.u32 %r, 1; setp.eq.u32 %p, %n, 0; @%p bra done;
  { .param .b32 less; .param .b32 inner;
    sub.u32 %r, %n, 1; st.param.b32 [less], %r;
    call (inner), factorial, (less);
    ld.param.b32 %r, [inner]; }
  mul.lo.u32 %r, %r, %n;
  done: st.param.b32 [result], %r; ret;
}
.func (.param .b32 result) square(.param .b32 n) {
  .reg .b32 %n;
  ld.param.b32 %n, [n]; mul.lo.u32 %n, %n, %n; st.param.b32 [result], %n; ret;
}
.func (.param .b32 result) negate(.param .b32 n) {
  .reg .b32 %n;
  ld.param.b32 %n, [n]; neg.s32 %n, %n; st.param.b32 [result], %n; ret;
}
.func (.param .align 8 .b8 result[8]) swap(.param .align 8 .b8 pair[8], .param .b64 pointer) {
  .reg .b32 %a, %b; .reg .b64 %x;
  ld.param.v2.b32 {%a, %b}, [pair]; ld.param.b64 %x, [pointer]; st.u32 [%x], %b;
  st.param.b32 [result], %b; st.param.b32 [result+4], %a; ret;
}"""


def test_recursion_to_each_lanes_own_depth(run):
    body = """{ .param .b32 n; .param .b32 result;
    rem.u32 %r0, %t, 6; st.param.b32 [n], %r0;
    call (result), factorial, (n); ld.param.b32 %r0, [result]; }"""
    expected = [math.factorial(t % 6) for t in THREADS]
    assert_array_equal(results(run, body, module=FUNCTIONS), [expected])


def test_calls_through_pointers(run):
    body = """{ .param .b32 n; .param .b32 result;
    mov.u64 %x0, square; setp.lt.u32 %p0, %t, 11; @%p0 mov.u64 %x0, negate;
    shape: .callprototype (.param .b32 _) _ (.param .b32 _);
    st.param.b32 [n], %t; call (result), %x0, (n), shape; ld.param.b32 %r0, [result]; }"""
    out = results(run, body, module=FUNCTIONS).view(np.int32)
    assert_array_equal(out, [np.where(THREADS < 11, -THREADS, THREADS**2)])


def test_structs_and_pointers_to_locals_as_arguments(run):
    body = """.local .align 4 .b32 own;
    { .param .align 8 .b8 pair[8]; .param .b64 pointer; .param .align 8 .b8 result[8];
    st.param.b32 [pair], %t; st.param.b32 [pair+4], 5;
    cvta.local.u64 %x0, own; st.param.b64 [pointer], %x0;
    call (result), swap, (pair, pointer); ld.param.v2.b32 {%r0, %r1}, [result]; }
    ld.local.u32 %r2, [own];"""
    assert_array_equal(results(run, body, 3, module=FUNCTIONS), [[5] * 64, THREADS, [5] * 64])


def test_printf():
    def string(name, text):
        return f".global .b8 {name}[{len(text) + 1}] = {{{', '.join(map(str, text))}, 0}};"

    module = ".extern .func (.param .b32 n) vprintf(.param .b64 format, .param .b64 values);"
    module += string("format", b"%d|%5.2f|%s|%#llx|%c|%-3u|%%\n") + string("word", b"ok")
    body = """.local .align 8 .b8 values[40];
    sub.u32 %r0, %t, 1; st.local.u32 [values], %r0; st.local.f64 [values+8], 2.5;
    cvta.global.u64 %x0, word; st.local.u64 [values+16], %x0;
    st.local.u64 [values+24], 0x123456789a; st.local.u32 [values+36], %t;
    st.local.u32 [values+32], 65;
    { .param .b64 a; .param .b64 b; .param .b32 n;
    cvta.global.u64 %x0, format; st.param.b64 [a], %x0;
    cvta.local.u64 %x0, values; st.param.b64 [b], %x0;
    call (n), vprintf, (a, b); }"""
    printed = run_launch(build(body, module=module, block=2)).printed
    assert printed == "-1| 2.50|ok|0x123456789a|A|0  |%\n0| 2.50|ok|0x123456789a|A|1  |%\n"
