# mypy: allow-untyped-decorators
"""A persistent, warp-specialized attention forward for Blackwell, with head dimension 256.

Two CTAs share each MMA. Each holds half of a tile's queries and half of every block of K and V.
The tensor cores alternate between S = Q K^T for the next block and O += P V for this one, so the
softmax of a block has the time of two products in which to finish.

    load --Q, K, V--> MMA --S--> softmax --statistics--> correction --> output
                      | ^-----P-----'                        |
                      '<-----------------O------------------>'
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.blackwell import (
    mbarrier,
    tcgen05_commit,
    tcgen05_mma,
    tma,
)

from fencepost.kernels.attention_correction import correct
from fencepost.kernels.attention_output import Output, allocate_staging
from fencepost.kernels.attention_pipeline import (
    Pipeline,
    Ring,
    allocate_pipeline,
    at,
    probabilities,
    wait_for,
    wait_for_room,
)
from fencepost.kernels.attention_softmax import softmax
from fencepost.kernels.attention_tiles import (
    BLOCK_KEYS,
    HEAD_DIM,
    Problem,
    Sequences,
    first_tile,
    next_tile,
)

# The correction role gets what these leave, which is 224.
SOFTMAX_REGISTERS = gl.constexpr(224)
ISSUER_REGISTERS = gl.constexpr(56)
# The features in a row of the 128-byte swizzle.
PANEL = gl.constexpr(64)


@gluon.jit
def fill(
    ring: Ring,
    item: gl.tensor,
    source: tma.tensor_descriptor,
    origin: gl.tensor,
    head: gl.tensor,
    row: gl.tensor,
) -> None:
    wait_for_room(ring, item)
    mbarrier.expect(at(ring.full, item), source.nbytes_per_cta)
    tma.async_load(source, [origin, head, row, 0], at(ring.full, item), at(ring.slots, item))


@gluon.jit
def drain(ring: Ring, items: gl.tensor) -> None:
    """A CTA must not exit while the other's last releases are on their way to it."""
    for item in range(items, items + ring.slots.shape[0]):
        wait_for_room(ring, item)


@gluon.jit
def load(
    problem: Problem,
    pipeline: Pipeline,
    q: tma.tensor_descriptor,
    k: tma.tensor_descriptor,
    v: tma.tensor_descriptor,
) -> None:
    """Fills slots in the order in which the MMA empties them."""
    item, tiles_done = 0, 0
    tile = first_tile(problem)
    while tile.sequence < problem.batch:
        if tile.steps > 0:
            origin, head, key = tile.key_origin, tile.head // problem.heads_per_key, tile.first_key
            fill(pipeline.k, item, k, origin, head, key)
            fill(pipeline.q, tiles_done, q, tile.query_origin, tile.head, tile.first_query)
            for step in range(tile.steps):
                # K runs one block ahead of V.
                if step + 1 < tile.steps:
                    fill(pipeline.k, item + 1, k, origin, head, key + BLOCK_KEYS)
                fill(pipeline.v, item, v, origin, head, key)
                key += BLOCK_KEYS
                item += 1
            tiles_done += 1
        tile = next_tile(problem, tile)
    drain(pipeline.q, tiles_done)
    drain(pipeline.k, item)
    drain(pipeline.v, item)


@gluon.jit
def panels(slot: gl.shared_memory_descriptor) -> gl.shared_memory_descriptor:
    """A slot as it lies in memory: one panel of all its rows after another."""
    return slot.reinterpret(slot.dtype, [HEAD_DIM // PANEL, slot.shape[0], PANEL], slot.layout)


@gluon.jit
def opaque(value: gl.tensor) -> gl.tensor:
    """The same number, which the compiler no longer knows."""
    return gl.inline_asm("mov.b32 $0, $1;", "=r,r", [gl.to_tensor(value)], gl.int32)


@gluon.jit
def multiply_keys(pipeline: Pipeline, item: gl.tensor, is_last: gl.tensor) -> None:
    """S = Q K^T. The slot's old P needs no wait: an earlier MMA's reads of it come first."""
    wait_for(pipeline.k.full, item)
    wait_for_room(pipeline.statistics, item)
    q, k = panels(pipeline.q.slots.index(0)), panels(at(pipeline.k.slots, item))
    s = at(pipeline.s.slots, item)
    # Unrolled, the 32 matrix descriptors would overflow the uniform registers, and spill.
    for panel in range(opaque(HEAD_DIM // PANEL)):
        tcgen05_mma(q.index(panel), k.index(panel).permute([1, 0]), s, use_acc=panel > 0)
    # When they finish: send S, release K and, after the tile's last block, release Q.
    tcgen05_commit(at(pipeline.s.full, item))
    tcgen05_commit(at(pipeline.k.empty, item))
    tcgen05_commit(pipeline.q.empty.index(0), is_last)


@gluon.jit
def multiply_values(pipeline: Pipeline, item: gl.tensor, is_first: gl.tensor) -> None:
    """O += P V, once the softmax has written P and the correction has released O."""
    wait_for(pipeline.v.full, item)
    wait_for(pipeline.s.empty, item)
    wait_for_room(pipeline.o, item)
    tcgen05_mma(
        probabilities(pipeline, item),
        at(pipeline.v.slots, item),
        pipeline.o.slots.index(0),
        use_acc=not is_first,
        mbarriers=[pipeline.o.full.index(0), at(pipeline.v.empty, item)],
    )


@gluon.jit
def multiply(problem: Problem, pipeline: Pipeline) -> None:
    item, tiles_done = 0, 0
    tile = first_tile(problem)
    while tile.sequence < problem.batch:
        if tile.steps > 0:
            wait_for(pipeline.q.full, tiles_done)
            multiply_keys(pipeline, item, tile.steps == 1)
            for step in range(tile.steps):
                # The next block's scores come first, to keep the softmax supplied.
                if step + 1 < tile.steps:
                    multiply_keys(pipeline, item + 1, step + 2 == tile.steps)
                multiply_values(pipeline, item, step == 0)
                item += 1
            tiles_done += 1
        tile = next_tile(problem, tile)


# No length, head count or mask is specialized on, so none of them compiles a new kernel.
@gluon.jit(do_not_specialize=range(5, 14))
def attention_kernel(
    q: tma.tensor_descriptor, k: tma.tensor_descriptor, v: tma.tensor_descriptor,
    out: gl.tensor, lse: gl.tensor,
    query_offsets: gl.tensor | None, query_rows: gl.tensor,
    key_offsets: gl.tensor | None, key_rows: gl.tensor,
    batch: gl.tensor, heads: gl.tensor, heads_per_key: gl.tensor,
    causal: gl.tensor, run: gl.tensor, scale: gl.tensor,
) -> None:  # fmt: skip
    problem = Problem(
        Sequences(query_offsets, query_rows),
        Sequences(key_offsets, key_rows),
        batch,
        heads,
        heads_per_key,
        causal,
        run,
    )
    pipeline = allocate_pipeline(q, k, v)
    output = Output(out, lse, allocate_staging(q.dtype))
    gl.warp_specialize(
        [
            (correct, (problem, pipeline, output)),
            (softmax, (problem, pipeline, output, scale)),
            (multiply, (problem, pipeline)),
            (load, (problem, pipeline, q, k, v)),
        ],
        [4, 1, 1],
        [SOFTMAX_REGISTERS, ISSUER_REGISTERS, ISSUER_REGISTERS],
    )
