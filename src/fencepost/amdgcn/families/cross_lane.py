"""Moves between lanes: DPP (ISA 7.9), permlane, ds_permute, and reading or writing one lane."""

import re
from collections.abc import Callable, Sequence

from fencepost.amdgcn.alu.binding import Bound, Semantics, compute, source
from fencepost.amdgcn.alu.values import Form
from fencepost.amdgcn.decoding import SRC0, SRC1, SRC2, Decoding, decodes
from fencepost.amdgcn.registers import ENABLED, EXEC, LANE_IDS, TEMPORARY
from fencepost.amdgcn.state import LDS, LDS_SOURCES, PLAIN_ALU, Wave
from fencepost.amdgcn.syntax import Operand
from fencepost.machine.faults import UnsupportedError
from fencepost.machine.op import ALL_LANES, LANES, NEXT, Op
from fencepost.native.function import native
from fencepost.native.memory import U32s, view
from fencepost.native.primitives import lowest_bit
from fencepost.native.vector import U64, Vector, select

_ROW = 16
_INDICES = Bound(Form("u32", False), (TEMPORARY,))
_LANE = Bound(Form("u32", False), (LANE_IDS,))
# Given a lane's place in its row and the control's number, the place that it reads.
_ROW_PATTERNS: dict[str, Callable[[int, int], int]] = {
    "row_shl": lambda place, n: place + n,
    "row_shr": lambda place, n: place - n,
    "row_ror": lambda place, n: (place - n) % _ROW,
    "row_share": lambda place, n: n,
    "row_xmask": lambda place, n: place ^ n,
    "row_mirror": lambda place, n: place ^ 15,
    "row_half_mirror": lambda place, n: place ^ 7,
}


class Gather(Op):
    result: int
    source: int
    indices: int  # LANES or more where a lane has nothing to read
    reads_inactive: bool
    fills_zero: bool  # otherwise a lane with nothing to read is not written
    writable: int


class OneLane(Op):
    scalar: int
    vector: int
    lane: int  # 0 for the first active one


@native
def _gather(wave: Wave, op: Gather, lanes: int) -> int:
    registers, values = wave.registers, view(U32s, wave.run.staging.address)
    readable, found = ALL_LANES if op.reads_inactive else registers[EXEC], 0
    indices, source, target = registers + op.indices, registers + op.source, registers + op.result
    for lane in range(LANES):
        is_there = (indices[lane] < LANES) & readable >> (indices[lane] & 31) & 1
        values[lane] = source[indices[lane] & 31] * is_there
        found |= is_there << lane
    enabled = registers[EXEC] & op.writable & (ALL_LANES if op.fills_zero else found)
    for lane in range(LANES):
        target[lane] = values[lane] if enabled >> lane & 1 else target[lane]
    registers[ENABLED] = enabled
    return NEXT


@native
def _scatter(wave: Wave, op: Gather, lanes: int) -> int:
    registers, values = wave.registers, view(U32s, wave.run.staging.address)
    for lane in range(LANES):
        values[lane] = 0
    for lane in range(LANES):
        if lanes >> lane & 1:
            values[registers[op.indices + lane] & 31] = registers[op.source + lane]
    for lane in range(LANES):
        if lanes >> lane & 1:
            registers[op.result + lane] = values[lane]
    return NEXT


@native
def _swap_rows(wave: Wave, op: Gather, lanes: int) -> int:
    low, high = wave.registers + op.source, wave.registers + (op.result + _ROW)
    for lane in range(_ROW):
        first, second = low[lane], high[lane]
        low[lane] = second if lanes >> lane & 1 else first
        high[lane] = first if lanes >> lane + _ROW & 1 else second
    return NEXT


@native
def _read_lane(wave: Wave, op: OneLane, lanes: int) -> int:
    registers = wave.registers
    lane = registers[op.lane] if op.lane else lowest_bit(registers[EXEC] | 1 << LANES)
    registers[op.scalar] = registers[op.vector + lane % LANES]
    return NEXT


@native
def _write_lane(wave: Wave, op: OneLane, lanes: int) -> int:
    wave.registers[op.vector + wave.registers[op.lane] % LANES] = wave.registers[op.scalar]
    return NEXT


def _repeated(places: Sequence[int]) -> list[int]:
    """One group's pattern, for every group of the wave."""
    size = len(places)
    pairs = ((first, place) for first in range(0, LANES, size) for place in places)
    return [first + place if 0 <= place < size else LANES for first, place in pairs]


def _take_dpp_pattern(decoding: Decoding) -> list[int]:
    for name, size in (("quad_perm", 4), ("dpp8", 8)):
        if name in decoding.modifiers:
            return _repeated(decoding.numbers(name, size)[:size])
    for name, pattern in _ROW_PATTERNS.items():
        if name in decoding.modifiers:
            number = decoding.flag(name) if "mirror" in name else decoding.number(name)
            return _repeated([pattern(place, number) for place in range(_ROW)])
    raise UnsupportedError("we do not know its DPP control")


def take_dpp(decoding: Decoding) -> None:
    """Gathers the first source, which the instruction then finds in a temporary."""
    results = 0 if decoding.name.startswith("v_cmpx") else 1 + ("_co_" in decoding.name)
    operand = [*decoding.operands[results:], "none"][0]
    op = Gather(result=TEMPORARY, source=decoding.vector(operand, 1, SRC0))
    decoding.effects.reads.clear()
    op.fills_zero = "dpp8" in decoding.modifiers or bool(decoding.modifiers.pop("bound_ctrl", ""))
    op.reads_inactive = decoding.flag("fi")
    rows, banks = decoding.number("row_mask", 15), decoding.number("bank_mask", 15)
    op.writable = sum((rows >> n // _ROW & banks >> n % _ROW // 4 & 1) << n for n in range(LANES))
    op.indices = decoding.registers.constant(*_take_dpp_pattern(decoding))
    decoding.emit(_gather, op)
    decoding.first_source, decoding.guard = TEMPORARY, ENABLED
    decoding.effects.is_partial = op.writable != ALL_LANES or not op.fills_zero


def _gather_op(decoding: Decoding, target: Operand, data: Operand, slot: int) -> Gather:
    return Gather(
        source=decoding.vector(data, 1, slot),
        result=decoding.vector_result(target, 1),
        indices=TEMPORARY,
        writable=ALL_LANES,
    )


def _within_row(crosses: bool) -> Semantics:
    def index(lane: Vector, low: Vector, high: Vector | None = None) -> Vector:
        if high is not None:
            low = ((high.to(U64) << 32 | low.to(U64)) >> (lane % _ROW * 4).to(U64)).to(low.kind)
        return (lane & _ROW ^ _ROW * crosses) + low % _ROW

    return index


def _exchanged(lane: Vector, mask: Vector, width: Vector) -> Vector:
    return select((mask < LANES) & (lane ^ mask < (lane & -width) + width), lane ^ mask, lane)


_PERMUTATIONS: dict[str, Semantics] = {
    **{
        f"v_permlane{x}16{var}_b32": _within_row(x == "x")
        for x in ("", "x")
        for var in ("", "_var")
    },
    "v_permlane_bcast_b32": lambda lane, chosen, width: lane & -width | chosen & width - 1,
    "v_permlane_xor_b32": _exchanged,
    "v_permlane_up_b32": lambda lane, n, width: select(lane & width - 1 < n, lane, lane - n),
    "v_permlane_down_b32": lambda lane, n, width: select(
        n < width - (lane & width - 1), lane + n, lane
    ),
}


@decodes(*_PERMUTATIONS)
def _decode_permlane(decoding: Decoding) -> None:
    target, data, *controls = decoding.expect_operands(3 if "var" in decoding.name else 4)
    sources = [source(decoding, each, "u32", (SRC1, SRC2)[n]) for n, each in enumerate(controls)]
    compute(decoding, _PERMUTATIONS[decoding.name], [_INDICES], [_LANE, *sources])
    op = _gather_op(decoding, target, data, SRC0)
    reads_inactive, fills_zero = decoding.numbers("op_sel", 2)[:2]
    op.reads_inactive, op.fills_zero = (
        bool(reads_inactive) or "16" not in decoding.name,
        bool(fills_zero),
    )
    decoding.effects.is_partial = not (op.reads_inactive or op.fills_zero)
    decoding.emit(_gather, op)


@decodes("v_permlane16_swap_b32")
def _decode_swap(decoding: Decoding) -> None:
    (target, data), effects = decoding.expect_operands(2), decoding.effects
    op = _gather_op(decoding, target, data, SRC0)
    effects.reads = effects.writes = effects.reads + effects.writes
    effects.unit = PLAIN_ALU
    decoding.emit(_swap_rows, op, EXEC)


@decodes("ds_bpermute_b32", "ds_bpermute_fi_b32", "ds_permute_b32")
def _decode_lds_permute(decoding: Decoding) -> None:
    target, address, data = decoding.expect_operands(3)
    offset = decoding.number("offset")
    addresses = source(decoding, address, "u32", SRC0)
    compute(decoding, lambda a: a + offset >> 2 & 31, [_INDICES], [addresses], str(offset))
    op = _gather_op(decoding, target, data, SRC1)
    op.reads_inactive, op.fills_zero = "_fi_" in decoding.name, True
    decoding.effects.unit, decoding.effects.queues = LDS_SOURCES, (LDS,)
    decoding.emit(_gather if "bpermute" in decoding.name else _scatter, op, EXEC)


def _swizzle(control: str) -> list[int]:
    lanes = range(LANES)
    match [int(w) if w.isdecimal() else w for w in re.findall(r"\w{1,16}", control)]:
        case ["swizzle", "SWAP", int(size)]:
            return [lane ^ size for lane in lanes]
        case ["swizzle", "REVERSE", int(size)] if size:
            return [lane ^ size - 1 for lane in lanes]
        case ["swizzle", "BROADCAST", int(size), int(chosen)]:
            return [lane & -size | chosen for lane in lanes]
        case ["swizzle", "QUAD_PERM", int(a), int(b), int(c), int(d)]:
            return _repeated([a, b, c, d])
    if masks := re.fullmatch(r'swizzle\(BITMASK_PERM, ?"([01pi]{5})"\)', control):
        kept, flipped = (
            sum(16 >> n for n, letter in enumerate(masks[1]) if letter in letters)
            for letters in ("pi", "1i")
        )
        return [lane & kept ^ flipped for lane in lanes]
    raise UnsupportedError(f"we do not know offset:{control}")


@decodes("ds_swizzle_b32")
def _decode_swizzle(decoding: Decoding) -> None:
    target, data = decoding.expect_operands(2)
    op = _gather_op(decoding, target, data, SRC0)
    pattern = _swizzle(decoding.modifiers.pop("offset", 'swizzle(BITMASK_PERM,"00000")'))
    op.indices, op.fills_zero = decoding.registers.constant(*(n % (1 << 32) for n in pattern)), True
    decoding.effects.unit, decoding.effects.queues = LDS_SOURCES, (LDS,)
    decoding.emit(_gather, op, EXEC)


@decodes("v_readlane_b32", "v_readfirstlane_b32")
def _decode_read_lane(decoding: Decoding) -> None:
    target, data, *lane = decoding.expect_operands(2 if "first" in decoding.name else 3)
    op = OneLane(vector=decoding.vector(data, 1, SRC0), scalar=decoding.scalar_result(target))
    op.lane = decoding.scalar(lane[0]) if lane else 0
    decoding.effects.unit = PLAIN_ALU
    decoding.emit(_read_lane, op)


@decodes("v_writelane_b32")
def _decode_write_lane(decoding: Decoding) -> None:
    target, data, lane = decoding.expect_operands(3)
    op = OneLane(vector=decoding.vector_result(target, 1), lane=decoding.scalar(lane))
    (op.scalar,) = source(decoding, data, "u32", SRC0).words
    decoding.effects.unit, decoding.effects.is_partial = PLAIN_ALU, True
    decoding.emit(_write_lane, op)
