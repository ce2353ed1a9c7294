from pathlib import Path

import pytest

from tests.command_line import command  # noqa: F401

HEADER = ".version 8.0\n.target sm_90a\n.address_size 64\n"

# Each thread writes a word of shared memory, and reads one that the other warp wrote.
EXCHANGE = """
.file 1 "exchange.cu"
.visible .entry exchange(.param .u64 out)
.reqntid 64
{
    .reg .b32 %r<8>;
    .reg .b64 %rd<4>;
    .shared .align 4 .b8 tile[256];
    ld.param.u64 %rd1, [out];
    mov.u32 %r1, %tid.x;
    shl.b32 %r2, %r1, 2;
    mov.u32 %r3, tile;
    add.u32 %r4, %r3, %r2;
    .loc 1 1 0
    st.shared.u32 [%r4], %r1;
    .loc 1 2 0
    bar.sync 0;
    xor.b32 %r5, %r2, 128;
    add.u32 %r5, %r3, %r5;
    .loc 1 3 0
    ld.shared.u32 %r6, [%r5];
    cvt.u64.u32 %rd2, %r2;
    add.u64 %rd3, %rd1, %rd2;
    st.global.u32 [%rd3], %r6;
    ret;
}
"""
EXCHANGE_SOURCE = "tile[tid] = tid;\n__syncthreads();\nout[tid] = tile[tid ^ 32];\n"

SCALE = """
.visible .entry scale(.param .u64 x, .param .u64 y, .param .u32 n, .param .f32 factor)
{
    .reg .pred %p1;
    .reg .b32 %r<6>;
    .reg .f32 %f<4>;
    .reg .b64 %rd<6>;
    ld.param.u64 %rd1, [x];
    ld.param.u64 %rd2, [y];
    ld.param.u32 %r1, [n];
    ld.param.f32 %f1, [factor];
    mov.u32 %r2, %tid.x;
    mov.u32 %r3, %ctaid.x;
    mov.u32 %r4, %ntid.x;
    mad.lo.u32 %r5, %r3, %r4, %r2;
    setp.ge.u32 %p1, %r5, %r1;
    @%p1 bra DONE;
    mul.wide.u32 %rd3, %r5, 4;
    add.u64 %rd4, %rd1, %rd3;
    add.u64 %rd5, %rd2, %rd3;
    ld.global.f32 %f2, [%rd4];
    mul.f32 %f3, %f2, %f1;
    st.global.f32 [%rd5], %f3;
DONE:
    ret;
}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A current folder with a few kernels."""
    monkeypatch.chdir(tmp_path)
    Path("exchange.cu").write_text(EXCHANGE_SOURCE)
    Path("fixed.ptx").write_text(HEADER + EXCHANGE)
    Path("racy.ptx").write_text(HEADER + EXCHANGE.replace("bar.sync 0;", ""))
    Path("scale.ptx").write_text(HEADER + SCALE)
    Path("both.ptx").write_text(HEADER + EXCHANGE + SCALE)
