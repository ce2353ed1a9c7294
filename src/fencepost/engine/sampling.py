"""Chooses a few clusters of a large grid."""

import itertools
import math
import random

from fencepost.launch.model import Launch


def sample(launch: Launch, count: int) -> list[int]:
    """The corners first, where ragged tiles are, then a seeded choice of the rest."""
    x, y, z = (ctas // span for ctas, span in zip(launch.grid, launch.cluster, strict=True))
    ends = itertools.product((0, z - 1), (0, y - 1), (0, x - 1))
    corners = [0, x * y * z - 1, *((k * y + j) * x + i for k, j, i in ends)]
    others = random.Random(0).sample(range(math.prod((x, y, z))), count)
    return sorted(list(dict.fromkeys(corners + others))[:count])
