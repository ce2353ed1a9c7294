"""Importing this registers every instruction. Each family checks the rules of its own state."""

from fencepost.amdgcn.alu import tables  # noqa: F401
from fencepost.amdgcn.families import (  # noqa: F401
    async_copies,
    atomics,
    barriers,
    control,
    cross_lane,
    lds_barriers,
    loads,
    scalar_loads,
    tensor_copies,
    waits,
    wmma,
)
