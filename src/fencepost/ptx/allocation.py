"""Gives registers their places in the register file, by linear scan.

Compilers emit thousands of names, few of them live at once. Sharing keeps the file in the cache.
"""

from collections.abc import Iterator, Sequence

from fencepost.machine.control_flow import live_on_entry
from fencepost.machine.op import register_words
from fencepost.ptx.flow import Body, basic_blocks
from fencepost.ptx.operands import reads, writes
from fencepost.ptx.types import type_bits

_ALIGNMENT = 16


def allocate_registers(body: Body, first: int, keep: set[str]) -> tuple[dict[str, int], int]:
    """Each register's word index, from `first` on, and the index past the last.

    Registers in `keep` share with no other. Neither do the results and sources of one instruction.
    """
    starts, ends, types = _live_ranges(body)
    words_of = {type: register_words(type_bits(type)) for type in set(types.values())}
    by_end = sorted(types, key=ends.__getitem__, reverse=True)
    free: dict[int, list[int]] = {words: [] for words in words_of.values()}
    counts = dict.fromkeys(free, 0)
    slots: dict[str, int] = {}
    for name in sorted(types, key=starts.__getitem__):
        while ends[by_end[-1]] < starts[name]:
            if (dead := by_end.pop()) not in keep:
                free[words_of[types[dead]]].append(slots[dead])
        words = words_of[types[name]]
        if free[words] and name not in keep:
            slots[name] = free[words].pop()
        else:
            slots[name] = counts[words]
            counts[words] += 1

    bases, end = {}, first
    for words in sorted(counts):
        bases[words] = end if words == 1 else end + -end % _ALIGNMENT
        end = bases[words] + words * counts[words]
    sizes = {name: words_of[type] for name, type in types.items()}
    return {name: bases[words] + words * slots[name] for name, words in sizes.items()}, end


def _live_ranges(body: Body) -> tuple[dict[str, int], dict[str, int], dict[str, str]]:
    """The first and last position at which each register is named or live, and its type."""
    blocks = basic_blocks(body)
    starts: dict[str, int] = {}
    ends: dict[str, int] = {}
    types: dict[str, str] = {}
    bits: dict[str, int] = {}  # only for those that some block reads before it writes them
    uses, killed, bounds = [], [], [0]
    for block in blocks:
        used, written = 0, set()
        for position, instruction in enumerate(block.instructions, bounds[-1]):
            for register in reads(instruction):
                name = register.name
                ends[name] = position
                if name not in written:
                    used |= 1 << bits.setdefault(name, len(bits))
                    if name not in types:
                        starts[name], types[name] = position, register.type
            for register in writes(instruction):
                name = register.name
                ends[name] = position
                if instruction.guard is None:
                    written.add(name)
                if name not in types:
                    starts[name], types[name] = position, register.type
        uses.append(used)
        killed.append(written)
        bounds.append(bounds[-1] + len(block.instructions))

    kills = [sum(1 << bits[name] for name in written if name in bits) for written in killed]
    live_in = live_on_entry([block.successors for block in blocks], uses, kills)
    live_out = [0] * len(blocks)
    for number, block in enumerate(blocks):
        for successor in block.successors:
            live_out[number] |= live_in[successor]
    names = list(bits)
    for number, bit in _first_occurrences(live_in):
        starts[names[bit]] = min(starts[names[bit]], bounds[number])
    for number, bit in _first_occurrences(live_out[::-1]):
        ends[names[bit]] = max(ends[names[bit]], bounds[-1 - number] - 1)
    return starts, ends, types


def _first_occurrences(sets: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Each bit, after the index of the first set that has it."""
    seen = 0
    for index, bits in enumerate(sets):
        new = bits & ~seen
        seen |= new
        while new:
            bit = new.bit_length() - 1
            new ^= 1 << bit
            yield index, bit
