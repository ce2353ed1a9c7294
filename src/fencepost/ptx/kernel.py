"""A kernel, decoded into a program. It holds nothing of any one launch, so it can be cached."""

import dataclasses
import functools
from collections.abc import Callable

from fencepost.launch.model import Signature
from fencepost.machine.op import ALL_LANES, Op
from fencepost.machine.state import Program
from fencepost.native.memory import U32s, sizeof, view
from fencepost.ptx import families  # noqa: F401
from fencepost.ptx.calls import inline_calls
from fencepost.ptx.dataflow import Dataflow
from fencepost.ptx.decoding import Decoding, UnsupportedError, decode
from fencepost.ptx.families.atomics import split_words
from fencepost.ptx.families.control import Branch, finish_cluster, stop
from fencepost.ptx.families.convergence import gather_op
from fencepost.ptx.families.loads import Transfer
from fencepost.ptx.families.rendezvous import Rendezvous
from fencepost.ptx.families.wgmma_registers import touch_op, touches_of
from fencepost.ptx.flow import arrange
from fencepost.ptx.operands import symbols_in
from fencepost.ptx.register_file import RegisterFile
from fencepost.ptx.signature import signature
from fencepost.ptx.state import PtxCluster, PtxCta, PtxWarp
from fencepost.ptx.syntax import Function, Instruction, Label, Module
from fencepost.ptx.variables import lay_out

# These wait only for lanes that have not exited.
_TOLERATE_EXITS = ("barrier", "setmaxnreg")

Instrument = Callable[[int, list[Op]], list[Op]]
"""Given a site and its ops, returns more ops to run before them. Those set their own guards."""


class Kernel:
    """A *site* is an index into `instructions`."""

    def __init__(self, module: Module, function: Function) -> None:
        inlined = inline_calls(module, function)
        self.module = module
        self.function = dataclasses.replace(inlined, body=arrange(inlined.body))
        self.instructions = [i for i in self.function.body if isinstance(i, Instruction)]
        used = {s.name for i in self.instructions for s in symbols_in(i.operands)}
        self.layout = lay_out(module, self.function, used)
        self.dataflow = Dataflow(self.function.body, [*module.variables, *inlined.variables])

    @functools.cached_property
    def signature(self) -> Signature:
        return signature(self.module, self.function, self.dataflow)

    @functools.cached_property
    def code(self) -> "Code":
        return Code(self)

    @functools.cached_property
    def site_numbers(self) -> dict[Instruction, int]:
        return {instruction: site for site, instruction in enumerate(self.instructions)}


class Code:
    def __init__(self, kernel: Kernel, instrument: Instrument | None = None) -> None:
        self.registers = RegisterFile(kernel.function, kernel.layout)
        self.features: set[str] = set()
        self.unsupported: dict[int, str] = {}
        self.ops: list[Op] = []
        self._labels: dict[str, int] = {}
        self._touches: list[int] = []
        site = 0
        for item in kernel.function.body:
            if isinstance(item, Label):
                self._check_touches(site - 1)
                self._labels[item.name] = len(self.ops)
            else:
                self._add(item, site, instrument)
                site += 1
        self.program = self._link(kernel)

    def _decode(self, instruction: Instruction, site: int) -> list[Op]:
        try:
            ops = decode(Decoding(instruction, self.registers, self.features))
        except UnsupportedError as error:
            self.unsupported[site] = str(error)
            ops = [Op(run=stop.address)]
        if "aligned" in instruction.modifiers:
            ops.insert(0, gather_op(needs_all=instruction.opcode not in _TOLERATE_EXITS))
        ops[:0], self.registers.before_next = self.registers.before_next, []
        return ops

    def _add(self, instruction: Instruction, site: int, instrument: Instrument | None) -> None:
        ops = self._decode(instruction, site)
        guard, flip = 0, ALL_LANES
        touches = touches_of(instruction, site, self.registers.tracked)
        if instruction.guard:
            guard = self.registers.register(instruction.guard)
            flip = ALL_LANES if instruction.guard.negated else 0
            self._check_touches(site)
            if touches:
                ops.insert(0, touch_op(touches, self.registers.tracked))
        else:
            # Touches are checked together, at the last moment before their meaning could change.
            self._touches += touches
            if instruction.opcode in ("wgmma", "bra", "brx", "ret", "exit"):
                self._check_touches(site)
        for op in ops:
            if not op.guard:
                op.guard, op.guard_flip = guard, flip
        for op in [*instrument(site, ops), *ops] if instrument else ops:
            op.site = site
            self.ops.append(op)

    def _check_touches(self, site: int) -> None:
        if self._touches:
            op = touch_op(self._touches, self.registers.tracked)
            op.guard_flip, op.site, self._touches = ALL_LANES, site, []
            self.ops.append(op)

    def _link(self, kernel: Kernel) -> Program:
        for op in self.registers.at_start:
            op.guard_flip, op.site = ALL_LANES, len(kernel.instructions)
        ops = [*self.registers.at_start, *self.ops]
        # Plain addresses, since a chain of owners would be freed recursively.
        for rank, op in enumerate(ops):
            op.rank, op.next = rank, view(Op, ops[min(rank + 1, len(ops) - 1)].address)
            if isinstance(op, Branch):
                op.target = view(Op, self.ops[self._labels[op.label.name]].address)
            elif isinstance(op, Rendezvous):
                op.target = view(Op, ops[rank + 2].address)
        split_words(ops)
        features, constants = self.features, self.registers.constants
        return Program(
            entry=ops[0],
            register_count=self.registers.size,
            constants=U32s(constants),
            constant_count=len(constants),
            local_bytes=kernel.layout.local_bytes,
            warp_bytes=sizeof(PtxWarp),
            cta_bytes=sizeof(PtxCta),
            cluster_bytes=sizeof(PtxCluster),
            has_copies="copies" in features,
            has_warpgroups="warpgroups" in features,
            has_flags="flags" in features or {"fences", "atomic results"} <= features,
            finish=finish_cluster.address,
        )

    @functools.cached_property
    def transfers(self) -> dict[int, Transfer]:
        """The loads, stores and atomics, by site."""
        return {op.site: op for op in self.ops if isinstance(op, Transfer)}

    def op_at(self, op: Op) -> Op:
        """The Python object, and so the class, of an op that compiled code points to."""
        return self.ops[op.rank - len(self.registers.at_start)]
