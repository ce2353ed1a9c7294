"""The loop over K-tiles, which joins the ring to a schedule."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import flydsl.expr as fx

from fencepost.kernels.fp8 import isa
from fencepost.kernels.fp8.config import FRAGMENT
from fencepost.kernels.fp8.isa import Value
from fencepost.kernels.fp8.operands import Operands, Panel, Sums
from fencepost.kernels.fp8.ring import Ring
from fencepost.kernels.fp8.schedules import Handover, Place, choose_schedule
from fencepost.kernels.fp8.tile import Tile

Carried = tuple[Sums, list[Panel], Value, list[Value]]
"""From one K-tile to the next: the sums, its first operands, its slot and the addresses there."""


def accumulate(tile: Tile) -> Sums:
    """On return no wave reads the ring any more, and no copy writes it."""
    config = tile.config
    ring, operands = Ring(tile), Operands(tile)
    schedule = choose_schedule(operands)

    def run_steps(carried: Carried, turn: Handover) -> list[Panel]:
        sums, first, _, addresses = carried
        for step in range(config.k_steps - 1):
            stay = partial(nullcontext, (addresses, step + 1))
            first = schedule.step(sums, first, (addresses, step), stay)
        return schedule.step(sums, first, (addresses, config.k_steps - 1), turn)

    def steady_tile(k_tile: Value, carried: Carried) -> Carried:
        sums, _, slot, addresses = carried
        next_slot = ring.after(slot)
        next_addresses: list[Value] = []

        @contextmanager
        def turn() -> Iterator[Place]:
            ring.release()
            # Computed ahead: in expert scheduling mode, a read must wait for a fresh address.
            next_addresses.extend(address + (next_slot - slot) for address in addresses)
            yield next_addresses, 0
            isa.wait()
            ring.fill(k_tile + config.num_buffers, slot)
            isa.pin()

        return sums, run_steps(carried, turn), next_slot, next_addresses

    @contextmanager
    def drain() -> Iterator[None]:
        ring.release()
        yield
        isa.wait()

    ring.start()
    zero = fx.Vector.filled(8, 0.0, fx.Float32)
    sums = [[zero] * (config.wave_columns // FRAGMENT) for _ in range(config.wave_rows // FRAGMENT)]
    addresses = operands.first_slot
    start: Carried = (sums, schedule.first_operands((addresses, 0)), fx.Int32(0), addresses)
    last = isa.repeat(tile.k_tiles - 1, steady_tile, start)
    run_steps(last, drain)
    return last[0]
