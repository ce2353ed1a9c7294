"""What PTX adds to a warp, a CTA and a cluster."""

from fencepost.machine.groups import Groups
from fencepost.machine.op import Op
from fencepost.machine.state import Cluster, Cta, Warp, cta_at, warp_at
from fencepost.native.function import inline
from fencepost.native.memory import Array, I32s, I64s, Struct, U8s, view
from fencepost.ordering.actor import Event


class NamedBarrier(Struct):
    generation: int
    threads: int  # that this generation expects; 0 for the whole CTA
    reduces: bool
    site: int  # of this generation's first arrival
    first_warp: int
    arrived: int  # a bit per warp
    waiting: int
    released: int  # those that waited for the last generation
    votes: int
    voters: int
    clock: I32s
    arrivals: Event
    last_arrivals: Event


class Mbarrier(Struct):
    in_bucket: "Mbarrier"
    place: int  # its generic address
    rank: int
    is_valid: bool
    init: Event  # or the inval, once it is not valid
    init_lane: int
    replaced_live: bool  # it was initialized over another that was never invalidated
    expected: int
    pending: int
    bytes_due: int
    bytes_expected: int  # by this phase so far
    phase: int
    slot: int
    phase_zero: int  # the time in `slot` at which phase 0 ends
    # What arrivals hand over. Only a wait of cluster scope gets what other CTAs released.
    near: I32s
    far: I32s
    near_done: I32s
    far_done: I32s
    # Signals of this phase and of the two before it.
    signals: Event
    last_signals: Event
    earlier_signals: Event
    holds: Event  # what keeps this phase open only if an arrival comes after it
    waiters: Event  # for the last phase
    is_observed: bool
    expect_site: int
    expect_warp: int
    by_warp: U8s


class Queues(Struct):
    """One thread's asynchronous agents, each a slot that is 0 until it is first used."""

    bulk_reads: int
    bulk_writes: int
    twins: int  # not a slot: the lanes that began the very same store, which all must wait
    map_fetches: int
    multicasts: int
    products: int
    last_product: int  # not a slot: when and where the latest product went


class Warpgroup(Struct):
    slot: int
    issued: int
    clock: I32s  # what all four warps know
    clock_version: int


class PtxWarp(Warp):
    at_barrier: int  # 1 + the named barrier that it waits at
    barrier_site: int
    votes: int
    voters: int
    cluster_arrivals: int
    cluster_waits: int
    polled_address: int  # of the mbarrier that it last failed to pass; negated if not initialized
    started_ctas: int  # those known to be running, a bit each
    idle_atomic: Op  # its last atomic, if that changed nothing
    copy_groups: Groups
    copy_site: int  # of its last cp.async
    copy_time: int
    bulk_groups: Groups
    queues: Array[Queues]
    warpgroup: Warpgroup
    at_wgmma: Op
    has_issued: bool  # the last warp of its warpgroup has run the wgmma for it
    wgmma_groups: Groups
    wgmma_issued: int
    issue_time: int
    wgmma_done: int
    wgmma_fences: int
    register_uses: int
    register_budget: int
    budget_changes: int
    budget_change: Event
    tensor_loads: int
    tensor_stores: int
    pair_turn: int  # its place among its CTA's paired instructions, while it waits for the peer


class PtxCta(Cta):
    barriers: Array[NamedBarrier]
    mbarriers: I64s
    exited: int  # a bit per warp
    copies: Event  # the last cp.async of each that has
    exit_clock: I32s
    exit_site: int
    exit_warp: int
    # What must be over before it exits: accesses by other CTAs, and its own bulk copies.
    visits: Event
    loads: Event
    stores: Event
    spare_registers: int
    acquired_maps: int
    tensor_columns: I32s  # whether each 32 columns are allocated
    smallest_allocation: int
    allocations: Event
    relinquished: Event
    pair_turns: int
    cancel_failure: Event


class PtxCluster(Cluster):
    generation: int
    arrived: int
    clock: I32s
    done: I32s
    dependency_slot: int
    cta_group: int


@inline
def block_at(cluster: Cluster, rank: int) -> PtxCta:
    return view(PtxCta, cta_at(cluster, rank).address)


@inline
def block_of(warp: Warp) -> PtxCta:
    return view(PtxCta, warp.cta.address)


@inline
def sibling(warp: Warp, index: int) -> PtxWarp:
    """Another warp of the same CTA."""
    return view(PtxWarp, warp_at(warp.cluster, warp.actor.warp - warp.index + index).address)
