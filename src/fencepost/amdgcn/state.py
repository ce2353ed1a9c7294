"""What gfx1250 adds to a wave, a workgroup and a cluster."""

from fencepost.machine.state import Cluster, Cta, Warp, warp_at
from fencepost.native.function import inline
from fencepost.native.memory import Array, I32s, I64s, Struct, U8s, view
from fencepost.ordering.actor import Event

# Work that finishes in order. Memory instructions are in the first seven, which have slots.
LOADS, STORES, LDS, SCALAR_LOADS, ASYNC_LOADS, ASYNC_STORES, TENSORS = range(7)
MEMORY_QUEUES = 7
# What `va_vdst` counts, what `vm_vsrc` counts, and what xcnt counts.
PLAIN_ALU, TRANSCENDENTAL, DOUBLE, MATRIX, LDS_SOURCES, FLAT_SOURCES, OTHER_SOURCES = range(7, 14)
TRANSLATIONS = 14
NO_QUEUE = 15

# The barriers that a wave can wait for.
WORKGROUP_BARRIER, CLUSTER_BARRIER, NAMED_BARRIER = range(3)
NAMED_BARRIERS = 16


class Barrier(Struct):
    members: int
    signals: int
    signalled: int  # a bit for each wave or workgroup that has
    generation: int
    is_broken: bool  # once it is misused, all else that goes wrong with it follows from that
    gathered: I32s
    done: I32s  # what the last complete generation hands over
    arrivals: Event
    last_arrivals: Event


class Listener(Struct):
    """How one wave stands with one barrier."""

    is_complete: bool
    awaited: int  # the generation that it last waited for, plus 1
    wait_time: int
    signal_site: int  # plus 1, from a signal until the next wait
    lost_at: int  # plus 1: a signal that may have set its flag a second time
    lost_by: int


class Wave(Warp):
    issued: I64s  # by queue
    retired: I64s
    slots: I64s  # two by memory queue: the second is for writes of device scope
    implied: I32s  # for each memory instruction in flight, its place in the other queues
    marks: I64s
    translates_scalar: bool
    write_back: int  # its place among the stores
    clipped: int  # lanes of this access that lie partly inside their memory
    lengths: U8s  # and how many of their bytes do
    listeners: Array[Listener]
    joined: int
    host_buffer: I64s  # null until it calls the host
    has_failed_assertion: bool  # it has sent the message, and is on its way to the trap


class LdsBarrier(Barrier):
    next: "LdsBarrier"
    offset: int


class Workgroup(Cta):
    barriers: Array[Barrier]  # its own, then the named ones
    lds_barriers: LdsBarrier
    first_values: Array[Event]  # by word of LDS, the first store to what may be a flag
    cluster_signal_site: int  # plus 1, until one of its waves has waited
    ended: I32s  # the work of its waves that have


class Multicast(Struct):
    """A request that some workgroups of its mask have not made yet."""

    next: "Multicast"
    key: int
    mask: int
    made_by: int
    site: int
    wave: Wave


class WaveCluster(Cluster):
    barrier: Barrier
    multicasts: Multicast


@inline
def workgroup_of(wave: Warp) -> Workgroup:
    return view(Workgroup, wave.cta.address)


@inline
def cluster_of(wave: Warp) -> WaveCluster:
    return view(WaveCluster, wave.cluster.address)


@inline
def wave_at(cluster: Cluster, index: int) -> Wave:
    return view(Wave, warp_at(cluster, index).address)
