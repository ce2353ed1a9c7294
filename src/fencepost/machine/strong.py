"""Strong accesses, which threads can use as flags."""

from fencepost.machine.memory import generic_start
from fencepost.machine.state import Warp
from fencepost.machine.warps import polled
from fencepost.native.function import native
from fencepost.native.memory import U8s, view
from fencepost.ordering.access import NO_CTA, Region
from fencepost.ordering.actor import log
from fencepost.ordering.flags import Message, compose, find_flag, post, read_flag
from fencepost.ordering.trail import SIGNAL, WAIT

# What a strong access does to the order of other accesses.
ACQUIRES, RELEASES = 1, 2


@native
def read_strong(
    warp: Warp, site: int, region: Region, lane: int, size: int, scope: int, order: int
) -> None:
    """Follows a lane's strong read at its `run.addresses`."""
    address = warp.run.addresses[lane]
    offset, value = address - generic_start(region), 0
    for byte in range(size):
        value = value * 257 + view(U8s, region.data + offset)[byte]
    polled(warp, site, address, value)
    warp.cluster.polls_global |= region.cta == NO_CTA
    flag = find_flag(region.flags, offset)
    if flag:
        read_flag(warp.actor, warp.cluster.mail, 1 << lane, flag.link, scope, order & ACQUIRES != 0)
        log(warp.actor, WAIT, site, address, 0, -1)


@native
def write_strong(
    warp: Warp,
    site: int,
    region: Region,
    lane: int,
    message: Message,
    scope: int,
    order: int,
    is_atomic: bool,
) -> Message:
    """Follows a lane's strong write. `message` is what an earlier lane returned, or null."""
    if warp.run.program.has_flags:
        address, mail = warp.run.addresses[lane], warp.cluster.mail
        if not message:
            message = compose(warp.actor, mail, region.arena, 0, scope, order & RELEASES != 0)
            log(warp.actor, SIGNAL, site, address, 0, warp.actor.warp)
        message.lanes |= 1 << lane
        post(region.flags, mail, address - generic_start(region), message, is_atomic)
    return message


@native
def flag_changed(warp: Warp, region: Region) -> None:
    if region.cta == NO_CTA:
        warp.run.changes += 1
    else:
        warp.cluster.changes += 1
