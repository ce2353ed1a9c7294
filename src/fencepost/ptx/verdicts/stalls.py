"""Explains a launch in which nothing can move: who waits for what, and why it never comes."""

from collections.abc import Iterator
from typing import NamedTuple

from fencepost.machine.op import LANES, Op
from fencepost.machine.state import warp_at
from fencepost.native.memory import view
from fencepost.ordering.actor import Event
from fencepost.ptx.families.cluster_barrier import cluster_wait
from fencepost.ptx.families.convergence import Gather
from fencepost.ptx.families.mbarrier import find_mbarrier, unseen_signal
from fencepost.ptx.families.named_barriers import Leave
from fencepost.ptx.families.setmaxnreg import Budget
from fencepost.ptx.families.tensor_memory import Allocation
from fencepost.ptx.families.wgmma import WARPS, Multiply
from fencepost.ptx.state import Mbarrier, PtxCluster, PtxWarp, block_of, sibling
from fencepost.ptx.verdicts.scene import PtxScene
from fencepost.verdicts.scene import Claim, amend

_CAUSES = {
    "mbarrier-uninitialized": (
        "an mbarrier is used that is never initialized, or was invalidated",
        "synchronize between its init and its first use, and between its last use and any inval",
    ),
    "mbarrier-tx-mismatch": (
        "an mbarrier phase has all its arrivals, but the bytes expected and delivered differ",
        "expect exactly the bytes that the copies deliver",
    ),
    "mbarrier-parity-alias": (
        "a wait can mistake one phase of an mbarrier for another of the same parity, and hang",
        "flip the parity for each phase, and make every waiter hold up the next phase",
    ),
    "setmaxnreg-misuse": (
        "setmaxnreg.inc waits for registers that the CTA never frees",
        "keep the sum of all warps' budgets within what the CTA started with",
    ),
    "divergent-collective": (
        "only part of a warp or warpgroup reaches an instruction that needs all of it",
        "make the control flow uniform, or narrow the member mask",
    ),
    "deadlock": (
        "every thread that is left waits for something that never comes",
        "check the counts, parities and order of these waits against their signals",
    ),
}


class _Wait(NamedTuple):
    rule: str
    site: int
    lacks: str
    causes: tuple[tuple[int, str], ...] = ()
    """The sites that brought it about, and what was done there."""


def explain_stall(scene: PtxScene) -> Claim:
    waiters: dict[_Wait, list[tuple[int, int]]] = {}
    for cluster in scene.stuck_clusters():
        for index in range(cluster.timeline.warps):
            for wait in _waits(scene, view(PtxWarp, warp_at(cluster, index).address)):
                waiters.setdefault(wait, []).append((cluster.number, index))
    rule = next(
        (rule for rule in _CAUSES if any(wait.rule == rule for wait in waiters)), "deadlock"
    )
    blamed = {wait: warps for wait, warps in waiters.items() if wait.rule == rule}
    actions = list(dict(cause for wait in blamed for cause in wait.causes).items())
    actions += [
        (wait.site, f"{scene.warps(warps)}: {wait.lacks}") for wait, warps in blamed.items()
    ]
    message, fix = _CAUSES[rule]
    return amend(scene.claim(rule, "error", message, fix, actions), follows_from_barriers=True)


def _waits(scene: PtxScene, warp: PtxWarp) -> Iterator[_Wait]:
    paths = [
        (scene.ptx.code.op_at(path.op), path.lanes) for path in warp.paths.first(warp.path_count)
    ]
    blocked = [op for op, _ in paths if not _gathers(warp, op)]
    for op in blocked:
        yield _wait_at(scene, warp, op)
    for op, lanes in [] if blocked else paths:
        yield _Wait("divergent-collective", op.site, f"lanes {lanes:#010x} wait for the others")


def _gathers(warp: PtxWarp, op: Op) -> bool:
    is_open = warp.cluster_arrivals <= view(PtxCluster, warp.cluster.address).generation
    return isinstance(op, Gather) and (op.run != cluster_wait.address or is_open)


def _wait_at(scene: PtxScene, warp: PtxWarp, op: Op) -> _Wait:
    cta = block_of(warp)
    if isinstance(op, Leave):
        barrier = cta.barriers[warp.at_barrier - 1]
        come, due = barrier.arrived.bit_count() * LANES, barrier.threads or scene.run.threads
        lacks = f"barrier {warp.at_barrier - 1} has {come} of its {due} threads"
        return _Wait("deadlock", op.site, lacks)
    if isinstance(op, Gather):
        cluster = view(PtxCluster, warp.cluster.address)
        lacks = f"the cluster barrier has {cluster.arrived} of its {cluster.live_warps} warps"
        return _Wait("deadlock", op.site, lacks)
    if isinstance(op, Budget):
        lacks = f"asks for {op.registers} registers a thread, more than the pool has left"
        return _Wait("setmaxnreg-misuse", op.site, lacks)
    if isinstance(op, Multiply):
        others = [sibling(warp, (warp.index & -WARPS) + n) for n in range(WARPS)]
        is_late = any(other.live and other.polled_address for other in others)
        lacks = "waits for the other warps of its warpgroup"
        return _Wait("deadlock" if is_late else "divergent-collective", op.site, lacks)
    if warp.polled_address:
        return _mbarrier_wait(scene, warp, op)
    if isinstance(op, Allocation):
        lacks = "the other CTA of its pair" if warp.pair_turn else "free columns of tensor memory"
        return _Wait("deadlock", op.site, f"waits for {lacks}")
    return _Wait(
        "deadlock",
        warp.poll_site if warp.last_polls else op.site,
        "spins on a value that never changes",
    )


def _bytes_of(scene: PtxScene, warp: PtxWarp, barrier: Mbarrier) -> Iterator[tuple[int, str]]:
    """The last expectation of the phase, and its last copy."""
    cluster, expected = warp.cluster.number, barrier.bytes_expected
    delivered = expected - barrier.bytes_due
    if expected:
        who = scene.thread(cluster, barrier.expect_warp)
        yield barrier.expect_site, f"{who} has the phase expect {expected} bytes in all"
    event = barrier.signals
    while event and not (event.time and event.slot == barrier.slot):
        event = event.next
    if event:
        who = scene.thread(cluster, event.warp)
        yield event.site, f"{who} copies; the phase gets {delivered} bytes in all"


def _mbarrier_wait(scene: PtxScene, warp: PtxWarp, op: Op) -> _Wait:
    name, site = scene.shared(abs(warp.polled_address)), warp.poll_site
    barrier = find_mbarrier(warp.cluster, abs(warp.polled_address))

    def done(event: Event, action: str) -> tuple[int, str]:
        return event.site, f"{scene.thread(warp.cluster.number, event.warp)} {action}"

    if warp.polled_address < 0:
        causes = (done(barrier.init, "invalidates it"),) if barrier else ()
        return _Wait("mbarrier-uninitialized", op.site, f"uses {name}", causes)
    phase = f"phase {barrier.phase} of {name}"
    if not barrier.pending:
        amount = (
            f"lacks {barrier.bytes_due}"
            if barrier.bytes_due > 0
            else f"has {-barrier.bytes_due} extra"
        )
        lacks = f"waits for {phase}, which {amount} bytes"
        return _Wait("mbarrier-tx-mismatch", site, lacks, tuple(_bytes_of(scene, warp, barrier)))
    if unseen := unseen_signal(warp, barrier, barrier.phase - 1, barrier.last_signals):
        cause = done(unseen, f"signals phase {barrier.phase - 1}, before or after the waiter looks")
        lacks = f"waits on {name} for parity {barrier.phase % 2}, which passes only before that"
        return _Wait("mbarrier-parity-alias", site, lacks, (cause,))
    lacks = f"waits for {phase}, which lacks {barrier.pending} of {barrier.expected} arrivals"
    return _Wait("deadlock", site, lacks)
