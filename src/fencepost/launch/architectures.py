"""The GPUs that can be simulated, and the names that people call them by."""

import functools
import re
from typing import NamedTuple

from fencepost.launch.errors import InputError

KIB = 1024
# The driver keeps this much of an SM's shared memory for each CTA.
RESERVED_SHARED_BYTES = KIB


class Architecture(NamedTuple):
    name: str
    capability: tuple[int, int]
    product: str
    """The GPU whose properties a program sees."""
    real_sms: int
    shared_bytes_per_sm: int
    max_threads_per_sm: int
    nicknames: tuple[str, ...]

    @property
    def is_amd(self) -> bool:
        return self.name.startswith("gfx")

    @property
    def max_shared_bytes(self) -> int:
        """Per CTA, static and dynamic together."""
        return self.shared_bytes_per_sm - (0 if self.is_amd else RESERVED_SHARED_BYTES)


# fmt: off
ARCHITECTURES = (
    Architecture("sm_80", (8, 0), "NVIDIA A100", 108, 164 * KIB, 2048,
                 ("A100", "A800", "A30", "Ampere")),
    Architecture("sm_86", (8, 6), "NVIDIA GeForce RTX 3090", 82, 100 * KIB, 1536,
                 ("RTX 3090", "RTX 3080", "A10", "A10G", "A40", "RTX A6000")),
    Architecture("sm_89", (8, 9), "NVIDIA GeForce RTX 4090", 128, 100 * KIB, 1536,
                 ("RTX 4090", "RTX 4080", "L4", "L40", "L40S", "Ada")),
    Architecture("sm_90a", (9, 0), "NVIDIA H100", 132, 228 * KIB, 2048,
                 ("H100", "H200", "H800", "H20", "GH200", "Hopper")),
    Architecture("sm_100a", (10, 0), "NVIDIA B200", 148, 228 * KIB, 2048,
                 ("B200", "B100", "GB200", "Blackwell")),
    Architecture("sm_103a", (10, 3), "NVIDIA B300", 148, 228 * KIB, 2048,
                 ("B300", "GB300")),
    Architecture("sm_120a", (12, 0), "NVIDIA GeForce RTX 5090", 170, 100 * KIB, 1536,
                 ("RTX 5090", "RTX 5080", "RTX PRO 6000")),
    Architecture("gfx1250", (12, 5), "AMD Instinct MI455X", 256, 320 * KIB, 2048,
                 ("MI455X", "MI455", "MI450", "CDNA 5")),
)
# fmt: on


def _essence(spelling: str) -> str:
    """Reduces `sm_90a`, `SM90`, `compute_90` and `9.0` to `90`, and `NVIDIA H100` to `h100`."""
    letters = re.sub(r"nvidia|amd|instinct|geforce|rtx|[\s_.-]", "", spelling.lower())
    return re.sub(r"^(?:sm|compute)?(\d+)[af]?$", r"\1", letters)


@functools.cache
def find_architecture(spelling: str) -> Architecture:
    wanted = _essence(spelling)
    for architecture in ARCHITECTURES:
        if wanted in map(_essence, (architecture.name, *architecture.nicknames)):
            return architecture
    problem = (
        "this AMD GPU is not simulated" if wanted.startswith("gfx") else "unknown architecture"
    )
    choices = ", ".join(f"{each.name} ({each.nicknames[0]})" for each in ARCHITECTURES)
    raise InputError(f"{problem}: {spelling!r}. Choose from {choices}")
