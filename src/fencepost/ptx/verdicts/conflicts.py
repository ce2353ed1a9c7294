"""Names and grades a pair of conflicting accesses. docs/rules.md gives the reasons."""

from collections.abc import Iterator

from fencepost.findings.model import Level
from fencepost.machine.memory import SHARED_REGION
from fencepost.ordering import access as holds
from fencepost.ordering import records as kind
from fencepost.ordering.clocks import GPU
from fencepost.ptx.decoding import flatten
from fencepost.ptx.families.atomics import Atomic
from fencepost.ptx.families.narrow_atomics import WORD_BYTES
from fencepost.ptx.syntax import Immediate, Instruction
from fencepost.ptx.verdicts import wording
from fencepost.ptx.verdicts.advice import narrowed
from fencepost.ptx.verdicts.scene import PtxScene
from fencepost.ptx.verdicts.wording import Case
from fencepost.verdicts.conflicts import Conflict, Verdict

Graded = tuple[Case, Level]

_HANDED_OVER = holds.IS_VISIBLE | holds.IS_CREDITED
_NOISE = ("shared", "global", "b64", "b32", "u32", "sync", "aligned", "cta_group", "mbarrier::")
_BY_PINNING: dict[str, Level] = {"awaited": "strict", "store": "warning", "none": "error"}


class PtxConflict(Conflict[PtxScene]):
    def step(self, site: int) -> str:
        words = self._mnemonic(site).split(".")
        if words[0] == "mbarrier" and words[1].endswith("wait"):
            return "mbarrier wait"
        return ".".join(w for n, w in enumerate(words) if n < 2 or not w.startswith(_NOISE))

    def verdicts(self) -> Iterator[Verdict]:
        for general, level in self._cases():
            case = narrowed(general, self)
            yield case.rule, level, case.lacks, case.fix

    def _cases(self) -> Iterator[Graded]:
        relation, first, second = self.relation, self.first, self.second
        if first & kind.BARRIER:
            yield wording.LIVE_MBARRIER, "strict"
        elif relation & holds.SAME_VALUE:
            if not self._stores_a_constant():
                yield wording.SAME_VALUE, "strict"
        elif self._seeds_a_swap():
            yield wording.SEEDS_A_SWAP, "strict"
        elif self._is_part_of_a_word():
            yield wording.PART_OF_A_WORD, "strict"
        elif first & second & kind.STRONG and relation & holds.SAME_WARP and self._polls():
            return
        elif second & kind.MAP and not first & kind.IN_FLIGHT:
            yield wording.MAP_NOT_RELEASED, "error"
        elif first & kind.TENSOR:
            yield from self._tensor_memory()
        elif not relation & holds.IS_EXECUTED:
            case = self._unordered()
            yield case, "warning" if case is wording.PROXIES_DIFFER else "error"
        elif (first | second) & kind.READ_ONLY:
            yield wording.READ_ONLY, "warning"
        else:
            if not relation & holds.IS_LANE_VISIBLE:
                yield self._lanes() if relation & holds.IS_VISIBLE else self._too_weak()
            crosses = second & kind.ASYNC_PROXY and not first & (kind.ASYNC_PROXY | kind.ANY_PROXY)
            if relation & _HANDED_OVER and crosses:
                yield from self._proxy_fence()

    def _mnemonic(self, site: int) -> str:
        return self.scene.ptx.instructions[site].mnemonic

    def _seeds_a_swap(self) -> bool:
        """A stale value then costs only a retry. CUDA's guide writes its atomics this way."""
        swap, load = sorted(self._instructions(), key=lambda each: each.opcode)
        is_pair = load.opcode == "ld" and "cas" in swap.modifiers
        return is_pair and self.scene.ptx.dataflow.seeds_a_swap(load)

    def _is_part_of_a_word(self) -> bool:
        """A narrow access, and an atomic on its word that spares it or is atomic with it."""
        ptx = self.scene.ptx
        first, second = map(ptx.code.transfers.get, (self.earlier, self.later))
        for narrow, word, access in ((first, second, self.second), (second, first, self.first)):
            if narrow and word and narrow.size < word.size == WORD_BYTES:
                if not isinstance(word, Atomic):
                    is_load = not access & kind.WRITES
                    return is_load and ptx.dataflow.seeds_a_swap(ptx.instructions[word.site])
                is_spared = bool(access & kind.UNUSED)
                return word.may_be_narrow and (
                    is_spared or self._unordered() is wording.SIZES_DIFFER
                )
        return False

    def _polls(self) -> bool:
        dataflow = self.scene.ptx.dataflow
        return any(each.opcode == "ld" and dataflow.steers(each) for each in self._instructions())

    def _instructions(self) -> list[Instruction]:
        return [self.scene.ptx.instructions[site] for site in (self.earlier, self.later)]

    def _stores_a_constant(self) -> bool:
        """Then the values are equal whatever the input. Triton starts its warp roles this way."""
        store = self.scene.ptx.instructions[self.later]
        values = flatten(store.operands[1:])
        is_constant = store.opcode == "st" and all(isinstance(v, Immediate) for v in values)
        return is_constant and self.earlier == self.later

    def _unordered(self) -> Case:
        first, second = self.first, self.second
        in_flight = [access for access in (first, second) if access & kind.IN_FLIGHT]
        are_strong = first & second & kind.STRONG
        if are_strong and (first ^ second) & kind.ASYNC_PROXY:
            return wording.PROXIES_DIFFER
        if not in_flight and self.relation & holds.SAME_INSTRUCTION:
            return wording.LANES_COLLIDE
        is_local = self.relation & holds.SAME_CTA
        if not in_flight and are_strong:
            is_wide = all(access >> kind.SCOPE_SHIFT & 3 >= GPU for access in (first, second))
            return wording.SIZES_DIFFER if is_local or is_wide else wording.SCOPES_DIFFER
        if not in_flight:
            return wording.RACE if is_local else wording.RACE_OF_CTAS
        if first & kind.MAP:
            return wording.MAP_IN_USE
        if first & kind.IN_FLIGHT and first & kind.WRITES and self.relation & holds.IS_HALFWAY:
            return wording.ONLY_READ_AWAITED
        earlier, later = self._mnemonic(self.earlier), self._mnemonic(self.later)
        if second & kind.IN_FLIGHT and not second & kind.WRITES:
            if first & kind.IN_FLIGHT:
                return wording.source_not_ready(earlier, later)
            return wording.source_in_use(later)
        if not first & kind.IN_FLIGHT:
            return wording.REFILLED_EARLY
        return wording.not_ready(earlier) if first & kind.WRITES else wording.source_in_use(earlier)

    def _lanes(self) -> Graded:
        """One lane may speak for the others' finished reads, never for their writes."""
        if self.scene.name(self.earlier) == "wgmma":
            return wording.WARPGROUP_IN_STEP, "strict"
        is_plain = not (self.first | self.second) & kind.IN_FLIGHT
        is_exchange = is_plain and self.relation & holds.SAME_WARP
        return wording.LOCKSTEP, "warning" if self.first & kind.WRITES or is_exchange else "strict"

    def _too_weak(self) -> Graded:
        relation, first = self.relation, self.first
        is_observed = first & (kind.IN_FLIGHT | kind.LANE_BY_LANE) == kind.IN_FLIGHT
        is_finished, is_local = is_observed or not first & kind.WRITES, relation & holds.SAME_CTA
        level: Level = "error"
        is_tensor_work = self._mnemonic(self.earlier).startswith("tcgen05")
        is_fenced = relation & holds.IS_FENCED
        if relation & holds.IS_CREDITED:
            if is_finished or (is_fenced and not is_local):
                level = "strict"
            elif not is_local:
                level = "warning"
        elif (is_tensor_work or self._holds_tensor_address()) and (is_finished or is_local):
            level = "strict"
        elif is_local and self.fact.region == SHARED_REGION:
            is_relaxed_barrier = any("barrier.cluster" in self._mnemonic(s) for s in self.path)
            level = "warning" if is_relaxed_barrier else "error"
        return wording.TOO_WEAK, level

    def _proxy_fence(self) -> Iterator[Graded]:
        relation, first, where = self.relation, self.first, self.where
        rule = "proxy-fence-missing"
        rule += (
            "-war" if not first & kind.WRITES else "-cp-async" if first & kind.LANE_BY_LANE else ""
        )
        is_exact = first & kind.WRITES and relation & holds.IS_LANE_VISIBLE
        if not relation & (holds.IS_LANE_FENCED if is_exact else holds.IS_FENCED):
            path = [where(site) for site in self.path if "wait_" not in self._mnemonic(site)]
            level: Level = "error"
            if self._holds_tensor_address():
                level = "strict"
            elif not first & kind.WRITES:
                is_over = first & kind.IN_FLIGHT or relation & holds.IS_AWAITED
                is_pinned = is_over or self._pinning() != "none"
                level = "strict" if is_pinned else "warning"
            yield wording.proxy_fence_missing(rule, where(self.later), path), level
        elif not relation & holds.IS_SELF_FENCED:
            yield wording.fenced_by_receiver(rule), "strict"

    def _holds_tensor_address(self) -> bool:
        """Triton lends the first word of a tile to tcgen05.alloc, and reads it before any copy."""
        scene, offset = self.scene, self.fact.offset
        return self.fact.region == SHARED_REGION and offset in scene.tensor_address_offsets

    def _pinning(self) -> str:
        return self.scene.ptx.dataflow.pinning(self.scene.ptx.instructions[self.earlier])

    def _tensor_memory(self) -> Iterator[Graded]:
        relation, name = self.relation, self.scene.name(self.earlier)
        frees = "tcgen05.dealloc" in (name, self.scene.name(self.later))
        if relation & holds.IS_EXECUTED:
            if not frees:
                yield wording.TENSOR_UNFENCED, "strict" if relation & _HANDED_OVER else "warning"
        elif frees and not relation & (holds.SAME_CTA | holds.IS_HALFWAY):
            yield wording.PAIR_APART, "error"
        else:
            was_issued = name == "tcgen05.ld" and relation & holds.IS_HALFWAY
            level = _BY_PINNING[self._pinning()] if was_issued else "error"
            ptx = self.scene.ptx
            is_stored = was_issued and relation & holds.IS_AWAITED
            if is_stored and ptx.dataflow.feeds_awaited_store(ptx.instructions[self.earlier]):
                level = "strict"  # by the time of this release, if not of an earlier one
            is_ordered = bool(relation & (holds.IS_HALFWAY | holds.SAME_WARP))
            yield wording.tensor_wait_missing(name, self.where(self.earlier), is_ordered), level
