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
def report(X, limit, Y):
    column = tl.arange(0, 128)
    x = tl.load(X + column)
    tl.device_print("x", x)
    tl.device_assert(x < limit, "too large")
    tl.store(Y + column, x)


@pytest.mark.parametrize(
    ("limit", "room", "rules"), [(128, 128, []), (96, 128, ["trap"]), (128, 64, ["out-of-bounds"])]
)
def test_printing_is_no_fault_and_hides_none(limit, room, rules):
    with fencepost.device("gfx1250") as gpu:
        report[(1,)](torch.arange(128).int(), limit, torch.zeros(room).int(), debug=True)
    assert [finding.rule for finding in gpu.report.findings] == rules and not gpu.report.gaps
