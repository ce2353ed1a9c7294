"""The waits that complete each kind of asynchronous instruction, and their counts."""

import re
from typing import NamedTuple

from fencepost.edits.model import Dial

MOST_GROUPS = 63
READ_ONLY = "bulk writes"

_WAIT_GROUP = re.compile(r"((\S+?)\.wait_group\S*) (0[xX][\da-fA-F]+|0|[1-9]\d*) ?;")


class Queue(NamedTuple):
    name: str
    wait: str
    commit: str = ""

    @property
    def ways_to_wait(self) -> list[tuple[str, ...]]:
        """For what has been committed, then for everything."""
        if self is COPIES:
            return [(self.wait,), ("cp.async.wait_all;",)]
        return [(self.wait,), (self.commit, self.wait)] if self.commit else [(self.wait,)]

    def is_awaited_by(self, text: str) -> bool:
        return text.startswith(f"{self.name}.wait_")


BULK = Queue("cp.async.bulk", "cp.async.bulk.wait_group 0;", "cp.async.bulk.commit_group;")
COPIES = Queue("cp.async", "cp.async.wait_group 0;", "cp.async.commit_group;")
_QUEUES = {
    r"cp\.async\.c[ag]": COPIES,
    r"cp\..*bulk_group": BULK,
    r"wgmma\.mma_async": Queue(
        "wgmma", "wgmma.wait_group.sync.aligned 0;", "wgmma.commit_group.sync.aligned;"
    ),
    r"tcgen05\.ld": Queue("tcgen05.ld", "tcgen05.wait::ld.sync.aligned;"),
    r"tcgen05\.st": Queue("tcgen05.st", "tcgen05.wait::st.sync.aligned;"),
}


def queue_of(mnemonic: str) -> Queue | None:
    """None for what is synchronous, or completes on an mbarrier."""
    return next((queue for start, queue in _QUEUES.items() if re.match(start, mnemonic)), None)


def dials_of(text: str) -> list[Dial]:
    if not (match := _WAIT_GROUP.fullmatch(text)):
        return []
    mnemonic, queue, count = match[1], match[2], int(match[3], 0)
    dials = [Dial(queue, count, MOST_GROUPS, lambda count: f"{mnemonic} {count};")]
    if queue == BULK.name:
        forms = f"{queue}.wait_group {count};", f"{queue}.wait_group.read {count};"
        dials.append(Dial(READ_ONLY, mnemonic.endswith(".read"), 1, forms.__getitem__))
    return dials
