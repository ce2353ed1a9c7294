"""A case is the body of a kernel (see frame.ptx) that opens with a comment on what it shows.

    // launch: block=64 grid=2       and cluster, schedules, max_steps, invented, dependent, maxnreg
    bar.sync 0;                      // only if fixed
    ld.shared.u32 %v, [%theirs];     // error: data-race

Each site of each finding of the faulty variant is marked `error`, `warning` or `strict` with its
rule, and each site of a gap `inconclusive`. The fixed variant has nothing to report, even under
`--strict`. A case without marks has only that variant.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fencepost.launch.model import Assembly, Buffer, Launch
from fencepost.launch.settings import Settings
from fencepost.launch.tensor_map import TensorMap

FOLDER = Path(__file__).parent
FRAME = re.sub(r"\s*(//.*)?\n\s*", " ", (FOLDER / "frame.ptx").read_text())
BUFFER_BYTES = 1 << 16
ADDRESSES = {name: n << 40 for n, name in enumerate(("in", "out", "flags", "maps"), 1)}
MAP = TensorMap("uint32", ADDRESSES["in"], (BUFFER_BYTES // 4,), (), (128,)).encode()
_MARK = re.compile(r"(?://|;) (?:(error|warning|strict): ([\w-]+)|(inconclusive))")


@dataclass(frozen=True)
class Case:
    path: Path

    def __str__(self):
        return f"{self.path.parent.name}/{self.path.stem}"

    @property
    def lines(self):
        return self.path.read_text().splitlines()

    @property
    def options(self):
        (line,) = (line for line in self.lines if line.startswith("// launch:"))
        pairs = re.findall(r"(\w+)=(\w+)", line)
        return {key: int(value) if value.isdigit() else value for key, value in pairs}

    @property
    def marks(self):
        return {
            (number, level or gap, rule)
            for number, line in enumerate(self.lines, 1)
            for level, rule, gap in _MARK.findall(line)
        }

    @property
    def variants(self):
        return ("faulty", "fixed") if self.marks else ("fixed",)

    @property
    def target(self):
        return "sm_90a" if any("wgmma." in line for line in self.lines) else "sm_100a"

    @property
    def settings(self):
        return Settings(**{k: v for k, v in self.options.items() if hasattr(Settings, k)})

    def text(self, variant):
        """The frame takes up no lines, so a report's numbers are those of the case's file."""
        (other,) = {"faulty", "fixed"} - {variant}
        body = ["" if f"only if {other}" in line else line.split("//")[0] for line in self.lines]
        registers = self.options.get("maxnreg")
        frame = FRAME.replace("DIRECTIVES", f".maxnreg {registers}" if registers else "")
        return frame.replace("TARGET", self.target).replace("BODY", "\n".join([*body, ""]))

    def launch(self, variant):
        options = {"grid": 1, "cluster": 1} | self.options
        contents = {name: np.zeros(BUFFER_BYTES, np.uint8) for name in ADDRESSES}
        contents["in"][:] = np.random.default_rng(0).integers(1, 64, BUFFER_BYTES)
        contents["maps"][: len(MAP)] = list(MAP)
        buffers = [
            Buffer(name, address, None if name == options.get("invented") else contents[name])
            for name, address in ADDRESSES.items()
        ]
        return Launch(
            Assembly(self.text(variant), self.path.name),
            "example",
            arguments=[*(address.to_bytes(8, "little") for address in ADDRESSES.values()), MAP],
            buffers=buffers,
            dependent_buffers={b.address for b in buffers if b.name == options.get("dependent")},
            **{key: (options[key], 1, 1) for key in ("grid", "block", "cluster")},
        )


CASES = [Case(path) for path in sorted(FOLDER.glob("*/*.ptx"))]
