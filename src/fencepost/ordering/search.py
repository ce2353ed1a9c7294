"""Whether another cluster's work is ordered before a warp, by a search back through flags."""

from fencepost.native.arena import allocate, reset
from fencepost.native.function import native
from fencepost.native.memory import I32s, Struct, sizeof, view
from fencepost.ordering.actor import Actor
from fencepost.ordering.clocks import (
    EXECUTED,
    FENCED_GLOBAL,
    GPU,
    HALFWAY,
    MAP_RELEASED,
    PUBLISHED,
    VISIBLE,
    knows,
)
from fencepost.ordering.flags import Flags, Import, Link, Mail, add_flag, find_flag

# How a search has reached a message; each implies the ones before it.
BY_EXECUTION, BY_MEMORY, BY_FENCE = 1, 2, 3


class Search(Struct):
    """Explores what one warp knows at one moment. A visited link's `visited_how` is negated."""

    number: int
    searcher: int
    version: int
    stack: Link
    reached: Flags  # by cluster, a chain of its messages


@native
def _push(search: Search, link: Link, how: int) -> None:
    if link.visited_by != search.number:
        link.visited_by, link.visited_how, link.below = search.number, 0, view(Link, 0)
    if how > abs(link.visited_how):
        if link.visited_how <= 0:  # not on the stack now
            link.below = search.stack
            search.stack = link
        link.visited_how = how


@native
def _push_imports(search: Search, entry: Import, clock: I32s, plane: int, how: int) -> None:
    while entry:
        if knows(clock, EXECUTED, entry.warp, entry.time):
            onward = BY_EXECUTION
            if entry.acquired_at > 0 and knows(clock, plane, entry.warp, entry.acquired_at):
                is_fenced = knows(clock, FENCED_GLOBAL, entry.warp, entry.acquired_at)
                onward = BY_FENCE if is_fenced and how == BY_MEMORY else how
            _push(search, entry.link, onward)
        entry = entry.before


@native
def _visit(search: Search) -> None:
    link = search.stack
    how, message = link.visited_how, link.message
    search.stack, link.visited_how = link.below, -how
    if link.before:
        _push(search, link.before, how)
    how = how if message.scope == GPU else BY_EXECUTION
    _push_imports(search, message.imports, message.planes, PUBLISHED + GPU, how)
    found = find_flag(search.reached, message.cluster)
    if not found:
        found = add_flag(search.reached, message.cluster)
    note = view(Link, allocate(search.reached.arena, sizeof(Link)))
    note.message, note.before, note.visited_how = message, found.link, how
    found.link = note


@native
def _planes_found(search: Search, cluster: int, slot: int, time: int, known: Link) -> int:
    found, planes = find_flag(search.reached, cluster), 0
    note = found.link if found else known
    while note.address != known.address:
        message = note.message
        for plane in (HALFWAY, MAP_RELEASED):
            if slot < message.slots and knows(message.planes, plane, slot, time):
                planes |= 1 << plane
        if slot < message.slots and knows(message.planes, EXECUTED, slot, time):
            planes |= 1 << EXECUTED
            if note.visited_how >= BY_MEMORY and knows(message.planes, PUBLISHED + GPU, slot, time):
                planes |= 1 << VISIBLE
                if note.visited_how == BY_FENCE or knows(message.planes, FENCED_GLOBAL, slot, time):
                    planes |= 1 << FENCED_GLOBAL
        note = note.before
    return planes


@native
def foreign_planes(
    search: Search, actor: Actor, mail: Mail, cluster: int, slot: int, time: int, goal: int
) -> int:
    """Which planes order another cluster's work before `actor`. Stops once it has all of `goal`.

    The search is kept, so that a warp which reads many clusters' results walks the chain once.
    """
    if not mail.imports:
        return 0
    searcher = actor.timeline.serial << 16 | actor.warp
    if search.searcher != searcher or search.version != actor.version:
        search.searcher, search.version = searcher, actor.version
        mail.numbers[0] += 1
        search.number, search.stack = mail.numbers[0], view(Link, 0)
        reset(search.reached.arena)
        search.reached.count = search.reached.bucket_count = 0
        _push_imports(search, mail.imports, actor.clock, VISIBLE, BY_MEMORY)
    planes = _planes_found(search, cluster, slot, time, view(Link, 0))
    while search.stack and planes & goal != goal:
        is_relevant = search.stack.message.cluster == cluster
        _visit(search)
        if is_relevant:
            known = find_flag(search.reached, cluster).link.before
            planes |= _planes_found(search, cluster, slot, time, known)
    return planes
