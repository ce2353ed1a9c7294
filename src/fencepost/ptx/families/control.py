"""Branches, exits, traps, and instructions that change nothing that we model."""

from fencepost.machine.faults import complain, fault
from fencepost.machine.op import EXIT, JUMP, LANES, NEXT, STOP, Op
from fencepost.machine.state import Cluster, Warp, word
from fencepost.native.function import native
from fencepost.native.memory import view
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, flatten
from fencepost.ptx.families.cluster_barrier import open_cluster_barrier_if_complete
from fencepost.ptx.families.lifetimes import check_lifetime, note_exit
from fencepost.ptx.families.mbarrier import check_unfinished_phases
from fencepost.ptx.families.named_barriers import BARRIERS, open_if_complete
from fencepost.ptx.families.setmaxnreg import check_budgets
from fencepost.ptx.families.tensor_memory import check_leaks
from fencepost.ptx.state import PtxCluster, PtxWarp, block_at, block_of
from fencepost.ptx.syntax import Label

TRAPPED = fault(
    "trap",
    "the kernel executed trap, which aborts the launch",
    fix="see what guards it: compilers emit it for failed checks and exceeded resources",
    here="traps",
)


class Branch(Op):
    """The kernel builder sets `target` to the op at `label`."""

    def __init__(self, label: Label) -> None:
        super().__init__()
        self.label = label


@native
def _jump(warp: Warp, op: Op, lanes: int) -> int:
    return JUMP


class Case(Op):
    index: int
    case: int
    taken: int


@native
def _select_case(warp: Warp, op: Case, lanes: int) -> int:
    taken = 0
    for lane in range(LANES):
        taken |= (word(warp, op.index, lane) == op.case) << lane
    warp.registers[op.taken] = taken & lanes  # the branch comes next, before any other path runs
    return NEXT


@native
def stop(warp: Warp, op: Op, lanes: int) -> int:
    return STOP


@native
def _trap(warp: Warp, op: Op, lanes: int) -> int:
    complain(warp, TRAPPED, op.site, 0, 0)
    return STOP


@native
def _exit(warp: PtxWarp, op: Op, lanes: int) -> int:
    warp.live &= ~lanes
    if not warp.live:
        cta, cluster = block_of(warp), view(PtxCluster, warp.cluster.address)
        note_exit(warp, op.site)
        cta.exited |= 1 << warp.index
        cta.live_warps -= 1
        cluster.live_warps -= 1
        cluster.arrived -= warp.cluster_arrivals > cluster.generation
        open_cluster_barrier_if_complete(cluster)
        for number in range(BARRIERS if cta.barriers else 0):
            if cta.barriers[number].arrived:
                open_if_complete(warp, number)
    return EXIT


@native
def finish_cluster(cluster: Cluster, _a: int, _b: int) -> int:
    for rank in range(cluster.run.ctas_per_cluster):
        check_lifetime(cluster, block_at(cluster, rank))
        check_unfinished_phases(cluster, block_at(cluster, rank))
        check_leaks(cluster, block_at(cluster, rank))
        check_budgets(cluster, block_at(cluster, rank))
    return NEXT


@decodes("bra")
def _decode_branch(decoding: Decoding) -> None:
    decoding.take("uni")
    decoding.expect_operands(1)
    if not isinstance(label := decoding.operands[0], Label):
        raise UnsupportedError("its target is not a label")
    decoding.emit(_jump, Branch(label))


@decodes("ret", "exit")
def _decode_exit(decoding: Decoding) -> None:
    decoding.take("uni")
    decoding.emit(_exit, Op())


@decodes("trap", "brkpt")
def _decode_trap(decoding: Decoding) -> None:
    decoding.emit(_trap, Op())


_HINTS = {
    "nanosleep": ("u32",),
    "pmevent": ("mask",),
    "prefetchu": ("L1",),
    "prefetch": ("global", "local", "const", "param", "L1", "L2", "tensormap"),
    "applypriority": ("global",),
    "griddepcontrol": ("launch_dependents",),
}


@decodes(*_HINTS)
def _decode_hint(decoding: Decoding) -> None:
    while decoding.take(*_HINTS[decoding.opcode], "L2::evict_last", "L2::evict_normal"):
        pass


@decodes("brx.idx")
def _decode_table_branch(decoding: Decoding) -> None:
    decoding.take("uni")
    decoding.expect_operands(2)
    index, taken = decoding.word(decoding.operands[0]), decoding.storage.scratch(1)
    for case, label in enumerate(flatten(decoding.operands[1:])):
        if not isinstance(label, Label):
            raise UnsupportedError("its targets are not labels")
        decoding.emit(_select_case, Case(index=index, case=case, taken=taken))
        decoding.emit(_jump, Branch(label)).guard = taken
    decoding.emit(_trap, Op())
