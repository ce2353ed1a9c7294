"""Functions chosen by a value that only the running kernel knows, compiled when first chosen."""

from collections.abc import Callable
from typing import Any

from fencepost.machine.memory import COMPILE_VARIANT
from fencepost.machine.state import Run
from fencepost.native.function import Compiled, inline
from fencepost.native.memory import I64s
from fencepost.native.primitives import call

Choose = Callable[[int], Compiled[..., Any] | None]
_tables: dict[int, tuple[I64s, Choose]] = {}


def variants(count: int, choose: Choose) -> I64s:
    """A table that lasts as long as the process. `choose` gives None for a key that is invalid."""
    table = I64s([0] * count)
    _tables[table.address] = table, choose
    return table


def compile_variant(address: int, key: int) -> int:
    table, choose = _tables[address]
    function = choose(key)
    table[key] = function.address if function else 0
    return table[key]


@inline
def variant(run: Run, table: I64s, key: int) -> int:
    """The function's address, or 0."""
    return table[key] or call(run.host, COMPILE_VARIANT, table, key)
