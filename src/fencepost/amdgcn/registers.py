"""Where a wave's registers are among its words. Word 0 is always zero.

A register's *number* names it in hazards and dataflow: scalars as encoded, SCC, then VGPRs.
"""

from fencepost.amdgcn import syntax
from fencepost.machine.op import LANES

SCC_NUMBER = 128
FIRST_VGPR_NUMBER = 129

ZEROS = 0  # a vector of them
SCALARS = 2 * LANES
VCC, TTMP, M0, EXEC = (SCALARS + n for n in (syntax.VCC, syntax.TTMP, syntax.M0, syntax.EXEC))
SCC = SCALARS + SCC_NUMBER
ENABLED = SCC + 1  # the lanes that a DPP instruction writes
CLUSTER_STATUS = SCC + 2  # the hardware register IB_STS2
MOVED = SCC + 3  # the lanes of the last access that reached memory
SINK = SCC + 4  # sixteen words that stand for `null` as a destination
LANE_IDS = SCALARS + 5 * LANES
TEMPORARY = LANE_IDS + LANES  # two vectors
VECTORS = TEMPORARY + 2 * LANES


class RegisterFile:
    def __init__(self, vgprs: int) -> None:
        self.vgprs = vgprs
        self.constants: list[int] = []
        self._places: dict[tuple[int, ...], int] = {}

    @property
    def size(self) -> int:
        return VECTORS + self.vgprs * LANES + len(self.constants)

    def constant(self, *words: int) -> int:
        if words not in self._places:
            self._places[words] = self.size
            self.constants += words
        return self._places[words]
