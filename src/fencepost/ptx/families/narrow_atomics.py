"""Atomics of 8 or 16 bits, which compilers make from an atomic on the whole word around them.

Such an atomic is checked byte by byte. Those that it puts back as it found them count as UNUSED.
"""

from fencepost.machine.memory import generic_start
from fencepost.machine.state import Warp
from fencepost.machine.strong import read_strong, write_strong
from fencepost.native.function import native
from fencepost.ordering.access import Region, begin
from fencepost.ordering.flags import Message
from fencepost.ordering.records import UNUSED
from fencepost.ordering.shadow import touch
from fencepost.ptx.families.loads import Transfer

WORD_BYTES = 4


@native
def touch_bytes(warp: Warp, op: Transfer, region: Region, lane: int, changed: int) -> None:
    """`changed` has the bits that the atomic may change."""
    access, offset = warp.run.access, warp.run.addresses[lane] - generic_start(region)
    for byte in range(WORD_BYTES):
        kind = op.kind if changed >> 8 * byte & 0xFF else op.kind | UNUSED
        begin(access, warp.actor, warp.cluster.mail, op.site, kind, 1 << lane)
        touch(access, region, offset + byte, 1, lane)


@native
def follow_parts(
    warp: Warp, op: Transfer, region: Region, lane: int, changed: int, message: Message
) -> None:
    """Reads each narrow flag past the word's start, or gives it `message` if that is not null."""
    addresses = warp.run.addresses
    for byte in range(1, WORD_BYTES):
        if changed >> 8 * byte & (0xFF if byte % 2 else 0xFFFF):
            addresses[lane] += byte
            if message:
                write_strong(warp, op.site, region, lane, message, op.scope, op.order, True)
            else:
                read_strong(warp, op.site, region, lane, 1, op.scope, op.order)
            addresses[lane] -= byte
