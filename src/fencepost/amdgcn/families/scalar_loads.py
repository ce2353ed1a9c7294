"""s_load (ISA 8.1)."""

from fencepost.amdgcn.counters import begin_access
from fencepost.amdgcn.decoding import Decoding, decodes, integer_of
from fencepost.amdgcn.families.addresses import IN_GLOBAL, scalar_pair, take_scope
from fencepost.amdgcn.families.loads import SIZES
from fencepost.amdgcn.state import SCALAR_LOADS, Wave
from fencepost.amdgcn.syntax import Constant
from fencepost.machine.memory import GLOBAL, find_range
from fencepost.machine.op import ALL_LANES, NEXT, Op
from fencepost.native.function import native
from fencepost.native.primitives import copy_bytes, fill_bytes
from fencepost.ordering.records import MANY_LANES, READS
from fencepost.ordering.shadow import touch


class ScalarLoad(Op):
    result: int
    base: int
    index: int
    scale: int
    offset: int
    size: int
    unused_bits: int  # of 64, for a signed byte or half
    kind: int


@native
def _load(wave: Wave, op: ScalarLoad, lanes: int) -> int:
    target, aligned = wave.registers + op.result, -min(op.size, 4)
    address = (scalar_pair(wave, op.base) & aligned) + (op.offset & aligned)
    address += wave.registers[op.index] * op.scale & aligned
    fill_bytes(target.address, 0, max(op.size, 4))
    region = find_range(wave, op.site, -1, address, op.size, 1, GLOBAL)
    if region:
        if region.tracks_reads:
            begin_access(wave, op.site, SCALAR_LOADS, op.kind, ALL_LANES)
            touch(wave.run.access, region, address - region.start, op.size, MANY_LANES)
        else:
            region.has_untracked_reads = True
        copy_bytes(target.address, region.data + address - region.start, op.size)
        target[0] = target[0] << op.unused_bits >> op.unused_bits
    return NEXT


@decodes(
    *(f"s_load_{letter}{bits}" for bits in SIZES for letter in ("iu" if SIZES[bits] < 4 else "b"))
)
def _decode(decoding: Decoding) -> None:
    (target, base, index), effects = decoding.expect_operands(3), decoding.effects
    letter, size = decoding.name[len("s_load_")], SIZES[decoding.name[len("s_load_b") :]]
    op = ScalarLoad(size=size, base=decoding.scalar(base, 2), offset=decoding.number("offset"))
    if isinstance(index, Constant):
        op.offset += integer_of(index)
    else:
        op.index = decoding.scalar(index)
    op.scale = size if decoding.flag("scale_offset") else 1
    op.unused_bits, op.kind = 64 - 8 * size if letter == "i" else 0, READS | take_scope(decoding)
    decoding.reads_steer()
    op.result = decoding.scalar_result(target, -(-size // 4))
    effects.queues, effects.translates = (SCALAR_LOADS,), "scalar"
    effects.source, effects.offset = IN_GLOBAL, op.offset
    decoding.emit(_load, op)
