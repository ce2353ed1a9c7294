import pytest

from fencepost.launch.architectures import ARCHITECTURES, find_architecture
from fencepost.launch.errors import InputError


@pytest.mark.parametrize(
    "spelling", ["sm_90a", "sm_90", "SM90", "90", "9.0", "compute_90a", "h100", " NVIDIA H100 "]
)
def test_usual_spellings(spelling):
    assert find_architecture(spelling).name == "sm_90a"


def test_no_two_architectures_share_a_name():
    for architecture in ARCHITECTURES:
        for name in (architecture.name, architecture.product, *architecture.nicknames):
            assert find_architecture(name) is architecture


@pytest.mark.parametrize(
    ("spelling", "cause"), [("sm_75", "unknown"), ("", "unknown"), ("gfx942", "AMD")]
)
def test_others_get_the_choices(spelling, cause):
    with pytest.raises(InputError, match=rf"{cause}.*sm_80 \(A100\)"):
        find_architecture(spelling)
