"""Arranging blocks and sharing registers never change what a thread computes."""

import random

import pytest

from fencepost.ptx.allocation import allocate_registers
from fencepost.ptx.flow import arrange, branch_targets
from fencepost.ptx.operands import reads, writes
from fencepost.ptx.syntax import Label
from tests.ptx.front_end import instructions, kernel


def random_body(rng):
    count, lines = rng.randint(1, 9), []

    def label():
        return f"L{rng.randrange(count)}"

    def some(prefix):
        return f"%{prefix}{rng.randrange(8)}"

    for block in range(count):
        lines.append(f"L{block}:")
        for _ in range(rng.randrange(4)):
            guard, kind = rng.choice(("", "", f"@{some('p')}")), rng.choice(("r", "r", "rd", "p"))
            lines.append(f"{guard} mix {some(kind)}, {rng.choice((some('r'), some('rd'), 1))};")
        table = f"T{block}: .branchtargets {label()}, {label()}; brx.idx {some('r')}, T{block};"
        endings = [f"@{some('p')} bra {label()};"] * 4 + [f"bra {label()};", "", "", table]
        lines.append(rng.choice([*endings, "ret;", f"@{some('p')} ret;"]))
    return kernel("\n".join(lines)).body


def trace(body, place=lambda name: name):
    """The values that each `mix` reads. Each makes a new one out of them."""
    values, seen, position = {}, [], 0
    for _ in range(3000):
        if position == len(body) or len(seen) == 40:
            break
        item, position = body[position], position + 1
        if isinstance(item, Label):
            continue
        read = [values.get(place(register.name), 0) for register in reads(item)]
        if item.guard and read[-1] % 2:
            continue
        if item.opcode == "ret":
            break
        if targets := branch_targets(item):
            position = body.index(targets[sum(read[:1]) % len(targets)])
        else:
            seen.append((item.line, read))
            values[place(writes(item)[0].name)] = hash((len(seen), *read))
    return seen


def loops_of(body):
    jumps = [
        (body.index(target), position)
        for position, item in enumerate(body)
        if not isinstance(item, Label)
        for target in branch_targets(item)
    ]
    return sorted({(start, end) for start, end in jumps if start < end})


@pytest.mark.parametrize("seed", range(4))
def test_random_programs_keep_their_meaning_and_get_nested_loops(seed):
    rng = random.Random(seed)
    for _ in range(100):
        body = random_body(rng)
        arranged = arrange(body)
        places, _ = allocate_registers(arranged, 1, set())
        assert trace(body) == trace(arranged) == trace(arranged, places.get)
        assert arranged[-1].opcode == "ret"
        loops = loops_of(arranged)
        assert len({start for start, _ in loops}) == len(loops)
        assert not any(a < c < b < d for a, b in loops for c, d in loops)


def marks(text):
    return [i.opcode for i in instructions(arrange(kernel(text).body)) if i.opcode != "bra"]


def test_a_join_follows_both_arms_and_dead_code_goes():
    text = "@%p1 bra COLD; hot; JOIN: join; ret; dead; COLD: cold; bra JOIN;"
    assert marks(text) == ["hot", "cold", "join", "ret"]


def test_what_follows_a_loop_comes_after_all_of_it():
    text = "HEAD: head; @%p1 bra MORE; after; ret; MORE: more; bra HEAD;"
    assert marks(text) == ["head", "more", "after", "ret"]


def test_deep_nesting():
    depth = 1500
    heads = "".join(f"L{n}: mix %r1, %r1;\n" for n in range(depth))
    tails = "".join(f"@%p1 bra L{n};\n" for n in reversed(range(depth)))
    arranged = arrange(kernel(heads + tails).body)
    assert len(instructions(arranged)) == 2 * depth + 1
    assert allocate_registers(arranged, 1, set()) == ({"%p1": 1, "%r1": 16}, 48)


def test_a_chain_needs_two_places_and_a_kept_register_its_own():
    body = kernel("".join(f"neg.s32 %r{n + 1}, %r{n};" for n in range(10))).body
    places, end = allocate_registers(body, 5, {"%r5"})
    assert (sorted(set(places.values())), end) == ([16, 48, 80], 112)
    assert list(places.values()).count(places["%r5"]) == 1
    assert all(places[f"%r{n}"] != places[f"%r{n + 1}"] for n in range(10))
