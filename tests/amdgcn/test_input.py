"""Assembly as people give it, right and wrong."""

import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fencepost
from fencepost import engine
from fencepost.launch.errors import InputError
from fencepost.launch.model import Assembly
from tests.amdgcn.assembling import assemble, run

COPY = """
    s_load_b64 s[10:11], s[0:1], 0x10
    s_wait_kmcnt 0
    v_add_nc_u32 v1, s4, v0
    global_load_b32 v2, v1, s[2:3] scale_offset
    s_wait_loadcnt 0
    v_add_nc_u32 v2, s10, v2
    global_store_b32 v1, v2, s[2:3] scale_offset
"""
KERNEL = assemble(COPY, "global_buffer", "by_value", "by_value", "by_value")


def test_only_arguments_that_steer_are_asked_for(tmp_path):
    roles = [p.role for p in engine.signature(Assembly(KERNEL, "k.s"), "kernel").parameters]
    assert roles == ["pointer", "steers", "data", "unused"]
    (path := tmp_path / "k.s").write_bytes(b"\xef\xbb\xbf" + KERNEL.replace("\n", "\r\n").encode())
    with pytest.raises(InputError, match="Add: --arg 1=VALUE\n"):
        fencepost.check(path)
    fencepost.check(path, args={1: 64}).assert_clean()


def test_coverage_names_the_loads_that_steer():
    code = """
        global_load_b32 v1, v0, s[2:3] scale_offset
        global_load_b32 v2, v0, s[2:3] scale_offset
        s_wait_loadcnt 0
        v_lshlrev_b32 v3, 2, v0
        ds_store_b32 v3, v1
        ds_load_b32 v4, v3
        s_wait_dscnt 0
        global_atomic_add_u32 v5, v4, v0, s[2:3] th:TH_ATOMIC_RETURN
        s_wait_loadcnt 0
        global_store_b32 v3, v2, s[2:3] scope:SCOPE_DEV
        v_cmpx_eq_u32 0, v5
    """
    coverage = run(code, np.zeros(32, np.uint32)).coverage
    assert [site.asm_line for site in coverage.data_limits] == [4]
    assert [site.instruction for site in coverage.schedule_limits] == ["global_atomic_add_u32"]


@pytest.mark.parametrize(
    ("between", "steers"),
    [("", False), ("s_mov_b32 exec_lo, -1", True), ("v_readlane_b32 s9, v1, 20", True)],
)
def test_lanes_outside_exec_keep_what_they_loaded(between, steers):
    code = f"""
        s_mov_b32 s9, 0
        global_load_b32 v1, v0, s[2:3] scale_offset
        s_wait_loadcnt 0
        v_cmpx_gt_u32 16, v0
        v_lshlrev_b32 v1, 2, v0
        {between}
        v_add_nc_u32 v2, s9, v1
        ds_store_b32 v2, v0
    """
    assert bool(run(code, np.zeros(32, np.uint32)).coverage.data_limits) == steers


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("gfx1250", "gfx942", "this assembly is for gfx942"),
        (".amdgcn_target", ".text", "no .amdgcn_target"),
        ("\t.amdgpu_metadata", "", "no .amdgpu_metadata"),
        (".size: 8", ".size: [", "not YAML"),
        (".offset: 8", ".offset: -8", "the metadata of kernel"),
        ("kernel:", "other:", "has no code"),
        ("s_wait_kmcnt 0", ".rept 2", "macros"),
        ("preload_length 8", "preload_length 99", "preloads more"),
    ],
)
def test_bad_files_get_one_cause(old, new, cause, tmp_path):
    (path := tmp_path / "k.s").write_text(KERNEL.replace(old, new))
    with pytest.raises(InputError, match=cause):
        fencepost.check(path, args={1: 0})


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("v_cubeid_f32 v1, v2, v3, v4", "v_cubeid_f32 is not supported: we do not know this"),
        ("global_load_b32 v1, v0, s[2:3] glc", "we do not know glc"),
        ("s_set_vgpr_msb 0x80\nv_mov_b32 v1, 0", "v513, which the kernel does not own"),
        ("s_cbranch_scc0 .L\ns_set_vgpr_msb 1\n.L: v_mov_b32 v1, v2", "different s_set_vgpr_msb"),
        ("s_load_b512 s[100:115], s[0:1], 0", "must be an SGPR"),
        ("s_round_mode 3\nv_add_f32 v1, v1, v1", "rounding mode"),
        ("s_mov_b32 exec_lo, 1\nv_wmma_f32_16x16x4_f32 v[0:7], v[8:9], v[8:9], 0", "EXEC is all"),
        (".long 0xbf800000", ".long is not supported"),
    ],
)
def test_what_cannot_run_is_named(code, reason):
    (gap,) = run(code, np.zeros(32, np.uint32)).gaps
    assert reason in gap.message


def test_findings_name_source_lines_and_their_callers():
    code = """
        .file 1 "/src" "model.py"
        .file 2 "/lib" "standard.py"
        .loc 2 7 3  ; standard.py:7:3 @[ model.py:41:9 ]
        s_trap 2
    """
    (finding,) = run(code).findings
    stack = [(line.file, line.line) for line in finding.sites[0].source]
    assert stack == [("/lib/standard.py", 7), ("/src/model.py", 41)]


def test_any_operands_give_a_result():
    """Wild addresses and malformed instructions must not crash the host."""
    text = "".join(path.read_text() for path in Path(__file__).with_name("cases").glob("*.s"))
    lines = sorted(
        set(
            re.findall(
                r"^[-+ ] ((?:ds|global|flat|scratch|tensor|s_load|s_bar)[^;\n]*)", text, re.M
            )
        )
    )
    words = [
        "v0",
        "v[2:3]",
        "v[318:321]",
        "s4",
        "s[2:3]",
        "s[104:105]",
        "-1",
        "0.5",
        "off",
        "null",
        "m0",
        "",
    ]
    chooser, memory = random.Random(0), np.zeros(3 << 10, np.uint32)
    wild = "v_mul_lo_u32 v1, 0x9e3779b1, v0\n" + "".join(
        f"s_mov_b32 s{n}, {chooser.getrandbits(32) & ~(3 << 18)}\n" for n in range(20, 32)
    )
    for line in lines * 3:
        mnemonic, _, rest = line.partition(" ")
        operands = [
            chooser.choice(words) if chooser.random() < 0.3 else o for o in rest.split(", ")
        ]
        result = run(f"{wild}{mnemonic} {', '.join(operands)}", memory[1 << 10 : 2 << 10], block=64)
        assert result.steps > 0
    assert not memory[: 1 << 10].any() and not memory[2 << 10 :].any()


def test_only_one_instruction_set_is_imported(tmp_path):
    (path := tmp_path / "k.s").write_text(KERNEL)
    program = (
        f"import fencepost, sys; fencepost.check({str(path)!r}, args={{1: 0}}); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "fencepost.amdgcn" in modules and "fencepost.ptx" not in modules
