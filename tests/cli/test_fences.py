import json
import shutil
from pathlib import Path

import pytest

from tests.fences.test_gfx1250 import KERNEL as WAVES

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_repair_is_shown_at_its_source_line(command):
    done = command("fences racy.ptx")
    assert done.status == 1
    assert "insert bar.sync 0; before ld.shared.u32\n    at exchange.cu:3" in done.out
    assert "3 | out[tid] = tile[tid ^ 32];" in done.out


def test_instructions_without_a_semicolon_are_told_apart(command):
    Path("waves.s").write_text(WAVES.replace("\ts_barrier_signal -1\n\ts_barrier_wait -1\n", ""))
    done = command("fences waves.s --block 64")
    assert "insert s_barrier_signal -1 and s_barrier_wait -1 before ds_load_b64" in done.out


def test_the_patch_is_clean_and_the_input_untouched(command):
    before = Path("racy.ptx").read_text()
    assert "wrote out/new.ptx" in command("fences racy.ptx --patch out/new.ptx").out
    assert Path("racy.ptx").read_text() == before
    assert Path("out/new.ptx").read_text() == before.replace(
        "ld.shared", "bar.sync 0;\n    ld.shared"
    )
    assert command("check out/new.ptx --strict --fail-on warning").status == 0


def test_the_patch_repairs_every_kernel_of_a_file(command):
    text = Path("racy.ptx").read_text()
    second = text[text.index(".visible") :].replace("exchange(", "again(")
    Path("two.ptx").write_text(text + second)
    assert command("fences two.ptx --patch new.ptx").status == 1
    assert command("check new.ptx").status == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("racy.ptx --patch racy.ptx", "never overwritten"),
        ("racy.ptx --patch link.ptx", "never overwritten"),
        ("racy.ptx --output racy.ptx", "never overwritten"),
        ("one.launch.json --patch racy.ptx", "never overwritten"),
        ("one.launch.json --patch one.launch.json", "end the name in .ptx"),
        ("racy.ptx --patch .", "a folder"),
        ("racy.ptx fixed.ptx --patch new.ptx", "writes one file"),
    ],
)
def test_a_bad_destination_is_refused(command, arguments, cause):
    Path("link.ptx").symlink_to("racy.ptx")
    Path("one.launch.json").write_text('{"fencepost_launch": 1, "assembly": "racy.ptx"}')
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = command(f"fences {arguments}")
    assert done.status == 2 and cause in done.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_clean_kernel_gets_no_patch(command):
    done = command("fences fixed.ptx --patch new.ptx")
    assert done.status == 0 and not Path("new.ptx").exists()
    assert "needed: without it, error[data-race]" in done.out


def test_json_of_the_example(command):
    shutil.copy(EXAMPLES / "pipeline.ptx", ".")
    shutil.copy(EXAMPLES / "pipeline.fenced.ptx", ".")
    done = command("fences pipeline.ptx pipeline.fenced.ptx --format json")
    faulty, clean = json.loads(done.out)["fences"]
    assert [
        (repair["blessed"], repair["added_executions"], repair["edits"][0]["site"]["line"])
        for repair in faulty["repairs"]
    ] == [(False, 32, 48), (True, 64, 42)]
    assert (faulty["synchronization"], clean["repairs"]) == (None, None)
    assert [each["status"] for each in clean["synchronization"]] == ["needed"] * 6
