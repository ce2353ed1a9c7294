"""gfx1250's own verdicts: which rule a conflict breaks, and why a launch stalls."""

import functools
from collections.abc import Iterator

from fencepost.amdgcn import syntax
from fencepost.amdgcn.counters import ISSUED, RETIRED, WRITTEN_BACK
from fencepost.amdgcn.families.barriers import CLUSTER_ID, WORKGROUP_ID, Use, barrier_of, wait
from fencepost.amdgcn.families.waits import COUNTERS
from fencepost.amdgcn.kernel import Code
from fencepost.amdgcn.registers import FIRST_VGPR_NUMBER
from fencepost.amdgcn.state import LDS, Wave, wave_at
from fencepost.findings.model import Level
from fencepost.machine.memory import SHARED_REGION, SHARED_START
from fencepost.machine.state import cta_at
from fencepost.ordering import access as holds
from fencepost.ordering import records as kind
from fencepost.ordering.clocks import CLUSTER, GPU
from fencepost.ordering.facts import CONFLICT, Fact, in_order
from fencepost.ordering.flags import find_flag
from fencepost.verdicts.conflicts import Conflict, Verdict
from fencepost.verdicts.scene import Claim, Scene, amend

_SCALAR_NAMES = {
    syntax.VCC: "vcc_lo",
    syntax.VCC + 1: "vcc_hi",
    syntax.M0: "m0",
    syntax.EXEC: "EXEC",
}


class WaveScene(Scene):
    WARP, CTA, SHARED = "wave", "workgroup", "LDS"
    code: Code

    @functools.cached_property
    def polled_writers(self) -> set[int]:
        """The sites that wrote what a poll read."""
        facts = (fact for fact in in_order(self.run.facts) if fact.code == CONFLICT)
        pairs = ({fact.site, fact.earlier_site} for fact in facts)
        return {
            site for pair in pairs if pair & self.code.polls for site in pair
        } & self.code.flag_writers

    def words(self, fact: Fact) -> dict[str, object]:
        number = fact.offset
        is_vector = number >= FIRST_VGPR_NUMBER
        name = f"v{number - FIRST_VGPR_NUMBER}" if is_vector else f"s{number}"
        return super().words(fact) | {"register": _SCALAR_NAMES.get(number, name)}

    def shared_variable(self, address: int) -> tuple[str, int]:
        return "LDS", address - SHARED_START


class WaveConflict(Conflict[WaveScene]):
    def step(self, site: int) -> str:
        return self.scene.name(site)

    def verdicts(self) -> Iterator[Verdict]:
        relation, first, second = self.relation, self.first, self.second
        if relation >> RETIRED & 1:
            yield from self._stale_caches()
        elif self._is_workgroup_flag() or (
            relation >> ISSUED & 1 and self._is_flag_that_was_read()
        ):
            return
        elif relation & holds.SAME_VALUE:
            lacks = "with nothing to order them; both write the same value"
            yield "data-race", "strict", lacks, "let only one thread write it"
        elif relation & holds.SAME_INSTRUCTION:
            lacks = "in another lane of the same instruction, with a different value"
            yield "data-race", "error", lacks, "give each lane its own address, or use an atomic"
        elif (
            relation >> ISSUED & 1
            and not first & kind.IN_FLIGHT
            and not first & second & kind.STRONG
        ):
            # Compilers leave scalar loads in flight across barriers, and users cannot change that.
            is_scalar = self.scene.code.effects[self.earlier].translates == "scalar"
            level: Level = "strict" if is_scalar else "error"
            yield "waitcnt-missing", level, "which was issued but not waited for", self._wait()
        elif any(access & kind.IN_FLIGHT for access in (first, second)):
            yield self._copy()
        elif first & second & kind.STRONG:
            lacks = "and the two differ in size, or a scope leaves the other workgroup out"
            yield "data-race", "error", lacks, "use scope:SCOPE_DEV, or put a barrier between them"
        else:
            fix = "wait for the first, signal a barrier, and have the other wave wait for it"
            yield "data-race", "error", "with nothing to order them", fix

    def _wait(self) -> str:
        queue = self.scene.code.effects[self.earlier].queues[0]
        queue = (
            LDS if self.fact.region == SHARED_REGION and not self.first & kind.IN_FLIGHT else queue
        )
        counter = next(name for name, queues in COUNTERS.items() if queue in queues)
        barrier = "" if self.relation & holds.SAME_WARP else ", ahead of a barrier's signal,"
        return f"wait for it with s_wait_{counter}{barrier} before {self.scene.where(self.later)}"

    def _is_workgroup_flag(self) -> bool:
        """A poll and a write of its flag, or whatever follows such a write."""
        code, sites = self.scene.code, (self.earlier, self.later)
        if not self.relation & holds.SAME_CTA or (self.first | self.second) & kind.IN_FLIGHT:
            return False
        if self.relation >> ISSUED & 1 and self.earlier in self.scene.polled_writers:
            return True
        return any(a in code.polls and b in code.flag_writers for a, b in (sites, sites[::-1]))

    def _is_flag_that_was_read(self) -> bool:
        """An atomic write is over, waited for or not, for whoever saw its value."""
        if not self.first & kind.WRITES or (self.first ^ kind.STRONG | self.second) & kind.STRONG:
            return False
        if self.scene.code.effects[self.earlier].writes or self.fact.region == SHARED_REGION:
            return bool(self.scene.code.effects[self.earlier].writes)
        flag = find_flag(self.scene.execution.regions[self.fact.region].flags, self.fact.offset)
        link = flag.link if flag else None
        while link and not link.joined_in:
            link = link.before
        return bool(link)

    def _copy(self) -> Verdict:
        copies = [access for access in (self.first, self.second) if access & kind.IN_FLIGHT]
        fix = "put a barrier between the last use of these bytes and the copy, or add a slot"
        if self.first & kind.IN_FLIGHT:
            fix = self._wait()
        if any(access & kind.WRITES for access in copies):
            lacks = "and the copy may be writing during the other access"
            return "async-dest-not-ready", "error", lacks, fix
        return "async-source-overwritten", "error", "and the copy may still be reading it", fix

    def _stale_caches(self) -> Iterator[Verdict]:
        """The first access is over. Only another workgroup's write can still be hidden."""
        if self.relation & holds.SAME_CTA or not self.first & kind.WRITES:
            return
        distance = CLUSTER if self.fact.cluster == self.fact.earlier_cluster else GPU
        scope, where = f"scope:SCOPE_{'SE' if distance == CLUSTER else 'DEV'}", self.scene.where
        if distance == GPU and not self.relation >> WRITTEN_BACK & 1:
            fix = f"add global_wb {scope} and s_wait_storecnt 0 before the flag is set (a release)"
            yield "sync-too-weak", "error", "which may not have left the writer's cache", fix
        elif self.second & kind.READS and self.second >> kind.SCOPE_SHIFT & 3 < distance:
            fix = f"add global_inv {scope} before {where(self.later)}, or give it that scope"
            yield "sync-too-weak", "error", "and its own cache may still hold older data", fix


def explain_stall(scene: WaveScene) -> Claim:
    waiters: dict[tuple[int, str], list[tuple[int, int]]] = {}
    for cluster in scene.stuck_clusters():
        for index in range(cluster.timeline.warps):
            if (wave := wave_at(cluster, index)).live:
                waiters.setdefault(_wait_of(scene, wave), []).append((cluster.number, index))
    actions = [(site, f"{scene.warps(waves)}: {lacks}") for (site, lacks), waves in waiters.items()]
    message = "every wave that is left waits for something that never comes"
    fix = "give each barrier one signal from every member for each wait"
    return amend(
        scene.claim("deadlock", "error", message, fix, actions), follows_from_barriers=True
    )


def _wait_of(scene: WaveScene, wave: Wave) -> tuple[int, str]:
    op, run, barrier = scene.code.ops[wave.paths[0].op.rank], scene.run, None
    if isinstance(op, Use) and op.run == wait.address:
        number = wave.registers[op.number] - (1 << 32)
        number = number if number in (WORKGROUP_ID, CLUSTER_ID) else wave.joined
        barrier = barrier_of(wave, number)
    if not barrier:
        site = wave.poll_site if wave.last_polls else wave.loop.site
        return site, "spins on a value that never changes"
    if number > 0:
        return op.site, f"barrier {number} has {barrier.signals} of its {barrier.members} signals"
    if number == CLUSTER_ID:
        name, noun, count = "cluster", "workgroups", run.ctas_per_cluster
    else:
        name, noun, count = "workgroup", "waves", run.warps_per_cta
    absent = [
        n for n in range(count) if not barrier.signalled >> n & 1 and _is_live(wave, number, n)
    ]
    return op.site, f"the {name} barrier lacks the signals of {noun} {absent}"


def _is_live(wave: Wave, number: int, member: int) -> bool:
    if number == CLUSTER_ID:
        return cta_at(wave.cluster, member).live_warps > 0
    return wave_at(wave.cluster, wave.actor.warp - wave.index + member).live != 0
