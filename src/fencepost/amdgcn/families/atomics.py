"""Atomics in LDS, global, flat and buffer memory."""

from fencepost.amdgcn.counters import begin_access, end_access
from fencepost.amdgcn.decoding import SRC2, Decoding, decodes
from fencepost.amdgcn.families.addresses import (
    IN_BUFFER,
    IN_LDS,
    locate,
    memory_of,
    queue_for,
    space_of,
    status_of,
    take_address,
    take_scope,
)
from fencepost.amdgcn.families.loads import (
    Transfer,
    count_access,
    packer,
    see_flag,
    strong_kind,
    take_data,
    unpacker,
)
from fencepost.amdgcn.registers import EXEC
from fencepost.amdgcn.state import Wave
from fencepost.amdgcn.syntax import Function, Instruction, Register
from fencepost.machine.memory import generic_start, move, next_group
from fencepost.machine.op import LANES
from fencepost.machine.reductions import reduction
from fencepost.machine.strong import flag_changed, write_strong
from fencepost.native.function import inline, native
from fencepost.native.memory import U32s, view
from fencepost.native.primitives import call, fill_bytes, lowest_bit
from fencepost.native.vector import S32, S64, U32, U64, Kind
from fencepost.ordering.access import Region
from fencepost.ordering.actor import tick
from fencepost.ordering.aligned import STAGING_STRIDE
from fencepost.ordering.flags import Message
from fencepost.ordering.records import READS, SCOPE_SHIFT, WRITES
from fencepost.ordering.shadow import touch

# `run.staging` holds each lane's operand, then what a swap compares with, then its result.
COMPARED, RESULT = LANES * STAGING_STRIDE, 2 * LANES * STAGING_STRIDE

_INTEGERS = {"b32": U32, "u32": U32, "i32": S32, "b64": U64, "u64": U64, "i64": S64}
_OPERATIONS: dict[str, tuple[str, Kind | str, int]] = {
    **{
        f"{name}_{type}": (operation, kind, kind.bits // 8)
        for type, kind in _INTEGERS.items()
        for name, operation in {
            "b": {"and": "and", "or": "or", "xor": "xor", "swap": "exch", "cmpswap": "cas"},
            "u": {name: name for name in ("add", "sub", "inc", "dec", "min", "max")},
            "i": {"min": "min", "max": "max"},
        }[type[0]].items()
    },
    **{f"{name}_num_f32": (name, "f32", 4) for name in ("min", "max")},
    **{f"pk_add_{type}": ("add", type, 4) for type in ("f16", "bf16")},
    "add_f32": ("add", "f32", 4),
    "add_f64": ("add", "f64", 8),
}


def _lds_name(name: str, returns: bool) -> str:
    stem, _, type = name.rpartition("_")
    stem = {"swap": "storexchg", "cmpswap": "cmpstore"}.get(stem, stem)
    return f"ds_{stem}{'_rtn' * returns}_{type}"


_NAMES = {
    **{f"{m}_atomic_{name}": name for m in ("global", "flat", "buffer") for name in _OPERATIONS},
    **{_lds_name(name, returns): name for name in _OPERATIONS for returns in (False, True)},
}


class Atomic(Transfer):
    compared: int  # a register, for a compare-and-swap
    result: int
    unpack: int
    combine: int


@inline
def stage_operands(wave: Wave, op: Atomic, lanes: int) -> None:
    registers, staging = wave.registers, wave.run.staging.address
    call(op.shuffle, (registers + op.register).address, staging, lanes)
    if op.compared:
        call(op.shuffle, (registers + op.compared).address, staging + COMPARED, lanes)
    fill_bytes(staging + RESULT, 0, LANES * STAGING_STRIDE)


@inline
def combine(op: Atomic, target: int, given: int) -> None:
    """`given` is a lane's place in `run.staging`."""
    move(given + RESULT, target, op.size)
    call(op.combine, target, given + COMPARED if op.compared else given, given)


@inline
def give_results(wave: Wave, op: Atomic, lanes: int) -> None:
    if op.result:
        results = wave.run.staging.address + RESULT
        call(op.unpack, (wave.registers + op.result).address, results, lanes)


@native
def _update(wave: Wave, op: Atomic, region: Region, lanes: int) -> None:
    run, scope, start = wave.run, op.kind >> SCOPE_SHIFT & 3, generic_start(region)
    queue, message = queue_for(op.where, op.queue, region), view(Message, 0)
    for lane in range(LANES):
        if lanes >> lane & 1 and op.result:
            see_flag(wave, op, region, lane, scope)
    begin_access(wave, op.site, queue, op.kind, lanes)
    for lane in range(LANES):
        if lanes >> lane & 1:
            touch(run.access, region, run.addresses[lane] - start, op.size, lane)
    end_access(wave, queue)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        target, given = (
            region.data + run.addresses[lane] - start,
            run.staging.address + lane * STAGING_STRIDE,
        )
        combine(op, target, given)
        new, old = view(U32s, target), view(U32s, given + RESULT)
        if new[0] != old[0] or (op.size == 8 and new[1] != old[1]):
            flag_changed(wave, region)
        elif not wave.actor.has_published:
            continue
        message = write_strong(wave, op.site, region, lane, message, scope, 0, True)


@native
def _atomic(wave: Wave, op: Atomic, lanes: int) -> int:
    stage_operands(wave, op, lanes)
    pending = locate(wave, op.site, op.where, op.size, lanes)
    while pending:
        space = space_of(wave, op.where, lowest_bit(pending))
        group = next_group(wave, op.site, space, op.size, op.size, pending)
        pending &= ~group
        if wave.run.region:
            _update(wave, op, wave.run.region, group)
    tick(wave.actor)
    give_results(wave, op, lanes)
    return status_of(wave)


def first_guesses(function: Function) -> set[Instruction]:
    """For each compare-and-swap, the last load before it with the same address operands."""
    guesses, latest = set(), {}
    for each in function.instructions:
        if "_load_b" in each.mnemonic:
            latest[each.operands[1:], each.modifiers.get("offset")] = each
        elif "cmpswap" in each.mnemonic or "cmpstore" in each.mnemonic:
            is_lds = each.mnemonic.startswith("ds_")
            address = each.operands[1:2] + (() if is_lds else each.operands[3:])
            guesses.add(latest.get((address, each.modifiers.get("offset")), each))
    return guesses


@decodes(*_NAMES)
def _decode(decoding: Decoding) -> None:
    operation, element, size = _OPERATIONS[_NAMES[decoding.name]]
    memory, words, compares = memory_of(decoding), size // 4, operation == "cas"
    returns = "_rtn" in decoding.name or "RETURN" in decoding.modifiers.get("th", "")
    target = (
        decoding.operands.pop(0) if returns and memory != IN_BUFFER and decoding.operands else ""
    )
    data, slot = take_data(decoding)
    second = take_data(decoding)[0] if compares and memory == IN_LDS else ""
    op = Atomic(where=take_address(decoding, decoding.operands, size), size=size)
    op.kind = READS | WRITES | strong_kind(size) | (0 if memory == IN_LDS else take_scope(decoding))
    op.register = decoding.vector(data, words * (1 + (compares and not second)), slot)
    if compares:
        op.compared = (
            decoding.vector(second, words, SRC2) if second else op.register + words * LANES
        )
    if returns:
        if memory == IN_BUFFER and isinstance(data, Register):
            target = data._replace(length=words)
        op.result, decoding.effects.depends_on_schedule = (
            decoding.vector_result(target, words),
            True,
        )
        decoding.features.add("flags")
    op.shuffle, op.unpack = packer(size).address, unpacker(size).address
    op.combine = reduction(operation, element, size).address
    decoding.effects.may_be_atomic = True
    count_access(decoding, op, returns)
    decoding.emit(_atomic, op, EXEC)
