"""One module for each family of instructions. Importing a module registers its decoders."""
# ruff: noqa: F401

from fencepost.ptx import arithmetic, mma
from fencepost.ptx.families import (
    addresses,
    atomics,
    cluster_barrier,
    collectives,
    control,
    cp_async,
    dependent_launch,
    fences,
    host_calls,
    loads,
    matrix_moves,
    mbarrier_instructions,
    named_barriers,
    setmaxnreg,
    wgmma,
)
