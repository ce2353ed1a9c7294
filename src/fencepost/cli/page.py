"""Writes the page of `fencepost profile`."""

from pathlib import Path

from fencepost.launch import fields
from fencepost.launch.errors import InputError
from fencepost.launch.files import check_writable, write_text
from fencepost.render.profiles import Profiles


def check_page_name(page: Path, output: Path | None) -> None:
    """Its suffix keeps `--html a.ptx b.ptx` from overwriting a kernel."""
    with fields.about(f"--html {page}"):
        if page.suffix.lower() not in (".html", ".htm"):
            raise InputError("what is written is a web page, so end the name in .html")
        if output and output.resolve() == page.resolve():
            raise InputError("--output names the same file")
        check_writable(page)


def write_page(report: Profiles, page: Path) -> None:
    from fencepost.render.timeline_page import render_page

    write_text(page, render_page(report))
