"""Multicast (ISA 10.7). Each request is a private copy; its mask says who must ask for the same."""

from fencepost.amdgcn import syntax
from fencepost.amdgcn.decoding import Decoding
from fencepost.amdgcn.state import Multicast, Wave, WaveCluster, cluster_of
from fencepost.machine.faults import complain, fault
from fencepost.machine.op import LANES, NEXT
from fencepost.native.arena import allocate
from fencepost.native.function import native
from fencepost.native.memory import sizeof, view

_FIX = "make the same request, with the same mask, from one wave of each workgroup in the mask"
BAD_MASK = fault(
    "multicast-mismatch",
    "the multicast mask {a:#x} leaves out its own workgroup, or names one past the cluster's {b}",
    fix=_FIX,
    here="asks with the mask {a:#x}",
    level="warning",
)
UNMATCHED = fault(
    "multicast-mismatch",
    "of the workgroups in the multicast mask {a:#x}, only {b:#x} make this request",
    fix=_FIX,
    here="asks with the mask {a:#x}",
    level="warning",
)


@native
def request(wave: Wave, site: int, mask: int, key: int) -> None:
    """`key` is a hash of what is asked for."""
    cluster, own, size = cluster_of(wave), 1 << wave.cta.rank, wave.run.ctas_per_cluster
    if mask and (not mask & own or mask >> size):
        complain(wave, BAD_MASK, site, mask, size)
        return
    if mask in (0, own):
        return
    if wave.run.access.observer:
        wave.run.access.observer.merged = mask
    before, entry = view(Multicast, 0), cluster.multicasts
    while entry and not (entry.key == key and entry.mask == mask and not entry.made_by & own):
        before, entry = entry, entry.next
    if not entry:
        entry = view(Multicast, allocate(cluster.arena, sizeof(Multicast)))
        entry.key, entry.mask, entry.site, entry.wave = key, mask, site, wave
    entry.made_by |= own
    following = entry.next if entry.made_by == mask else entry
    if before:
        before.next = following
    else:
        cluster.multicasts = following


@native
def request_lanes(wave: Wave, site: int, register: int, lanes: int) -> None:
    """For the lanes' `run.addresses`. Outside a cluster it is an ordinary load."""
    key = lanes
    for lane in range(LANES):
        key = key * 0x100000001B3 + wave.run.addresses[lane] * (lanes >> lane & 1)
    if wave.run.ctas_per_cluster > 1:
        request(wave, site, wave.registers[register] & 0xFFFF, key)


@native
def check_unmatched(cluster: WaveCluster, _a: int, _b: int) -> int:
    entry = cluster.multicasts
    while entry:
        complain(entry.wave, UNMATCHED, entry.site, entry.mask, entry.made_by)
        entry = entry.next
    return NEXT


def take_multicast(decoding: Decoding) -> int:
    """The register of the mask, or 0."""
    is_multicast = decoding.name.startswith("cluster_")
    return decoding.scalar(syntax.Register(False, syntax.M0)) if is_multicast else 0
