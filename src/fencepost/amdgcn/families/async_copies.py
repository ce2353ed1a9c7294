"""Each lane's own copies between global memory and LDS (ISA 10.8)."""

from fencepost.amdgcn.decoding import DST, SRC1, Decoding, decodes
from fencepost.amdgcn.families.addresses import (
    IN_GLOBAL,
    IN_LDS,
    Access,
    Where,
    in_lds,
    locate,
    take_address,
    take_scope,
    transfer,
)
from fencepost.amdgcn.families.loads import SIZES
from fencepost.amdgcn.families.multicast import request_lanes, take_multicast
from fencepost.amdgcn.registers import EXEC
from fencepost.amdgcn.state import ASYNC_LOADS, ASYNC_STORES, Wave
from fencepost.machine.op import NEXT
from fencepost.native.function import native
from fencepost.ordering.records import IN_FLIGHT, READS, WRITES


class Copy(Access):
    lds: Where
    multicast: int


@native
def _copy(wave: Wave, op: Copy, lanes: int) -> int:
    """A lane whose LDS address is out of range does nothing."""
    lanes = locate(wave, op.site, op.lds, op.size, lanes)
    source, target = (op.where, op.lds) if op.queue == ASYNC_LOADS else (op.lds, op.where)
    transfer(wave, op, source, op.kind | READS, lanes)
    if op.multicast:
        request_lanes(wave, op.site, op.multicast, lanes)
    transfer(
        wave,
        op,
        target,
        op.kind | WRITES if op.queue == ASYNC_STORES else IN_FLIGHT | WRITES,
        lanes,
    )
    return NEXT


_FORMS = ("global_load_async_to", "cluster_load_async_to", "global_store_async_from")


@decodes(*(f"{form}_lds_b{bits}" for form in _FORMS for bits in (8, 32, 64, 128)))
def _decode(decoding: Decoding) -> None:
    loads, size = "load" in decoding.name, SIZES[decoding.name.rpartition("_b")[2]]
    operands, effects = decoding.expect_operands(3), decoding.effects
    lds = operands.pop(0 if loads else 1)
    op = Copy(where=take_address(decoding, operands, size), size=size)
    op.lds = in_lds(decoding, lds, DST if loads else SRC1, op.where.offset)
    op.multicast = take_multicast(decoding)
    op.kind, op.queue = IN_FLIGHT | take_scope(decoding), ASYNC_LOADS if loads else ASYNC_STORES
    decoding.reads_steer()
    effects.queues, effects.translates = (op.queue,), "copy"
    effects.source, effects.target = (IN_GLOBAL, IN_LDS) if loads else (IN_LDS, IN_GLOBAL)
    decoding.emit(_copy, op, EXEC)
