"""What each argument and each loaded value can influence.

A value *steers* if it can reach an address, a branch, EXEC or a descriptor. Each register carries
a set of origins, as the bits of an integer. LDS and scratch count as one register each.
"""

import functools
import operator
import re
from collections.abc import Iterable

from fencepost.amdgcn import syntax
from fencepost.amdgcn.arguments import dispatch_offset, user_sgprs
from fencepost.amdgcn.decoding import WHOLE, Effects, Span
from fencepost.amdgcn.families.addresses import IN_FLAT, IN_LDS, IN_SCRATCH
from fencepost.amdgcn.modes import successors
from fencepost.amdgcn.registers import FIRST_VGPR_NUMBER
from fencepost.amdgcn.syntax import Argument, Function

# Two origins that are no values: the pointer to the arguments, and that EXEC may lack some lanes.
_ARGUMENTS, _DIVERGED, _FIRST_DWORD = 1, 2, 2
_LDS_IF_FLAT = {IN_FLAT: IN_LDS}
_SEES_IDLE_LANES = re.compile(r"_dpp|lane|permute|swizzle|wmma|bcast|_tr\d")


def _union(origins: Iterable[int]) -> int:
    return functools.reduce(operator.or_, origins, 0)


def _origins(state: list[int], spans: list[Span]) -> int:
    total = 0
    for first, count, _ in spans:
        total |= state[first] if count == 1 else _union(state[first : first + count])
    return total


class Dataflow:
    def __init__(self, function: Function, effects: list[Effects]) -> None:
        self._function, self._effects = function, effects
        self._dwords = dispatch_offset(function) // 4
        self._bits: dict[int, int] = {}
        self._memories = {IN_LDS: 0, IN_SCRATCH: 0}
        self._steered_by = [0] * len(effects)
        self._control = self._stored = 0
        self._first_reads: dict[int, int] = {}
        # What the lanes outside EXEC still hold, in registers written since EXEC last changed.
        self._idle: dict[int, int] = {}
        self._solve()
        self._steering = _union(self._steered_by) | self._control

    def steers(self, argument: Argument) -> bool:
        return bool(self._steering & self._mask(argument))

    def is_stored(self, argument: Argument) -> bool:
        return bool(self._stored & self._mask(argument))

    def first_read(self, argument: Argument) -> int | None:
        return self._first_reads.get(argument.offset // 4)

    def limits(self, by_schedule: bool) -> list[int]:
        """The sites that steer by what they load, or else by a result that the schedule decides."""
        sites = self._sites(self._steering)
        return [s for s in sites if self._effects[s].depends_on_schedule == by_schedule]

    def loads_behind(self, site: int, control: bool) -> list[int]:
        return self._sites(self._steered_by[site] | (self._control if control else 0))

    def _sites(self, origins: int) -> list[int]:
        return sorted(site for site, bit in self._bits.items() if origins & bit)

    def _mask(self, argument: Argument) -> int:
        first, end = argument.offset // 4, -(-(argument.offset + argument.size) // 4)
        return (1 << end) - (1 << first) << _FIRST_DWORD

    def _bit(self, site: int) -> int:
        return self._bits.setdefault(site, 1 << _FIRST_DWORD + self._dwords + len(self._bits))

    def _at_start(self) -> list[int]:
        state, user = [0] * (FIRST_VGPR_NUMBER + self._function.vgprs), user_sgprs(self._function)
        if (pointer := user.firsts.get("kernarg_segment_ptr")) is not None:
            state[pointer] = state[pointer + 1] = _ARGUMENTS
        for register, dword in enumerate(user.preloaded, user.preloaded_at):
            state[register] = 1 << _FIRST_DWORD + dword
        return state

    def _solve(self) -> None:
        function = self._function
        edges = [successors(function, site) for site in range(len(self._effects))]
        leaders = {
            t for site, targets in enumerate(edges) if targets != [site + 1] for t in targets
        }
        entering, stale, memories = {0: self._at_start()}, {0}, dict(self._memories)
        while stale:
            stale.remove(site := min(stale))
            state = list(entering[site])
            self._step(site, state)
            while edges[site] == [site + 1] and site + 1 not in leaders:
                self._step(site := site + 1, state)
            self._merge_idle(state)
            for target in edges[site]:
                known = entering.get(target)
                merged = list(map(operator.or_, known, state)) if known else state
                if merged != known:
                    entering[target] = merged
                    stale.add(target)
            if not stale and memories != self._memories:  # other waves read them at any point
                stale, memories = set(entering), dict(self._memories)

    def _merge_idle(self, state: list[int]) -> None:
        while self._idle:
            register, origins = self._idle.popitem()
            state[register] |= origins

    def _step(self, site: int, state: list[int]) -> None:
        effects = self._effects[site]
        if self._idle and (
            _SEES_IDLE_LANES.search(self._function.instructions[site].mnemonic)
            or any(first == syntax.EXEC for first, _, _ in effects.writes)
        ):
            self._merge_idle(state)
        if (
            effects.source is not None
            and _origins(state, effects.steering) & ~_DIVERGED == _ARGUMENTS
        ):
            self._load_arguments(site, effects, state)
        elif effects.reads or effects.writes:
            for half, value in [(half, self._value(site, half, state)) for half in effects.halves]:
                self._write(site, half, state, value)

    def _load_arguments(self, site: int, effects: Effects, state: list[int]) -> None:
        """A load with an index may get any dword from its offset on."""
        dword, every = min(max(0, effects.offset // 4), self._dwords), (1 << self._dwords) - 1
        for first, count, _ in effects.writes:
            for n in range(count):
                dwords = 1 << dword + n if len(effects.reads) == 1 else every >> dword << dword
                state[first + n] = (dwords & every) << _FIRST_DWORD
                self._first_reads.setdefault(dword + n, self._function.instructions[site].line)

    def _value(self, site: int, effects: Effects, state: list[int]) -> int:
        value = _origins(state, effects.reads[len(effects.steering) :])
        if effects.steering:
            self._steered_by[site] |= _origins(state, effects.steering)
            if "branch" in self._function.instructions[site].mnemonic:
                self._control |= self._steered_by[site]
        if effects.source is not None:
            value |= self._memories.get(_LDS_IF_FLAT.get(effects.source, effects.source), 0)
        if effects.depends_on_schedule or effects.source not in (None, IN_LDS, IN_SCRATCH):
            value |= self._bit(site)
        if effects.target is not None:
            self._stored |= value
            if (memory := _LDS_IF_FLAT.get(effects.target, effects.target)) in self._memories:
                self._memories[memory] |= value & ~_DIVERGED
        return value

    def _write(self, site: int, effects: Effects, state: list[int], value: int) -> None:
        old_exec = state[syntax.EXEC]
        for first, count, halves in effects.writes:
            if first == syntax.EXEC:
                self._control |= value
                state[first] = self._new_exec(site, effects, state, value)
            elif first < FIRST_VGPR_NUMBER:
                saves_exec = len(effects.writes) == 3
                state[first : first + count] = [old_exec if saves_exec else value] * count
            elif effects.is_partial or halves != WHOLE:
                state[first : first + count] = [o | value for o in state[first : first + count]]
            elif old_exec & _DIVERGED:
                for register in range(first, first + count):
                    self._idle.setdefault(register, state[register])
                    state[register] = value
            else:
                state[first : first + count] = [value & ~_DIVERGED] * count

    def _new_exec(self, site: int, effects: Effects, state: list[int], value: int) -> int:
        """Where paths meet again, EXEC gets back what it was when it was saved."""
        if self._function.instructions[site].mnemonic in ("s_or_b32", "s_mov_b32"):
            saved = [span for span in effects.reads if span[0] != syntax.EXEC]
            if len(saved) == 1:
                return _origins(state, saved)
        return value | _DIVERGED
