"""Each case in cases/ is a faulty kernel and its repair.

A case opens with `; case NAME: LEVEL [OPTION=VALUE...]`, and its file is named for its rule. A line
that starts with `-` is only in the faulty kernel, and one with `+` only in the fixed one. `; here`
marks the sites of the finding. Arguments are two buffers of 4,096 zeros, in s[2:3] and s[4:5].
"""

import re
from pathlib import Path

import numpy as np
import pytest

from fencepost.findings.rules import catalogue
from tests.amdgcn.assembling import FIRST_LINE, descriptor, run

MACROS = {
    # v1 is four times the thread's index, v2 the same for a thread of the other wave.
    "@indices": "v_lshlrev_b32 v1, 2, v0\nv_xor_b32 v2, 0x80, v1",
    "@barrier": "s_barrier_signal -1\ns_barrier_wait -1",
    "@cluster barrier": "s_barrier_signal -3\ns_barrier_wait -3",
    "@expert": "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2",
    "@replays": "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1",
    "@is first wave": "s_bfe_u32 s10, ttmp8, 0x50019\ns_cmp_eq_u32 s10, 0",
    "@is first workgroup": "s_and_b32 s9, ttmp6, 15\ns_or_b32 s9, s9, ttmp9\ns_cmp_eq_u32 s9, 0",
    "@tile": descriptor(20, "s[2:3]", 0, [64], [64]),
    "@62 stores": "\n".join(["ds_store_b32 v1, v0 offset:512"] * 62),
}
CASES = [
    pytest.param(path.stem, level, options, body, id=f"{path.stem}: {name}")
    for path in sorted(Path(__file__).with_name("cases").glob("*.s"))
    for name, level, options, body in re.findall(
        r"^; case (.*): (\w+)(.*)\n((?:(?!; case ).*\n)*)", path.read_text(), re.MULTILINE
    )
]


def check(body, dropped, options):
    kept = (line.lstrip("+- ") for line in body.splitlines() if not line.startswith(dropped))
    text = "\n".join(MACROS.get(line, line) for line in kept)
    shape = {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", options)}
    result = run(text, np.zeros(1024, np.uint32), np.zeros(1024, np.uint32), **shape)
    assert not result.gaps
    marked = {n for n, line in enumerate(text.split("\n"), FIRST_LINE) if "; here" in line}
    return result.findings, marked


@pytest.mark.parametrize(("rule", "level", "options", "body"), CASES)
def test_fault_is_named_at_its_sites(rule, level, options, body):
    findings, marked = check(body, "+", options)
    shown = [f for f in findings if f.level != "strict" or level == "strict"]
    assert {(finding.rule, finding.level) for finding in shown} == {(rule, level)}
    assert {site.asm_line for finding in shown for site in finding.sites} == marked


@pytest.mark.parametrize(("rule", "level", "options", "body"), CASES)
def test_repair_is_clean(rule, level, options, body):
    findings, _ = check(body, "-", options)
    assert not [f for f in findings if f.level != "strict" or level == "strict"]


def test_every_rule_has_a_case():
    rules = {rule.name for rule in catalogue().values() if rule.gfx1250}
    assert {case.values[0] for case in CASES} == rules
