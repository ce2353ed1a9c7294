"""A few seeded seconds of what `make fuzz` does, and what it has found."""

import subprocess
import sys

import pytest

from fencepost import engine
from fencepost.launch.errors import InputError
from fencepost.launch.model import Assembly
from fuzz.seeds import ROOT
from fuzz.targets import TARGETS
from tests.amdgcn.assembling import assemble, run
from tests.launching import launch_ptx
from tests.ptx.front_end import kernel_text

# In a process of its own, because it stops the compiler for good.
PROGRAM = """import random, sys
from fuzz.seeds import Seeds
from fuzz.targets import is_accepted, stop_compiling
stop_compiling()
target, rng = sys.argv[1], random.Random(0)
seeds = Seeds(target)
assert all(is_accepted(target, text.encode()) for text in seeds.texts)
texts = (seeds.damaged(text, rng) for text in rng.choices(seeds.texts, k=1000))
print(sum(is_accepted(target, text.encode()) for text in texts))
"""


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_files_are_read_or_refused(target):
    accepted = int(subprocess.check_output([sys.executable, "-c", PROGRAM, target], cwd=ROOT))
    assert 100 < accepted < 950


def test_a_move_without_operands_beside_a_wgmma():
    product = "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%r1, %r2}, 0, 0, 1, 1, 1, 0, 0;"
    (gap,) = launch_ptx(kernel_text(f"mov.b32; {product}", parameters=""), block=128).gaps
    assert "0 operands" in gap.message


@pytest.mark.parametrize("operand", ["|" * 3000, "9" * 400, "0x" + "f" * 5000], ids=len)
def test_a_huge_operand(operand):
    (gap,) = run(f"v_add_f32 v1, {operand}, v2").gaps
    assert "v_add_f32 is not supported" in gap.message


@pytest.mark.parametrize(
    ("size", "cause"),
    [("9" * 5000, "a whole number"), ("2027-13-01", "a whole number"), ("[&a 8, *a]", "aliases")],
    ids=["huge", "date", "alias"],
)
def test_odd_values_in_metadata(size, cause):
    text = assemble("", "global_buffer").replace(".size: 8", f".size: {size}")
    with pytest.raises(InputError, match=cause):
        engine.kernel_names(Assembly(text, "k.s"))
