"""FlyDSL kernels whose two waves hand data over through a flag of workgroup scope."""

import flydsl.compiler as flyc
import flydsl.expr as fx

ORDER, SCOPE = fx.AtomicOrdering, fx.rocdl.SyncScope.Workgroup
ROUNDS = 3


@flyc.jit
def await_value(flag, value):
    while fx.generic_load(flag, memory_order=ORDER.Acquire, syncscope=SCOPE) != value:
        fx.rocdl.s_sleep(1)


@flyc.jit
def post(flag, value, adds: fx.Constexpr[bool], order: fx.Constexpr):
    if fx.thread_idx.x % 32 == 0:
        if fx.const_expr(adds):
            fx.atomic_add(flag, fx.Int32(1), syncscope=SCOPE, ordering=order)
        else:
            fx.generic_store(flag, fx.Int32(value), memory_order=order, syncscope=SCOPE)


@flyc.kernel
def relay(
    source: fx.Tensor,
    target: fx.Tensor,
    scratch: fx.Tensor,
    in_lds: fx.Constexpr[bool],
    adds: fx.Constexpr[bool],
    fault: fx.Constexpr[str],
):
    thread, lane = fx.thread_idx.x, fx.thread_idx.x % 32
    tile = fx.get_dyn_shared(fx.Int32)
    full = tile + 32 if fx.const_expr(in_lds) else fx.get_iter(scratch)
    empty = full + 1
    if thread == 0:
        full[0] = fx.Int32(0)
        empty[0] = fx.Int32(0)
    if fx.const_expr(fault != "no barrier"):
        fx.barrier()
    release = ORDER.Monotonic if fx.const_expr(fault == "relaxed") else ORDER.Release
    for step in range(ROUNDS):
        if thread < 32:
            await_value(empty, step)
            if fx.const_expr(fault == "early flag"):
                post(full, step + 1, adds, release)
            tile[lane] = source[step * 32 + lane]
            if fx.const_expr(fault != "early flag"):
                post(full, step + 1, adds, release)
        else:
            await_value(full, step + 1)
            target[step * 32 + lane] = tile[31 - lane]
            post(empty, step + 1, adds, ORDER.Release)


@flyc.jit
def launch(
    source: fx.Tensor,
    target: fx.Tensor,
    scratch: fx.Tensor,
    in_lds: fx.Constexpr[bool],
    adds: fx.Constexpr[bool],
    fault: fx.Constexpr[str],
):
    relay(source, target, scratch, in_lds, adds, fault).launch(
        grid=(1, 1, 1), block=(64, 1, 1), smem=256
    )
