"""atom and red."""

from fencepost.machine.memory import (
    generic_start,
    load_addresses,
    move,
    next_group,
    same_address,
)
from fencepost.machine.op import LANES, NEXT, Op
from fencepost.machine.reductions import OPERATIONS, reduction
from fencepost.machine.state import Warp
from fencepost.machine.strong import ACQUIRES, RELEASES, flag_changed, read_strong, write_strong
from fencepost.machine.transfer import Elements, pack, unpack
from fencepost.native.function import inline, native
from fencepost.native.memory import U8s, U32s, view
from fencepost.native.primitives import call, count_bits, fill_bytes
from fencepost.native.vector import Kind
from fencepost.ordering.access import NO_CTA, PRIVATE, Region, begin
from fencepost.ordering.actor import sync_lanes, tick
from fencepost.ordering.aligned import STAGING_STRIDE
from fencepost.ordering.flags import Message
from fencepost.ordering.records import READS, WRITES
from fencepost.ordering.shadow import touch
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, flatten
from fencepost.ptx.families.loads import Transfer, enter, strong_kind, transfer
from fencepost.ptx.families.narrow_atomics import WORD_BYTES, follow_parts, touch_bytes
from fencepost.ptx.operands import writes
from fencepost.ptx.qualifiers import ORDERS, elements, take_cache_hints, take_scope
from fencepost.ptx.state import PtxWarp
from fencepost.ptx.syntax import Operand
from fencepost.ptx.types import TYPE_BITS, kind_of

# `run.staging` holds each lane's operand, then its second operand, then its result.
SECOND, RESULT = LANES * STAGING_STRIDE, 2 * LANES * STAGING_STRIDE
_FLOAT_TYPES = ("f16", "bf16", "f16x2", "bf16x2", "f32", "f64")


class Atomic(Transfer):
    second: Elements
    results: Elements  # null if nothing reads them, in which case it acquires nothing
    in_shared: int  # the reduction to call
    in_global: int
    identity: int  # the operand that changes nothing
    may_be_narrow: bool
    is_split: bool  # it may be narrow, and the kernel has narrow accesses that could tell


@inline
def _changed_bits(warp: Warp, op: Atomic, lane: int) -> int:
    staged = view(U32s, warp.run.staging.address + lane * STAGING_STRIDE)
    return staged[0] ^ (staged[SECOND // 4] if op.second else op.identity)


@native
def update_lane(warp: Warp, op: Atomic, region: Region, lane: int) -> None:
    """Checks and makes one lane's update, as part of the access that has begun."""
    run = warp.run
    offset, staged = (
        run.addresses[lane] - generic_start(region),
        run.staging + lane * STAGING_STRIDE,
    )
    if op.is_split:
        touch_bytes(warp, op, region, lane, _changed_bits(warp, op, lane))
    else:
        touch(run.access, region, offset, op.size, lane)
    target, old = region.data + offset, staged.address + RESULT
    move(old, target, op.size)
    combine = op.in_global if region.cta == NO_CTA else op.in_shared
    call(combine, target, staged.address, staged.address + SECOND)


@native
def _atomic(warp: PtxWarp, op: Atomic, lanes: int) -> int:
    run, staging, remaining = warp.run, warp.run.staging, lanes
    load_addresses(warp, op.place)
    pack(warp, op.elements, staging.address)
    if op.second:
        pack(warp, op.second, staging.address + SECOND)
    fill_bytes(staging.address + RESULT, 0, SECOND)
    is_repeated = warp.idle_atomic.address == op.address and warp.last_polls != 0
    warp.idle_atomic = op
    while remaining:
        group = next_group(warp, op.site, op.place.space, op.size, op.size, remaining)
        remaining &= ~group
        region, message = run.region, view(Message, 0)
        if not region or region.cta == PRIVATE:
            continue
        enter(warp, op.site, region)
        if op.results and op.order == ACQUIRES | RELEASES:
            chained = same_address(run, group)
            if count_bits(chained) > 1:  # each of these lanes may come after any other
                sync_lanes(warp.actor, chained, warp.live)
        for lane in range(LANES):
            if group >> lane & 1:
                parts = _changed_bits(warp, op, lane) if op.is_split else 0
                if op.results:
                    read_strong(warp, op.site, region, lane, op.size, op.scope, op.order)
                    if parts:
                        follow_parts(warp, op, region, lane, parts, view(Message, 0))
                if not group & ((1 << lane) - 1):
                    begin(run.access, warp.actor, warp.cluster.mail, op.site, op.kind, group)
                update_lane(warp, op, region, lane)
                data = view(U8s, region.data + run.addresses[lane] - generic_start(region))
                differs = 0
                for byte in range(op.size):
                    differs |= data[byte] ^ staging[RESULT + lane * STAGING_STRIDE + byte]
                if differs:
                    flag_changed(warp, region)
                    warp.idle_atomic = view(Op, 0)
                # Nobody can tell that a poll was repeated, so only the first hands anything over.
                releases = op.order & RELEASES != 0 or warp.actor.has_published != 0
                if differs or (releases and not is_repeated):
                    message = write_strong(
                        warp, op.site, region, lane, message, op.scope, op.order, True
                    )
                    if parts and message:
                        follow_parts(warp, op, region, lane, parts, message)
    tick(warp.actor)
    if op.results:
        for lane in range(LANES):
            run.addresses[lane] = lane * STAGING_STRIDE
        unpack(warp, op.results, run.addresses, staging.address + RESULT, lanes)
    return NEXT


def element_of(type: str) -> Kind | str:
    return type.removesuffix("x2") if type in _FLOAT_TYPES else kind_of(type)


def atomic(decoding: Decoding, address: Operand, value: Operand, operation: str) -> Atomic:
    type = next((m for m in decoding.modifiers if m in TYPE_BITS), "")
    plain = transfer(decoding, address, value, READS | WRITES)
    if type in _FLOAT_TYPES and operation not in ("add", "min", "max", "exch"):
        raise UnsupportedError(f".{operation} does not apply to .{type}")
    decoding.take("noftz")
    op = Atomic(place=plain.place, elements=plain.elements, size=plain.size)
    op.order, op.scope = ORDERS[decoding.take(*ORDERS) or "relaxed"], take_scope(decoding, "gpu")
    op.kind = plain.kind | strong_kind(op.scope, op.elements.size)
    op.in_shared = reduction(operation, element_of(type), op.size).address
    op.in_global = reduction(operation, element_of(type), op.size, type == "f32").address
    return op


def split_words(ops: list[Op]) -> None:
    """Only a kernel that has narrow accesses pays for checking atomics by the byte."""
    transfers = [op for op in ops if isinstance(op, Transfer)]
    atomics = [op for op in transfers if isinstance(op, Atomic) and op.may_be_narrow]
    if atomics and any(op.size < WORD_BYTES for op in transfers):
        for op in atomics:
            op.is_split = True


@decodes("atom", "red")
def _decode(decoding: Decoding) -> None:
    operation, operands = decoding.need(*OPERATIONS), take_cache_hints(decoding)
    result = operands.pop(0) if decoding.opcode == "atom" and operands else None
    if len(operands) != 2 + (operation == "cas"):
        raise UnsupportedError(f"it has {len(decoding.operands)} operands")
    type = next((m for m in decoding.modifiers if m in TYPE_BITS), "")
    op = atomic(decoding, operands[0], operands[1], operation)
    if operation == "cas":
        op.second = elements(decoding, operands[2:], type, 1)
    op.may_be_narrow = op.size == WORD_BYTES and operation in ("cas", "and", "or", "xor")
    op.identity = 0xFFFFFFFF if operation == "and" else 0
    if result and any(map(decoding.storage.is_read, writes(decoding.instruction))):
        op.results = elements(decoding, flatten([result]), type, op.elements.count)
        decoding.features.add("flags" if op.order & ACQUIRES else "atomic results")
    decoding.emit(_atomic, op)
