"""One execution of a launch: sets up its state, runs it, and can undo what it wrote."""

import ctypes
import math
import mmap
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fencepost.launch.errors import InputError
from fencepost.launch.model import Buffer, Launch
from fencepost.machine.clusters import release_clusters
from fencepost.machine.memory import COMPILE_VARIANT, FIND_BUFFER, Pages, new_region
from fencepost.machine.op import LANES
from fencepost.machine.scheduler import (
    FEWEST_RECORDS_PER_SWEEP,
    INTERRUPTED,
    OUT_OF_INVENTED,
    OUT_OF_RECORDS,
    RUNNING,
    TOO_LARGE,
    advance,
)
from fencepost.machine.state import Program, Run
from fencepost.machine.variants import compile_variant
from fencepost.native.arena import Arena, allocate, release, reserve, reset
from fencepost.native.memory import Array, I64s, U8s, U32s, sizeof, view
from fencepost.native.primitives import Callback
from fencepost.ordering.access import NO_CTA, PAGE_SHIFT, Access, Page, Region
from fencepost.ordering.aligned import STAGING_STRIDE
from fencepost.ordering.facts import BUCKETS, OUT_OF_BOUNDS, Facts, in_order
from fencepost.ordering.flags import Flags
from fencepost.ordering.observer import Observer
from fencepost.ordering.records import MAX_RECORDS, Record, Records, drop_all
from fencepost.ordering.search import Search
from fencepost.ordering.shadow import digest_writes, restore

SLICE_STEPS = 500_000
WORKSPACE_BYTES = 1 << 19
MAX_GROWTH_BYTES = 4 << 30
"""For invented data and the history of global memory, beyond the shadow of the given buffers."""
_SHADOW_PER_BYTE = 18  # cells of every granularity down to one byte, and the journal
# Reservations start small, since a cap on memory may count them, and grow when a launch needs it.
FIRST_RECORDS, FIRST_INVENTED_BYTES, GROWTH = 1 << 20, 1 << 24, 8
NO_POISON = -2
_MAP_NORESERVE = 0x4000

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Plan:
    """What may differ between two executions of a launch."""

    max_steps: int
    slot_capacity: int
    tracked: frozenset[int] = frozenset()
    """Numbers of the buffers that are both read and written."""
    records: int = FIRST_RECORDS
    invented_bytes: int = FIRST_INVENTED_BYTES
    clusters: Sequence[int] | None = None
    """The numbers of the only clusters to run."""
    seed: int = 0
    poisoned_site: int = NO_POISON
    poison: int = 0
    unused_lanes: U32s | None = field(default=None, compare=False)
    new_observer: Callable[[], Observer] | None = None


def _lazy_zeros(size: int) -> np.ndarray[tuple[int], np.dtype[np.uint8]]:
    """Takes memory only where it is touched, however large."""
    if size < 1 << 20:
        return np.zeros(size, np.uint8)
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
    try:
        return np.frombuffer(mmap.mmap(-1, size, flags), np.uint8)
    except OSError:
        raise InputError(
            f"the system refused {size >> 20:,} MiB of address space, which takes memory only "
            "where it is touched. Lift `ulimit -v` and `ulimit -d`"
        ) from None


class _Scratch(threading.local):
    """Memory that a thread's executions share, one after another."""

    def __init__(self) -> None:
        self.arena, self.search_arena = Arena(), Arena()
        self.records = Records()

    def empty_records(self, capacity: int) -> Records:
        if capacity > self.records.capacity:
            self.record_bytes = _lazy_zeros(capacity * (sizeof(Record) + 4))
            all = view(Array[Record], self.record_bytes.ctypes.data)
            self.records = Records(
                all=all, capacity=capacity, young=view(U32s, all[capacity].address)
            )
        drop_all(self.records)
        return self.records


_scratch = _Scratch()


class Execution:
    def __init__(
        self,
        program: Program,
        site_count: int,
        launch: Launch,
        buffers: list[Buffer],
        static_shared_bytes: int,
        plan: Plan,
    ) -> None:
        """`buffers` grows if the kernel reaches others that the launch can find."""
        self.launch, self.buffers, self.plan = launch, buffers, plan
        self.status = RUNNING
        self.host_calls: dict[int, Callable[[int, int], int]] = {
            FIND_BUFFER: self._find_buffer,
            COMPILE_VARIANT: compile_variant,
        }
        self.regions: list[Region] = []
        self._kept: list[object] = []
        self._error: BaseException | None = None
        self._host = Callback(self._serve)
        arena = _scratch.arena
        facts = Facts(arena=arena, buckets=view(I64s, allocate(arena, 8 * BUCKETS)))
        access = Access(
            records=_scratch.empty_records(plan.records),
            facts=facts,
            search=Search(searcher=-1, reached=Flags(arena=_scratch.search_arena)),
            observer=plan.new_observer() if plan.new_observer else view(Observer, 0),
            poisoned_site=plan.poisoned_site,
            poison=plan.poison,
        )
        threads = math.prod(launch.block)
        grid = [ctas // span for ctas, span in zip(launch.grid, launch.cluster, strict=True)]
        clusters = range(math.prod(grid)) if plan.clusters is None else plan.clusters
        self.run = Run(
            program=program,
            access=access,
            facts=facts,
            arena=arena,
            grid=I64s(grid),
            cluster_shape=I64s(launch.cluster),
            block=I64s(launch.block),
            threads=threads,
            warps_per_cta=-(-threads // LANES),
            ctas_per_cluster=math.prod(launch.cluster),
            cluster_count=len(clusters),
            first_cluster=clusters.start if isinstance(clusters, range) else 0,
            chosen=view(I64s, 0) if isinstance(clusters, range) else I64s(clusters),
            shared_bytes=static_shared_bytes + launch.shared_bytes,
            dynamic_shared_bytes=launch.shared_bytes,
            sms=launch.sms,
            is_cooperative=launch.cooperative,
            slot_capacity=plan.slot_capacity,
            seed=plan.seed,
            max_steps=plan.max_steps,
            host=ctypes.cast(self._host, ctypes.c_void_p).value or 0,
            numbers=I64s([0]),
            ran=view(I64s, allocate(arena, 8 * (site_count + 1))),
            touched_regions=view(I64s, allocate(arena, 8 * site_count)),
            unused_lanes=plan.unused_lanes or view(U32s, 0),
            addresses=view(I64s, reserve(arena, 8 * LANES)),
            staging=view(U8s, reserve(arena, 3 * LANES * STAGING_STRIDE)),
            zeros=view(U8s, allocate(arena, 64)),
            workspace=reserve(arena, WORKSPACE_BYTES),
            sweep_at=FEWEST_RECORDS_PER_SWEEP,
            sweep_all_at=FEWEST_RECORDS_PER_SWEEP,
        )
        self._map_buffers()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        release_clusters(self.run.residents)
        release_clusters(self.run.retired)
        release(_scratch.search_arena)
        reset(_scratch.arena)
        self.host_calls.clear()
        del self._host

    def finish(self, progress: Progress | None = None) -> int:
        """Returns the scheduler's status."""
        try:
            self._run_slices(progress)
        except KeyboardInterrupt:
            self.status = INTERRUPTED
        return self.status

    def _run_slices(self, progress: Progress | None) -> None:
        run = self.run
        while self.status == RUNNING:
            self.status = advance(run, SLICE_STEPS)
            if self._error:
                raise self._error
            if self.status == OUT_OF_RECORDS and run.access.records.capacity == MAX_RECORDS:
                self.status = TOO_LARGE
            elif self._outgrew_invented_data():
                self.status = OUT_OF_INVENTED
            if progress:
                progress(
                    run.finished * run.ctas_per_cluster, run.cluster_count * run.ctas_per_cluster
                )

    def _outgrew_invented_data(self) -> bool:
        invented = [buffer for buffer in self.buffers if buffer.data is None]
        return bool(invented) and any(
            self.plan.invented_bytes < fact.offset + fact.size - buffer.address <= buffer.size
            for fact in in_order(self.run.facts)
            if fact.code == OUT_OF_BOUNDS
            for buffer in invented
        )

    def undo(self) -> None:
        for region in self.regions:
            restore(region)

    def digest(self) -> int:
        """Differs if the execution wrote anything else."""
        return hash(tuple(digest_writes(region) for region in self.regions))

    def _zeros(self, size: int) -> int:
        self._kept.append(memory := _lazy_zeros(size))
        return int(memory.ctypes.data)

    def _map_buffers(self) -> None:
        for number, buffer in list(enumerate(self.buffers))[len(self.regions) :]:
            is_invented = buffer.data is None
            size = self.plan.invented_bytes if is_invented else buffer.size
            data = self._zeros(size) if buffer.data is None else buffer.data.ctypes.data
            region = new_region(_scratch.arena, number, buffer.address, size, data, NO_CTA)
            pages = (size >> PAGE_SHIFT) + 1
            region.pages = view(Pages, self._zeros(pages * (sizeof(Page) + 4)))
            region.touched = view(U32s, region.pages[pages].address)
            region.is_invented = is_invented
            region.is_dependent = buffer.address in self.launch.dependent_buffers
            region.tracks_reads = is_invented or number in self.plan.tracked
            self.regions.append(region)
        given = sum(buffer.size for buffer in self.buffers if buffer.data is not None)
        _scratch.arena.most = MAX_GROWTH_BYTES + _SHADOW_PER_BYTE * given
        pairs = sorted(
            zip(self.buffers, self.regions, strict=True), key=lambda p: (p[0].address, p[0].size)
        )
        self.run.regions = I64s(region.address for _, region in pairs)
        self.run.region_count = len(pairs)

    def _find_buffer(self, address: int, _: int) -> int:
        buffer = self.launch.find_buffer(address) if self.launch.find_buffer else None
        if buffer:
            self.buffers.append(buffer)
            self._map_buffers()
        return buffer is not None

    def _serve(self, request: int, a: int, b: int) -> int:
        try:
            return self.host_calls[request](a, b)
        except BaseException as error:  # it cannot unwind through compiled code
            self._error = error
            return 0
