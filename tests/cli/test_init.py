"""`init` on PTX as other compilers write it: no inlining information, no cluster directives."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.cli.conftest import HEADER

SOURCE = Path(__file__).parents[1] / "corpus/programs/multicast_sum.cu"

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


def compile_stripped(*flags):
    nvcc = ["nvcc", "-ptx", "-lineinfo", "-arch=sm_90a", *flags, SOURCE, "-o", "-"]
    text = subprocess.check_output(nvcc, text=True)
    stripped = re.sub(r", function_name.*|\.explicitcluster|\.reqnctapercluster.*", "", text)
    Path("sum.ptx").write_text(stripped)


def test_a_box_a_type_and_a_swizzle_are_enough_and_survive_recompiling(command):
    compile_stripped()
    assert command("init sum.ptx").status == 0
    path = Path("sum.launch.json")
    asked = command(f"check {path}").err
    assert all(each in asked for each in ("--cluster", "--smem", "offset 8 ", "box_dim"))

    document = json.loads(path.read_text())
    fields = document["args"]["0"]["struct"]
    assert "n < work.tiles" in fields["// 8"] and "cp_async_bulk_tensor" in fields["// 128"]
    fields["128"]["tensor_map"] |= {"data_type": "f32", "box_dim": [32, 8], "swizzle": "none"}
    assert [offset for offset, value in fields.items() if value == "pointer"] == ["0"]
    fields |= {"8": {"u32": 3}, "12": {"f32": 0.5}}
    path.write_text(json.dumps(document | {"cluster": 2, "smem": 2048}))
    assert command(f"check {path}").status == 0

    compile_stripped("-DFAULTY")
    faulty = command(f"check {path}")
    assert faulty.status == 1 and "sum += tile[i]" in faulty.out


IM2COL = """
.visible .entry pixels(.param .align 64 .b8 map[128]) .reqntid 1
{
    .reg .b64 %map;
    .shared .align 128 .b8 tile[1024];
    .shared .align 8 .b64 full;
    cvta.param.u64 %map, map;
    mbarrier.init.shared.b64 [full], 1;
    fence.proxy.async;
    mbarrier.arrive.expect_tx.shared.b64 _, [full], 1024;
    cp.async.bulk.tensor.3d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes
        [tile], [%map, {0, 0, 0}], [full], {0};
    .reg .pred %done;
WAIT:
    mbarrier.try_wait.parity.shared.b64 %done, [full], 0;
    @!%done bra WAIT;
}
"""


def test_an_im2col_map_gets_its_own_keys(command):
    Path("pixels.ptx").write_text(HEADER + IM2COL)
    assert command("init pixels.ptx").status == 0
    path = Path("pixels.launch.json")
    document = json.loads(path.read_text())
    blank = document["args"]["0"]["tensor_map"]
    blank |= dict(zip(blank, ["f32", [8, 16, 4], [0], [0], 8, 32, "none"], strict=True))
    path.write_text(json.dumps(document))
    assert command(f"check {path}").status == 0
