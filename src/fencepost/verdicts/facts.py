"""Claims for everything that compiled code noted."""

import dataclasses
from collections.abc import Hashable, Iterator

from fencepost.machine.faults import FAULTS
from fencepost.ordering.facts import CONFLICT, MISALIGNED, OUT_OF_BOUNDS, UNWRITTEN, Fact, in_order
from fencepost.ordering.records import ASYNC_PROXY, WRITES
from fencepost.verdicts.conflicts import split_detail
from fencepost.verdicts.scene import Claim, Scene, amend

_BARRIER_RULES = ("mbarrier-", "barrier-", "dsmem-")


def claims_of(scene: Scene) -> Iterator[Claim]:
    """Unrolled code has hundreds of conflicts for a pair of lines, so only one is worded."""
    facts = in_order(scene.run.facts)
    groups: dict[Hashable, list[Fact]] = {}
    places = scene.kernel.places if facts else []
    for fact in facts:
        key: Hashable = fact.address
        if fact.code == CONFLICT:
            earlier, detail = fact.earlier_site, fact.detail
            # How grave it is to overwrite a load's source depends on what that very load feeds.
            is_load = not split_detail(detail)[1] & (WRITES | ASYNC_PROXY)
            key = detail, places[fact.site], earlier if is_load else places[earlier]
        groups.setdefault(key, []).append(fact)
    for first, *others in groups.values():
        first.count += sum(fact.count for fact in others)
        alike = frozenset(site for fact in others for site in (fact.site, fact.earlier_site))
        for claim in _claims_for(scene, first):
            yield dataclasses.replace(claim, alike=alike)


def _claims_for(scene: Scene, fact: Fact) -> Iterator[Claim]:
    if fact.code == CONFLICT:
        yield from scene.kernel.explain_conflict(scene, fact)
    elif fact.code in (OUT_OF_BOUNDS, MISALIGNED):
        yield _bad_address(scene, fact)
    elif fact.code == UNWRITTEN:
        yield _unwritten(scene, fact)
    else:
        yield _fault(scene, fact)


def _bad_address(scene: Scene, fact: Fact) -> Claim:
    name, (place, extent) = scene.name(fact.site), scene.address(fact.offset, fact.size)
    action = f"accesses {place}, {scene.thread(fact.cluster, fact.warp, fact.lane, fact.site)}"
    if fact.code == MISALIGNED:
        message = f"{name} accesses {place}, which is not aligned as it requires"
        fix = "align the address, or use a narrower access"
    else:
        message = f"{name} accesses {place}, out of bounds: {extent}"
        fix = "correct the index or its mask, or the size of the memory"
    return scene.claim("out-of-bounds", "error", message, fix, [(fact.site, action)], fact.count)


def _unwritten(scene: Scene, fact: Fact) -> Claim:
    name, place = scene.name(fact.site), scene.bytes_in(fact.region, fact.offset, fact.size)
    message = f"{name} reads {scene.memory(fact.region)} that nothing wrote, and the value matters"
    action = f"reads {place}, {scene.thread(fact.cluster, fact.warp, fact.lane, fact.site)}"
    fix = "write those bytes first, or keep their value out of addresses, branches and results"
    claim = scene.claim(
        "uninitialized-read", "error", message, fix, [(fact.site, action)], fact.count
    )
    return amend(claim, follows_from_barriers=True)


class _Words(dict[str, object]):
    """What a fault's text may name. Each is worked out only if it is used."""

    def __init__(self, scene: Scene, fact: Fact) -> None:
        super().__init__(scene.words(fact), a=fact.offset, b=fact.size)
        self.scene, self.address = scene, fact.offset

    def __missing__(self, key: str) -> str:
        scene = self.scene
        return scene.shared(self.address) if key == "shared" else scene.buffer_near(self.address)[1]


def _fault(scene: Scene, fact: Fact) -> Claim:
    fault, words = FAULTS[fact.code], _Words(scene, fact)
    who = scene.thread(fact.cluster, fact.warp)
    actions = [(fact.site, f"{who} {fault.action.format_map(words)}")]
    if fact.earlier_site >= 0:
        who = scene.thread(fact.earlier_cluster, fact.earlier_warp)
        actions.insert(0, (fact.earlier_site, f"{who} {fault.earlier_action.format_map(words)}"))
    message, fix = fault.message.format_map(words), scene.fix_for(fault, fact).format_map(words)
    rule = scene.rule_broken(fault.rule, fact)
    claim = scene.claim(rule, fault.level, message, fix, actions, fact.count)
    is_in_flight = fault.rule.startswith("async-")
    return amend(claim, follows_from_barriers=fault.rule.startswith(_BARRIER_RULES) or is_in_flight)
