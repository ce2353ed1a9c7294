"""Calls of functions, and of the host."""

import re

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

import fencepost
from tests.amdgcn.assembling import assemble


@triton.jit(noinline=True)
def add(a, b):
    return a + b


@triton.jit(noinline=True)
def add_up(X, count):
    total = 0
    for index in range(count):
        total = add(total, tl.load(X + index))
    return total


@triton.jit(noinline=True)
def store_sums(X, Y, extra):
    column = tl.arange(0, 128)
    x = tl.load(X + column)
    tl.store(Y + column, x + tl.sum(x) + extra)


@triton.jit
def call_both(X, Y):
    store_sums(X, Y, add(add_up(X, tl.load(X + 11)), 1))


def test_functions_that_are_not_inlined_run_and_are_checked(tmp_path):
    with fencepost.device("gfx1250", save=tmp_path) as gpu:
        x, y = torch.arange(128).int(), torch.zeros(128).int()
        call_both[(1,)](x, y)
    gpu.report.assert_clean()
    assert torch.equal(y, x + x.sum() + x[:11].sum() + 1)

    (assembly,) = tmp_path.glob("*.amdgcn")
    assembly.write_text(re.sub(r"\ts_barrier.*", "", assembly.read_text()))
    assert {finding.rule for finding in fencepost.check(tmp_path).findings} == {"data-race"}


CALL = """s_get_pc_i64 s[8:9]
s_add_nc_u64 s[8:9], s[8:9], f@rel64+4
{}
s_swap_pc_i64 s[30:31], s[8:9]"""


@pytest.mark.parametrize(
    ("caller", "callee", "reason"),
    [
        (CALL.format(""), CALL.format(""), "recursive"),
        (CALL.format("s_mov_b64 s[8:9], 64"), "s_nop 0", "one of several functions"),
    ],
)
def test_a_call_that_cannot_be_followed_is_inconclusive(caller, callee, reason, tmp_path):
    function = f"\t.type f,@function\nf:\n{callee}\ns_set_pc_i64 s[30:31]\n.Lfunc_end0:\n"
    (tmp_path / "calls.s").write_text(function + assemble(caller, "global_buffer"))
    (gap,) = fencepost.check(tmp_path / "calls.s", block=32, args={0: np.zeros(1)}).gaps
    assert reason in gap.message


@triton.jit
def report(X, limit, Y, TEXT: tl.constexpr):
    column = tl.program_id(0) * 128 + tl.arange(0, 128)
    x = tl.load(X + column)
    tl.device_print(TEXT, x)
    tl.device_assert(x < limit, TEXT)
    tl.store(Y + column, x)


def reported(arch, capsys, limit=1 << 20, room=128, text="small", grid=1, **options):
    with fencepost.device(arch, **options) as gpu:
        x = torch.arange(128 * grid).int() - 5
        report[(grid,)](x, limit, torch.zeros(room * grid).int(), text, debug=True)
    assert not gpu.report.gaps
    return capsys.readouterr().out, gpu.report.findings


# The compiler folds a short string into the code, and leaves a long one in memory.
@pytest.mark.parametrize("text", ["small", 'a "long"; \\one\t' * 60], ids=["short", "long"])
def test_a_failed_assertion_is_quoted_as_on_nvidia(text, capsys):
    printed, (finding,) = reported("gfx1250", capsys, limit=96, text=text)
    expected, (nvidia,) = reported("sm_90a", capsys, limit=96, text=text)
    # Only on AMD does Triton let the other waves catch up before the trap.
    assert expected and printed.startswith(expected) and printed.count("\n") == 128
    assert finding.message == nvidia.message == f"a device assertion failed: {text}"
    assert finding.sites[0].source[0] == nvidia.sites[0].source[0]


@pytest.mark.parametrize("options", [{}, {"jobs": 2}, {"schedules": 3}], ids=str)
def test_many_workgroups_print_once_with_no_finding(options, capsys):
    printed, findings = reported("gfx1250", capsys, grid=12, strict=True, **options)
    assert printed == reported("sm_90a", capsys, grid=12)[0] and not findings
    assert printed.count("\n") == 12 * 128


def test_printing_hides_no_bad_address(capsys):
    _, findings = reported("gfx1250", capsys, room=64)
    assert [finding.rule for finding in findings] == ["out-of-bounds"]


@triton.jit
def show_types(X):
    x = tl.load(X + tl.arange(0, 128))
    tl.device_print("plain")
    tl.device_print("integers", x.to(tl.int8), x.to(tl.uint16), x.to(tl.int64) << 40, x > 0)
    tl.device_print("floats", x, x.to(tl.float16), x.to(tl.float64))
    tl.device_print("bits", x.to(tl.int32), hex=True)


def test_each_type_prints_as_on_nvidia(capsys):
    lines = []
    for arch in ("gfx1250", "sm_90a"):
        with fencepost.device(arch) as gpu:
            show_types[(1,)](torch.arange(128) / 4 - 9)
        gpu.report.assert_clean()
        lines.append(sorted(capsys.readouterr().out.splitlines()))
    assert lines[0] == lines[1] and len(lines[0]) == 9 * 128


@triton.jit
def pass_on(X):
    here = X + tl.program_id(0)
    x = tl.load(here)
    tl.device_print("got", x)
    tl.store(here + 1, x + 1)
    tl.device_print("gave", x + 1)


def test_printing_orders_no_workgroups_and_replays_print_nothing(capsys):
    with fencepost.device("gfx1250") as gpu:
        pass_on[(2,)](torch.zeros(3).int(), num_warps=1)
    assert [finding.rule for finding in gpu.report.findings] == ["data-race"]
    assert capsys.readouterr().out.count("\n") == 2 * 2 * 32


@triton.jit
def complain_until(X):
    while tl.load(X, volatile=True) == 0:
        tl.device_print("waiting")


def test_a_spin_that_prints_is_still_a_deadlock():
    with fencepost.device("gfx1250", max_steps=1_000_000) as gpu:
        complain_until[(1,)](torch.zeros(1).int(), num_warps=1)
    assert [finding.rule for finding in gpu.report.findings] == ["deadlock"]
