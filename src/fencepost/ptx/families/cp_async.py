"""cp.async: each thread's own copies from global to shared memory."""

from fencepost.machine.faults import complain, fault
from fencepost.machine.groups import DEPTH, commit, covered
from fencepost.machine.memory import (
    GLOBAL,
    OWN_SHARED,
    Place,
    fetch_lanes,
    find_range,
    generic_start,
    load_addresses,
    next_group,
    same_address,
    store_lanes,
)
from fencepost.machine.op import LANES, NEXT, Op
from fencepost.machine.state import Warp, word
from fencepost.native.function import inline, native
from fencepost.native.memory import U32s
from fencepost.native.primitives import copy_bytes, count_bits, fill_bytes, lowest_bit
from fencepost.native.vector import U32, Vector, load, traced
from fencepost.ordering.access import begin
from fencepost.ordering.actor import log, retire_copies, signal_copies, tick
from fencepost.ordering.aligned import STAGING_STRIDE
from fencepost.ordering.records import IN_FLIGHT, LANE_BY_LANE, READS, WRITES
from fencepost.ordering.shadow import touch
from fencepost.ordering.trail import COMPLETION
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, integer_of
from fencepost.ptx.families.loads import enter
from fencepost.ptx.families.mbarrier import (
    EARLY_BYTES,
    EARLY_SIGNAL,
    add_signal,
    count_arrivals,
    find_mbarrier,
    hold,
)
from fencepost.ptx.families.mbarrier_instructions import barrier_place, check_uses
from fencepost.ptx.qualifiers import place, take_cache_hints, take_space
from fencepost.ptx.state import PtxWarp
from fencepost.ptx.syntax import Immediate, Register

SOURCE_TOO_LARGE = fault(
    "out-of-bounds",
    "cp.async is to read {a} bytes into a destination of {b}",
    fix="keep the source size at or below the copy size",
    here="copies",
)


class Copy(Op):
    destination: Place
    source: Place
    size: int
    source_size: int
    ignore: int  # a predicate for lanes that read nothing
    ignore_flip: int


class Wait(Op):
    newest: int


class Arrive(Op):
    place: Place
    is_counted: bool  # by mbarrier.init, rather than by raising the pending count


def _equal(register: Vector, value: Vector) -> Vector:
    return (load(register, U32, LANES) == value.to(U32).repeat(LANES)).view(U32)


_lanes_equal = traced(_equal, U32s, int)


@inline
def _begin(warp: Warp, site: int, kind: int, lanes: int) -> None:
    kind |= IN_FLIGHT | LANE_BY_LANE
    record = begin(warp.run.access, warp.actor, warp.cluster.mail, site, kind, lanes)
    record.slot = warp.actor.copies


@native
def _fetch_part(warp: Warp, op: Copy, lane: int) -> None:
    run, size = warp.run, word(warp, op.source_size, lane)
    if size > op.size:
        complain(warp, SOURCE_TOO_LARGE, op.site, size, op.size)
        size = op.size
    region = find_range(warp, op.site, lane, run.addresses[lane], size, op.size, GLOBAL)
    if region:
        offset = run.addresses[lane] - generic_start(region)
        enter(warp, op.site, region)
        _begin(warp, op.site, READS, 1 << lane)
        touch(run.access, region, offset, size, lane)
        copy_bytes(run.staging.address + lane * STAGING_STRIDE, region.data + offset, size)


@native
def _fetch(warp: Warp, op: Copy, lanes: int) -> None:
    """Reads each lane's source into `run.staging`, filled up with zeros."""
    run, size, sizes = warp.run, op.size, warp.registers + op.source_size
    load_addresses(warp, op.source)
    some = lanes & ~(_lanes_equal(sizes, 0) | warp.registers[op.ignore] ^ op.ignore_flip)
    whole = some & _lanes_equal(sizes, size)
    if whole != lanes:
        fill_bytes(run.staging.address, 0, LANES * STAGING_STRIDE)
        for lane in range(LANES):
            if (some & ~whole) >> lane & 1:
                _fetch_part(warp, op, lane)
    while whole:
        group = next_group(warp, op.site, GLOBAL, size, size, whole)
        whole &= ~group
        region = run.region
        if region:
            enter(warp, op.site, region)
            if region.tracks_reads:
                _begin(warp, op.site, READS, group)
            fetch_lanes(run, region, size, group)


@native
def _copy(warp: PtxWarp, op: Copy, lanes: int) -> int:
    warp.copy_site, warp.copy_time = op.site, warp.actor.time
    _fetch(warp, op, lanes)
    load_addresses(warp, op.destination)
    while lanes:
        group = next_group(warp, op.site, OWN_SHARED, op.size, op.size, lanes)
        lanes &= ~group
        if warp.run.region:
            _begin(warp, op.site, WRITES, group)
            store_lanes(warp.run, warp.run.region, op.size, group)
    return NEXT


@native
def _commit(warp: PtxWarp, op: Op, lanes: int) -> int:
    warp.copy_groups = commit(warp.copy_groups, warp.cluster.arena, lanes, warp.actor.time)
    tick(warp.actor)
    return NEXT


@native
def _wait(warp: PtxWarp, op: Wait, lanes: int) -> int:
    while lanes:
        time, alike = covered(warp.copy_groups, lowest_bit(lanes), op.newest), 0
        for lane in range(LANES):
            alike |= (covered(warp.copy_groups, lane, op.newest) == time) << lane
        if time:
            retire_copies(warp.actor, lanes & alike, op.site, time)
        lanes &= ~alike
    return NEXT


@native
def _arrive(warp: Warp, op: Arrive, lanes: int) -> int:
    status, actor = check_uses(warp, op.site, op.place, warp.cta.rank, lanes), warp.actor
    if status != NEXT:
        return status
    while lanes:
        group = same_address(warp.run, lanes)
        lanes &= ~group
        barrier = find_mbarrier(warp.cluster, warp.run.addresses[lowest_bit(group)])
        code = EARLY_SIGNAL if op.is_counted else EARLY_BYTES
        add_signal(warp, op.site, barrier, actor.copies, actor.time, code)
        signal_copies(actor, group, barrier.near)
        log(actor, COMPLETION, op.site, barrier.place, barrier.phase, actor.copies)
        if op.is_counted:
            count_arrivals(warp, op.site, barrier, count_bits(group))
        else:
            hold(warp, op.site, barrier)
    tick(actor)
    return NEXT


def take_newest(decoding: Decoding) -> int:
    """How many groups a wait leaves in flight."""
    decoding.expect_operands(1)
    if not 0 <= (newest := integer_of(decoding.operands[0])) < DEPTH:
        raise UnsupportedError(f"we track only the last {DEPTH} groups")
    return newest


@decodes("cp.async")
def _decode_copy(decoding: Decoding) -> None:
    decoding.features.add("copies")
    decoding.need("shared", "shared::cta")
    decoding.need("global")
    operands = take_cache_hints(decoding)
    if len(operands) not in (3, 4) or (size := integer_of(operands[2])) not in (4, 8, 16):
        raise UnsupportedError("it must copy 4, 8 or 16 bytes")
    target, source = place(decoding, operands[0], OWN_SHARED), place(decoding, operands[1], GLOBAL)
    op, last = Copy(destination=target, source=source, size=size), operands[-1]
    if isinstance(last, Register) and last.type == "pred":
        (op.ignore, op.ignore_flip), last = decoding.predicate(last), Immediate(size)
    op.source_size = decoding.word(last)
    decoding.emit(_copy, op)


@decodes("cp.async.commit_group", "cp.async.wait_group", "cp.async.wait_all")
def _decode_group(decoding: Decoding) -> None:
    decoding.features.add("copies")
    action = decoding.instruction.modifiers[1]
    if action != "wait_group":
        decoding.emit(_commit, Op())
    if action != "commit_group":
        decoding.emit(_wait, Wait(newest=take_newest(decoding) if action == "wait_group" else 0))


@decodes("cp.async.mbarrier.arrive")
def _decode_arrive(decoding: Decoding) -> None:
    decoding.features.add("copies")
    decoding.need("b64")
    decoding.expect_operands(1)
    where = barrier_place(decoding, decoding.operands[0], take_space(decoding))
    decoding.emit(_arrive, Arrive(place=where, is_counted=bool(decoding.take("noinc"))))
