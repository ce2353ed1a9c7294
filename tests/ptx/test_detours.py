"""Warp 0 overwrites a word that warp 1 reads, and branches on. It matters if the branch does."""

import numpy as np
import pytest

from tests.launching import launch_ptx

KERNEL = """.version 8.0
.target sm_80
.address_size 64
.visible .entry choose(.param .u64 data)
{{
    .reg .u64 p, mine;
    .reg .u32 t, x, y;
    .reg .pred first, is_first_value, is_low;
    ld.param.u64 p, [data];
    mov.u32 t, %tid.x;
    mad.wide.u32 mine, t, 4, p;
    setp.eq.u32 first, t, 0;
    setp.lt.u32 is_low, t, 8;
    mov.u32 y, 5;
    ld.global.u32 x, [p];
    bar.warp.sync -1;
    setp.{comparison}.u32 is_first_value, x, 0;
    @is_first_value bra JOIN;
    {detour}
JOIN:
    @first st.global.u32 [p], y;
    {after}
    ret;
}}
"""
STORE = "st.global.u32 [mine+4], y;"
EITHER = "@is_low bra LOW; mov.u32 y, 6; bra JOIN; LOW: mov.u32 y, 7;"


@pytest.mark.parametrize("comparison", ["eq", "ne"])
@pytest.mark.parametrize(
    ("detour", "after", "level"),
    [
        ("mov.u32 y, 6;", "", "strict"),
        (EITHER, "", "strict"),
        ("mov.u32 y, 6;", STORE, "error"),
        (EITHER, STORE, "error"),
        (STORE, "", "error"),
    ],
)
def test_a_branch_has_an_effect_only_through_what_it_chooses(comparison, detour, after, level):
    text = KERNEL.format(comparison=comparison, detour=detour, after=after)
    result = launch_ptx(text, np.zeros(65, np.uint32), block=64)
    assert [(each.rule, each.level) for each in result.findings] == [("data-race", level)]
