"""A racing read is an error only if its value has an effect."""

import numpy as np
import pytest

from tests.launching import launch_ptx

# Warp 0 overwrites a word that warp 1 reads and branches on.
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


# Each 8 lanes load the same row and exchange it. The first 8 store it back.
SHORT_ROW = """.version 8.0
.target sm_80
.address_size 64
.visible .entry exchange(.param .u64 data)
{{
    .reg .u64 p;
    .reg .u32 t, x;
    .reg .pred is_owner;
    ld.param.u64 p, [data];
    mov.u32 t, %tid.x;
    setp.lt.u32 is_owner, t, 8;
    and.b32 t, t, 7;
    mad.wide.u32 p, t, 4, p;
    ld.global.u32 x, [p];
    shfl.sync.bfly.b32 x, x, {distance}, 31, -1;
    shfl.sync.bfly.b32 x, x, 1, 31, -1;
    @is_owner st.global.u32 [p], x;
    ret;
}}
"""


@pytest.mark.parametrize(
    ("distance", "warnings"),
    [(4, []), (8, ["lane-race"]), (16, ["lane-race"])],
)
def test_a_butterfly_uses_only_the_lanes_that_it_reaches(distance, warnings):
    result = launch_ptx(SHORT_ROW.format(distance=distance), np.arange(8, dtype=np.uint32))
    assert [each.rule for each in result.findings if each.level != "strict"] == warnings
