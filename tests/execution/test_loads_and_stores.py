import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.execution.kernel import SYNC, aligned, dump_tile, fill_tile, random_bits, store_rows
from tests.execution.layouts import TYPES

WIDTHS = {
    "u8": "%h0",
    "b16": "%h0",
    "b32": "%r0",
    "b64": "%x0",
    "b128": "%wide",
    "v2.u8": "{%h0, %h1}",
    "v4.u8": "{%r0, %r1, %r2, %r3}",
    "v4.b16": "{%h0, %h1, %h2, %h3}",
    "v2.b32": "{%r0, %r1}",
    "v4.b32": "{%r0, %r1, %r2, %r3}",
    "v2.b64": "{%x0, %x1}",
}


def size_of(width):
    vector, _, type = width.rpartition(".")
    return int(vector[1:] or 1) * int(type[1:]) // 8


@pytest.mark.parametrize("is_generic", [False, True])
@pytest.mark.parametrize("space", ["global", "shared", "local"])
def test_every_width_passes_through_every_space(run, space, is_generic):
    source, out = random_bits((32, 16), np.uint8), np.zeros((len(WIDTHS), 32, 16), np.uint8)
    body = ".reg .b128 %wide; .local .align 16 .b8 own[512];"
    body += "mov.u64 %x4, %scratch;" if space == "global" else ""
    body += {"global": "", "shared": "mov.u64 %x4, tile;", "local": "mov.u64 %x4, own;"}[space]
    body += f"cvta.{space}.u64 %x4, %x4;" * is_generic
    body += """mad.wide.u32 %x4, %t, 16, %x4; mad.wide.u32 %x5, %t, 16, %source;
    xor.b32 %at, %t, 5; mad.wide.u32 %x6, %at, 16, %out;"""
    suffix, expected = "" if is_generic else f".{space}", out.copy()
    for n, (width, value) in enumerate(WIDTHS.items()):
        size = size_of(width)
        body += f"""ld.global.{width} {value}, [%x5+{16 - size}];
        st{suffix}.{width} [%x4], {value};
        ld.global.{width} {value}, [%x5];
        ld{suffix}.{width} {value}, [%x4];
        st.global.{width} [%x6+{512 * n}], {value};"""
        expected[n, np.arange(32) ^ 5, :size] = source[:, -size:]
    run(body, source=source, scratch=np.zeros_like(source), out=out)
    assert_array_equal(out, expected)


def test_vectors_of_32_bytes(run):
    source, out = aligned(random_bits((32, 8))), aligned(np.zeros((32, 8), np.uint32))
    body = """mad.wide.u32 %x4, %t, 32, %source; mad.wide.u32 %x5, %t, 32, %out;
    ld.global.v8.b32 {%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}, [%x4];
    mov.b64 %x0, {%r0, %r1}; mov.b64 %x1, {%r2, %r3};
    mov.b64 %x2, {%r4, %r5}; mov.b64 %x3, {%r6, %r7};
    st.global.v4.b64 [%x5], {%x3, %x2, %x1, %x0};"""
    run(body, "sm_100a", source=source, out=out)
    assert_array_equal(out.view(np.uint64), source.view(np.uint64)[:, ::-1])


def test_narrow_loads_extend_by_their_type(run):
    types = ["s8", "u8", "s16", "u16", "s32", "u32"]
    source, out = random_bits(32), np.zeros((len(types), 3, 32), np.uint32)
    body = "".join(
        f"""ld.global.{type} %r{3 * n}, [%my_source]; ld.global.{type} %x0, [%my_source];
        mov.b64 {{%r{3 * n + 1}, %r{3 * n + 2}}}, %x0;"""
        for n, type in enumerate(types)
    )
    run(body + store_rows("out", out.reshape(-1, 32)), source=source, out=out)
    for type, got in zip(types, out, strict=True):
        value = source.astype(TYPES[type]).astype(np.int64)
        assert_array_equal(got, np.array([value, value, value >> 32]).astype(np.uint32))


def test_constants_variables_and_parameters(run):
    table, out = random_bits(32), np.zeros((4, 32), np.uint32)
    values = ", ".join(map(str, table))
    module = f""".const .align 4 .u32 constants[32] = {{{values}}};
    .global .align 4 .u32 variables[32] = {{{values}}};
    .global .align 8 .u64 pointer = generic(variables) + 8;"""
    body = """mov.u64 %x0, constants; mad.wide.u32 %x0, %t, 4, %x0; ld.const.u32 %r0, [%x0];
    cvta.const.u64 %x0, %x0; ld.u32 %r1, [%x0];
    ld.global.u64 %x0, [pointer]; ld.u32 %r2, [%x0];
    mad.wide.u32 %x0, %t, 4, %table; ld.u32 %r3, [%x0];"""
    run(body + store_rows("out", out), module=module, table=table.tobytes(), out=out)
    assert_array_equal(out, [table, table, np.full(32, table[2]), table])


def test_one_generic_access_reaches_three_spaces(run):
    out = np.zeros((4, 32), np.uint32)
    body = """.local .align 4 .b32 own;
    rem.u32 %r4, %t, 3;
    mov.u64 %x0, %my_out;
    cvta.shared.u64 %x1, tile; mad.wide.u32 %x1, %t, 4, %x1;
    cvta.local.u64 %x2, own;
    setp.eq.u32 %p0, %r4, 1; @%p0 mov.u64 %x0, %x1;
    setp.eq.u32 %p0, %r4, 2; @%p0 mov.u64 %x0, %x2;
    st.u32 [%x0], %t; ld.u32 %r0, [%x0];"""
    for n, space in enumerate(["global", "shared", "local"], 1):
        body += f"isspacep.{space} %p0, %x0; selp.u32 %r{n}, 1, 0, %p0;"
    run(body + store_rows("out", out), out=out)
    lanes = np.arange(32)
    assert_array_equal(out, [lanes, *(lanes % 3 == n for n in range(3))])


def test_shared_memory_of_other_ctas(run):
    source, out = random_bits((4, 32)), np.zeros((4, 128), np.uint32)
    body = f"""{fill_tile("source", 128)}
    mad.lo.u32 %at, %t, 4, %tile; add.u32 %r4, %cta, %t; and.b32 %r4, %r4, 3;
    mapa.shared::cluster.u32 %r5, %at, %r4; ld.shared::cluster.u32 %r0, [%r5];
    getctarank.shared::cluster.u32 %r2, %r5;
    cvt.u64.u32 %x0, %at; cvta.shared.u64 %x0, %x0; mapa.u64 %x0, %x0, %r4; ld.u32 %r1, [%x0];
    st.u32 [%x0+128], %index;
    {SYNC} ld.shared.u32 %r3, [%at+128];"""
    run(body + store_rows("out", out), grid=4, cluster=4, source=source, out=out)
    cta, lane = np.divmod(np.arange(128), 32)
    read = source[(cta + lane) % 4, lane]
    assert_array_equal(out, [read, read, (cta + lane) % 4, (cta - lane) % 4 * 32 + lane])


@pytest.mark.parametrize("size", [4, 8, 16])
def test_cp_async_fills_with_zeros(run, size):
    source, out = random_bits((3, 32, size), np.uint8), np.zeros((3, 32, size), np.uint8)
    step = 32 * size
    body = f"""{fill_tile("source", 3 * step)}
    mad.lo.u32 %at, %t, {size}, %tile; xor.b32 %r0, %t, 1; mad.wide.u32 %x0, %r0, {size}, %source;
    rem.u32 %r1, %t, {size + 1}; setp.lt.u32 %p1, %t, 10;
    cp.async.ca.shared.global [%at], [%x0], {size};
    cp.async.ca.shared.global [%at+{step}], [%x0], {size}, %r1;
    @%p1 mov.u64 %x0, 0;
    cp.async.ca.shared.global [%at+{2 * step}], [%x0], {size}, %p1;
    cp.async.wait_all;"""
    run(body + dump_tile("out", 3 * step), source=source, out=out)
    lanes = np.arange(32)[:, None]
    copied = source[0, np.arange(32) ^ 1]
    kept = np.arange(size) < lanes % (size + 1)
    assert_array_equal(out, [copied, copied * kept, copied * (lanes >= 10)])


def test_st_bulk_clears(run):
    source, out = random_bits(256, np.uint8), np.zeros(256, np.uint8)
    body = fill_tile("source", 256) + "@%first st.bulk.weak.shared::cta [%tile+8], 104, 0;"
    run(body + dump_tile("out", 256), "sm_100a", source=source, out=out)
    source[8:112] = 0
    assert_array_equal(out, source)
