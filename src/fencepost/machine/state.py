"""The state of a running launch. An instruction set extends `Warp`, `Cta` and `Cluster`."""

from fencepost.machine.op import Op, Registers
from fencepost.native.arena import Arena
from fencepost.native.function import inline
from fencepost.native.memory import Array, I64s, Struct, U8s, U32s, view
from fencepost.ordering.access import Access, Region
from fencepost.ordering.actor import Actor
from fencepost.ordering.clocks import Timeline
from fencepost.ordering.facts import Facts
from fencepost.ordering.flags import Mail
from fencepost.ordering.trail import Trail


class Program(Struct):
    """A decoded kernel."""

    entry: Op
    register_count: int
    constants: U32s  # the last `constant_count` registers start with these values
    constant_count: int
    local_bytes: int  # per thread
    warp_bytes: int  # the sizes of the instruction set's own structs
    cta_bytes: int
    cluster_bytes: int
    has_copies: bool  # each warp needs a per-lane copy queue
    has_warpgroups: bool  # each four warps need a queue
    has_flags: bool  # it may synchronize through memory
    finish: int  # a native (cluster, 0, 0) that looks over a cluster that has ended


class Path(Struct):
    """Lanes of a warp that are at the same op."""

    op: Op
    lanes: int


class Warp(Registers):
    run: "Run"
    cluster: "Cluster"
    cta: "Cta"
    actor: Actor
    index: int  # in its CTA
    live: int  # lanes that have not exited
    paths: Array[Path]
    path_count: int
    local: Region
    # Hashes of what it has polled on this trip round a loop, and on the last. Equal means spinning.
    polls: int
    last_polls: int
    poll_site: int
    loop: Op
    taints: U32s


class Cta(Struct):
    rank: int  # in its cluster
    index: I64s  # x, y and z in the grid
    shared: Region
    tensor: Region  # null until the kernel allocates some
    live_warps: int


class Cluster(Struct):
    run: "Run"
    next: "Cluster"
    arena: Arena
    number: int  # in the grid
    timeline: Timeline
    trail: Trail
    mail: Mail
    ctas: int
    warps: int
    live_warps: int
    changes: int  # grows when anything that a thread could poll changes
    polls_global: bool
    # Diverged lanes take turns only once nothing else can move, which keeps warps converged.
    interleaves_lanes: bool
    has_spun: bool
    spins: int
    changes_seen: int
    state_seen: int
    stuck_at: int  # the value of `run.changes` at which it could not go on
    is_surely_stuck: bool


class Run(Struct):
    program: Program
    access: Access
    facts: Facts
    arena: Arena
    grid: I64s  # in clusters
    cluster_shape: I64s
    block: I64s
    threads: int
    warps_per_cta: int
    ctas_per_cluster: int
    cluster_count: int  # to run: those in `chosen` if it is not null, else from `first_cluster` on
    first_cluster: int
    chosen: I64s
    shared_bytes: int
    dynamic_shared_bytes: int
    sms: int
    is_cooperative: bool
    slot_capacity: int
    seed: int  # 0 for the plain schedule
    max_steps: int

    regions: I64s  # of global memory, by address
    region_count: int
    host: int  # a callback (request, a, b) for what only Python can do
    numbers: I64s
    ran: I64s  # by site: twice the times that a warp completed it, plus 1 if any has reached it
    touched_regions: I64s  # by site, a bit for each region number modulo 64
    unused_lanes: U32s  # by site and warp of the CTA, where a replay has found that out

    # Scratch space of the op being run.
    addresses: I64s
    region: Region
    staging: U8s
    zeros: U8s
    workspace: int

    residents: Cluster
    resident_count: int
    retired: Cluster  # kept for their memory
    started: int
    cancelled: int  # clusters whose work another took over
    finished: int
    steps: int
    steps_at_progress: int
    fresh_writes_seen: int
    changes: int  # of flags in global memory
    sweep_all_at: int
    sweep_at: int
    stopped_warp: Warp
    stopped_op: Op
    unsupported: int


@inline
def cta_at(cluster: Cluster, rank: int) -> Cta:
    return view(Cta, cluster.ctas + rank * cluster.run.program.cta_bytes)


@inline
def warp_at(cluster: Cluster, index: int) -> Warp:
    return view(Warp, cluster.warps + index * cluster.run.program.warp_bytes)


@inline
def word(warp: Warp, register: int, lane: int) -> int:
    return warp.registers[register + lane]


@inline
def wide(warp: Warp, register: int, lane: int) -> int:
    return view(I64s, (warp.registers + register).address)[lane]
