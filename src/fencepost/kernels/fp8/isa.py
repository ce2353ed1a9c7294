# mypy: allow-untyped-decorators
"""Loops, memory accesses and barriers, as plain functions for use while a kernel is traced.

`dsl_loc_tracing` gives an instruction its caller's source line, which is where findings point.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import flydsl.expr as fx
from flydsl._mlir import ir
from flydsl._mlir.dialects import llvm, scf
from flydsl.compiler.protocol import construct_from_ir_values, extract_to_ir_values
from flydsl.expr import rocdl
from flydsl.expr.meta import dsl_loc_tracing
from flydsl.expr.typing import as_ir_value

Value: TypeAlias = Any
"""A scalar, vector or pointer of the traced kernel. A Python int will do for a scalar."""
State = TypeVar("State")

WORKGROUP_BARRIER = -1
CLUSTER_BARRIER = -3


@contextmanager
def when(condition: Value) -> Iterator[None]:
    with ir.InsertionPoint(scf.IfOp(as_ir_value(condition)).then_block):
        yield
        scf.YieldOp([])


def repeat(count: Value, body: Callable[[Value, State], State], state: State) -> State:
    """A loop at run time. `state` is nested lists and tuples of values."""

    def unflatten(values: Value) -> State:
        rebuilt: State = construct_from_ir_values(type(state), state, list(values))
        return rebuilt

    bounds = (as_ir_value(fx.Int32(each)) for each in (0, count, 1))
    loop = scf.ForOp(*bounds, extract_to_ir_values(state))
    with ir.InsertionPoint(loop.body):
        after = body(fx.Int32(loop.induction_variable), unflatten(loop.inner_iter_args))
        scf.YieldOp(extract_to_ir_values(after))
    return unflatten(loop.results)


def minimum(left: Value, right: Value) -> Value:
    return (left < right).select(left, right)


def overlap(first: Value, count: int, total: Value) -> Value:
    """How many of `count` items from `first` on are below `total`.

    A clamp would compile to v_med3_i32, and a descriptor must stay in scalar registers.
    """
    return minimum(first + count, total) - minimum(first, total)


def lds(offset: Value) -> Value:
    return fx.get_dyn_shared(fx.Uint8) + offset


def in_vgpr(pointer: Value) -> Value:
    """The same LDS pointer, but opaque: the compiler cannot recompute it just before each use."""
    address = as_ir_value(fx.Int32(fx.ptrtoint(pointer)))
    opaque = llvm.inline_asm(address.type, [address], "", "=v,0", has_side_effects=True)
    return fx.inttoptr(pointer.type, fx.Int32(opaque))


@dsl_loc_tracing
def load_scalar(pointer: Value, dtype: Value) -> Value:
    return dtype(llvm.load(dtype.ir_type, fx.to_llvm_ptr(pointer)))


@dsl_loc_tracing
def load(pointer: Value, dtype: Value, count: int) -> Value:
    vector = ir.VectorType.get([count], dtype.ir_type)
    return fx.Vector(llvm.load(vector, fx.to_llvm_ptr(pointer), alignment=16))


@dsl_loc_tracing
def store(pointer: Value, vector: Value, alignment: int = 16) -> None:
    llvm.store(as_ir_value(vector), fx.to_llvm_ptr(pointer), alignment=alignment)


def join(low: Value, high: Value) -> Value:
    return low.shuffle(high, list(range(2 * low.numel)))


def pin() -> None:
    """The instruction scheduler moves nothing across this point."""
    rocdl.sched_barrier(0)


@dsl_loc_tracing
def signal(barrier: int = WORKGROUP_BARRIER) -> None:
    pin()
    rocdl.s_barrier_signal(barrier)
    pin()


@dsl_loc_tracing
def wait(barrier: int = WORKGROUP_BARRIER) -> None:
    pin()
    rocdl.s_barrier_wait(barrier)
    pin()
