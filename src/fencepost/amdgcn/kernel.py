"""A kernel, decoded into a program. It holds nothing of any one launch, so it can be cached."""

from collections.abc import Callable

from fencepost.amdgcn import families  # noqa: F401
from fencepost.amdgcn.alu.binding import move
from fencepost.amdgcn.arguments import may_call_host
from fencepost.amdgcn.decoding import DECODERS, Context, Decoding, Effects, Span, word_of
from fencepost.amdgcn.families.atomics import first_guesses
from fencepost.amdgcn.families.control import Branch, run_off, stop
from fencepost.amdgcn.families.cross_lane import take_dpp
from fencepost.amdgcn.families.flags import mark_flags
from fencepost.amdgcn.families.host_buffer import divert_accesses
from fencepost.amdgcn.families.lds_barriers import POLLED_BY
from fencepost.amdgcn.families.multicast import check_unmatched
from fencepost.amdgcn.families.start import start_op
from fencepost.amdgcn.hazards import check_op, entry_of
from fencepost.amdgcn.modes import Mode, modes_of
from fencepost.amdgcn.polls import find_polls
from fencepost.amdgcn.registers import TEMPORARY, RegisterFile
from fencepost.amdgcn.state import Wave, WaveCluster, Workgroup
from fencepost.amdgcn.syntax import Function, Instruction
from fencepost.machine.faults import UnsupportedError
from fencepost.machine.lanewise import Lanewise
from fencepost.machine.op import ALL_LANES, LANES, Op
from fencepost.machine.state import Program
from fencepost.native.memory import U32s, sizeof, view

Instrument = Callable[[int, Effects, list[Op]], list[Op]]
"""Given a site and its ops, returns those to run instead."""


class Code:
    def __init__(self, function: Function, instrument: Instrument | None = None) -> None:
        self.context = Context(
            function, RegisterFile(function.vgprs), set(), first_guesses(function)
        )
        self._instrument = instrument
        if any(each.mnemonic in POLLED_BY for each in function.instructions):
            self.context.features.add("lds barriers")
        self.unsupported: dict[int, str] = {}
        modes = modes_of(function)
        decoded = [self._decode(site, mode) for site, mode in enumerate(modes)]
        self.effects = [effects for _, effects in decoded]
        self.polls = find_polls(function, self.effects)
        self.flag_writers = mark_flags(self.polls, decoded) if self.polls else set()
        if may_call_host(function):
            divert_accesses(decoded)
        self.ops: list[Op] = []
        self._starts: dict[int, int] = {}
        self._hazards: list[int] = []
        self._add(len(function.instructions), [start_op(function)])
        targets = _branch_targets(function)
        for site, mode in enumerate(modes):
            if site in targets:
                self._check_hazards()
                self._starts[site] = len(self.ops)
            self._add_instruction(site, mode, *decoded[site])
        self._add_ending(len(function.instructions))
        self.program = self._link()

    def _add(self, site: int, ops: list[Op]) -> None:
        for op in ops:
            op.site = site
        self.ops += ops

    def _decode(self, site: int, mode: Mode | None) -> tuple[list[Op], Effects]:
        instruction = self.context.function.instructions[site]
        try:
            return _decode(instruction, mode, self.context) if mode else ([], Effects())
        except UnsupportedError as error:
            self.unsupported[site] = str(error)
            return [Op(run=stop.address, guard_flip=ALL_LANES)], Effects()

    def _add_instruction(
        self, site: int, mode: Mode | None, ops: list[Op], effects: Effects
    ) -> None:
        self._hazards += entry_of(site, effects, mode) if mode else []
        # Hazards are checked together, at the last moment before anything could change them.
        if effects.queues or not all(type(op) is Lanewise for op in ops):
            self._check_hazards()
        self._add(site, self._instrument(site, effects, ops) if self._instrument else ops)

    def _check_hazards(self) -> None:
        if self._hazards:
            self._add(len(self.context.function.instructions), [check_op(self._hazards)])
            self._hazards = []

    def _add_ending(self, count: int) -> None:
        self._starts[count] = len(self.ops)
        self._add(count - 1, [Op(run=run_off.address, guard_flip=ALL_LANES)])

    def _link(self) -> Program:
        function, registers, features, _ = self.context
        ops = self.ops
        # Plain addresses, since a chain of owners would be freed recursively.
        for rank, op in enumerate(ops):
            op.rank, op.next = rank, view(Op, ops[min(rank + 1, len(ops) - 1)].address)
            if isinstance(op, Branch):
                op.target = view(Op, ops[self._starts[function.labels[op.label]]].address)
        return Program(
            entry=ops[0],
            register_count=registers.size,
            constants=U32s(registers.constants),
            constant_count=len(registers.constants),
            local_bytes=function.scratch_bytes,
            warp_bytes=sizeof(Wave),
            cta_bytes=sizeof(Workgroup),
            cluster_bytes=sizeof(WaveCluster),
            has_flags="flags" in features or bool(self.polls),
            finish=check_unmatched.address,
        )


def _branch_targets(function: Function) -> set[int]:
    operands = (o for i in function.instructions if "branch" in i.mnemonic for o in i.operands)
    return {function.labels[o] for o in operands if isinstance(o, str) and o in function.labels}


def _decode_one(instruction: Instruction, mode: Mode, context: Context) -> Decoding:
    decoding = Decoding(instruction, mode, context)
    if decoding.name not in DECODERS:
        raise UnsupportedError("we do not know this instruction")
    if instruction.mnemonic.endswith("_dpp"):
        take_dpp(decoding)
    DECODERS[decoding.name](decoding)
    if decoding.modifiers:
        raise UnsupportedError(f"we do not know {next(iter(decoding.modifiers))} here")
    return decoding


def _decode(instruction: Instruction, mode: Mode, context: Context) -> tuple[list[Op], Effects]:
    first = _decode_one(instruction, mode, context)
    if not instruction.partner:
        return first.ops, first.effects
    second = _decode_one(instruction.partner, mode, context)
    if not all(len(half.ops) == 1 and type(half.ops[0]) is Lanewise for half in (first, second)):
        raise UnsupportedError("these two cannot be issued together")
    first.effects.other_half = second.effects
    return _in_parallel(first, second), first.effects


def _overlaps(writes: list[Span], reads: list[Span]) -> bool:
    return any(w < r + m and r < w + n for w, n, _ in writes for r, m, _ in reads)


def _in_parallel(first: Decoding, second: Decoding) -> list[Op]:
    """Both halves of a dual instruction read their sources before either writes."""
    if not _overlaps(first.effects.writes, second.effects.reads):
        return first.ops + second.ops
    if not _overlaps(second.effects.writes, first.effects.reads):
        return second.ops + first.ops
    (op,), ((number, count, _),) = first.ops, first.effects.writes
    assert isinstance(op, Lanewise)
    first.ops = []
    for index in range(count):
        op.operands[index] = temporary = TEMPORARY + index * LANES
        move(first, word_of(number + index), temporary)
    return [op, *second.ops, *first.ops]
