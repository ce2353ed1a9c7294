"""mbarrier.init, inval, arrive, expect_tx, complete_tx, and the waits."""

from fencepost.machine.faults import complain, complain_after, fault
from fencepost.machine.memory import (
    CLUSTER_SHARED,
    Place,
    find_range,
    generic_start,
    load_addresses,
    same_address,
)
from fencepost.machine.op import BLOCKED, LANES, NEXT, STOP, Op
from fencepost.machine.state import Warp, wide, word
from fencepost.machine.warps import polled
from fencepost.native.arena import allocate
from fencepost.native.function import native
from fencepost.native.memory import I64s, U8s, sizeof, view
from fencepost.native.primitives import fill_bytes, lowest_bit
from fencepost.native.vector import U32, U64
from fencepost.ordering.access import begin
from fencepost.ordering.actor import (
    first_unknown,
    forget,
    log,
    receive,
    remember,
    signal,
    signal_fenced,
    tick,
)
from fencepost.ordering.clocks import (
    CLUSTER,
    CTA,
    FULL,
    NARROW,
    RELAXED,
    clear,
    new_clock,
    new_slot,
)
from fencepost.ordering.records import ANY_PROXY, BARRIER, ENDS_BARRIER, WRITES
from fencepost.ordering.shadow import touch
from fencepost.ordering.trail import SIGNAL, WAIT
from fencepost.ptx.decoding import Decoding, decodes
from fencepost.ptx.families.collectives import set_predicate
from fencepost.ptx.families.mbarrier import (
    BUCKETS,
    EARLY_BYTES,
    EARLY_SIGNAL,
    HAS_POLLED,
    MAX_COUNT,
    PASSED_TWICE,
    WRONG_CTA,
    add_signal,
    check_use,
    count_arrivals,
    end_phase_if_complete,
    find_mbarrier,
    hold,
    rank_of,
    unseen_signal,
)
from fencepost.ptx.qualifiers import place, take_scope, take_space
from fencepost.ptx.state import Mbarrier, PtxWarp, block_at
from fencepost.ptx.syntax import Immediate, Operand

BAD_COUNT = fault(
    "mbarrier-count",
    "an mbarrier is given a count of {b}, outside 1 to 2^20 - 1",
    fix="correct the count",
    here="gives it to {shared}",
)
COMPLETES = fault(
    "mbarrier-count",
    "an arrival marked .noComplete ends the phase",
    fix="drop .noComplete, or correct the counts",
    here="arrives on {shared}",
)
DROPS_ALL = fault(
    "mbarrier-count",
    "mbarrier.arrive_drop leaves an mbarrier that expects no arrivals",
    fix="keep at least one arrival, or invalidate the mbarrier",
    here="drops out of {shared}",
)
INVALIDATED_EARLY = fault(
    "mbarrier-uninitialized",
    "an mbarrier can be invalidated while it is still in use",
    fix="wait for its last phase, then put a barrier before mbarrier.inval",
    here="invalidates {shared}",
    earlier="uses it",
)
EARLY_EXPECTATION = fault(
    "mbarrier-tx-mismatch",
    "nothing decides which phase of an mbarrier is told to expect these bytes",
    fix="make an arrival of the same phase follow it, or use mbarrier.arrive.expect_tx",
    here="expects bytes on {shared}, here in phase {b}",
    earlier="signals the phase before",
)
STALE_PASS = fault(
    "mbarrier-parity-alias",
    "a wait could run a phase too early, and pass on an older phase of the same parity",
    fix="flip the parity for each phase, and order the waiter after the phase before its own",
    here="waits on {shared}, passing for phase {b}",
    earlier="signals the phase before",
)


class BarrierOp(Op):
    place: Place
    operand: int  # the register of its count, bytes, parity or state
    scope: int
    is_relaxed: bool
    result: int


class Arrive(BarrierOp):
    expects: bool  # the operand is bytes, and the count is 1
    drops: bool
    never_completes: bool


class Transaction(BarrierOp):
    sign: int


class Wait(BarrierOp):
    has_state: bool


@native
def check_uses(warp: Warp, site: int, where: Place, owner: int, lanes: int) -> int:
    """Loads the lanes' addresses, and returns NEXT if each has a usable mbarrier."""
    load_addresses(warp, where)
    status = NEXT
    while lanes and status == NEXT:
        group = same_address(warp.run, lanes)
        status = check_use(warp, site, warp.run.addresses[lowest_bit(group)], owner, group)
        lanes &= ~group
    return status


@native
def _overwrite(warp: Warp, site: int, address: int, lane: int) -> bool:
    run = warp.run
    region = find_range(warp, site, lane, address, 8, 8, CLUSTER_SHARED)
    if region:
        if region.cta != warp.cta.rank:
            complain(warp, WRONG_CTA, site, address, warp.cta.rank)
        touch(run.access, region, address - generic_start(region), 8, lane)
    return bool(region)


@native
def _new_mbarrier(warp: Warp, address: int) -> Mbarrier:
    arena, timeline = warp.cluster.arena, warp.cluster.timeline
    barrier = view(Mbarrier, allocate(arena, sizeof(Mbarrier)))
    barrier.place, barrier.rank, barrier.slot = address, rank_of(address), new_slot(timeline)
    barrier.near, barrier.near_done = new_clock(timeline), new_clock(timeline)
    barrier.by_warp = view(U8s, allocate(arena, timeline.warps))
    cta = block_at(warp.cluster, barrier.rank)
    if not cta.mbarriers:
        cta.mbarriers = view(I64s, allocate(arena, 8 * BUCKETS))
    bucket = cta.mbarriers + (address >> 3 & (BUCKETS - 1))
    barrier.in_bucket, bucket[0] = view(Mbarrier, bucket[0]), barrier.address
    return barrier


@native
def _init(warp: Warp, op: BarrierOp, lanes: int) -> int:
    run, actor = warp.run, warp.actor
    load_addresses(warp, op.place)
    while lanes:
        lane = lowest_bit(lanes)
        address, count = run.addresses[lane], word(warp, op.operand, lane)
        lanes &= ~same_address(warp.run, lanes)
        begin(
            run.access, actor, warp.cluster.mail, op.site, WRITES | BARRIER | ANY_PROXY, 1 << lane
        )
        if not _overwrite(warp, op.site, address, lane):
            return STOP
        if not 0 < count <= MAX_COUNT:
            complain(warp, BAD_COUNT, op.site, address, count)
        barrier = find_mbarrier(warp.cluster, address)
        if not barrier:
            barrier = _new_mbarrier(warp, address)
        barrier.replaced_live, barrier.is_valid = barrier.is_valid, True
        barrier.phase_zero += barrier.phase + 1
        barrier.expected = barrier.pending = max(count, 1)
        barrier.phase = barrier.bytes_due = barrier.bytes_expected = 0
        forget(barrier.init)
        barrier.init = remember(barrier.init, actor, op.site, actor.warp, actor.time)
        barrier.init_lane = lane
        for events in (barrier.signals, barrier.last_signals, barrier.holds, barrier.waiters):
            forget(events)
        clear(actor.timeline, barrier.near)
        if barrier.far:
            clear(actor.timeline, barrier.far)
        fill_bytes(barrier.by_warp.address, 0, actor.timeline.warps)
        warp.cluster.changes += 1
    return NEXT


@native
def _invalidate(warp: Warp, op: BarrierOp, lanes: int) -> int:
    run = warp.run
    status = check_uses(warp, op.site, op.place, warp.cta.rank, lanes)
    while lanes and status == NEXT:
        lane = lowest_bit(lanes)
        address = run.addresses[lane]
        lanes &= ~same_address(warp.run, lanes)
        barrier = find_mbarrier(warp.cluster, address)
        for events in (barrier.waiters, barrier.signals, barrier.last_signals):
            user = first_unknown(events, warp.actor.clock)
            if user:
                complain_after(warp, INVALIDATED_EARLY, op.site, user, address, 0)
        barrier.is_valid = False
        forget(barrier.init)
        barrier.init = remember(barrier.init, warp.actor, op.site, warp.actor.warp, warp.actor.time)
        kind = WRITES | ANY_PROXY | ENDS_BARRIER
        begin(run.access, warp.actor, warp.cluster.mail, op.site, kind, 1 << lane)
        _overwrite(warp, op.site, address, lane)
    return status


@native
def expect_bytes(warp: Warp, site: int, barrier: Mbarrier, count: int) -> None:
    barrier.bytes_due += count
    barrier.bytes_expected += max(count, 0)
    if count >= 0 or not barrier.bytes_expected:
        barrier.expect_site, barrier.expect_warp = site, warp.actor.warp
    if abs(barrier.bytes_due) > MAX_COUNT:
        complain(warp, BAD_COUNT, site, barrier.place, barrier.bytes_due)


@native
def _hand_over(warp: Warp, op: BarrierOp, barrier: Mbarrier, lanes: int) -> None:
    actor = warp.actor
    if barrier.rank == warp.cta.rank:
        signal(actor, lanes, barrier.near, RELAXED if op.is_relaxed else FULL)
        if op.is_relaxed:
            signal_fenced(actor, barrier.near, CTA)
    else:
        signal(actor, lanes, barrier.near, RELAXED if op.is_relaxed else NARROW)
        releases = op.scope >= CLUSTER and not op.is_relaxed
        if releases or actor.has_published:
            if not barrier.far:
                barrier.far, barrier.far_done = new_clock(actor.timeline), new_clock(actor.timeline)
            signal_fenced(actor, barrier.far, CLUSTER)
        if releases:
            signal(actor, lanes, barrier.far, FULL)
    log(actor, SIGNAL, op.site, barrier.place, barrier.phase, actor.warp)


@native
def _arrive(warp: Warp, op: Arrive, lanes: int) -> int:
    status = check_uses(warp, op.site, op.place, -1, lanes)
    if status != NEXT:
        return status
    actor, states = warp.actor, view(I64s, (warp.registers + op.result).address)
    while lanes:
        barrier = find_mbarrier(warp.cluster, warp.run.addresses[lowest_bit(lanes)])
        # As many lanes at once as the phase has room for.
        candidates, group, count = same_address(warp.run, lanes), 0, 0
        while candidates and (not group or count < barrier.pending):
            lane = lowest_bit(candidates)
            candidates &= candidates - 1
            group |= 1 << lane
            operand = word(warp, op.operand, lane)
            states[lane] = barrier.pending - count << 32 | barrier.phase
            count += 1 if op.expects else operand
            if op.expects:
                expect_bytes(warp, op.site, barrier, operand)
            elif not 0 < operand <= MAX_COUNT:
                complain(warp, BAD_COUNT, op.site, barrier.place, operand)
        lanes &= ~group
        phase = barrier.phase
        add_signal(warp, op.site, barrier, actor.warp, actor.time, EARLY_SIGNAL)
        _hand_over(warp, op, barrier, group)
        if op.drops:
            barrier.expected -= count
            if barrier.expected <= 0:
                complain(warp, DROPS_ALL, op.site, barrier.place, 0)
        count_arrivals(warp, op.site, barrier, count)
        if op.never_completes and barrier.phase != phase:
            complain(warp, COMPLETES, op.site, barrier.place, 0)
    tick(actor)
    return NEXT


@native
def _transact(warp: Warp, op: Transaction, lanes: int) -> int:
    status, actor = check_uses(warp, op.site, op.place, -1, lanes), warp.actor
    while lanes and status == NEXT:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        barrier = find_mbarrier(warp.cluster, warp.run.addresses[lane])
        code = EARLY_EXPECTATION if op.sign > 0 else EARLY_BYTES
        add_signal(warp, op.site, barrier, actor.warp, actor.time, code)
        _hand_over(warp, op, barrier, 1 << lane)
        expect_bytes(warp, op.site, barrier, op.sign * word(warp, op.operand, lane))
        if op.sign > 0:
            hold(warp, op.site, barrier)
        end_phase_if_complete(warp, op.site, barrier)
        if not lanes:
            tick(actor)
    return status


@native
def _pass(warp: Warp, op: Wait, barrier: Mbarrier, lanes: int) -> None:
    actor, phase = warp.actor, barrier.phase - 1
    earlier = unseen_signal(warp, barrier, phase - 1, barrier.earlier_signals)
    if earlier:
        complain_after(warp, STALE_PASS, op.site, earlier, barrier.place, phase)
    barrier.by_warp[actor.warp] &= ~(HAS_POLLED | PASSED_TWICE)
    waiter = barrier.waiters
    while waiter and waiter.time:
        if waiter.slot == actor.warp and waiter.time < actor.time:
            barrier.by_warp[actor.warp] |= PASSED_TWICE
        waiter = waiter.next
    barrier.waiters = remember(barrier.waiters, actor, op.site, actor.warp, actor.time)
    if phase >= 0:
        barrier.is_observed = True
        receive(actor, lanes, barrier.near_done, RELAXED if op.is_relaxed else FULL, CTA)
        if barrier.far:
            acquires = op.scope >= CLUSTER and not op.is_relaxed
            receive(actor, lanes, barrier.far_done, FULL if acquires else RELAXED, CLUSTER)
        log(actor, WAIT, op.site, barrier.place, phase, -1)


@native
def wait(warp: PtxWarp, op: Wait, lanes: int) -> int:
    """A first poll fails unless the phase is sure to be over, so that retry paths get checked."""
    status = check_uses(warp, op.site, op.place, warp.cta.rank, lanes)
    if status != NEXT:
        return status
    odd = 0
    for lane in range(LANES):
        operand = wide(warp, op.operand, lane) if op.has_state else word(warp, op.operand, lane)
        odd |= (operand & 1) << lane
    remaining, passed = lanes, 0
    while remaining:
        parity = odd >> lowest_bit(remaining) & 1
        group = same_address(warp.run, remaining) & (odd if parity else ~odd)
        remaining &= ~group
        barrier = find_mbarrier(warp.cluster, warp.run.addresses[lowest_bit(group)])
        has_polled = barrier.by_warp[warp.actor.warp] & HAS_POLLED
        if parity != barrier.phase & 1 and (
            has_polled or not unseen_signal(warp, barrier, barrier.phase - 1, barrier.last_signals)
        ):
            _pass(warp, op, barrier, group)
            passed |= group
            continue
        warp.polled_address, warp.poll_site = barrier.place, op.site
        if has_polled and group == lanes and not warp.cluster.interleaves_lanes:
            return BLOCKED
        barrier.by_warp[warp.actor.warp] |= HAS_POLLED
        polled(warp, op.site, barrier.place, barrier.phase << 2 | has_polled)
    if passed == lanes:
        warp.polled_address = 0
        warp.last_polls = warp.polls = 0
    set_predicate(warp, op.result, lanes, passed)
    return NEXT


def barrier_place(decoding: Decoding, operand: Operand, space: int) -> Place:
    decoding.features.add("agents")
    return place(decoding, operand, space)


def _fields(decoding: Decoding, address: Operand, *orders: str) -> dict[str, int | Place]:
    decoding.need("b64")
    return {
        "place": barrier_place(decoding, address, take_space(decoding)),
        "is_relaxed": decoding.take("relaxed", *orders) == "relaxed",
        "scope": take_scope(decoding, "cta"),
    }


@decodes("mbarrier.init")
def _decode_init(decoding: Decoding) -> None:
    decoding.expect_operands(2)
    decoding.take("layout::v0")
    address, count = decoding.operands
    decoding.emit(_init, BarrierOp(operand=decoding.word(count), **_fields(decoding, address)))


@decodes("mbarrier.inval")
def _decode_invalidate(decoding: Decoding) -> None:
    decoding.expect_operands(1)
    decoding.emit(_invalidate, BarrierOp(**_fields(decoding, decoding.operands[0])))


@decodes("mbarrier.arrive", "mbarrier.arrive_drop")
def _decode_arrive(decoding: Decoding) -> None:
    decoding.expect_operands(2, 3)
    state, address, count = (*decoding.operands, Immediate(1))[:3]
    op = Arrive(
        result=decoding.wide(state),
        operand=decoding.word(count),
        expects=bool(decoding.take("expect_tx")),
        drops="arrive_drop" in decoding.instruction.modifiers,
        never_completes=bool(decoding.take("noComplete")),
        **_fields(decoding, address, "release"),
    )
    decoding.emit(_arrive, op)


@decodes("mbarrier.expect_tx", "mbarrier.complete_tx")
def _decode_transaction(decoding: Decoding) -> None:
    decoding.expect_operands(2)
    address, count = decoding.operands
    sign = 1 if "expect_tx" in decoding.instruction.modifiers else -1
    fields = _fields(decoding, address) | {"is_relaxed": True}
    decoding.emit(_transact, Transaction(sign=sign, operand=decoding.word(count), **fields))


@decodes("mbarrier.test_wait", "mbarrier.try_wait")
def _decode_wait(decoding: Decoding) -> None:
    decoding.expect_operands(3, 4)
    result, address, phase = decoding.operands[:3]
    has_state = not decoding.take("parity")
    op = Wait(
        result=decoding.predicate(result)[0],
        operand=decoding.wide(phase) if has_state else decoding.word(phase),
        has_state=has_state,
        **_fields(decoding, address, "acquire"),
    )
    decoding.emit(wait, op)


@decodes("mbarrier.pending_count")
def _decode_pending_count(decoding: Decoding) -> None:
    decoding.need("b64")
    decoding.lanewise(lambda state: (state >> 32).to(U32), [U32], [U64])
