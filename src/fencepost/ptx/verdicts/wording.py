"""The ways in which two accesses can conflict, and the words for each."""

from typing import NamedTuple


class Case(NamedTuple):
    rule: str
    lacks: str
    """Ends the sentence "B writes memory that A read, ..."."""
    fix: str


# What completes an asynchronous operation, by part of its mnemonic.
_COMPLETIONS = {
    "wgmma": "wgmma.commit_group and a wgmma.wait_group that covers it",
    "tcgen05": "tcgen05.commit and a wait for its mbarrier",
    "bulk_group": "cp.async.bulk.commit_group and a cp.async.bulk.wait_group that covers it",
    "complete_tx": "a wait for its phase of the mbarrier",
}
_THEN = "then synchronize with any other thread"
NO_PROXY_FENCE = "with no proxy fence between"
_UNDER_WAY = "and the asynchronous write may be under way during the other access"

RACE = Case(
    "data-race",
    "with nothing to order them",
    "put a barrier, or a release and an acquire, between them",
)
RACE_OF_CTAS = Case(
    "data-race",
    "in another CTA, with nothing to order them",
    "give each CTA its own bytes, or release after the first access and acquire before the second",
)
SAME_VALUE = Case(
    "data-race",
    "with nothing to order them; both write the same value",
    "let only one thread write it",
)
SEEDS_A_SWAP = Case(
    "data-race",
    "with nothing to order them; the load is only a first guess for the swap",
    "make the load volatile or relaxed",
)
PART_OF_A_WORD = Case(
    "data-race",
    "and the two differ in size; the wider is how compilers make an atomic of 8 or 16 bits",
    "give the atomic variable a word of its own",
)
LANES_COLLIDE = Case(
    "data-race",
    "in another lane of the same instruction, with a different value",
    "give each lane its own address, or use an atomic",
)
SCOPES_DIFFER = Case(
    "data-race",
    "and the scope of one leaves the other thread out",
    "give both a scope that holds both threads, such as .gpu",
)
SIZES_DIFFER = Case(
    "data-race",
    "and accesses of different sizes are not atomic with each other",
    "give both the same size, or put a barrier between them",
)
PROXIES_DIFFER = Case(
    "data-race",
    "and atomics of different proxies are not atomic with each other",
    "use one kind of reduction for these bytes",
)
TOO_WEAK = Case(
    "sync-too-weak",
    "and what orders them is relaxed, has too narrow a scope, or covers only copies",
    "release and acquire at a scope that holds both threads",
)
LOCKSTEP = Case(
    "lane-race",
    "and only lanes running in lockstep would order them",
    "add bar.warp.sync (__syncwarp) where one lane acts for others",
)
WARPGROUP_IN_STEP = Case(
    "lane-race",
    "after only some warps of the warpgroup waited for it",
    "put a barrier for the warpgroup after the wait",
)
READ_ONLY = Case(
    "readonly-load-written",
    "though ld.global.nc promises that the kernel never writes it",
    "use a plain load: drop const __restrict__ or __ldg",
)
LIVE_MBARRIER = Case("mbarrier-clobbered", "while it is an mbarrier", "run mbarrier.inval first")

REFILLED_EARLY = Case(
    "async-dest-not-ready",
    _UNDER_WAY,
    "wait for the copy before using the buffer, and release the buffer after its last use",
)
ONLY_READ_AWAITED = Case(
    "bulk-read-wait-publishes",
    "after a wait that covers only the copy's reading of its source",
    "drop .read from cp.async.bulk.wait_group",
)
MAP_NOT_RELEASED = Case(
    "tensormap-fence-missing",
    "as a tensor map, with no release fence and synchronization between",
    "follow the write with fence.proxy.tensormap::generic.release, then synchronize",
)
MAP_IN_USE = Case(
    "tensormap-modified-in-flight",
    "a tensor map that it may still be fetching",
    "run cp.async.bulk.commit_group and wait_group before changing the map",
)

TENSOR_UNFENCED = Case(
    "tcgen05-fence-missing",
    "without tcgen05.fence on both sides of the synchronization",
    "add tcgen05.fence::before_thread_sync before the signal, ::after_thread_sync after the wait",
)
PAIR_APART = Case(
    "tmem-pair-unsynchronized",
    "in the other CTA of the pair, with nothing to order them",
    "synchronize the pair before tcgen05.dealloc",
)


def _completion(mnemonic: str) -> str:
    waits = (wait for part, wait in _COMPLETIONS.items() if part in mnemonic)
    return next(waits, "cp.async.commit_group and a cp.async.wait_group that covers it")


def not_ready(copy: str) -> Case:
    fix = f"first complete the copy with {_completion(copy)}, {_THEN}"
    return Case("async-dest-not-ready", _UNDER_WAY, fix)


def source_in_use(reader: str) -> Case:
    lacks = "and the asynchronous read may be under way during the write"
    fix = f"before the source is reused, complete the read with {_completion(reader)}, {_THEN}"
    return Case("async-source-overwritten", lacks, fix)


def source_not_ready(copy: str, reader: str) -> Case:
    """One run cannot tell whether the reader is early, or the copy."""
    fix = (
        f"if the read needs the new data, first complete the copy with {_completion(copy)}; "
        f"if the old, start the copy only after {_completion(reader)}"
    )
    return Case("async-source-overwritten", "and the two may be under way at once", fix)


def wait_not_shared(case: Case, wait: str, access: str) -> Case:
    fix = f"the wait at {wait} tells only the threads that run it"
    return case._replace(fix=f"{fix}: synchronize after it and before {access}, as with a barrier")


def refilled_before(read: str, copy: str) -> Case:
    fix = f"release the buffer only after the read at {read}, and wait for that before {copy}"
    return REFILLED_EARLY._replace(fix=f"{fix} refills it")


def barrier_skipped(barrier: str, access: str) -> Case:
    lacks = f"and the thread at {access} skips the barrier at {barrier}"
    return Case(RACE.rule, lacks, f"move the barrier at {barrier} to where every thread reaches it")


def plain_signal(case: Case, store: str) -> Case:
    fix = f"if the store at {store} unlocks or signals, make it atomic or volatile"
    return case._replace(fix=f"{fix}; if not, {case.fix}")


def behind_plain_signal(case: Case, store: str) -> Case:
    fix = f"if the plain store at {store} is meant to order them, mend that first"
    return case._replace(fix=f"{fix}; if not, {case.fix}")


def flag_too_weak(signal: str, poll: str, is_local: bool, is_shared: bool) -> Case:
    """`signal` is a write that does not release, `poll` a read that does not acquire, or empty."""
    halves = [("release", f"before {signal}")] if signal else []
    halves += [("acquire", f"after {poll}")] if poll else []
    lacks = " and ".join(f"no {order} {place}" for order, place in halves)
    lacks += "" if is_local else " that reaches the other CTA"
    # Other CTAs may use global memory too, though this pair is in one.
    fence = "cta (__threadfence_block)" if is_local and is_shared else "gpu (__threadfence)"
    places = " and ".join(place for _, place in halves)
    return Case(TOO_WEAK.rule, f"with {lacks}", f"add fence.acq_rel.{fence} {places}")


def tensor_wait_missing(name: str, where: str, is_ordered: bool) -> Case:
    """`is_ordered` if at least its start is known to come before the other access."""
    waits = {"tcgen05.ld": "tcgen05.wait::ld", "tcgen05.st": "tcgen05.wait::st"}
    fix = f"end the sequence from {where} with tcgen05.commit, and wait for its mbarrier first"
    if name in waits and is_ordered:
        fix = f"add {waits[name]} after {where}, before the columns are handed on"
    elif name in waits:
        fix = f"synchronize the two warps, with {waits[name]} between {where} and the signal"
    return Case("tcgen05-wait-missing", "before that is known to be complete", fix)


_OWN_SIDE = {
    "proxy-fence-missing": "fence in the writer",
    "proxy-fence-missing-cp-async": "wait and fence in the writer",
    "proxy-fence-missing-war": "fence in the reader",
}


def proxy_fence_missing(rule: str, use: str, path: list[str]) -> Case:
    """`path` says where the signals and waits between the two accesses are."""
    fix = f"add fence.proxy.async before {use}"
    if path:
        fix = f"add fence.proxy.async after {path[-1]}, or {_OWN_SIDE[rule]} before {path[0]}"
    return Case(rule, NO_PROXY_FENCE, fix)


def fence_misses(case: Case, fence: str, needed: str, other: str) -> Case:
    lacks = f"and the proxy fence between covers only {other} memory"
    fix = f"make the fence at {fence} cover {needed} memory, or have it name no state space"
    return Case(case.rule, lacks, fix)


def fenced_by_receiver(rule: str) -> Case:
    lacks = "with a proxy fence only on the receiving side"
    return Case(rule, lacks, f"{_OWN_SIDE[rule]}, before it signals")
