"""Exchanges among the lanes of a warp: shfl, vote, match, redux, elect and bar.warp.sync."""

from fencepost.machine.op import GATHER, LANES, NEXT, Op
from fencepost.machine.state import Warp, wide, word
from fencepost.native.function import inline, native
from fencepost.native.memory import U32s, view
from fencepost.native.primitives import lowest_bit
from fencepost.native.vector import BOOL, S32, U32, Vector, constant, permute, select
from fencepost.ordering.actor import sync_lanes
from fencepost.ptx.decoding import Decoding, decodes, flatten
from fencepost.ptx.families.convergence import Gather, meet, member_mask
from fencepost.ptx.families.rendezvous import gather_members
from fencepost.ptx.syntax import Discard, Operand

ALL, ANY, UNIFORM, BALLOT = range(4)
ADD, MIN, MAX, AND, OR, XOR = range(6)
SIGN, CANONICAL_NAN, INFINITY = 1 << 31, 0x7FFFFFFF, 0x7F800000


class Exchange(Op):
    mode: int
    result: int
    flag: int  # a predicate result
    source: int
    source_flip: int
    members: int


class Match(Exchange):
    is_wide: bool


class Reduce(Exchange):
    is_signed: bool
    is_float: bool
    absolute: bool
    keeps_nan: bool


@inline
def set_predicate(warp: Warp, register: int, lanes: int, value: int) -> None:
    warp.registers[register] = warp.registers[register] & ~lanes | value & lanes


@native
def _commit(warp: Warp, op: Exchange, lanes: int, flags: int) -> int:
    """Results wait in `run.staging`, since a result may be another lane's source."""
    results, target = view(U32s, warp.run.staging.address), warp.registers + op.result
    for lane in range(LANES):
        target[lane] = results[lane] if lanes >> lane & 1 else target[lane]
    set_predicate(warp, op.flag, lanes, flags)
    return NEXT


@native
def _vote(warp: Warp, op: Exchange, lanes: int) -> int:
    results, flags = view(U32s, warp.run.staging.address), 0
    for lane in range(LANES):
        voters = word(warp, op.members, lane) & warp.live
        votes = results[lane] = (warp.registers[op.source] ^ op.source_flip) & voters
        holds = votes != 0 if op.mode == ANY else votes == voters
        flags |= (holds or (op.mode == UNIFORM and votes == 0)) << lane
    return _commit(warp, op, lanes, flags)


@native
def _match(warp: Warp, op: Match, lanes: int) -> int:
    results, flags = view(U32s, warp.run.staging.address), 0
    for lane in range(LANES):
        members, equal = word(warp, op.members, lane) & warp.live, 0
        for other in range(LANES):
            if op.is_wide:
                equal |= (wide(warp, op.source, lane) == wide(warp, op.source, other)) << other
            else:
                equal |= (word(warp, op.source, lane) == word(warp, op.source, other)) << other
        flags |= (equal & members == members) << lane
        results[lane] = equal & members if op.mode == ANY or flags >> lane else 0
    return _commit(warp, op, lanes, flags)


@inline
def _sort_key(op: Reduce, value: int) -> int:
    if op.is_float and value & SIGN:
        return -1 - (value & ~SIGN)
    return (value ^ SIGN) - SIGN if op.is_signed else value


@native
def _reduce_members(warp: Warp, op: Reduce, members: int) -> int:
    total, count = CANONICAL_NAN, 0
    while members:
        value = word(warp, op.source, lowest_bit(members)) & ~(SIGN if op.absolute else 0)
        members &= members - 1
        if op.is_float and value & ~SIGN > INFINITY:
            if op.keeps_nan:
                return CANONICAL_NAN
            continue
        if not count:
            total = value
        elif op.mode == ADD:
            total += value
        elif op.mode <= MAX:
            is_less = _sort_key(op, value) < _sort_key(op, total)
            total = value if is_less == (op.mode == MIN) else total
        else:
            total = (
                total & value
                if op.mode == AND
                else total | value
                if op.mode == OR
                else total ^ value
            )
        count += 1
    return total


@native
def _reduce(warp: Warp, op: Reduce, lanes: int) -> int:
    results, last_members, total = view(U32s, warp.run.staging.address), 0, 0
    for lane in range(LANES):
        members = word(warp, op.members, lane) & warp.live
        if members != last_members:
            last_members, total = members, _reduce_members(warp, op, members)
        results[lane] = total
    return _commit(warp, op, lanes, 0)


@native
def _elect(warp: Warp, op: Exchange, lanes: int) -> int:
    results, leaders = view(U32s, warp.run.staging.address), 0
    for lane in range(LANES):
        results[lane] = lowest_bit(word(warp, op.members, lane) & warp.live | 1 << lane)
        leaders |= (results[lane] == lane) << lane
    return _commit(warp, op, lanes, leaders)


@native
def _active_mask(warp: Warp, op: Exchange, lanes: int) -> int:
    results = view(U32s, warp.run.staging.address)
    for lane in range(LANES):
        results[lane] = lanes
    return _commit(warp, op, lanes, 0)


@native
def _warp_barrier(warp: Warp, op: Gather, lanes: int) -> int:
    present = meet(warp, op, lanes)
    if present:
        sync_lanes(warp.actor, present, warp.live)
    return NEXT if present else GATHER


def _results(decoding: Decoding, results: list[Operand]) -> dict[str, int]:
    value, flag = (*results, Discard())[:2]
    return {"result": decoding.word(value), "flag": decoding.predicate(flag)[0]}


def _exchange(decoding: Decoding, bits: int) -> dict[str, int]:
    """`bits` is the width of its source, or 0 if it has none."""
    decoding.expect_operands(3 if bits else 2)
    source = (decoding.wide if bits == 64 else decoding.word)(decoding.operands[1]) if bits else 0
    members = gather_members(decoding, decoding.operands[-1], source, bits)
    results = _results(decoding, flatten(decoding.operands[:1]))
    return {"members": members, "source": source, **results}


def _mode(decoding: Decoding, *names: str) -> int:
    return names.index(decoding.need(*names))


@decodes("shfl")
def _decode_shuffle(decoding: Decoding) -> None:
    decoding.need("b32")
    decoding.expect_operands(5)
    gather_members(decoding, decoding.operands[-1], decoding.word(decoding.operands[1]), 32)
    mode, results = decoding.need("up", "down", "bfly", "idx"), flatten(decoding.operands[:1])

    def shuffle(value: Vector, offset: Vector, bounds: Vector) -> list[Vector]:
        lane, offset, segment = constant(range(LANES), S32), offset & 31, bounds >> 8 & 31
        limit = lane & segment | bounds & 31 & ~segment
        indexed = lane & segment | offset & ~segment
        other = {"up": lane - offset, "down": lane + offset, "bfly": lane ^ offset, "idx": indexed}[
            mode
        ]
        is_valid = other >= limit if mode == "up" else other <= limit
        return [permute(value, select(is_valid, other, lane)), is_valid][: len(results)]

    operands = [*results, *decoding.operands[1:4]]
    decoding.lanewise(shuffle, [U32, BOOL][: len(results)], [U32, S32, S32], operands)


@decodes("vote")
def _decode_vote(decoding: Decoding) -> None:
    decoding.expect_operands(3)
    result, vote, mask = decoding.operands
    mode = _mode(decoding, "all", "any", "uni", "ballot")
    decoding.need("b32" if mode == BALLOT else "pred")
    results = _results(decoding, [result] if mode == BALLOT else [Discard(), result])
    source, flip = decoding.predicate(vote)
    members = gather_members(decoding, mask, source, 1, flip)
    op = Exchange(mode=mode, source=source, source_flip=flip, members=members, **results)
    decoding.emit(_vote, op)


@decodes("match")
def _decode_match(decoding: Decoding) -> None:
    is_wide = decoding.need("b32", "b64") == "b64"
    fields = _exchange(decoding, 64 if is_wide else 32)
    op = Match(mode=_mode(decoding, "all", "any"), is_wide=is_wide, **fields)
    decoding.emit(_match, op)


@decodes("redux")
def _decode_reduce(decoding: Decoding) -> None:
    fields = _exchange(decoding, 32)
    type = decoding.need("u32", "s32", "b32", "f32")
    op = Reduce(
        mode=_mode(decoding, "add", "min", "max", "and", "or", "xor"),
        is_signed=type == "s32",
        is_float=type == "f32",
        absolute=bool(decoding.take("abs")),
        keeps_nan=bool(decoding.take("NaN")),
        **fields,
    )
    decoding.emit(_reduce, op)


@decodes("elect")
def _decode_elect(decoding: Decoding) -> None:
    decoding.emit(_elect, Exchange(**_exchange(decoding, 0)))


@decodes("activemask")
def _decode_active_mask(decoding: Decoding) -> None:
    decoding.need("b32")
    decoding.expect_operands(1)
    decoding.emit(_active_mask, Exchange(**_results(decoding, [decoding.operands[0]])))


@decodes("bar.warp.sync")
def _decode_warp_barrier(decoding: Decoding) -> None:
    decoding.expect_operands(1)
    decoding.emit(_warp_barrier, Gather(members=member_mask(decoding, decoding.operands[0])))
