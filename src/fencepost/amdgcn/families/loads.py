"""Loads and stores between VGPRs and LDS, global, flat, scratch or buffer memory."""

import functools
import re
from collections.abc import Callable

from fencepost.amdgcn.alu.binding import Bound, compute, result
from fencepost.amdgcn.alu.values import Form
from fencepost.amdgcn.decoding import (
    DST,
    HIGH_HALF,
    LOW_HALF,
    SRC0,
    SRC1,
    SRC2,
    UNGUARDED,
    WHOLE,
    Decoding,
    decodes,
)
from fencepost.amdgcn.families.addresses import (
    IN_BUFFER,
    IN_FLAT,
    IN_GLOBAL,
    IN_LDS,
    IN_SCRATCH,
    Access,
    in_lds,
    memory_of,
    status_of,
    take_address,
    take_scope,
    transfer,
)
from fencepost.amdgcn.families.lds_barriers import poll
from fencepost.amdgcn.families.multicast import request_lanes, take_multicast
from fencepost.amdgcn.registers import EXEC, TEMPORARY
from fencepost.amdgcn.state import LDS, LDS_SOURCES, LOADS, STORES, Wave
from fencepost.amdgcn.syntax import Operand
from fencepost.machine.faults import UnsupportedError
from fencepost.machine.memory import region_at
from fencepost.machine.op import ALL_LANES, LANES
from fencepost.machine.strong import flag_changed, read_strong, write_strong
from fencepost.native.function import native
from fencepost.native.memory import view
from fencepost.native.primitives import call, lowest_bit
from fencepost.native.vector import (
    S32,
    U32,
    Kind,
    Traced,
    Vector,
    constant,
    load,
    store,
    store_where,
)
from fencepost.ordering.access import NO_CTA, Region
from fencepost.ordering.actor import tick
from fencepost.ordering.aligned import STAGING_STRIDE
from fencepost.ordering.clocks import GPU
from fencepost.ordering.flags import Message
from fencepost.ordering.records import READS, SCOPE_SHIFT, SIZE_SHIFT, STRONG, WRITES

SIZES = {"8": 1, "16": 2, "32": 4, "64": 8, "96": 12, "128": 16, "256": 32, "512": 64}
_STAGED_WORDS = STAGING_STRIDE // 4


class Transfer(Access):
    register: int
    shuffle: int  # a function (registers, staging, lanes) between the two layouts
    may_poll: bool
    multicast: int  # the register of its mask
    as_plain: int  # its own function, where it is run as part of a flag's access


@functools.cache
def unpacker(size: int, is_signed: bool = False, transposition: str = "") -> Traced:
    def unpack(registers: Vector, staging: Vector, lanes: Vector) -> None:
        staged = load(staging, U32, LANES * _STAGED_WORDS)
        for index in range(-(-size // 4)):
            if transposition:
                word = _transposed(staged, index, *_TRANSPOSITIONS[transposition])
            else:
                word = staged.pick(range(index, len(staged), _STAGED_WORDS))
            if size < 4:
                word = (
                    word.to(Kind("signed" if is_signed else "unsigned", 8 * size)).to(S32).view(U32)
                )
            place = registers + 4 * LANES * index
            store_where(lanes, place, word)

    return Traced(f"unpack.{size}.{is_signed}.{transposition}", __name__, [int] * 3, unpack)


@functools.cache
def packer(size: int, shift: int = 0) -> Traced:
    def pack(registers: Vector, staging: Vector, lanes: Vector) -> None:
        count = -(-size // 4)
        words = load(registers, U32, LANES * count) >> shift
        for lane in range(LANES):
            store(staging + lane * STAGING_STRIDE, words.pick(range(lane, len(words), LANES)))

    return Traced(f"pack.{size}.{shift}", __name__, [int] * 3, pack)


# The guide shows these only as pictures; AMD's emulator and Triton's layouts agree on them.
# Each gives an element's bits, and the lane and position that a lane's nth element comes from.
_TRANSPOSITIONS: dict[str, tuple[int, Callable[[int, int], tuple[int, int]]]] = {
    "tr16": (16, lambda lane, n: (lane & 24 | n, lane & 7)),
    "tr8": (8, lambda lane, n: (lane & 24 | n, lane & 7)),
    "ds_tr8": (8, lambda lane, n: (lane & 16 | lane >> 1 & 4 | n & 3 | (n & 4) << 1, lane & 7)),
    "tr6": (6, lambda lane, n: (n // 4 * 8 + n % 4 + lane // 16 * 4, lane & 15)),
    "tr4": (4, lambda lane, n: (n // 8 * 16 + lane // 16 * 8 + n % 8, lane & 15)),
}


def _transposed(
    staged: Vector, index: int, bits: int, origin: Callable[[int, int], tuple[int, int]]
) -> Vector:
    """The `index`th register. It is put together from the widest pieces that no element splits."""
    piece = bits & -bits
    per_word, per_element = 32 // piece, bits // piece
    places = []
    for lane in range(LANES):
        for position in range(index * per_word, (index + 1) * per_word):
            other, element = origin(lane, position // per_element)
            places.append(
                other * STAGING_STRIDE * 8 + element * bits + position % per_element * piece
            )
    if piece >= 8:
        return staged.view(Kind("unsigned", piece)).pick([p // piece for p in places]).view(U32)
    word = constant([0] * LANES, U32)
    for position in range(per_word):
        chosen = places[position::per_word]
        part = staged.pick([p // 32 for p in chosen]) >> constant([p % 32 for p in chosen], U32)
        word |= (part & (1 << piece) - 1) << piece * position
    return word


@native
def see_flag(wave: Wave, op: Transfer, region: Region, lane: int, scope: int) -> None:
    read_strong(wave, op.site, region, lane, op.size, scope, 0)
    wave.actor.informed = ALL_LANES  # a wave runs in lockstep


@native
def _follow_strong(wave: Wave, op: Transfer, lanes: int) -> None:
    message, scope = view(Message, 0), op.kind >> SCOPE_SHIFT & 3
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        region = region_at(wave, wave.run.addresses[lane])
        if region.cta == NO_CTA and op.kind & WRITES:
            flag_changed(wave, region)
            message = write_strong(wave, op.site, region, lane, message, scope, 0, False)
        elif region.cta == NO_CTA:
            see_flag(wave, op, region, lane, scope)
    tick(wave.actor)


@native
def _load(wave: Wave, op: Transfer, lanes: int) -> int:
    moved = transfer(wave, op, op.where, op.kind, lanes)
    call(op.shuffle, (wave.registers + op.register).address, wave.run.staging.address, lanes)
    if op.kind & STRONG:
        _follow_strong(wave, op, moved)
    if op.may_poll and moved:
        poll(wave, op.site, lowest_bit(moved))
    if op.multicast:
        request_lanes(wave, op.site, op.multicast, lanes)
    return status_of(wave)


@native
def _store(wave: Wave, op: Transfer, lanes: int) -> int:
    call(op.shuffle, (wave.registers + op.register).address, wave.run.staging.address, lanes)
    moved = transfer(wave, op, op.where, op.kind, lanes)
    if op.kind & STRONG:
        _follow_strong(wave, op, moved)
    return status_of(wave)


def count_access(decoding: Decoding, op: Access, returns: bool) -> None:
    """Puts an access in its queues, and notes which memory its data flows through."""
    memory, effects = memory_of(decoding), decoding.effects
    op.queue = LDS if memory == IN_LDS else LOADS if returns else STORES
    effects.queues = (op.queue, LDS) if memory == IN_FLAT else (op.queue,)
    effects.source = memory if op.kind & READS else None
    effects.target = memory if op.kind & WRITES else None


def strong_kind(size: int) -> int:
    return STRONG | size.bit_length() - 1 << SIZE_SHIFT


def _transfer(decoding: Decoding, address: list[Operand], size: int, kind: int) -> Transfer:
    memory = memory_of(decoding)
    op = Transfer(where=take_address(decoding, address, size), size=size, kind=kind)
    op.kind |= 0 if memory == IN_LDS else take_scope(decoding)
    decoding.effects.may_be_atomic = size <= 8 and memory != IN_SCRATCH
    # An atomic load or store differs from a plain one only by its scope.
    if decoding.effects.scope and memory in (IN_GLOBAL, IN_FLAT) and size <= 8:
        op.kind |= strong_kind(size)
        decoding.effects.depends_on_schedule = kind == READS
        decoding.features.update(["flags"] if kind == READS else [])
    elif kind == READS and decoding.instruction in decoding.first_guesses:
        op.kind |= strong_kind(size) | GPU << SCOPE_SHIFT
    count_access(decoding, op, kind == READS)
    return op


_VECTOR_MEMORIES = ("global", "flat", "scratch", "buffer")
_NARROW_LOADS = ("u8", "i8", "u16", "i16")
_WIDTHS = ("b32", "b64", "b96", "b128")
_HALF_LOADS = ("u8", "i8", "b16")
_TYPE = re.compile(r"_([bui])(\d+)")


def _element(decoding: Decoding) -> tuple[int, bool]:
    letter, bits = _TYPE.findall(decoding.name)[-1]
    return SIZES[bits], letter == "i"


@decodes(
    *(f"{m}_load_{type}" for m in ("ds", *_VECTOR_MEMORIES) for type in (*_NARROW_LOADS, *_WIDTHS)),
    *(f"{m}_load_d16{hi}_{t}" for m in _VECTOR_MEMORIES for hi in ("", "_hi") for t in _HALF_LOADS),
    *(f"ds_load_{type}_d16{hi}" for type in ("u8", "i8", "u16") for hi in ("", "_hi")),
    *(
        f"{m}_load_{t}"
        for m in ("ds", "global")
        for t in ("tr16_b128", "tr8_b64", "tr6_b96", "tr4_b64")
    ),
    *(f"cluster_load_{type}" for type in ("b32", "b64", "b128")),
)
def _decode_load(decoding: Decoding) -> None:
    name, (size, is_signed) = decoding.name, _element(decoding)
    target, *address = decoding.operands or ["none"]
    op = _transfer(decoding, address, size, READS)
    op.multicast = take_multicast(decoding)
    shape = name.split("_")[2] if "_tr" in name else ""
    shape = "ds_tr8" if name == "ds_load_tr8_b64" else shape
    op.shuffle = unpacker(size, is_signed, shape).address
    if name in ("ds_load_b32", "ds_load_b64") and "lds barriers" in decoding.features:
        op.may_poll = decoding.effects.depends_on_schedule = True
    op.register = TEMPORARY if "d16" in name else decoding.vector_result(target, -(-size // 4))
    decoding.emit(_load, op, UNGUARDED if name.startswith("ds_load_tr") else EXEC)
    if "d16" in name:
        half = result(decoding, target, "u16", "_hi" in name)
        compute(decoding, lambda value: value, [half], [Bound(Form("u16", False), (TEMPORARY,))])


@decodes(
    *(f"{m}_store_{type}" for m in ("ds", *_VECTOR_MEMORIES) for type in ("b8", "b16", *_WIDTHS)),
    *(f"{m}_store_d16_hi_{type}" for m in _VECTOR_MEMORIES for type in ("b8", "b16")),
    *(f"ds_store_{type}_d16_hi" for type in ("b8", "b16")),
)
def _decode_store(decoding: Decoding) -> None:
    size, (data, slot) = _element(decoding)[0], take_data(decoding)
    op, is_high = _transfer(decoding, decoding.operands, size, WRITES), "_hi" in decoding.name
    halves = WHOLE if size >= 4 else HIGH_HALF if is_high else LOW_HALF
    op.register = decoding.vector(data, -(-size // 4), slot, halves)
    op.shuffle = packer(size, 16 * is_high).address
    decoding.emit(_store, op, EXEC)


def take_data(decoding: Decoding) -> tuple[Operand, int]:
    """Removes the operand that a store or an atomic writes to memory. Gives its slot too."""
    if len(decoding.operands) < 2:
        raise UnsupportedError(f"it has {len(decoding.operands)} operands")
    is_buffer = memory_of(decoding) == IN_BUFFER
    return decoding.operands.pop(0 if is_buffer else 1), DST if is_buffer else SRC1


@decodes(
    *(
        f"ds_{a}_2addr{s}_b{n}"
        for a in ("load", "store")
        for s in ("", "_stride64")
        for n in (32, 64)
    )
)
def _decode_two_addresses(decoding: Decoding) -> None:
    size, effects = _element(decoding)[0], decoding.effects
    loads, step = "load" in decoding.name, size * (64 if "stride64" in decoding.name else 1)
    operands, words = decoding.expect_operands(2 if loads else 3), size // 4
    wheres = [
        in_lds(decoding, operands[loads], SRC0, decoding.number(f"offset{n}") * step)
        for n in (0, 1)
    ]
    decoding.reads_steer()
    effects.unit = LDS_SOURCES
    if loads:
        first = decoding.vector_result(operands[0], 2 * words)
        registers = [first, first + words * LANES]
    else:
        registers = [decoding.vector(operands[1 + n], words, (SRC1, SRC2)[n]) for n in (0, 1)]
    parts = list(zip(wheres, registers, strict=True))
    if loads and wheres[0].vector < registers[1]:  # the half that replaces the address goes last
        parts.reverse()
    for where, register in parts:
        op = Transfer(where=where, size=size, kind=READS if loads else WRITES, register=register)
        op.shuffle = (unpacker(size) if loads else packer(size)).address
        count_access(decoding, op, loads)
        decoding.emit(_load if loads else _store, op, EXEC)
