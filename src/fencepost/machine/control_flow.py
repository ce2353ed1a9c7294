"""Algorithms on a control-flow graph, given as each node's successors. Node 0 is the entry."""

from collections.abc import Collection, Container, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

Graph = Sequence[Sequence[int]]


class LoopEnd(NamedTuple):
    header: int


class Layout(NamedTuple):
    """A weak topological order: only edges to the header of an enclosing loop go backward."""

    order: list[int | LoopEnd]
    """The reachable nodes. A loop runs from its header to its `LoopEnd`."""
    back_edges: dict[int, list[int]]
    """For each header, the nodes of its loop that jump to it."""


def predecessors_of(successors: Graph) -> list[list[int]]:
    predecessors: list[list[int]] = [[] for _ in successors]
    for node, targets in enumerate(successors):
        for target in targets:
            predecessors[target].append(node)
    return predecessors


def reachable(successors: Graph, roots: Iterable[int], stop: Container[int] = ()) -> set[int]:
    """With the roots. A node in `stop` can be reached, but leads no further."""
    seen = set(roots)
    pending = list(seen)
    while pending:
        if (node := pending.pop()) not in stop:
            for target in successors[node]:
                if target not in seen:
                    seen.add(target)
                    pending.append(target)
    return seen


def depth_first(successors: Graph, root: int = 0) -> tuple[list[int], list[int]]:
    """The nodes that `root` reaches, in preorder and in postorder."""
    preorder, postorder, seen = [root], [], {root}
    stack = [(root, iter(successors[root]))]
    while stack:
        for target in stack[-1][1]:
            if target not in seen:
                seen.add(target)
                preorder.append(target)
                stack.append((target, iter(successors[target])))
                break
        else:
            postorder.append(stack.pop()[0])
    return preorder, postorder


def lay_out(successors: Graph) -> Layout:
    """Where the order is free, a node's last successor comes first."""
    preorder, postorder = depth_first(successors)
    headers, back_edges = _find_loops(successors, preorder, postorder)
    members: dict[int | None, list[int]] = {}
    for node in postorder:
        members.setdefault(headers.get(node), []).append(node)
    order: list[int | LoopEnd] = []
    stack: list[int | LoopEnd] = [*members[None]]
    while stack:
        order.append(item := stack.pop())
        if isinstance(item, int) and item in back_edges:
            stack += [LoopEnd(item), *members.get(item, ())]
    return Layout(order, back_edges)


def _find_loops(
    successors: Graph, preorder: list[int], postorder: list[int]
) -> tuple[dict[int, int], dict[int, list[int]]]:
    """Each node's innermost enclosing header, and each header's back edges.

    Havlak, "Nesting of reducible and irreducible loops": a loop is those descendants of its header
    that lead back to it. Inner loops are found first, and collapsed into their headers.
    """
    entered = {node: time for time, node in enumerate(preorder)}
    left = {node: time for time, node in enumerate(postorder)}

    def descends(node: int, ancestor: int) -> bool:
        return entered[ancestor] <= entered[node] and left[node] <= left[ancestor]

    back_edges: dict[int, list[int]] = {}
    entries: dict[int, set[int]] = {node: set() for node in preorder}
    for node in preorder:
        for target in successors[node]:
            if descends(node, target):
                back_edges.setdefault(target, []).append(node)
            else:
                entries[target].add(node)

    headers: dict[int, int] = {}
    collapsed: dict[int, int] = {}

    def outermost(node: int) -> int:
        while node in collapsed:
            parent = collapsed[node]
            collapsed[node] = node = collapsed.get(parent, parent)
        return node

    for header in sorted(back_edges, key=entered.__getitem__, reverse=True):
        pending = list(back_edges[header])
        while pending:
            node = outermost(pending.pop())
            if not descends(node, header):
                entries[header].add(node)  # a second way in: the loop is irreducible
            elif node != header:
                headers[node] = collapsed[node] = header
                pending += entries.pop(node)
    return headers, back_edges


def live_on_entry(successors: Graph, uses: Sequence[int], kills: Sequence[int]) -> list[int]:
    """Liveness over bit sets: `uses` are read before the node writes them, `kills` written."""
    predecessors = predecessors_of(successors)
    live = list(uses)
    stale = set(range(len(successors)))
    while stale:
        for node in sorted(stale, reverse=True):
            stale.discard(node)
            after = 0
            for target in successors[node]:
                after |= live[target]
            before = uses[node] | (after & ~kills[node])
            if before != live[node]:
                live[node] = before
                stale.update(predecessors[node])
    return live


def post_dominators(successors: Graph, exits: Iterable[int]) -> list[int]:
    """Where the paths from each node meet again: `len(successors)` if only at an exit.

    Cooper, Harvey and Kennedy, "A simple, fast dominance algorithm", on the reversed graph.
    """
    end = len(successors)
    backward = [*predecessors_of(successors), list(exits)]
    leaving = reachable(backward, [end])
    for node in reversed(range(end)):
        if node not in leaving:  # an endless loop: let it leave from its last node
            backward[end].append(node)
            leaving |= reachable(backward, [node], stop=leaving)
    forward = predecessors_of(backward)
    _, postorder = depth_first(backward, end)
    rank = {node: index for index, node in enumerate(postorder)}
    parents = {end: end}

    def common(a: int, b: int) -> int:
        while a != b:
            a, b = (parents[a], b) if rank[a] < rank[b] else (a, parents[b])
        return a

    changed = True
    while changed:
        changed = False
        for node in reversed(postorder[:-1]):
            parent = reduce(common, (target for target in forward[node] if target in parents))
            changed |= parents.get(node) != parent
            parents[node] = parent
    return [parents[node] for node in range(end)]


def control_dependences(successors: Graph, exits: Collection[int]) -> list[list[int]]:
    """For each node, the nodes whose choice of successor directly decides whether it runs."""
    meeting = post_dominators(successors, exits)
    deciders: list[list[int]] = [[] for _ in successors]
    for node, targets in enumerate(successors):
        for target in targets:
            while target not in (meeting[node], len(successors)) and deciders[target][-1:] != [
                node
            ]:
                deciders[target].append(node)
                target = meeting[target]
    return deciders
