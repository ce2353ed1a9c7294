import json
import shutil
from pathlib import Path

import pytest

from tests.execution.kernel import build

EXAMPLES = Path(__file__).parents[2] / "examples"
# Each thread writes a word of a column.
COLUMN = """.loc 1 1 0
mad.lo.u32 %at, %t, PITCH, %tile;
.loc 1 2 0
st.shared.b32 [%at], %t;
.loc 1 3 0"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLES, "examples")
    Path("column.cu").write_text("row = tile + tid * pitch;\n*row = tid;\n}\n")
    for name, pitch in (("column", 128), ("padded", 132)):
        launch = build(COLUMN.replace("PITCH", str(pitch)), module='.file 1 "column.cu"')
        Path(f"{name}.ptx").write_text(launch.assembly.text)


def row(text, start):
    return next(line.split() for line in text.splitlines() if line.strip().startswith(start))


def test_two_files_side_by_side(command, no_ptxas):
    outcome = command("profile column.ptx padded.ptx --block 32")
    assert outcome.status == 0
    assert row(outcome.out, "bank conflicts") == ["bank", "conflicts", "31", "0", "x0.00"]
    assert " ".join(row(outcome.out, "column.cu:2")) == "column.cu:2 1 31 -> 0 *row = tid;"
    assert "Registers, spills and occupancy are unknown: no ptxas" in outcome.out


def test_json_by_source_line(command, no_ptxas):
    outcome = command("profile column.ptx --block 64 --grid 2 --format json")
    report = json.loads(outcome.out)
    (profile,) = report["profiles"]
    (store,) = (line for line in profile["lines"] if line["bank_conflicts"])
    assert (store["file"], store["line"], store["instructions"]) == ("column.cu", 2, 4)
    assert store["bank_conflicts"] == profile["total"]["bank_conflicts"] == 4 * 31
    assert (report["verdict"], profile["resources"]["registers"]) == ("clean", None)


@pytest.mark.parametrize(
    ("options", "ctas", "limit"),
    [
        ("--block 32", 233472 // (40976 + 1024 + 112), "shared memory"),
        ("--block 1024", 2, "warps"),
    ],
)
def test_resources_come_from_ptxas(command, options, ctas, limit):
    outcome = command(f"profile column.ptx {options} --format json")
    resources = json.loads(outcome.out)["profiles"][0]["resources"]
    assert resources["origin"].startswith("ptxas 1")
    assert 0 < resources["registers"] <= 32 and resources["spills"] == 0
    assert (resources["ctas_per_sm"], resources["limited_by"]) == (ctas, [limit])


def test_spills(command):
    loads = "".join(f"ld.volatile.shared.b32 %r{n}, [tile];\n" for n in range(100))
    stores = "".join(f"st.volatile.shared.b32 [tile], %r{n};\n" for n in range(100))
    text = build(loads + stores).assembly.text.replace("test()", "test() .maxnreg 32")
    Path("tight.ptx").write_text(text)
    out = command("profile tight.ptx --block 1").out
    assert row(out, "registers per thread")[-1] == "32"
    assert int(row(out, "spilled bytes")[-1]) >= 4 * (100 - 32)


def test_a_faulty_kernel_is_profiled_and_fails(command, no_ptxas):
    outcome = command("profile examples/pipeline.ptx --html page.html")
    assert outcome.status == 1
    assert row(outcome.out, "stages in flight")[-1] == "2"
    assert "error[proxy-fence-missing-cp-async]" in outcome.out
    assert "proxy-fence-missing-cp-async" in Path("page.html").read_text()


def test_a_sample_is_never_a_pass(command, no_ptxas):
    outcome = command("profile column.ptx --block 32 --grid 9 --sample 2")
    assert outcome.status == 3
    assert "not of the whole launch" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.ptx", "missing.ptx"),
        ("column.ptx", "--block"),
        ("examples", "a profile is of one launch"),
        ("both.ptx --block 32", "Choose with --kernel from: test, other"),
        ("--html padded.ptx column.ptx --block 32", "end the name in .html"),
        ("column.ptx --block 32 --output column.ptx", "never overwritten"),
        ("column.ptx --block 32 --html pages.html", "this is a folder"),
    ],
)
def test_bad_input(command, arguments, message):
    Path("both.ptx").write_text(Path("column.ptx").read_text() + ".entry other() { ret; }")
    Path("pages.html").mkdir()
    before = Path("column.ptx").read_text(), Path("padded.ptx").read_text()
    outcome = command(f"profile {arguments}")
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert (Path("column.ptx").read_text(), Path("padded.ptx").read_text()) == before
