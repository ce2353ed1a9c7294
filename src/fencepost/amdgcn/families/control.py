"""Branches, calls, the end of a wave, hardware registers, and hints."""

from fencepost.amdgcn import syntax
from fencepost.amdgcn.alu.binding import Bound, compute, result
from fencepost.amdgcn.alu.values import Form
from fencepost.amdgcn.counters import retire_all
from fencepost.amdgcn.decoding import WHOLE, Decoding, decodes, integer_of, word_of
from fencepost.amdgcn.families.barriers import end_membership
from fencepost.amdgcn.families.waits import wait_for_alu
from fencepost.amdgcn.modes import SHIFTS, hardware_field
from fencepost.amdgcn.registers import CLUSTER_STATUS, SCC_NUMBER
from fencepost.amdgcn.state import FLAT_SOURCES, PLAIN_ALU, SCALAR_LOADS, Wave
from fencepost.machine.faults import UnsupportedError, complain, fault, unsupported
from fencepost.machine.op import EXIT, JUMP, NEXT, STOP, Op
from fencepost.machine.printing import ASSERTION_FAILED
from fencepost.native.function import native

TRAPPED = fault(
    "trap",
    "the kernel executed s_trap, which aborts the launch",
    fix="see what guards it: compilers emit it for failed checks",
    here="traps",
)
PAST_THE_END = unsupported("as the last instruction: the wave runs past the end of the kernel")
OTHER_CALLEE = unsupported("through a pointer to one of several functions")
_CONDITIONS = {
    **{f"s_cbranch_scc{value}": (SCC_NUMBER, value == 0) for value in (0, 1)},
    **{
        f"s_cbranch_{name}{test}": (number, test == "z")
        for name, number in (("vcc", syntax.VCC), ("exec", syntax.EXEC))
        for test in ("z", "nz")
    },
}
_HINTS = (
    *("s_nop", "s_clause", "s_delay_alu", "s_setprio", "s_setprio_inc_wg", "s_version"),
    *("s_sleep", "s_sleep_var", "s_wakeup", "s_wakeup_barrier", "s_icache_inv", "s_code_end"),
    *("s_prefetch_inst", "s_prefetch_inst_pc_rel", "s_prefetch_data", "s_prefetch_data_pc_rel"),
    *("s_incperflevel", "s_decperflevel", "s_ttracedata", "s_ttracedata_imm", "s_denorm_mode"),
    "s_dcache_inv",
)


class Branch(Op):
    """The kernel builder sets `target` to the op at `label`."""

    condition: int  # word 0 for a branch that is always taken
    if_zero: bool

    def __init__(self, label: str, condition: int, if_zero: bool) -> None:
        super().__init__(condition=condition, if_zero=if_zero)
        self.label = label


class Call(Op):
    """The callee's instructions follow it."""

    callee: int  # a register
    expected: int


class ReadClock(Op):
    result: int


@native
def _branch(wave: Wave, op: Branch, lanes: int) -> int:
    return JUMP if (wave.registers[op.condition] == 0) == op.if_zero else NEXT


@native
def _call(wave: Wave, op: Call, lanes: int) -> int:
    if wave.registers[op.callee] == op.expected:
        return NEXT
    wave.run.unsupported = OTHER_CALLEE
    return STOP


@native
def stop(wave: Wave, op: Op, lanes: int) -> int:
    return STOP


@native
def run_off(wave: Wave, op: Op, lanes: int) -> int:
    wave.run.unsupported = PAST_THE_END
    return STOP


@native
def _trap(wave: Wave, op: Op, lanes: int) -> int:
    complain(wave, ASSERTION_FAILED if wave.has_failed_assertion else TRAPPED, op.site, 0, 0)
    return STOP


@native
def _end(wave: Wave, op: Op, lanes: int) -> int:
    retire_all(wave, op.site)
    wave.live = 0
    wave.cta.live_warps -= 1
    wave.cluster.live_warps -= 1
    end_membership(wave, op.site)
    return EXIT


@native
def _read_clock(wave: Wave, op: ReadClock, lanes: int) -> int:
    wave.registers[op.result], wave.registers[op.result + 1] = wave.run.steps, wave.run.steps >> 32
    return NEXT


@decodes("s_branch", *_CONDITIONS)
def _decode_branch(decoding: Decoding) -> None:
    (label,) = decoding.expect_operands(1)
    if label not in decoding.function.labels:
        raise UnsupportedError("its target is not a label of this kernel")
    decoding.effects.drains = True  # LLVM relies on this even if it is not taken
    number, if_zero = _CONDITIONS.get(decoding.name, (None, True))
    if number is not None:
        decoding.effects.reads.append((number, 1, WHOLE))
        decoding.reads_steer()
    decoding.emit(_branch, Branch(str(label), 0 if number is None else word_of(number), if_zero))


@decodes("s_swap_pc_i64")
def _decode_call(decoding: Decoding) -> None:
    if len(decoding.operands) != 3:  # inlining adds the callee's number
        raise UnsupportedError("the call is recursive, or we cannot tell its function")
    callee, expected = decoding.scalar(decoding.operands[1], 2), integer_of(decoding.operands[2])
    decoding.reads_steer()
    decoding.effects.drains = True
    wait_for_alu(decoding)  # LLVM leaves expert mode for a call, and its callees rely on that
    decoding.emit(_call, Call(callee=callee, expected=expected))


@decodes("s_endpgm")
def _decode_end(decoding: Decoding) -> None:
    decoding.emit(_end, Op())


@decodes("s_trap")
def _decode_trap(decoding: Decoding) -> None:
    decoding.emit(_trap, Op())


@decodes(*_HINTS)
def _decode_hint(decoding: Decoding) -> None:
    pass


@decodes("s_set_vgpr_msb", "s_round_mode")
def _decode_mode(decoding: Decoding) -> None:
    integer_of(decoding.expect_operands(1)[0])
    decoding.effects.drains = decoding.name == "s_set_vgpr_msb"


@decodes("v_nop")
def _decode_vector_nop(decoding: Decoding) -> None:
    decoding.effects.unit = PLAIN_ALU


@decodes("global_prefetch_b8", "flat_prefetch_b8")
def _decode_prefetch(decoding: Decoding) -> None:
    for name in ("offset", "scope", "th", "nv"):
        decoding.modifiers.pop(name, None)
    decoding.effects.unit, decoding.effects.translates = FLAT_SOURCES, "copy"


@decodes("s_sendmsg")
def _decode_message(decoding: Decoding) -> None:
    if decoding.operands != ["sendmsg(MSG_DEALLOC_VGPRS)"]:
        raise UnsupportedError("we do not know this message")
    decoding.effects.drains = True


@decodes("s_get_shader_cycles_u64", "s_sendmsg_rtn_b64")
def _decode_clock(decoding: Decoding) -> None:
    target, *message = decoding.expect_operands(1, 2)
    if message not in ([], ["sendmsg(MSG_RTN_GET_REALTIME)"]):
        raise UnsupportedError("we do not know this message")
    decoding.effects.depends_on_schedule = True
    decoding.effects.queues = (SCALAR_LOADS,) if message else ()
    decoding.emit(_read_clock, ReadClock(result=decoding.scalar_result(target, 2)))


@decodes("s_setreg_imm32_b32")
def _decode_set_register(decoding: Decoding) -> None:
    field, value = decoding.expect_operands(2)
    integer_of(value)
    if (register := hardware_field(field)[0]) not in SHIFTS:
        raise UnsupportedError(f"we do not model the hardware register {register}")
    decoding.effects.drains = True


@decodes("s_getreg_b32")
def _decode_get_register(decoding: Decoding) -> None:
    target, field = decoding.expect_operands(2)
    register, first, width = hardware_field(field)
    if register != "IB_STS2" or first + width > 32:
        raise UnsupportedError(f"we do not model the hardware register {register}")
    decoding.effects.drains = True
    compute(
        decoding,
        lambda status: status >> first & (1 << width) - 1,
        [result(decoding, target, "u32")],
        [Bound(Form("u32", is_uniform=True), (CLUSTER_STATUS,))],
        f"{first}.{width}",
    )
