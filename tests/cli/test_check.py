import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fencepost
from fencepost.findings.rules import catalogue


def test_a_race_is_reported_at_its_source_lines(command):
    done = command("check racy.ptx")
    assert done.status == 1
    assert done.out.startswith("error[data-race]: ")
    assert "1 | tile[tid] = tid;" in done.out and "3 | out[tid] = tile[tid ^ 32];" in done.out


def test_a_stream_that_takes_only_ascii(command, monkeypatch):
    Path("exchange.cu").write_text("tile[tid] = tid;  // café\n", encoding="utf-8")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "ascii"))
        assert command("check racy.ptx").status == 1
    assert b"// caf\\xe9" in stream.buffer.getvalue()


def test_the_fixed_kernel_is_clean(command):
    done = command("check fixed.ptx")
    assert done.status == 0
    assert "covers every schedule and any input data" in done.out


def test_output_goes_to_the_file_and_the_text_still_shows(command):
    done = command("check racy.ptx --output reports/race.json")
    document = json.loads(Path("reports/race.json").read_text())
    assert (done.status, document["verdict"]) == (1, "faulty")
    assert {site["line"] for site in document["findings"][0]["sites"]} == {1, 3}
    assert done.out.startswith("error[")


def test_missing_values_are_asked_for_and_then_suffice(command):
    asked = command("check scale.ptx")
    assert (asked.status, asked.out) == (2, "")
    assert "Add: --block X,Y,Z --arg 2=VALUE\n" in asked.err
    done = command("check scale.ptx --block 64 --grid 2 --arg 2=0x64")
    assert done.status == 0
    assert "invented arguments, which only reach results: 3" in done.out


def test_a_multicast_needs_its_cluster(command):
    commit = "tcgen05.commit.cta_group::1.mbarrier::arrive::one.multicast::cluster.b64 [%r4], 3;"
    Path("pair.ptx").write_text(Path("fixed.ptx").read_text().replace("bar.sync 0;", commit))
    assert "Add: --cluster X,Y,Z\n" in command("check pair.ptx").err


def test_an_array_bounds_its_buffer(command):
    np.save("x.npy", np.ones(100, np.float32))
    line = "check scale.ptx --block 128 --arg 0=@x.npy --arg 2="
    assert command(line + "100").status == 0
    assert command(line + "101").out.startswith("error[out-of-bounds]")


def test_a_bad_file_does_not_stop_the_others(command):
    done = command("check . --format json")
    document = json.loads(done.out)
    assert (done.status, document["verdict"], document["launches"]) == (2, "faulty", 3)
    assert [gap["message"].split(":")[0] for gap in document["not_checked"]] == [
        "both.ptx",
        "scale.ptx",
    ]


def test_one_kernel_is_chosen_from_a_folder(command):
    done = command("check . --kernel sca --block 32 --arg 2=32 --format json")
    assert done.status == 0
    assert [each["assembly"] for each in json.loads(done.out)["kernels"]] == [
        "both.ptx",
        "scale.ptx",
    ]


def test_an_unknown_instruction_is_inconclusive(command):
    Path("odd.ptx").write_text(Path("fixed.ptx").read_text().replace("xor.b32", "frob.b32"))
    done = command("check odd.ptx")
    assert done.status == 3
    assert "not checked: " in done.out and "frob" in done.out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("check gone.ptx", "gone.ptx: No such file"),
        ("check exchange.cu", "nvcc"),
        (
            "check both.ptx --kernel gemm",
            "no kernel is called 'gemm'. Choose from: exchange, scale",
        ),
        ("check both.ptx --arg 0=0", "which kernel?"),
        ("check fixed.ptx --arg 0", "expected INDEX=VALUE"),
        ("check fixed.ptx --arg 0=1 --arg 0=2", "given twice"),
        ("check fixed.ptx --grid 2,x", "grid: expected a whole number"),
        ("check fixed.ptx --block 32", "fixed.ptx: cannot launch exchange"),
        ("check fixed.ptx --strict-rule data-rase", "Did you mean 'data-race'"),
        ("check fixed.ptx --format xml", "Choose from text, json, sarif, github"),
        ("check fixed.ptx --output .", "this is a folder"),
        ("check . --output fixed.ptx", "an input, which is never overwritten"),
        ("run --arch 90 --output exchange.cu exchange.cu", "never overwritten"),
        ("check fixed.ptx --schedules 0", "schedules: '0' is below"),
        ("check \x1b[2J.ptx", "\\x1b[2J.ptx"),
        ("explain fence", "not known"),
        ("init both.ptx", "--kernel"),
        ("init scale.ptx --output below/scale.json", "must lie in its assembly's folder"),
        ("run --arch gfx942 script.py", "this AMD GPU is not simulated"),
        ("run --arch 90 fixed.ptx", "fencepost check"),
        ("run exchange.cu", "--arch sm_90a"),
        ("run --arch 90 --no-execute script.py", "needs --save"),
    ],
)
def test_bad_usage_gets_one_message(command, line, cause):
    done = command(line)
    assert (done.status, done.out) == (2, "")
    assert cause in done.err and done.err.count("\n") == 1


def test_a_crash_is_not_mistaken_for_a_verdict(command, monkeypatch):
    monkeypatch.setattr("fencepost.engine.run_launch", None)
    done = command("check fixed.ptx")
    assert done.status == 3 and "a fault in Fencepost" in done.err


def test_project_settings_and_suppressions(command, monkeypatch):
    Path("pyproject.toml").write_text(
        """
        [tool.fencepost]
        format = "json"
        suppress = [
            {rule = "data-race", file = "exchange.cu", line = 3, reason = "known"},
            {rule = "deadlock", file = "*.py", reason = "old"},
        ]
        """
    )
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert json.loads(command("check ../racy.ptx").out)["suppressed"][0]["reason"] == "known"
    done = command("check ../racy.ptx --format text")
    assert done.status == 0
    assert "unused suppression: deadlock at *.py" in done.out and "; 1 suppressed" in done.out


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("stricct = true", "Did you mean 'strict'"),
        ("strict = 'no'", "strict: expected true or false"),
        ("suppress = [{rule = 'trap', file = 'a.py'}]", "needs a reason"),
        ("strict =", "not valid TOML"),
    ],
)
def test_bad_project_settings(command, setting, cause):
    Path("pyproject.toml").write_text(f"[tool.fencepost]\n{setting}\n")
    done = command("check fixed.ptx")
    assert done.status == 2
    assert "pyproject.toml" in done.err and cause in done.err


def test_init_lists_what_is_needed(command):
    assert command("init scale.ptx").status == 0
    path = Path("scale.launch.json")
    document = json.loads(path.read_text())
    lines = Path("scale.ptx").read_text().split("\n")
    use = re.fullmatch(r"u32, needed; used at scale.ptx:(\d+)", document["args"]["// 2"])
    assert "setp" in lines[int(use[1]) - 1]
    assert command("check scale.launch.json").status == 2
    assert "exists already" in command("init scale.ptx").err

    document["block"], document["args"]["2"] = 64, 50
    path.write_text(json.dumps(document))
    assert command("check scale.launch.json").status == 0


def test_init_lists_the_fields_of_a_struct(command):
    text = Path("scale.ptx").read_text()
    text = re.sub(r"scale\(.*\)", "scale(.param .align 8 .b8 p[24]) .reqntid 64", text)
    for name, offset in {"x": 0, "y": 8, "n": 16, "factor": 20}.items():
        text = text.replace(f"[{name}]", f"[p+{offset}]")
    Path("struct.ptx").write_text(text)
    command("init struct.ptx")
    path = Path("struct.launch.json")
    assert "argument 0, offset 16  is null" in command(f"check {path}").err
    filled = path.read_text().replace('{"u64": null}', '"pointer"').replace(": null}", ": 50}")
    path.write_text(filled)
    assert command(f"check {path}").status == 0


def test_explain(command):
    listed = re.findall(r"^([a-z0-9-]+) +(?:error|warning|strict) ", command("explain").out, re.M)
    assert sorted(listed) == sorted(catalogue())
    assert "__syncwarp()" in command("explain warning[lane-race]").out


def test_the_python_api_computes_results():
    x, y = np.arange(256, dtype=np.float32), np.zeros(256, np.float32)
    fencepost.check("scale.ptx", grid=2, block=128, args=[x, y, 256, 0.5]).assert_clean()
    assert (y == x / 2).all()
    with pytest.raises(AssertionError, match="data-race"):
        fencepost.check(Path("racy.ptx"), strict=True).assert_clean()
    with pytest.raises(fencepost.InputError, match="--arg 2"):
        fencepost.check("scale.ptx", block=32)


def test_help_imports_nothing_heavy():
    argv = [sys.executable, "-X", "importtime", "-m", "fencepost", "--help"]
    done = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert "check" in done.stdout
    assert not re.search(r"\| +(numpy|numba|rich|torch)$", done.stderr, re.MULTILINE)


def test_a_cpp_kernel_is_shown_demangled_and_json_keeps_its_symbol(command):
    text = Path("racy.ptx").read_text().replace("entry exchange", "entry _ZN2ns8exchangeIiEEvPT_")
    Path("racy.ptx").write_text(text)
    assert "launch of ns::exchange<int>(int*)." in command("check racy.ptx --kernel exchange").out
    report = json.loads(command("check racy.ptx --format json").out)
    assert report["findings"][0]["kernel"] == "_ZN2ns8exchangeIiEEvPT_"
