"""The manual's commands run, its examples are true, and its links lead somewhere."""

import re
import runpy
import shutil
import textwrap
from pathlib import Path

import pytest

from tests.command_line import command  # noqa: F401

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What the manual calls the user's own files, and an example to stand in for each.
STAND_INS = {
    "script.py": "softmax.py",
    "train_step.py": "softmax.py",
    "my_package/smoke.py": "softmax.py",
    "gemm.ptx": "pipeline.fenced.ptx",
}
# A synopsis, or something that needs nvcc, Dask or a file that we lack.
CANNOT_RUN = re.compile(r"\[|\.cu\b|\./gemm|--scheduler|kernel\.s")


def commands_in(page):
    lines = re.findall(r"^    fencepost (.*)", page.read_text(), re.MULTILINE)
    return [line.partition("#")[0] for line in lines]


@pytest.mark.parametrize("page", [*filter(commands_in, PAGES)], ids=lambda page: page.name)
def test_commands(page, command, tmp_path, monkeypatch):  # noqa: F811
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "my_package").mkdir()
    for name, example in STAND_INS.items():
        shutil.copy(ROOT / "examples" / example, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    for line in commands_in(page):
        if CANNOT_RUN.search(line):
            own_options = re.findall(r"--[a-z-]+(?=[ \]])", line.partition('"')[0])
            help = command(f"{line.split()[0]} --help").out
            assert all(option in help for option in own_options), line
        else:
            done = command(line)
            assert done.status == ("pipeline.ptx" in line), (line, done)


def test_the_readme_shows_the_real_report(command, monkeypatch):  # noqa: F811
    monkeypatch.chdir(ROOT)
    report = command("check examples/pipeline.ptx").out
    assert report in (ROOT / "README.md").read_text()


@pytest.mark.parametrize("name", ["gemm.md", "attention.md", "gemm-fp8.md"])
def test_a_kernels_example(name, tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs" / name).read_text(), re.DOTALL)
    (tmp_path / "example.py").write_text(textwrap.dedent(example[1]))
    assert runpy.run_path(str(tmp_path / "example.py"))["gpu"].report.launches


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
