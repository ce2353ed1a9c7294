"""What is not a form we know makes a launch inconclusive, and never raises."""

import random

import pytest

from tests.instructions.catalogue import BATCHES
from tests.launching import launch_ptx

KERNEL = """.version 9.0
.target sm_120a
.address_size 64
.visible .entry odd()
{{
.reg .pred %p<3>;
.reg .b16 %h<3>;
.reg .b32 %r<9>;
.reg .b64 %d<3>;
{};
ret;
}}
"""
MMA = "mma.sync.aligned"


@pytest.mark.parametrize(
    ("instruction", "reason"),
    [
        ("add.s32.shiny %r0, %r1, %r2", ".shiny"),
        ("add.s32 %r0, %r1", "2 operands"),
        ("add.s64 %r0, %r1, %r2", "does not fit"),
        ("add.s32 1, %r1, %r2", "not a register"),
        ("add.rz.f16 %h0, %h1, %h2", ".rz"),
        ("add.ftz.f64 %d0, %d1, %d2", ".ftz"),
        ("fma.rn.oob.f16 %h0, %h1, %h2, %h2", ".oob"),
        ("mul.s32 %r0, %r1, %r2", ".lo"),
        ("mul.wide.s64 %d0, %d1, %d2", ".lo"),
        ("setp.ltu.s32 %p0, %r1, %r2", ".eq"),
        ("lop3.b32 %r0, %r1, %r2, %r3, %r4", "constant"),
        ("mov.b32 %r0, {%h0, %h1, %h2}", "do not add up"),
        ("cvt.s32.f32 %r0, %r1", ".rni"),
        ("cvt.rn.e4m3x2.s32 %h0, %r1, %r2", "no conversion"),
        ("vadd.u32.u32.u32 %r0, %r1.h7, %r2", "selects a part"),
        ("vadd4.u32.u32.u32 %r0, %r1.b01, %r2, %r3", "selects a part"),
        (f"{MMA}.m16n8k64.row.col.f32.f16.f16.f32 %r0, %r1, %r2, %r3", "shape does not go"),
        (f"{MMA}.m16n8k16.row.col.f32.f16.s8.f32 %r0, %r1, %r2, %r3", "types do not go"),
        (f"{MMA}.m16n8k16.row.col.f32.f16.f16.f32 %r0, %r1, %r2, %r3", "do not match its shape"),
    ],
)
def test_the_gap_says_why(instruction, reason):
    (gap,) = launch_ptx(KERNEL.format(instruction)).gaps
    assert reason in gap.message


def test_garbled_forms_never_raise():
    rng = random.Random(0)
    forms = [form for batch in BATCHES.values() for form in batch if ";" not in form.text]
    mnemonics = [form.text.split()[0].split(".") for form in forms]
    operands = ["%p0", "%h0", "%r0", "%r1", "%d0", "7", "1.5", "_", "{%r0, %r1}", "[%d0]"]
    garbled = []
    for words in rng.sample(mnemonics, 400):
        words = list(words)
        words[rng.randrange(1, len(words))] = rng.choice(rng.choice(mnemonics)[1:])
        garbled.append(f"{'.'.join(words)} {', '.join(rng.choices(operands, k=rng.randint(1, 5)))}")
    assert launch_ptx(KERNEL.format(";\n".join(garbled))).gaps
