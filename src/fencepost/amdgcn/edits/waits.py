"""The counter that each instruction is waited for on, and the counts of a wait."""

import re
from functools import partial

from fencepost.amdgcn.counters import MOST_IN_FLIGHT
from fencepost.edits.model import Dial

ALU_FIELDS = {"va_vdst": 14, "vm_vsrc": 6}
"""With the highest count of each that still waits."""

_WAIT = re.compile(r"(s_wait_((?:[a-z]+cnt_?)+)) (0x[\da-f]+|0|[1-9]\d*)", re.IGNORECASE)
_ALU_FIELD = re.compile(r"depctr_(\w+)\((\d+)\)")
_COUNTERS = {
    r"tensor_": ("tensorcnt",),
    r"\w+_async_": ("asynccnt",),
    r"s_(buffer_)?load": ("kmcnt",),
    r"ds_": ("dscnt",),
    r"flat_": ("loadcnt", "storecnt", "dscnt"),
    r"\w+_atomic_": ("loadcnt", "storecnt"),
    r"\w+_load_": ("loadcnt",),
    r"\w+_store_": ("storecnt",),
}


def counters_of(mnemonic: str) -> tuple[str, ...]:
    return next((names for start, names in _COUNTERS.items() if re.match(start, mnemonic)), ())


def wait_for(counter: str) -> str:
    return f"s_wait_alu depctr_{counter}(0)" if counter in ALU_FIELDS else f"s_wait_{counter} 0x0"


def alu_fields(text: str) -> dict[str, int]:
    return {name: int(value) for name, value in _ALU_FIELD.findall(text)}


def dials_of(text: str) -> list[Dial]:
    def with_field(name: str, value: int) -> str:
        return re.sub(rf"(?<=depctr_{name}\()\d+", str(value), text)

    if not (match := _WAIT.fullmatch(text)):
        return [
            Dial(name, value, ALU_FIELDS[name], partial(with_field, name))
            for name, value in alu_fields(text).items()
            if name in ALU_FIELDS
        ]
    mnemonic, counts = match[1], int(match[3], 0)

    def with_count(shift: int, value: int) -> str:
        return f"{mnemonic} {counts & ~(MOST_IN_FLIGHT << shift) | value << shift:#x}"

    # A combined wait has its last counter in the low byte. Only a kmcnt of 0 proves anything.
    return [
        Dial(
            name,
            counts >> 8 * byte & MOST_IN_FLIGHT,
            0 if name == "kmcnt" else MOST_IN_FLIGHT,
            partial(with_count, 8 * byte),
        )
        for byte, name in enumerate(reversed(match[2].lower().split("_")))
    ]
