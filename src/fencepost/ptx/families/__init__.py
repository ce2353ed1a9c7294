"""One module for each family of instructions. Importing a module registers its decoders."""
# ruff: noqa: F401

from fencepost.ptx import arithmetic, mma
from fencepost.ptx.families import (
    addresses,
    async_stores,
    atomics,
    bulk_copies,
    cluster_barrier,
    collectives,
    control,
    cp_async,
    dependent_launch,
    fences,
    host_calls,
    launch_control,
    loads,
    matrix_moves,
    mbarrier_instructions,
    named_barriers,
    setmaxnreg,
    stack,
    tensor_loads,
    tensor_mma,
    wgmma,
    wmma,
)
