"""What a thread can meet between two accesses, so that a fix can name the line to change.

Routes follow the control flow, among the instructions that ran. They choose words, never findings.
"""

import functools
from collections.abc import Callable, Iterable

from fencepost.machine.control_flow import Graph, predecessors_of, reachable
from fencepost.ptx.flow import basic_blocks
from fencepost.ptx.kernel import Kernel
from fencepost.ptx.syntax import Instruction

Test = Callable[[Instruction], bool]

_RELEASING, _ACQUIRING = {"release", "acq_rel", "sc"}, {"acquire", "acq_rel", "sc"}
_STRONG = {"volatile", "relaxed", "release", "acquire"}
_WIDE = {"gl", "gpu", "sys"}


class Routes:
    def __init__(self, ptx: Kernel, ran: Iterable[object]) -> None:
        self._ptx, self._instructions, self._ran = ptx, ptx.instructions, list(map(bool, ran))

    def unreleased_signal(self, access: int, is_local: bool) -> int | None:
        """A write of a flag that follows an access, if nothing releases on the way to any."""
        return self._bare_flag(self._onward, access, ("st", "atom", "red"), _RELEASING, is_local)

    def unacquired_poll(self, access: int, is_local: bool) -> int | None:
        """A read of a flag that precedes an access, if nothing acquires on the way from any."""
        return self._bare_flag(self._backward, access, ("ld", "atom"), _ACQUIRING, is_local)

    def skipped_barrier(self, before: int, after: int) -> int | None:
        """A barrier that lies on every route between two accesses, but not on every one to `after`.

        If the two race all the same, the thread of `after` went around it.
        """
        barriers = self._where(_is_cta_barrier)
        if before in reachable(self._onward, self._onward[after], barriers):
            return None
        ahead = reachable(self._onward, self._onward[before], barriers)
        certain = {site for site in barriers if not self._instructions[site].guard}
        if after in ahead or after not in reachable(self._onward, [0], certain):
            return None
        between = ahead & barriers & reachable(self._backward, [after])
        return min(between, default=None)

    def proxy_fence_of(self, space: str, access: int, use: int) -> int | None:
        """A proxy fence between an access and its use, if all of them are for that one space."""
        fences = self._where(lambda each: each.mnemonic.startswith("fence.proxy.async"))
        met = fences & reachable(self._onward, [access], {use})
        met &= reachable(self._backward, [use], {access})
        is_all = all(space in self._instructions[site].mnemonic for site in met)
        return min(met, default=None) if is_all else None

    def _bare_flag(
        self, graph: Graph, access: int, opcodes: tuple[str, ...], orders: set[str], is_local: bool
    ) -> int | None:
        def orders_memory(each: Instruction) -> bool:
            words, is_atomic = set(each.modifiers), each.opcode in ("atom", "red")
            is_fence = each.opcode in ("fence", "membar") and "proxy" not in words
            is_full_fence = is_fence and not words & (_RELEASING | _ACQUIRING)
            is_wide = (
                bool(words & _WIDE) or "cluster" in words or (is_atomic and "cta" not in words)
            )
            return (is_full_fence or bool(words & orders)) and (is_local or is_wide)

        flags = self._where(lambda each: each.opcode in opcodes and _is_strong(each)) - {access}
        fences = self._where(orders_memory)
        met = reachable(graph, graph[access], flags | fences)
        nearest = min(met & flags, key=lambda site: abs(site - access), default=None)
        return None if met & fences else nearest

    def _where(self, test: Test) -> set[int]:
        return {n for n, each in enumerate(self._instructions) if self._ran[n] and test(each)}

    @functools.cached_property
    def _onward(self) -> Graph:
        blocks = basic_blocks(self._ptx.function.body)
        onward, starts = list[list[int]](), []
        for block in blocks:
            starts.append(len(onward))
            onward += [[len(onward) + n + 1] for n in range(len(block.instructions))]
        for start, block in zip(starts, blocks, strict=True):
            if block.instructions:
                onward[start + len(block.instructions) - 1] = [starts[n] for n in block.successors]
        return onward

    @functools.cached_property
    def _backward(self) -> Graph:
        return predecessors_of(self._onward)


def _is_strong(access: Instruction) -> bool:
    return access.opcode in ("atom", "red") or not _STRONG.isdisjoint(access.modifiers)


def _is_cta_barrier(each: Instruction) -> bool:
    is_barrier = each.opcode in ("bar", "barrier") and "warp" not in each.modifiers
    return is_barrier and "sync" in each.modifiers and len(each.operands) == 1
