"""Special registers. Each is given a place in the register file, filled when its warp starts."""

from fencepost.machine.memory import SHARED_STRIDE
from fencepost.machine.op import LANES, NEXT, Op
from fencepost.machine.state import Warp
from fencepost.native.function import native
from fencepost.native.memory import I64s, view
from fencepost.ptx.decoding import UnsupportedError

_BY_AXIS = ("tid", "ntid", "ctaid", "nctaid", "clusterid", "nclusterid", "cluster_ctaid")
_NAMES = (
    *_BY_AXIS,
    *("cluster_nctaid", "laneid", "warpid", "nwarpid", "smid", "nsmid", "gridid"),
    *("cluster_ctarank", "cluster_nctarank", "is_explicit_cluster"),
    *("lanemask_lt", "lanemask_le", "lanemask_eq", "lanemask_ge", "lanemask_gt"),
    *("dynamic_smem_size", "total_smem_size", "clock", "clock_hi", "shared", "driver"),
)
(
    TID, NTID, CTAID, NCTAID, CLUSTERID, NCLUSTERID, CLUSTER_CTAID,
    CLUSTER_NCTAID, LANEID, WARPID, NWARPID, SMID, NSMID, GRIDID,
    CTARANK, NCTARANK, IS_EXPLICIT,
    BELOW, UP_TO, AT, FROM, ABOVE,
    DYNAMIC_SHARED, TOTAL_SHARED, CLOCK, CLOCK_HIGH, SHARED_VARIABLE, IF_COOPERATIVE,
) = range(len(_NAMES))  # fmt: skip

# Time passes by one for each instruction.
CLOCKS = {
    "%clock": "clock",
    "%clock64": "clock",
    "%clock_hi": "clock_hi",
    "%globaltimer": "clock",
    "%globaltimer_lo": "clock",
    "%globaltimer_hi": "clock_hi",
}
WARPS_PER_SM = 64


class Preset(Op):
    which: int
    argument: int  # an axis, or an address
    register: int
    bits: int


@native
def _uniform_value(warp: Warp, which: int, argument: int) -> int:
    run, cta = warp.run, warp.cta
    if which <= CLUSTER_NCTAID:
        index, span, clusters = cta.index[argument], run.cluster_shape[argument], run.grid[argument]
        by_axis = (0, run.block[argument], index, clusters * span, index // span, clusters)
        return (
            index % span
            if which == CLUSTER_CTAID
            else span
            if which > CLUSTER_CTAID
            else by_axis[which]
        )
    if which <= IS_EXPLICIT:
        sm = (warp.cluster.number * run.ctas_per_cluster + cta.rank) % run.sms
        count = run.ctas_per_cluster
        values = (warp.index, WARPS_PER_SM, sm, run.sms, 1, cta.rank, count, -int(count > 1))
        return values[which - WARPID]
    if which == IF_COOPERATIVE:
        return argument if run.is_cooperative else 0
    own_shared = cta.rank * SHARED_STRIDE + argument
    others = (run.dynamic_shared_bytes, run.shared_bytes, run.steps, run.steps >> 32, own_shared)
    return others[which - DYNAMIC_SHARED]


@native
def _preset(warp: Warp, op: Preset, lanes: int) -> int:
    values, which, block = warp.run.addresses, op.which, warp.run.block
    if which == TID and block[0] == warp.run.threads:
        for lane in range(LANES):
            values[lane] = 0 if op.argument else warp.index * LANES + lane
    elif which == TID:
        below = (1, block[0], block[0] * block[1])[op.argument]
        for lane in range(LANES):
            values[lane] = (warp.index * LANES + lane) // below % block[op.argument]
    elif which == LANEID or BELOW <= which <= ABOVE:
        for lane in range(LANES):
            masks = ((1 << lane) - 1, (2 << lane) - 1, 1 << lane, -1 << lane, -2 << lane)
            values[lane] = lane if which == LANEID else masks[which - BELOW]
    else:
        value = _uniform_value(warp, which, op.argument)
        for lane in range(LANES):
            values[lane] = value
    target = warp.registers + op.register
    for lane in range(1 if op.bits == 1 else LANES):
        if op.bits == 64:
            view(I64s, target.address)[lane] = values[lane]
        else:
            target[lane] = values[lane]
    return NEXT


def special_op(name: str, register: int, bits: int) -> Op:
    base, _, axis = CLOCKS.get(name, name[1:]).partition(".")
    is_vector = base in _NAMES[:LANEID]
    if base not in _NAMES[:SHARED_VARIABLE] or axis not in (
        ("x", "y", "z") if is_vector else ("",)
    ):
        raise UnsupportedError(f"we do not know {name}")
    which, argument = _NAMES.index(base), "xyz".index(axis)
    return Preset(run=_preset.address, which=which, argument=argument, register=register, bits=bits)


def driver_op(name: str, address: int, register: int, bits: int) -> Op:
    """`%envreg1` and `2` are the halves of a pointer, which only a cooperative launch has."""
    if not name.startswith("%envreg"):
        return shared_address_op(address, register, bits)
    half = address >> 32 if name == "%envreg1" else address & 0xFFFFFFFF
    return Preset(
        run=_preset.address, which=IF_COOPERATIVE, argument=half, register=register, bits=bits
    )


def shared_address_op(offset: int, register: int, bits: int) -> Op:
    return Preset(
        run=_preset.address, which=SHARED_VARIABLE, argument=offset, register=register, bits=bits
    )
