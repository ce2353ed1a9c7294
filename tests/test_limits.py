"""Past each limit of docs/limits.md, the command says which, under a cap on memory and on time."""

import os
import subprocess
import sys

import pytest

from tests.fences.test_gfx1250 import KERNEL as WAVES

GIB = 1 << 30
CAPPED = """import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({memory}, {memory}))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
{preamble}
from fencepost.cli import main
main(sys.argv[1:])
"""


def kernel(body="", before="", parameters=""):
    return f""".version 8.0
.target sm_90a
.address_size 64
{before}
.entry k({parameters}) .maxntid 1024 {{
.reg .pred %p; .reg .b32 %r<3>; .reg .b64 %rd<3>;
{body}
ret;
}}
"""


@pytest.fixture
def check(tmp_path):
    def check(text, options="", memory=2 * GIB, preamble=""):
        """The exit status and all that was printed."""
        (tmp_path / "kernel").write_text(text)
        program = CAPPED.format(memory=memory, preamble=preamble)
        done = subprocess.run(
            [sys.executable, "-c", program, "check", "kernel", *options.split()],
            cwd=tmp_path,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread reserves memory
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert "Traceback" not in done.stdout
        return done.returncode, done.stdout

    return check


LOCAL = ".local .b8 frame[{}]; st.local.u8 [frame], 1;"
REFUSED = {
    "nested scopes": (kernel("{" * 100_000 + "}" * 100_000), "", "more than 64 deep"),
    "nested brackets": (kernel(f"mov.b32 %r0, {'(' * 100_000}1;"), "", "more than 64 deep"),
    "nested JSON": ('{"a":' * 1_000_000, "", "nested too deeply"),
    "nested YAML": (WAVES.replace("size: 32", "size: " + "[" * 65 + "]" * 65), "", "nested"),
    "modifiers": (kernel("add" + ".a" * 1_000_000 + ";"), "", "more than 64 modifiers"),
    "registers": (kernel(".reg .b32 %many<10000001>;"), "", "10,000,000 registers"),
    "instructions": (kernel("ret;\n" * 500_001), "", "500,000 instructions"),
    "a variable": (kernel(before=".global .b8 big[4294967297];"), "", "larger than 4 GiB"),
    "initializers": (kernel(before=".global .b8 a[268435457] = {1};"), "", "more than 256 MiB"),
    "parameters": (kernel(parameters=".param .b8 p[4000000000]"), "", "32,764 bytes"),
    "threads": (kernel(), "--block 1025", "1 to 1024 threads"),
    "an axis of the grid": (kernel(), "--grid 1,65536", "past the limit of 2147483647,65535"),
    "CTAs": (kernel(), "--grid 65536,32768 --sample 2", "past the limit of 2,147,483,647"),
    "clusters": (kernel(), "--grid 16777217", "past the limit of 16,777,216"),
    "a cluster": (kernel(), "--grid 17 --cluster 17", "1 to 16 CTAs"),
    "shared memory": (kernel(), "--smem 232449", "a CTA may have 232,448"),
    "local memory": (kernel(LOCAL.format(524289)), "", "524,288 bytes of local memory"),
    "LDS": (WAVES, "--smem 327169", "a workgroup may have 327,680"),
    "scratch": (WAVES.replace("fixed_size: 0", "fixed_size: 262145"), "", "262,144 bytes"),
    "SMs": (kernel(), "--sms 1025", "1,024"),
    "jobs": (kernel(), "--jobs 257", "256"),
}


@pytest.mark.parametrize("limit", REFUSED)
def test_it_is_refused(check, limit):
    text, options, cause = REFUSED[limit]
    status, printed = check(text, options)
    assert (status, printed.count("\n")) == (2, 1)
    assert cause in printed


def test_a_file_without_an_end(check):
    status, printed = check(kernel(), "/dev/zero")
    assert status == 2
    assert "larger than the limit of 256 MiB" in printed


def test_long_lines_take_no_quadratic_time(check):
    line = "s_nop" + " " * 1_000_000 + ", " + "/* " * 300_000
    assert check(WAVES.replace("s_clause 0x1", line))[0] == 3


def test_a_loop_without_an_end(check):
    status, printed = check(kernel("AGAIN: add.u32 %r0, %r0, 1; bra AGAIN;"), "--max-steps 100000")
    assert status == 3
    assert "did not end within 100,000 steps" in printed


def test_recursion_without_an_end(check):
    status, printed = check(kernel("call f;", before=".func f() { call f; call f; ret; }"))
    assert status == 3
    assert "call is not supported" in printed


def test_more_ctas_wait_than_can_be_resident(check):
    everyone_waits = """
        mov.u32 %r0, %tid.x;
        setp.ne.u32 %p, %r0, 0;
        @%p ret;
        red.global.add.u32 [arrived], 1;
        AGAIN: ld.relaxed.gpu.global.u32 %r0, [arrived];
        setp.lt.u32 %p, %r0, 513;
        @%p bra AGAIN;"""
    status, printed = check(kernel(everyone_waits, ".global .u32 arrived;"), "--grid 513")
    assert status == 3
    assert "at most 16,384 warps are resident" in printed


@pytest.mark.parametrize("stride", [4, 4096])
def test_a_walk_over_ever_more_invented_memory(check, stride):
    walk = f"""
        ld.param.u64 %rd0, [data];
        mov.u32 %r0, %tid.x;
        mad.wide.u32 %rd0, %r0, {stride}, %rd0;
        AGAIN: st.global.u32 [%rd0], %r0;
        add.u64 %rd0, %rd0, 32 * {stride};
        bra AGAIN;"""
    status, printed = check(
        kernel(walk, parameters=".param .u64 data"),
        "--block 32",
        preamble="import fencepost.machine.execution as e; e.MAX_GROWTH_BYTES = 32 << 20",
    )
    assert status == 3
    assert "more memory than the limit of 32 MiB" in printed


def test_the_largest_grid_can_be_sampled(check):
    status, printed = check(kernel(), "--grid 2147483647 --sample 3")
    assert status == 3
    assert "3 of 2,147,483,647 clusters" in printed


def test_finished_clusters_keep_no_memory(check):
    assert check(kernel(), "--grid 1000000 --block 32")[0] == 0


def test_an_allocation_fails_in_compiled_code(check):
    status, printed = check(kernel(LOCAL.format(524288)), "--grid 16 --cluster 16")
    assert status == 3
    assert "no more memory" in printed


@pytest.mark.parametrize(
    ("offset", "memory", "expected"), [(0, GIB, 0), (GIB, 12 * GIB, 0), (GIB, GIB, 2)]
)
def test_invented_data_reserves_about_as_much_as_is_reached(check, offset, memory, expected):
    load = f"ld.param.u64 %rd0, [data]; ld.global.u32 %r0, [%rd0+{offset}];"
    status, printed = check(kernel(load, parameters=".param .u64 data"), memory=memory)
    assert (status, "ulimit" in printed) == (expected, expected == 2)
