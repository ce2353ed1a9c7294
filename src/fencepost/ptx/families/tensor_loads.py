"""tcgen05.ld and st, their waits, and the fences that hand tensor memory to another warp."""

import functools
from collections.abc import Callable

from fencepost.machine.faults import complain
from fencepost.machine.memory import Place
from fencepost.machine.op import ALL_LANES, LANES, NEXT, Op
from fencepost.native.function import native
from fencepost.native.memory import I32s, U32s, view
from fencepost.native.primitives import copy_bytes
from fencepost.native.vector import Vector, maximum, minimum, select
from fencepost.ordering.actor import retire, tick
from fencepost.ordering.clocks import (
    AWAITED,
    EXECUTED,
    HALFWAY,
    TENSOR_ACQUIRED,
    TENSOR_RELEASED,
    advance,
    lift,
)
from fencepost.ordering.records import READS, WRITES
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, flatten, integer_of
from fencepost.ptx.families.completions import begin_async, slot_or_new
from fencepost.ptx.families.convergence import take_aligned
from fencepost.ptx.families.tensor_memory import (
    LOADS,
    STORES,
    TENSOR_LANES,
    WRONG_LANES,
    cell_address,
    is_allocated,
    pipe_kind,
    tensor_address,
    tensor_place,
    touch_columns,
)
from fencepost.ptx.state import PtxWarp, block_of
from fencepost.ptx.syntax import Operand
from fencepost.ptx.types import kind_of

# For each shape: registers and columns per repeat, and where thread t's register r lies.
_SHAPES: dict[str, tuple[int, int, Callable[[int, int], tuple[int, int]]]] = {
    "32x32b": (1, 1, lambda t, r: (t, r)),
    "16x32bx2": (1, 1, lambda t, r: (t % 16, r)),
    "16x64b": (1, 2, lambda t, r: (t // 4 + t % 2 * 8, t // 2 % 2 + 2 * r)),
    "16x128b": (2, 4, lambda t, r: (t // 4 + r % 2 * 8, t % 4 + r // 2 * 4)),
    "16x256b": (4, 8, lambda t, r: (t // 4 + r // 2 % 2 * 8, t % 4 * 2 + r % 2 + r // 4 * 8)),
}


class Move(Op):
    place: Place
    is_store: bool
    registers: I32s
    count: int
    cells: I32s  # by register and thread, from the address; null if each register is one column
    is_packed: bool  # a register is the low halves of two columns
    lanes: int
    columns: int
    second_half: int  # where the upper half-warp's columns start; 0 if they are the same


class Wait(Op):
    for_stores: bool


class Fence(Op):
    plane: int
    source: int


@native
def _copy_cells(warp: PtxWarp, op: Move, memory: U32s) -> None:
    for index in range(op.count):
        register = warp.registers + op.registers[index]
        if not op.cells:
            column = (memory + index * TENSOR_LANES).address
            target, source = (
                (column, register.address) if op.is_store else (register.address, column)
            )
            copy_bytes(target, source, 4 * LANES)
            continue
        cells = op.cells + index * LANES
        for thread in range(LANES):
            cell = memory + cells[thread]
            if op.is_store and op.is_packed:
                cell[0], cell[TENSOR_LANES] = register[thread] & 0xFFFF, register[thread] >> 16
            elif op.is_store:
                cell[0] = register[thread]
            else:
                register[thread] = (
                    cell[0] & 0xFFFF | cell[TENSOR_LANES] << 16 if op.is_packed else cell[0]
                )


@native
def _move(warp: PtxWarp, op: Move, lanes: int) -> int:
    cta, actor, address = block_of(warp), warp.actor, tensor_address(warp, op.place, 0)
    lane, column, own = address >> 16, address & 0xFFFF, warp.index % 4 * LANES
    if not own <= lane <= own + LANES - op.lanes:
        complain(warp, WRONG_LANES, op.site, lane, own)
        lane = own
    if not is_allocated(warp, op.site, cta, column, op.columns + op.second_half):
        return NEXT
    if op.is_store:
        slot = warp.tensor_stores = slot_or_new(warp, warp.tensor_stores)
    else:
        slot = warp.tensor_loads = slot_or_new(warp, warp.tensor_loads)
    kind = WRITES | pipe_kind(STORES) if op.is_store else READS | pipe_kind(LOADS)
    begin_async(warp, op.site, 0, kind, slot, actor.time).lanes = ALL_LANES
    warp.run.access.follows = LOADS | STORES
    advance(actor.clock, HALFWAY, slot, actor.time)
    touch_columns(warp, cta, lane, op.lanes, column, op.columns)
    if op.second_half:
        touch_columns(warp, cta, lane, op.lanes, column + op.second_half, op.columns)
    _copy_cells(warp, op, view(U32s, cell_address(cta, lane, column)))
    return NEXT


@native
def _wait(warp: PtxWarp, op: Wait, lanes: int) -> int:
    slot = warp.tensor_stores if op.for_stores else warp.tensor_loads
    if op.for_stores and warp.tensor_loads:
        advance(warp.actor.clock, AWAITED, warp.tensor_loads, warp.actor.time)
    if slot:
        retire(warp.actor, ALL_LANES, op.site, slot, warp.actor.time)
        tick(warp.actor)
    return NEXT


@native
def _fence(warp: PtxWarp, op: Fence, lanes: int) -> int:
    lift(warp.cluster.timeline.slots, warp.actor.clock, op.plane, warp.actor.clock, op.source)
    return NEXT


@functools.cache
def _cells(shape: str, count: int, width: int, second_half: int) -> I32s:
    places = ((t, *_SHAPES[shape][2](t, r)) for r in range(count) for t in range(LANES))
    return I32s(
        (width * column + t // 16 * second_half) * TENSOR_LANES + lane for t, lane, column in places
    )


def _decode_move(
    decoding: Decoding, address: Operand, values: Operand, split: Operand, is_store: bool
) -> Move:
    take_aligned(decoding)
    decoding.features.add("agents")
    shape, repeats = (
        decoding.need(*_SHAPES),
        int(decoding.need(*(f"x{1 << n}" for n in range(8)))[1:]),
    )
    width = 2 if decoding.take("unpack::16b" if is_store else "pack::16b") else 1
    registers, (per_repeat, columns, _) = (
        list(map(decoding.word, flatten([values]))),
        _SHAPES[shape],
    )
    second_half = integer_of(split) if shape == "16x32bx2" else 0
    if len(registers) != repeats * per_repeat or not 0 <= second_half < 512:
        raise UnsupportedError(f"its {len(registers)} registers or its offset do not fit its shape")
    op = Move(
        place=tensor_place(decoding, address),
        is_store=is_store,
        registers=I32s(registers),
        count=len(registers),
        is_packed=width == 2,
        lanes=int(shape[:2]),
        columns=repeats * columns * width,
        second_half=second_half,
    )
    if shape != "32x32b" or width == 2:
        op.cells = _cells(shape, len(registers), width, second_half)
    return decoding.emit(_move, op)


def _reduce(decoding: Decoding, values: Operand, result: Operand) -> None:
    kind = kind_of(decoding.need("f32", "u32", "s32"))
    choose = minimum if decoding.need("min", "max") == "min" else maximum
    absolute, keeps_nan = decoding.take("abs"), decoding.take("NaN")

    def combine(a: Vector, b: Vector) -> Vector:
        chosen = choose(a, b)  # b, if either is NaN
        if kind.family != "float":
            return chosen
        return select(a.is_nan() if keeps_nan else b.is_nan(), a, chosen)

    def reduce(*loaded: Vector) -> Vector:
        return functools.reduce(combine, map(abs, loaded) if absolute else loaded)

    sources = flatten([values])
    decoding.lanewise(reduce, [kind], [kind] * len(sources), [result, *sources])


@decodes("tcgen05.ld")
def _decode_load(decoding: Decoding) -> None:
    reduces = bool(decoding.take("red"))
    decoding.expect_operands(2 + reduces + ("16x32bx2" in decoding.modifiers))
    values, *_, last = operands = decoding.operands
    _decode_move(decoding, operands[1 + reduces], values, last, is_store=False)
    if reduces:
        _reduce(decoding, values, operands[1])
    else:
        decoding.need("b32")


@decodes("tcgen05.st")
def _decode_store(decoding: Decoding) -> None:
    decoding.need("b32")
    decoding.expect_operands(2 + ("16x32bx2" in decoding.modifiers))
    address, split, *_ = decoding.operands
    _decode_move(decoding, address, decoding.operands[-1], split, is_store=True)


@decodes("tcgen05.wait::ld", "tcgen05.wait::st")
def _decode_wait(decoding: Decoding) -> None:
    take_aligned(decoding)
    decoding.emit(_wait, Wait(for_stores="wait::st" in decoding.instruction.modifiers))


@decodes("tcgen05.fence::before_thread_sync")
def _decode_fence_before(decoding: Decoding) -> None:
    decoding.emit(_fence, Fence(plane=TENSOR_RELEASED, source=EXECUTED))


@decodes("tcgen05.fence::after_thread_sync")
def _decode_fence_after(decoding: Decoding) -> None:
    decoding.emit(_fence, Fence(plane=TENSOR_ACQUIRED, source=TENSOR_RELEASED))
