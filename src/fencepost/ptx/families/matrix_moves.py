"""ldmatrix and stmatrix. Each of the first lanes names one 16-byte row."""

import functools

from fencepost.machine.matrix import ROW_BYTES, split_row
from fencepost.machine.memory import generic_start, load_addresses, next_group
from fencepost.machine.op import LANES, NEXT
from fencepost.machine.state import Warp
from fencepost.native.function import native
from fencepost.native.memory import I32s
from fencepost.native.primitives import call, fill_bytes
from fencepost.native.vector import S32, S64, U8, Traced, Vector, concatenate, load, store
from fencepost.ordering.aligned import STAGING_STRIDE
from fencepost.ordering.records import READS, WRITES
from fencepost.ptx.decoding import Decoding, UnsupportedError, decodes, flatten
from fencepost.ptx.families.convergence import take_aligned
from fencepost.ptx.families.loads import Transfer, check_reads, write_group
from fencepost.ptx.qualifiers import place, take_space
from fencepost.ptx.syntax import Operand

REGISTER_BYTES = 4 * LANES
_PACKED_BITS = {"b6x16_p32": 6, "b4x16_p64": 4}


class MatrixMove(Transfer):
    rows: int  # the lanes that give an address
    registers: I32s
    shuffle: int


def _source_byte(shape: str, is_transposed: bool, register: int, byte: int) -> int:
    """Which byte of the rows, laid end to end, a byte of a register holds."""
    (group, thread), part = divmod(byte // 4, 4), byte % 4
    if not is_transposed:
        return register * REGISTER_BYTES + byte
    if shape == "m8n8":
        row, column = 8 * register + 2 * thread + part // 2, 2 * group + part % 2
    elif shape == "m16n16":
        row, column = 16 * (register // 2) + 4 * thread + part, 8 * (register % 2) + group
    else:
        row, column = 8 * register + 2 * thread + part % 2, 8 * (part // 2) + group
    return row * ROW_BYTES + column


def _register(registers: Vector, indices: Vector, number: int) -> Vector:
    return registers + load(indices + 4 * number, S32).to(S64) * 4


@functools.cache
def _row_loader(shape: str, is_transposed: bool, count: int, bits: int) -> Traced:
    together = 2 if shape == "m16n16" else 1

    def load_rows(addresses: Vector, registers: Vector, indices: Vector) -> None:
        for first in range(0, count, together):
            places = [load(addresses + 8 * (8 * first + row), S64) for row in range(8 * together)]
            rows = concatenate([split_row(load(row, U8, ROW_BYTES), bits) for row in places])
            for number in range(together):
                order = [
                    _source_byte(shape, is_transposed, number, b) for b in range(REGISTER_BYTES)
                ]
                store(_register(registers, indices, first + number), rows.pick(order))

    return Traced(f"ld.{shape}.{is_transposed}.{count}.{bits}", __name__, [int] * 3, load_rows)


@functools.cache
def _row_stager(shape: str, is_transposed: bool, count: int) -> Traced:
    order = sorted(range(REGISTER_BYTES), key=lambda b: _source_byte(shape, is_transposed, 0, b))

    def stage_rows(staging: Vector, registers: Vector, indices: Vector) -> None:
        for number in range(count):
            held = load(_register(registers, indices, number), U8, REGISTER_BYTES)
            for row in range(8):
                bytes_of_row = held.pick(order[row * ROW_BYTES : (row + 1) * ROW_BYTES])
                store(staging + (8 * number + row) * STAGING_STRIDE, bytes_of_row)

    return Traced(f"st.{shape}.{is_transposed}.{count}", __name__, [int] * 3, stage_rows)


@native
def _load(warp: Warp, op: MatrixMove, lanes: int) -> int:
    run, remaining = warp.run, op.rows
    addresses = run.addresses
    load_addresses(warp, op.place)
    while remaining:
        group = next_group(warp, op.site, op.place.space, ROW_BYTES, ROW_BYTES, remaining)
        remaining &= ~group
        keeps, host = 0, run.staging.address
        if run.region:
            check_reads(warp, op.site, READS, ROW_BYTES, group)
            keeps, host = -1, run.region.data - generic_start(run.region)
        else:
            fill_bytes(host, 0, ROW_BYTES)
        for lane in range(LANES):
            addresses[lane] = (
                host + (addresses[lane] & keeps) if group >> lane & 1 else addresses[lane]
            )
    call(op.shuffle, addresses, warp.registers, op.registers)
    return NEXT


@native
def _store(warp: Warp, op: MatrixMove, lanes: int) -> int:
    load_addresses(warp, op.place)
    call(op.shuffle, warp.run.staging, warp.registers, op.registers)
    remaining = op.rows
    while remaining:
        remaining &= ~write_group(warp, op, remaining)
    return NEXT


def _matrix_move(decoding: Decoding, address: Operand, values: Operand, count: int) -> MatrixMove:
    take_aligned(decoding)
    registers = [decoding.word(value) for value in flatten([values])]
    if len(registers) != count or count > 4:
        raise UnsupportedError(f"it moves {len(registers)} registers")
    where = place(decoding, address, take_space(decoding))
    rows = (1 << 8 * count) - 1
    return MatrixMove(
        place=where, size=ROW_BYTES, kind=WRITES, rows=rows, registers=I32s(registers)
    )


@decodes("ldmatrix")
def _decode_load(decoding: Decoding) -> None:
    decoding.expect_operands(2)
    shape, is_transposed = decoding.need("m8n8", "m16n16", "m8n16"), bool(decoding.take("trans"))
    count = int(decoding.need("x1", "x2", "x4")[1:]) * (2 if shape == "m16n16" else 1)
    type = decoding.need("b16") if shape == "m8n8" else decoding.need("b8", "b8x16")
    bits = _PACKED_BITS[decoding.need(*_PACKED_BITS)] if type == "b8x16" else 8
    op = _matrix_move(decoding, decoding.operands[1], decoding.operands[0], count)
    op.shuffle = _row_loader(shape, is_transposed, count, bits).address
    decoding.emit(_load, op)


@decodes("stmatrix")
def _decode_store(decoding: Decoding) -> None:
    decoding.expect_operands(2)
    shape, is_transposed = decoding.need("m8n8", "m16n8"), bool(decoding.take("trans"))
    count = int(decoding.need("x1", "x2", "x4")[1:])
    decoding.need("b16" if shape == "m8n8" else "b8")
    op = _matrix_move(decoding, decoding.operands[0], decoding.operands[1], count)
    op.shuffle = _row_stager(shape, is_transposed, count).address
    decoding.emit(_store, op)
