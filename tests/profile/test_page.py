"""The page, as a real browser lays it out."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from fencepost.analysis.profile.launches import profile_launch
from fencepost.options import Options
from fencepost.render.profiles import Profiles
from fencepost.render.timeline_page import render_page
from tests.rules.case import CASES

EXAMPLES = Path(__file__).parents[2] / "examples"
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
MARKUP = "</title></svg><img src=x onerror=alert(1)><script>alert(2)</script>"
QUIET = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
QUIET += " --disable-component-update --disable-sync"
# The page allows no script, so another page holds it in a frame and measures it.
PROBE = """<iframe src="page.html" width="1300" height="900"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect().toJSON();
  const seen = {
    text: page.body.innerText,
    lanes: Object.fromEntries(all(".lane b").map(b => [b.innerText, box(b.parentElement)])),
    products: all(".span.mma").map(box),
    marks: all(".mark circle").map(box),
    arrows: all(".arrow").length,
    tips: all(".span title").map(title => title.textContent),
    foreign: all("script, img, link, iframe, [src], [href]").length,
    fetched: frames[0].performance.getEntriesByType("resource").length,
  };
  const width = () => box(page.querySelector(".scroller > svg")).width, before = width();
  page.getElementById("zoom-4").click();
  document.querySelector("pre").textContent = JSON.stringify({...seen, zoom: width() / before});
};
</script>"""


@pytest.fixture
def page(command, tmp_path, monkeypatch, no_ptxas):
    """Of the faulty example, with markup in its source text and in the names of its files."""
    monkeypatch.chdir(tmp_path)
    source = (EXAMPLES / "pipeline.cu").read_text()
    Path("<i>.cu").write_text(source.replace("wgmma(sum, stage[slot], stage[slot]);", MARKUP))
    assembly = (EXAMPLES / "pipeline.ptx").read_text()
    Path("<b>.ptx").write_text(assembly.replace("pipeline.cu", "<i>.cu"))
    assert command("profile <b>.ptx --html page.html").status == 1
    return Path("page.html").read_text()


def test_names_and_source_stay_text(page):
    assert html.escape(MARKUP) in page
    assert "&lt;b&gt;.ptx" in page and "&lt;i&gt;.cu:49" in page
    assert "<script" not in page and "<img" not in page


def is_within(box, lane):
    return lane["top"] <= box["top"] < box["bottom"] <= lane["bottom"]


@pytest.mark.skipif(not BROWSER, reason="needs chromium or google-chrome on PATH")
def test_in_a_browser(page, tmp_path):
    Path("probe.html").write_text(PROBE)
    flags = [*QUIET.split(), "--allow-file-access-from-files", f"--user-data-dir={tmp_path}/user"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [BROWSER, *flags, "--dump-dom", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search(r"<pre>(.+?)</pre>", dom, re.DOTALL)[1]))

    lanes = seen["lanes"]
    assert list(lanes) == ["warps 0-3", "warps 4-7", "copies in", "tensor core", "slot 0", "slot 1"]
    for name in ("warps 4-7", "tensor core"):
        assert (
            sum(box["width"] > 5 and is_within(box, lanes[name]) for box in seen["products"]) == 8
        )
    copy, product = seen["marks"]
    assert is_within(copy, lanes["warps 0-3"]) and is_within(product, lanes["warps 4-7"])
    assert copy["right"] < product["left"]
    assert seen["arrows"] >= 8 + 8 + 6
    assert "logical time" in seen["text"] and MARKUP in seen["text"]
    assert any(MARKUP in tip for tip in seen["tips"])
    assert seen["foreign"] == seen["fetched"] == 0
    assert seen["zoom"] == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize("case", {c.path.parent: c for c in CASES if c.marks}.values(), ids=str)
def test_each_kind_of_fault_is_on_the_page(case, no_ptxas):
    launch, report = case.launch("faulty"), Profiles(Options(strict=True))
    report.profiles.append(profile_launch(launch, case.settings))
    report.add(report.profiles[0].result, launch.assembly.text)
    page = render_page(report)
    for _, level, rule in case.marks:
        assert (f"[{rule}]" if rule else f'class="finding {level}"') in page
