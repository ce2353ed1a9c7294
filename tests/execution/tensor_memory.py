"""Runs tcgen05 instructions on known contents of tensor memory."""

import numpy as np

from tests.execution.kernel import (
    INIT,
    SYNC,
    TILE_BYTES,
    WAIT,
    fill_tile,
    load_rows,
    registers,
    store_rows,
)

COLUMNS = 128
SWIZZLE_CODES = {"none": 0, "128b_atom_32b": 1, "128b": 2, "64b": 4, "32b": 6}
_SYNC = f"""tcgen05.wait::ld.sync.aligned; tcgen05.wait::st.sync.aligned;
tcgen05.fence::before_thread_sync; {SYNC} tcgen05.fence::after_thread_sync;"""


def descriptor_bits(swizzle):
    return 1 << 46 | SWIZZLE_CODES[swizzle] << 61


def by_one_thread(body, group):
    """The first thread of the cluster issues `body`, and all wait for it."""
    return f"""setp.ne.u32 %p0, %index, 0; @%p0 bra issued;
    {body}
    mov.b16 %h0, {2**group - 1};
    tcgen05.commit.cta_group::{group}.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64
        [full], %h0;
    issued: {WAIT}"""


def run_on_cells(run, body, cells, tiles=None, **arguments):
    """`cells` is indexed by CTA, lane and column. Returns them as `body` leaves them.

    They start at %tmem, and a warp's own at %lanes. `tiles` is each CTA's shared memory.
    """
    group, table = len(cells), np.ascontiguousarray(cells.reshape(-1, COLUMNS).T)
    tiles = np.zeros((group, TILE_BYTES), np.uint8) if tiles is None else tiles
    whole = f"sync.aligned.32x32b.x{COLUMNS}.b32"
    text = f""".reg .b32 %tmem, %lanes; .reg .pred %warp0; setp.lt.u32 %warp0, %t, 32;
    {fill_tile("tiles", TILE_BYTES)}
    @%warp0 tcgen05.alloc.cta_group::{group}.sync.aligned.shared::cta.b32 [slot], {COLUMNS};
    {INIT} ld.shared.u32 %tmem, [slot];
    and.b32 %lanes, %t, 96; mad.lo.u32 %lanes, %lanes, 65536, %tmem;
    {load_rows("table", table)} tcgen05.st.{whole} [%lanes], {registers(COLUMNS)}; {_SYNC}
    {body} {_SYNC}
    tcgen05.ld.{whole} {registers(COLUMNS)}, [%lanes]; {_SYNC} {store_rows("table", table)}
    @%warp0 tcgen05.dealloc.cta_group::{group}.sync.aligned.b32 %tmem, {COLUMNS};"""
    run(
        text, "sm_100a", block=128, grid=group, cluster=group, table=table, tiles=tiles, **arguments
    )
    return np.ascontiguousarray(table.T).reshape(cells.shape)
