"""Tensor memory: its allocation, and what every access to it must check.

It is kept column by column, so that the lanes of a warp, and of a product, lie side by side.
"""

from fencepost.machine.faults import complain, complain_after, fault
from fencepost.machine.memory import (
    OWN_SHARED,
    TENSOR_REGION,
    Place,
    address_of,
    find_range,
    generic_start,
    new_region,
)
from fencepost.machine.op import BLOCKED, NEXT, Op
from fencepost.machine.state import Cluster, Warp, warp_at, word
from fencepost.native.arena import allocate
from fencepost.native.function import inline, native
from fencepost.native.memory import I32s, U32s, view
from fencepost.ordering.access import begin
from fencepost.ordering.actor import first_unknown, remember
from fencepost.ordering.clocks import GPU
from fencepost.ordering.records import (
    MANY_LANES,
    PIPE_SHIFT,
    PIPED_LOAD,
    PIPED_OPERAND,
    SCOPE_SHIFT,
    STRONG,
    TENSOR,
    WRITES,
)
from fencepost.ordering.shadow import touch
from fencepost.ptx.decoding import Decoding, decodes
from fencepost.ptx.decoding import address_of as address_operand
from fencepost.ptx.families.convergence import take_aligned
from fencepost.ptx.families.lifetimes import has_started
from fencepost.ptx.qualifiers import place, take_space
from fencepost.ptx.state import PtxCluster, PtxCta, PtxWarp, block_at, block_of
from fencepost.ptx.syntax import Immediate, Operand

TENSOR_LANES = 128
COLUMNS = 512
COLUMN_BYTES = 4 * TENSOR_LANES
UNIT = 32  # columns

# Classes of access, for the pairs that hardware runs in order within a warp.
LOADS, FEEDS = PIPED_LOAD >> PIPE_SHIFT, PIPED_OPERAND >> PIPE_SHIFT
STORES, ACCUMULATES, COPIES, SHIFTS = 2, 4, 16, 32

BAD_SIZE = fault(
    "tmem-misuse",
    "{a} columns of tensor memory is not a power of two from 32 to 512",
    fix="round the count up to a power of two",
    here="gives that count",
)
GROWS = fault(
    "tmem-misuse",
    "an allocation of {a} columns of tensor memory follows a smaller one, of {b}",
    fix="allocate the largest block first",
    here="allocates",
)
AFTER_RELINQUISH = fault(
    "tmem-misuse",
    "tensor memory is allocated after the CTA gave up its permit",
    fix="relinquish the permit after the last allocation",
    here="allocates",
    earlier="gives up the permit",
)
UNALLOCATED = fault(
    "tmem-misuse",
    "tensor memory is used outside its allocation",
    fix="correct the address, allocate more, or free it later",
    here="uses it from column {a}, for a width of {b}",
)
WRONG_LANES = fault(
    "tmem-misuse",
    "tensor memory is accessed at lane {a}, but this needs lanes from {b}",
    fix="a warp may use only the 32 lanes at 32 * (warp % 4)",
    here="accesses them",
)
LEAKED = fault(
    "tmem-misuse",
    "tensor memory is still allocated when the CTA exits",
    fix="free it with tcgen05.dealloc",
    here="exits",
    earlier="allocates it",
)
MIXED_GROUPS = fault(
    "tmem-misuse",
    "the kernel mixes cta_group::1 and cta_group::2, or pairs CTAs in a cluster of {a}",
    fix="use one cta_group throughout, with an even cluster size for cta_group::2",
    here="uses cta_group::{b}",
)
PEER_NOT_RUNNING = fault(
    "tmem-pair-unsynchronized",
    "tensor memory is allocated for a pair before the other CTA is known to be running",
    fix="put a cluster barrier before tcgen05.alloc",
    here="allocates",
    level="warning",
)
PEER_NOT_ALLOCATED = fault(
    "tmem-pair-unsynchronized",
    "a pair's tensor memory can be freed before the other CTA has finished allocating it",
    fix="synchronize the pair before tcgen05.dealloc",
    here="frees it",
    earlier="allocates it",
)


class TensorOp(Op):
    group: int  # the CTAs that it acts on: 1 or 2


class Allocation(TensorOp):
    place: Place
    base: int
    columns: int


@inline
def pipe_kind(pipe: int) -> int:
    return TENSOR | pipe << PIPE_SHIFT


@inline
def cell_address(cta: PtxCta, lane: int, column: int) -> int:
    return cta.tensor.data + column * COLUMN_BYTES + 4 * lane


@native
def group_size(warp: Warp, op: TensorOp) -> int:
    """The op's group, or 1 if the CTA has no peer."""
    cluster, count = view(PtxCluster, warp.cluster.address), warp.run.ctas_per_cluster
    cluster.cta_group = cluster.cta_group or op.group
    if cluster.cta_group != op.group or count % op.group:
        complain(warp, MIXED_GROUPS, op.site, count, op.group)
    return 1 if count % 2 else op.group


@native
def is_allocated(warp: Warp, site: int, cta: PtxCta, column: int, count: int) -> bool:
    """Reports it if not."""
    is_inside = bool(cta.tensor) and count >= 0 and 0 <= column <= COLUMNS - count
    for unit in range(column // UNIT, (column + count + UNIT - 1) // UNIT if is_inside else 0):
        is_inside = is_inside and cta.tensor_columns[unit] != 0
    if not is_inside:
        complain(warp, UNALLOCATED, site, column, count)
    return is_inside


@native
def touch_columns(warp: Warp, cta: PtxCta, lane: int, lanes: int, column: int, count: int) -> None:
    """Checks allocated cells as part of the access that has begun."""
    access, start = warp.run.access, column * COLUMN_BYTES + 4 * lane
    if lanes == TENSOR_LANES:
        touch(access, cta.tensor, start, count * COLUMN_BYTES, MANY_LANES)
    else:
        for index in range(count):
            touch(access, cta.tensor, start + index * COLUMN_BYTES, 4 * lanes, MANY_LANES)


@native
def _meets_peer(warp: PtxWarp) -> bool:
    """A paired instruction may block for the peer, yet orders nothing."""
    cta = block_of(warp)
    if not warp.pair_turn:
        cta.pair_turns += 1
        warp.pair_turn = cta.pair_turns
        warp.cluster.changes += 1
    if block_at(warp.cluster, cta.rank ^ 1).pair_turns < warp.pair_turn:
        return False
    warp.pair_turn = 0
    return True


@inline
def _units_for(columns: int) -> int:
    """A bad size is rounded up, so that the rest can still be checked."""
    units = 1
    while units * UNIT < min(columns, COLUMNS):
        units *= 2
    return units


@native
def _free_units(cta: PtxCta, units: int) -> int:
    for first in range(0, COLUMNS // UNIT, units):
        used = 0
        for unit in range(first, first + units):
            used |= cta.tensor_columns[unit]
        if not used:
            return first
    return -1


@native
def allocate_columns(warp: PtxWarp, op: Allocation, lanes: int) -> int:
    cta, arena, columns = block_of(warp), warp.cluster.arena, word(warp, op.columns, 0)
    if not cta.tensor:
        size = COLUMNS * COLUMN_BYTES
        cta.tensor = new_region(arena, TENSOR_REGION, 0, size, allocate(arena, size), cta.rank)
        cta.tensor_columns = view(I32s, allocate(arena, 4 * COLUMNS // UNIT))
        cta.smallest_allocation = COLUMNS
    units = _units_for(columns)
    first, is_paired = _free_units(cta, units), group_size(warp, op) == 2
    if first < 0 or (is_paired and not _meets_peer(warp)):
        return BLOCKED
    if is_paired and not has_started(warp, cta.rank ^ 1):
        complain(warp, PEER_NOT_RUNNING, op.site, 0, 0)
    if columns != units * UNIT:
        complain(warp, BAD_SIZE, op.site, columns, 0)
    elif columns > cta.smallest_allocation:
        complain(warp, GROWS, op.site, columns, cta.smallest_allocation)
    if cta.relinquished:
        complain_after(warp, AFTER_RELINQUISH, op.site, cta.relinquished, 0, 0)
    cta.smallest_allocation = min(cta.smallest_allocation, units * UNIT)
    cta.allocations = remember(
        cta.allocations, warp.actor, op.site, warp.actor.warp, warp.actor.time
    )
    for unit in range(first, first + units):
        cta.tensor_columns[unit] = 1
    address = address_of(warp, op.place, 0)
    region = find_range(warp, op.site, -1, address, 4, 4, OWN_SHARED)
    if region:
        offset = address - generic_start(region)
        begin(warp.run.access, warp.actor, warp.cluster.mail, op.site, WRITES, lanes)
        touch(warp.run.access, region, offset, 4, MANY_LANES)
        view(U32s, region.data + offset)[0] = first * UNIT
    return NEXT


@native
def free_columns(warp: PtxWarp, op: Allocation, lanes: int) -> int:
    """It counts as a write to the columns, in both CTAs of a pair."""
    cta, group = block_of(warp), group_size(warp, op)
    column, count = word(warp, op.base, 0) & 0xFFFF, word(warp, op.columns, 0)
    if not warp.pair_turn:
        if count < UNIT or count & (count - 1):
            complain(warp, BAD_SIZE, op.site, count, 0)
        is_valid = is_allocated(warp, op.site, cta, column, count)
        for rank in range(cta.rank & -group, (cta.rank & -group) + group if is_valid else 0):
            owner = block_at(warp.cluster, rank)
            late = first_unknown(owner.allocations, warp.actor.clock)
            if late and rank != cta.rank:
                complain_after(warp, PEER_NOT_ALLOCATED, op.site, late, 0, 0)
            if owner.tensor:
                kind = WRITES | TENSOR | STRONG | GPU << SCOPE_SHIFT
                begin(warp.run.access, warp.actor, warp.cluster.mail, op.site, kind, lanes)
                touch_columns(warp, owner, 0, TENSOR_LANES, column, count)
    if group == 2 and not _meets_peer(warp):
        return BLOCKED
    end = min(column // UNIT + _units_for(count), COLUMNS // UNIT)
    for unit in range(column // UNIT, end if cta.tensor else 0):
        cta.tensor_columns[unit] = 0
    warp.cluster.changes += 1
    return NEXT


@native
def _relinquish(warp: PtxWarp, op: TensorOp, lanes: int) -> int:
    cta, actor = block_of(warp), warp.actor
    group_size(warp, op)
    cta.relinquished = remember(cta.relinquished, actor, op.site, actor.warp, actor.time)
    return NEXT


@native
def check_leaks(cluster: Cluster, cta: PtxCta) -> None:
    if cta.tensor and _free_units(cta, COLUMNS // UNIT) < 0:
        complain_after(
            warp_at(cluster, cta.exit_warp), LEAKED, cta.exit_site, cta.allocations, 0, 0
        )


def take_group(decoding: Decoding) -> int:
    decoding.features.add("agents")
    return int(decoding.need("cta_group::1", "cta_group::2")[-1])


@decodes("tcgen05.alloc", "tcgen05.dealloc")
def _decode_allocation(decoding: Decoding) -> None:
    take_aligned(decoding)
    decoding.need("b32")
    decoding.expect_operands(2)
    op = Allocation(group=take_group(decoding), columns=decoding.word(decoding.operands[1]))
    if "alloc" in decoding.instruction.modifiers:
        op.place = place(decoding, decoding.operands[0], take_space(decoding))
        decoding.emit(allocate_columns, op)
    else:
        op.base = decoding.word(decoding.operands[0])
        decoding.emit(free_columns, op)


@decodes("tcgen05.relinquish_alloc_permit")
def _decode_relinquish(decoding: Decoding) -> None:
    take_aligned(decoding)
    decoding.emit(_relinquish, TensorOp(group=take_group(decoding)))


@inline
def tensor_address(warp: Warp, where: Place, lane: int) -> int:
    """Its lane above bit 16, its column below."""
    return word(warp, where.register, lane) + where.offset & 0xFFFFFFFF


def tensor_place(decoding: Decoding, operand: Operand) -> Place:
    address = address_operand(operand)
    return Place(register=decoding.word(address.base or Immediate(0)), offset=address.offset)
