"""Names a pair of conflicting accesses. docs/rules.md gives the reason for each grade."""

from collections.abc import Iterator

from fencepost.findings.model import Level
from fencepost.machine.memory import SHARED_REGION
from fencepost.ordering import access as holds
from fencepost.ordering import records as kind
from fencepost.ptx.verdicts.scene import PtxScene
from fencepost.verdicts.conflicts import Conflict, Verdict


class PtxConflict(Conflict[PtxScene]):
    def step(self, site: int) -> str:
        words = self.scene.ptx.instructions[site].mnemonic.split(".")
        if words[0] == "mbarrier" and words[1].endswith("wait"):
            return "mbarrier wait"
        noise = (
            "shared",
            "global",
            "b64",
            "sync",
            "aligned",
            "cta_group",
            "mbarrier::",
            "u32",
            "b32",
        )
        return ".".join(w for n, w in enumerate(words) if n < 2 or not w.startswith(noise))

    def verdicts(self) -> Iterator[Verdict]:
        relation, first, second = self.relation, self.first, self.second
        if first & kind.BARRIER:
            yield (
                "mbarrier-clobbered",
                "strict",
                "while it is an mbarrier",
                "run mbarrier.inval first",
            )
        elif relation & holds.SAME_VALUE:
            lacks = "with nothing to order them; both write the same value"
            yield "data-race", "strict", lacks, "let only one thread write it"
        elif second & kind.MAP and not first & kind.IN_FLIGHT:
            lacks = "a tensor map, with no release fence and synchronization between"
            fix = "follow the write with fence.proxy.tensormap::generic.release, then synchronize"
            yield "tensormap-fence-missing", "error", lacks, fix
        elif first & kind.TENSOR:
            yield self._tensor_memory()
        elif not relation & holds.IS_EXECUTED:
            yield self._unordered()
        elif (first | second) & kind.READ_ONLY:
            lacks = "though ld.global.nc promises that the kernel never writes it"
            yield (
                "readonly-load-written",
                "warning",
                lacks,
                "use a plain load: drop const __restrict__ or __ldg",
            )
        else:
            if not relation & holds.IS_LANE_VISIBLE:
                yield self._lanes() if relation & holds.IS_VISIBLE else self._too_weak()
            is_handed_over = relation & (holds.IS_VISIBLE | holds.IS_CREDITED)
            crosses = second & kind.ASYNC_PROXY and not first & (kind.ASYNC_PROXY | kind.ANY_PROXY)
            if is_handed_over and crosses:
                yield from self._proxy_fence()

    def _unordered(self) -> Verdict:
        first, second = self.first, self.second
        in_flight = [access for access in (first, second) if access & kind.IN_FLIGHT]
        wait = "wait for it to complete, then synchronize with the other thread"
        if first & second & kind.STRONG and (first ^ second) & kind.ASYNC_PROXY:
            lacks = "and atomics of different proxies are not atomic with each other"
            return "data-race", "warning", lacks, "use one kind of reduction for these bytes"
        if not in_flight:
            if first & second & kind.STRONG:
                lacks = "and the two differ in size, or a scope leaves the other thread out"
                return (
                    "data-race",
                    "error",
                    lacks,
                    "widen the scopes, or put a barrier between them",
                )
            if self.relation & holds.SAME_INSTRUCTION:
                lacks = "in another lane of the same instruction, with a different value"
                return (
                    "data-race",
                    "error",
                    lacks,
                    "give each lane its own address, or use an atomic",
                )
            fix = "put a barrier, or a release and an acquire, between them"
            return "data-race", "error", "with nothing to order them", fix
        if first & kind.MAP:
            fix = "run cp.async.bulk.commit_group and wait_group before changing the map"
            return (
                "tensormap-modified-in-flight",
                "error",
                "a tensor map that it may still fetch",
                fix,
            )
        if any(not access & kind.WRITES for access in in_flight):
            lacks = "and the asynchronous read may be under way during the write"
            return (
                "async-source-overwritten",
                "error",
                lacks,
                f"before the source is reused, {wait}",
            )
        if first & kind.IN_FLIGHT and self.relation & holds.IS_HALFWAY:
            lacks = "after a wait that covers only the copy's reading of its source"
            return (
                "bulk-read-wait-publishes",
                "error",
                lacks,
                "drop .read from cp.async.bulk.wait_group",
            )
        lacks = "and the asynchronous write may be under way during the other access"
        fix = wait if first & kind.IN_FLIGHT else "release the buffer only after its last use"
        return "async-dest-not-ready", "error", lacks, fix

    def _lanes(self) -> Verdict:
        is_plain_exchange = self.relation & holds.SAME_WARP and not (
            (self.first | self.second) & kind.IN_FLIGHT
        )
        level: Level = "warning" if self.first & kind.WRITES or is_plain_exchange else "strict"
        if self.scene.name(self.earlier) == "wgmma":
            lacks = "after only some warps of the warpgroup waited for it"
            return "lane-race", level, lacks, "put a barrier for the warpgroup after the wait"
        lacks = "and only lanes running in lockstep would order them"
        return (
            "lane-race",
            level,
            lacks,
            "add bar.warp.sync (__syncwarp) where one lane acts for others",
        )

    def _too_weak(self) -> Verdict:
        relation, first = self.relation, self.first
        is_finished = (
            not first & kind.WRITES
            or first & (kind.IN_FLIGHT | kind.LANE_BY_LANE) == kind.IN_FLIGHT
        )
        is_local = relation & holds.SAME_CTA
        level: Level = "error"
        if relation & holds.IS_CREDITED:
            if is_finished or (relation & holds.IS_FENCED and not is_local):
                level = "strict"
            elif not is_local:
                level = "warning"
        elif self.scene.name(self.earlier).startswith("tcgen05") and (is_finished or is_local):
            level = "strict"
        elif is_local and self.fact.region == SHARED_REGION and self._passes("barrier.cluster"):
            level = "warning"
        lacks = "and what orders them is relaxed, has too narrow a scope, or covers only copies"
        fix = "release and acquire at a scope that holds both threads"
        return "sync-too-weak", level, lacks, fix

    def _passes(self, mnemonic: str) -> bool:
        return any(self.scene.ptx.instructions[s].mnemonic.startswith(mnemonic) for s in self.path)

    def _proxy_fence(self) -> Iterator[Verdict]:
        relation, first, scene = self.relation, self.first, self.scene
        is_exact = first & kind.WRITES and relation & holds.IS_LANE_VISIBLE
        is_fenced = relation & (holds.IS_LANE_FENCED if is_exact else holds.IS_FENCED)
        rule, level, own_side = "proxy-fence-missing", "error", "fence in the writer"
        if not first & kind.WRITES:
            is_pinned = first & kind.IN_FLIGHT or self._pinning() != "none"
            rule, level, own_side = (
                f"{rule}-war",
                "strict" if is_pinned else "warning",
                "fence in the reader",
            )
        elif first & kind.LANE_BY_LANE:
            rule, own_side = f"{rule}-cp-async", "wait and fence in the writer"
        signals = [
            site for site in self.path if "wait_" not in scene.ptx.instructions[site].mnemonic
        ]
        if is_fenced and not relation & holds.IS_SELF_FENCED:
            lacks = "with a proxy fence only on the receiving side"
            yield rule, "strict", lacks, f"{own_side}, before it signals"
        elif not is_fenced:
            fix = f"add fence.proxy.async before {scene.where(self.later)}"
            if signals:
                last, signal = scene.where(signals[-1]), scene.where(signals[0])
                fix = f"add fence.proxy.async after {last}, or {own_side} before {signal}"
            yield rule, level, "with no proxy fence between", fix  # type: ignore[misc]

    def _pinning(self) -> str:
        kernel = self.scene.ptx
        return kernel.dataflow.pinning(kernel.instructions[self.earlier])

    def _tensor_memory(self) -> Verdict:
        relation, scene = self.relation, self.scene
        name = scene.name(self.earlier)
        if relation & holds.IS_EXECUTED:
            lacks = "without tcgen05.fence on both sides of the synchronization"
            fix = "add tcgen05.fence::before_thread_sync before the signal, ::after_thread_sync after the wait"
            is_ordered = relation & (holds.IS_VISIBLE | holds.IS_CREDITED)
            return "tcgen05-fence-missing", "strict" if is_ordered else "warning", lacks, fix
        if "tcgen05.dealloc" in (name, scene.name(self.later)) and not relation & holds.SAME_CTA:
            lacks = "in the other CTA of the pair, with nothing to order them"
            return (
                "tmem-pair-unsynchronized",
                "error",
                lacks,
                "synchronize the pair before tcgen05.dealloc",
            )
        level: Level = "error"
        if name == "tcgen05.ld" and relation & holds.IS_HALFWAY:
            level = {"awaited": "strict", "store": "warning"}.get(self._pinning(), level)  # type: ignore[assignment]
        waits = {"tcgen05.ld": "tcgen05.wait::ld", "tcgen05.st": "tcgen05.wait::st"}
        wait = waits.get(name, "tcgen05.commit, and a wait for its mbarrier,")
        fix = f"add {wait} after {scene.where(self.earlier)}, before the slot is handed on"
        return "tcgen05-wait-missing", level, "before that is known to be complete", fix
