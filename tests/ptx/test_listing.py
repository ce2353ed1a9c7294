from pathlib import Path

from fencepost.ptx import listing
from fencepost.ptx.decoding import DECODERS


def test_the_page_is_current():
    page = Path(__file__).parents[2] / "docs/instructions.md"
    assert page.read_text() == listing.page(), "see the page's first line"


def test_nothing_listed_as_missing_has_a_decoder():
    missing = set(" ".join(listing.NOT_EXECUTED.values()).split())
    assert not missing & {name.partition(".")[0] for name in DECODERS}
