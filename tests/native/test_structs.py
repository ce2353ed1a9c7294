import gc

import pytest

from fencepost.native.arena import CHUNK_BYTES, Arena, allocate, release, reset
from fencepost.native.function import inline, native
from fencepost.native.memory import I32, Array, Struct, U8s, U32s, layout, sizeof, view


class Node(Struct):
    small: I32
    weight: float
    next: "Node"
    values: U32s


class Leaf(Node):
    extra: I32


Nodes = Array[Node]


@inline
def _weighted(node: Node) -> float:
    return node.small * node.weight


@native
def total(node: Node) -> float:
    result = 0.0
    while node:
        result += _weighted(node) + node.values[1]
        node.small -= 1
        node = node.next
    return result


@native
def number(nodes: Nodes, count: int) -> Node:
    for index in range(count):
        nodes[index].small = index
    return nodes[count - 1]


def test_fields_are_aligned_and_a_subclass_appends_its_own():
    offsets = {name: field.offset for name, field in layout(Leaf).fields.items()}
    assert offsets == {"small": 0, "weight": 8, "next": 16, "values": 24, "extra": 32}
    assert (sizeof(Node), sizeof(Leaf)) == (32, 40)


def test_python_and_machine_code_see_the_same_fields():
    head = Node(small=-3, weight=0.5, values=U32s([0, 2**32 - 1]))
    head.next = Leaf(small=4, weight=2.0, values=U32s([0, 7]))
    gc.collect()  # only `head` keeps the rest alive
    assert total(head) == -1.5 + 2**32 - 1 + 8 + 7
    assert (head.small, head.next.small, bool(head.next.next)) == (-4, 3, False)


def test_an_array_of_structs():
    memory = U8s([0] * 3 * sizeof(Node))
    nodes = view(Nodes, memory.address)
    assert number(nodes, 3).address == memory.address + 2 * sizeof(Node)
    assert [node.small for node in nodes.first(3)] == [0, 1, 2]


def test_an_unknown_field_is_refused():
    with pytest.raises(TypeError, match="Node has no field colour"):
        Node(colour=1)


def test_an_arena_gives_zeroed_separate_blocks_even_after_a_reset():
    arena = Arena()
    for _ in range(2):
        sizes = [1, 24, 64, CHUNK_BYTES - 100, 3 * CHUNK_BYTES, 5]
        blocks = [(view(U8s, allocate(arena, size)), size) for size in sizes]
        for block, size in blocks:
            assert (block.address % (64 if size >= 64 else 8), block[0], block[size - 1]) == (
                0,
                0,
                0,
            )
            block[0] = block[size - 1] = 255
        reset(arena)
    release(arena)
