"""wgmma: asynchronous matrix products by four warps. The last warp to come runs it for all."""

import re

from fencepost.machine.faults import complain, fault
from fencepost.machine.groups import commit, covered
from fencepost.machine.matrix import ROW_BYTES, STRIP, Element, panel_loader
from fencepost.machine.op import ALL_LANES, BLOCKED, NEXT, STOP, Op
from fencepost.machine.state import wide
from fencepost.native.arena import allocate
from fencepost.native.function import inline, native
from fencepost.native.memory import I32s, I64s, sizeof, view
from fencepost.native.primitives import call, copy_bytes
from fencepost.ordering.access import begin
from fencepost.ordering.actor import retire, tick
from fencepost.ordering.clocks import (
    AWAITED,
    CREDITED,
    EXECUTED,
    LANE_VISIBLE,
    advance,
    advance_lanes,
    copy,
    lane_times,
    meet,
    new_clock,
)
from fencepost.ordering.records import ASYNC_PROXY, IN_FLIGHT, READS
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, integer_of
from fencepost.ptx.families.convergence import take_aligned
from fencepost.ptx.families.cp_async import Wait, take_newest
from fencepost.ptx.families.shared_matrix import Tile, list_rows, read_descriptor, read_rows
from fencepost.ptx.families.wgmma_product import COLUMN_ORDER, Product, product
from fencepost.ptx.families.wgmma_registers import claim, uses_of
from fencepost.ptx.families.wgmma_sparsity import Sparsity, expand
from fencepost.ptx.operands import registers_in
from fencepost.ptx.state import PtxWarp, Warpgroup, sibling
from fencepost.ptx.syntax import Group, Operand

WARPS = 4
SWIZZLES = (16, 128, 64, 32)
_ELEMENTS = {"f16": 8, "bf16": 8, "tf32": 4, "e4m3": 16, "e5m2": 16, "s8": 16, "u8": 16}
# How `run.workspace` is divided.
_TILE, _JOB, _ROWS, _A_PANEL = 0, 128, 256, 1 << 14
_SPARSE_PANEL, _SPREAD, _B_PANEL = 3 << 13, 1 << 15, 1 << 16

NOT_A_WARPGROUP = fault(
    "divergent-collective",
    "wgmma needs four warps, but the CTA ends after warp {a}",
    fix="launch a multiple of 128 threads",
    here="runs it",
)
DESCRIPTORS_DIFFER = fault(
    "divergent-collective",
    "the warps of a warpgroup give one wgmma different matrix descriptors",
    fix="compute descriptors from values that are the same across the warpgroup",
    here="runs it",
)


class Multiply(Op):
    columns: int
    accumulators: I32s
    accumulator_count: int
    a_registers: I32s  # null if A is in shared memory
    a_descriptor: int
    b_descriptor: int
    a_tile: Tile
    b_tile: Tile
    keeps: int  # a predicate
    keeps_flip: int
    sparsity: Sparsity  # null if A is dense
    load_a: int
    load_b: int
    multiply: int
    # The numbers by which its registers are tracked: accumulators, then those of A.
    tracked: int
    numbers: I32s


@inline
def _member(warp: PtxWarp, index: int) -> PtxWarp:
    return sibling(warp, (warp.index & -WARPS) + index)


@native
def _form_warpgroup(warp: PtxWarp) -> None:
    timeline, run = warp.cluster.timeline, warp.run
    group = view(Warpgroup, allocate(timeline.arena, sizeof(Warpgroup)))
    first = timeline.warps * (1 + run.program.has_copies)
    group.slot = first + warp.cta.rank * (run.warps_per_cta // WARPS) + warp.index // WARPS
    group.clock = new_clock(timeline)
    for index in range(WARPS):
        _member(warp, index).warpgroup = group


@native
def _update_common_clock(warp: PtxWarp) -> None:
    group, version = warp.warpgroup, 0
    for index in range(WARPS):
        version += _member(warp, index).actor.version + 1
    if version != group.clock_version:
        group.clock_version = version
        copy(warp.cluster.timeline, group.clock, _member(warp, 0).actor.clock)
        for index in range(1, WARPS):
            meet(warp.cluster.timeline, group.clock, _member(warp, index).actor.clock)


@native
def _read_operand(warp: PtxWarp, op: Multiply, is_a: bool) -> I64s:
    """A warp is charged with its own rows of A. All four read B, so all four must be ready."""
    run, group, index = warp.run, warp.warpgroup, warp.index % WARPS
    tile, rows = view(Tile, run.workspace + _TILE), view(I64s, run.workspace + _ROWS)
    copy_bytes(tile.address, (op.a_tile if is_a else op.b_tile).address, sizeof(Tile))
    descriptor = wide(warp, op.a_descriptor if is_a else op.b_descriptor, 0)
    read_descriptor(tile, descriptor)
    tile.swizzle = SWIZZLES[descriptor >> 62 & 3]
    count = list_rows(tile, STRIP * index if is_a else 0, STRIP if is_a else op.columns, rows)
    kind, warps = READS | ASYNC_PROXY | IN_FLIGHT, 1 << index if is_a else (1 << WARPS) - 1
    record = begin(run.access, warp.actor, warp.cluster.mail, op.site, kind, warps)
    record.slot, record.time = group.slot, group.issued
    if not is_a:
        run.access.clock = group.clock
    read_rows(warp, op.site, warp.cta.shared, rows, count)
    return rows


@native
def _run_for_warp(warp: PtxWarp, op: Multiply, job: Product) -> None:
    workspace, uses = warp.run.workspace, uses_of(warp, op.tracked)
    claim(warp, op.site, uses, op.numbers, op.accumulator_count, op.columns)
    if op.a_registers:
        claim(warp, op.site, uses, op.numbers + op.accumulator_count, 4, 0)
        rows = view(I64s, workspace + _ROWS)
        for index in range(2 * STRIP):  # a register holds 16 bytes of each of eight rows
            row, half = index >> 1, index & 1
            register = warp.registers + op.a_registers[2 * half + (row >> 3)]
            rows[index] = register.address + (row & 7) * ROW_BYTES
    else:
        rows = _read_operand(warp, op, True)
    call(op.load_a, rows, 1, workspace + (_SPARSE_PANEL if op.sparsity else _A_PANEL))
    if op.sparsity:
        expand(op.sparsity, warp.registers, workspace + _SPARSE_PANEL, workspace + _A_PANEL)
    job.keeps = (warp.registers[op.keeps] ^ op.keeps_flip) & 1 != 0
    call(op.multiply, job, warp.registers, workspace + _A_PANEL)
    warp.at_wgmma, warp.has_issued = view(Op, 0), True
    warp.wgmma_issued, warp.issue_time = warp.warpgroup.issued, warp.actor.time
    tick(warp.actor)


@native
def issue(warp: PtxWarp, op: Multiply, lanes: int) -> int:
    if not warp.has_issued:
        if warp.index | (WARPS - 1) >= warp.run.warps_per_cta:
            complain(warp, NOT_A_WARPGROUP, op.site, warp.run.warps_per_cta - 1, 0)
            return STOP
        warp.at_wgmma = op
        for index in range(WARPS):
            if _member(warp, index).at_wgmma.address != op.address:
                return BLOCKED
        if not warp.warpgroup:
            _form_warpgroup(warp)
        warp.warpgroup.issued += 1
        _update_common_clock(warp)
        workspace = warp.run.workspace
        job = view(Product, workspace + _JOB)
        job.accumulators, job.blocks = op.accumulators, op.columns // 8
        job.b_panel, job.spread = workspace + _B_PANEL, workspace + _SPREAD
        rows = _read_operand(_member(warp, 0), op, False)
        call(op.load_b, rows, (op.columns + STRIP - 1) // STRIP, job.b_panel)
        for index in range(WARPS):
            member = _member(warp, index)
            if wide(member, op.b_descriptor, 0) != wide(warp, op.b_descriptor, 0):
                complain(member, DESCRIPTORS_DIFFER, op.site, 0, 0)
            _run_for_warp(member, op, job)
    warp.has_issued = False
    return NEXT


@native
def _fence(warp: PtxWarp, op: Op, lanes: int) -> int:
    warp.wgmma_fences += 1
    return NEXT


@native
def _commit(warp: PtxWarp, op: Op, lanes: int) -> int:
    """Lane 0 of the groups holds the last wgmma's number; lanes 1 to 4 when each warp issued it."""
    arena = warp.cluster.arena
    warp.wgmma_groups = commit(warp.wgmma_groups, arena, 1, warp.wgmma_issued)
    for index in range(WARPS):
        time = _member(warp, index).issue_time if warp.warpgroup else 0
        commit(warp.wgmma_groups, arena, 2 << index, time)
    return NEXT


@native
def _wait(warp: PtxWarp, op: Wait, lanes: int) -> int:
    """One warp's wait completes the whole warpgroup's operation, and follows all four issues."""
    done, actor = covered(warp.wgmma_groups, 0, op.newest), warp.actor
    if done > warp.wgmma_done:
        warp.wgmma_done, slot, own = done, warp.warpgroup.slot, 1 << warp.index % WARPS
        retire(actor, ALL_LANES, op.site, slot, done)
        advance_lanes(lane_times(actor.clock, slot, LANE_VISIBLE), done, own)
        if actor.informed != ALL_LANES:
            advance_lanes(lane_times(actor.common, slot, LANE_VISIBLE), done, own)
        for index in range(WARPS):
            issued_at = covered(warp.wgmma_groups, 1 + index, op.newest)
            for plane in (EXECUTED, CREDITED, AWAITED):
                advance(actor.clock, plane, _member(warp, index).actor.warp, issued_at)
    return NEXT


def _words(decoding: Decoding, group: Operand, count: int) -> I32s:
    if not isinstance(group, Group) or len(registers_in([group])) != count:
        raise UnsupportedError(f"it needs {count} registers in braces")
    return I32s(map(decoding.word, group.items))


@decodes("wgmma.mma_async")
def _decode_multiply(decoding: Decoding) -> None:
    take_aligned(decoding)
    decoding.features.add("warpgroups")
    is_sparse = bool(decoding.take("sp"))
    shape = re.fullmatch(
        r"m64n(\d+)k(\d+)", decoding.modifiers.pop(0) if decoding.modifiers else ""
    )
    saturates, type = bool(decoding.take("satfinite")), decoding.need("f16", "f32", "s32")
    a, b = (Element(name := decoding.need(*_ELEMENTS), _ELEMENTS[name]) for _ in "ab")
    columns, depth = map(int, shape.groups()) if shape else (0, 0)
    stored = depth >> is_sparse
    if columns not in range(8, 257, 8) or not stored == 2 * a.per_row == 2 * b.per_row:
        raise UnsupportedError("we do not know its shape")
    if len(decoding.operands) < 4 + 2 * is_sparse:
        raise UnsupportedError("it lacks operands")
    d, a_operand, b_operand, *rest = decoding.operands
    keeps, *options = rest[2 * is_sparse :]
    in_registers = isinstance(a_operand, Group)
    values = [integer_of(option) for option in options]
    negates = len(values) >= 2 and values[0] * values[1] < 0
    *_, a_transposed, b_transposed = 0, 0, *values[2:]
    a_transposed = 0 if in_registers else a_transposed
    count = columns // (4 if type == "f16" else 2)
    op = Multiply(
        columns=columns,
        accumulators=_words(decoding, d, count),
        accumulator_count=count,
        b_descriptor=decoding.wide(b_operand),
        a_tile=Tile(depth=stored, per_row=a.per_row, is_k_major=not a_transposed),
        b_tile=Tile(depth=depth, per_row=b.per_row, is_k_major=not b_transposed),
        load_a=panel_loader(a, stored, not a_transposed).address,
        load_b=panel_loader(b, depth, not b_transposed, COLUMN_ORDER).address,
        multiply=product(type, a.sum_kind, depth, negates, saturates).address,
    )
    op.keeps, op.keeps_flip = decoding.predicate(keeps)
    if is_sparse:
        op.sparsity = Sparsity(
            metadata=decoding.word(rest[0]),
            selector=integer_of(rest[1]) % 2,
            depth=stored,
            width=a.sum_kind.bits // 8,
        )
    if in_registers:
        op.a_registers = _words(decoding, a_operand, 4)
    else:
        op.a_descriptor = decoding.wide(a_operand)
    tracked = decoding.storage.tracked
    named = registers_in([d, a_operand] if in_registers else [d])
    op.tracked, op.numbers = len(tracked), I32s(tracked[register.name] for register in named)
    decoding.emit(issue, op)


@decodes("wgmma.fence", "wgmma.commit_group", "wgmma.wait_group")
def _decode_group(decoding: Decoding) -> None:
    take_aligned(decoding)
    action = decoding.instruction.modifiers[0]
    if action == "wait_group":
        decoding.emit(_wait, Wait(newest=take_newest(decoding)))
    else:
        decoding.emit(_fence if action == "fence" else _commit, Op())
