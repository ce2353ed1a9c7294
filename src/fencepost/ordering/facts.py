"""What compiled code observed. Naming a fact, and grading it, is left to Python."""

from fencepost.native.arena import Arena, allocate
from fencepost.native.function import native
from fencepost.native.memory import I64s, Struct, sizeof, view
from fencepost.ordering.actor import Actor
from fencepost.ordering.trail import Trail

BUCKETS = 512
NO_SITE = -1

# An instruction set numbers its own codes from FIRST_FREE_CODE.
CONFLICT, UNWRITTEN, OUT_OF_BOUNDS, MISALIGNED, FIRST_FREE_CODE = range(5)


class Fact(Struct):
    """All occurrences with the same first four fields. The rest describe the first of them."""

    code: int
    site: int
    earlier_site: int
    detail: int

    count: int
    cluster: int
    warp: int
    lane: int
    earlier_cluster: int
    earlier_warp: int
    earlier_lane: int
    earlier_slot: int
    earlier_time: int
    region: int
    offset: int
    size: int
    trail: Trail
    counted: int  # the access that last raised `count`
    in_bucket: "Fact"
    before: "Fact"


class Facts(Struct):
    arena: Arena
    buckets: I64s
    latest: Fact
    trails: int


@native
def note(facts: Facts, actor: Actor, code: int, site: int, earlier_site: int, detail: int) -> Fact:
    """Counts an occurrence. The caller fills in more if `count` comes back as 1."""
    bucket = (site * 37 + earlier_site) % BUCKETS
    fact = view(Fact, facts.buckets[bucket])
    while fact and not (
        fact.site == site
        and fact.earlier_site == earlier_site
        and fact.detail == detail
        and fact.code == code
    ):
        fact = fact.in_bucket
    if not fact:
        fact = view(Fact, allocate(facts.arena, sizeof(Fact)))
        fact.code, fact.site, fact.earlier_site, fact.detail = code, site, earlier_site, detail
        fact.cluster = fact.earlier_cluster = actor.timeline.serial
        fact.warp, fact.earlier_warp, fact.lane, fact.earlier_lane = actor.warp, -1, -1, -1
        fact.in_bucket, fact.before = view(Fact, facts.buckets[bucket]), facts.latest
        facts.buckets[bucket] = fact.address
        facts.latest = fact
    fact.count += 1
    return fact


def in_order(facts: Facts) -> list[Fact]:
    found, fact = [], facts.latest
    while fact:
        found.append(fact)
        fact = fact.before
    return found[::-1]
