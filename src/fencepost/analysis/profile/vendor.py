"""What a profile must know of an instruction set and its GPUs."""

import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fencepost.analysis.profile.model import Class, Resources, Terms
from fencepost.launch.model import Assembly, Launch
from fencepost.verdicts.subject import Decoded, Subject

# How the observer treats an instruction.
PLAIN, LOADS, STORES, COPIES_IN, COPIES_OUT, FEEDS_TENSOR_CORE, MAY_SUSPEND = range(7)

Classes = tuple[tuple[str, Class, int], ...]
"""A pattern for the start of a mnemonic, its class and its treatment. The first match counts."""


@dataclass(frozen=True)
class Vendor:
    terms: Terms
    banks: int
    splits_wide_requests: bool
    """Each run of lanes that fills the banks once is served on its own."""
    sector_bytes: int
    classes: Classes
    decode: Callable[[Any], Decoded]
    """Gives every instruction an op, so that hints and no-ops are counted too."""
    resources: Callable[[Subject[Any], Launch], Resources]

    def classify(self, mnemonic: str) -> tuple[Class, int]:
        return next((name, use) for start, name, use in self.classes if re.match(start, mnemonic))


def vendor_of(assembly: Assembly) -> Vendor:
    vendor: Vendor = importlib.import_module(f"{__package__}.{assembly.language}").VENDOR
    return vendor


def tightest(limits: dict[str, int]) -> tuple[int, tuple[str, ...]]:
    least = min(limits.values())
    return least, tuple(name for name, limit in limits.items() if limit == least)


def round_up(value: int, unit: int) -> int:
    return value + -value % unit
