"""Records of past accesses. Shadow memory refers to them by index, so one serves many bytes."""

from fencepost.native.function import native
from fencepost.native.memory import I32, Array, Struct, U32s, sizeof
from fencepost.native.primitives import fill_bytes

# A reference to a record carries a lane in its low bits.
LANE_BITS = 6
LANE_MASK = (1 << LANE_BITS) - 1
MANY_LANES = 32
SOME_LANE = 33  # not known any more; gets the benefit of the doubt
MAX_RECORDS = 1 << (32 - LANE_BITS)

# The kind of an access.
READS = 1
WRITES = 1 << 1
STRONG = 1 << 2
SCOPE_SHIFT = 3  # two bits
VOLATILE = 3  # the widest scope, but no excuse for lanes of a warp that rely on lockstep
ASYNC_PROXY = 1 << 5
IN_FLIGHT = 1 << 6  # belongs to an asynchronous operation
LANE_BY_LANE = 1 << 7  # which each lane completes for itself
READ_ONLY = 1 << 8  # promises that nothing writes these bytes
UNUSED = 1 << 9  # a read whose value goes nowhere
BARRIER = 1 << 10  # makes the bytes a barrier
ANY_PROXY = 1 << 11
TENSOR = 1 << 12  # touches tensor memory
MAP = 1 << 13  # fetches a tensor map
ENDS_BARRIER = 1 << 14
SIZE_SHIFT = 15  # three bits: log2 of the bytes of one strong access
PIPE_SHIFT = 18  # six bits: its class, for operations that hardware runs in order
# Two of those classes: reads that outlast a write behind them, and reads that vouch for a write.
PIPED_LOAD, PIPED_OPERAND = 1 << PIPE_SHIFT, 8 << PIPE_SHIFT

IN_GLOBAL = 1
MIXED = 1


class Record(Struct):
    slot: I32
    time: I32
    kind: I32
    site: I32
    cluster: I32
    warp: I32
    lanes: I32
    tag: I32  # two pipelined accesses of one class must agree on it
    next: I32  # others that touched the same bytes and are not known to be ordered with it
    depth: I32  # of that list
    summary: I32  # of that list and itself: WRITES if any does, MIXED if their kinds differ
    marks: I32  # the stamp of the last sweep that reached it, and IN_GLOBAL
    # The outcome of the last access that met this record, for the other bytes where it meets it.
    met_by: int
    successor: I32
    merges_lanes: I32


class Records(Struct):
    """Swept by generations, since the shadow of global memory may be too large to scan often."""

    all: Array[Record]  # record 0 stands for none
    capacity: int
    count: int
    free: int
    young: U32s  # those not known to be in global memory's shadow
    young_count: int
    old_count: int
    stamp: int  # of the current sweep; even


@native
def new_record(records: Records) -> int:
    """The index of a record of any content. Past the capacity the last one is reused."""
    index = records.free
    if index:
        records.free = records.all[index].next
    else:
        records.count = min(records.count + 1, records.capacity)
        index = records.count - 1
    records.young[records.young_count] = index
    records.young_count = min(records.young_count + 1, records.capacity - 1)
    return index


@native
def mark(records: Records, index: int) -> None:
    while index and records.all[index].marks & ~IN_GLOBAL != records.stamp:
        record = records.all[index]
        record.marks = record.marks & IN_GLOBAL | records.stamp
        index = record.next


@native
def sweep(records: Records, is_full: bool) -> None:
    """Frees what was not marked: of all records, or else of the young ones."""
    candidates = records.count - 1 if is_full else records.young_count
    records.young_count = 0
    if is_full:
        records.free = records.old_count = 0
    for place in range(candidates):
        index = candidates - place if is_full else records.young[place]
        record = records.all[index]
        is_marked = record.marks & ~IN_GLOBAL == records.stamp
        if record.marks & IN_GLOBAL and (is_marked or not is_full):
            records.old_count += 1
        elif is_marked:
            records.young[records.young_count] = index
            records.young_count += 1
        else:
            record.next = records.free
            records.free = index
    records.stamp = records.stamp % (1 << 30) + 2


@native
def drop_all(records: Records) -> None:
    records.count, records.stamp = 1, 2
    records.free = records.young_count = records.old_count = 0
    fill_bytes(records.all.address, 0, sizeof(Record))
