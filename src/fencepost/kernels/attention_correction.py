# mypy: allow-untyped-decorators
"""Attention's correction role: keeps O in scale with the softmax, and finally writes it out."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell

from fencepost.kernels.attention_output import STRIP, Output, store_strip, store_zeros
from fencepost.kernels.attention_pipeline import (
    DECAY,
    NORMALIZER,
    Pipeline,
    Ring,
    load_statistic,
    signal,
    wait_for,
)
from fencepost.kernels.attention_tiles import (
    HEAD_DIM,
    Problem,
    Tile,
    first_tile,
    next_tile,
)

# Among the role's 128 threads, on barrier 15. Triton's own barriers are numbered up from 0.
VOTE = gl.constexpr("""{
    .reg .pred decays;
    setp.neu.f32 decays, $1, 1.0;
    bar.red.or.pred decays, 15, 128, decays;
    selp.b32 $0, 1, 0, decays;
}""")


@gluon.jit
def any_row_decays(decay: gl.tensor) -> gl.tensor:
    """Among this CTA's rows. A Gluon reduction would also wait for the other CTA."""
    return gl.inline_asm(VOTE, "=r,f", [decay], gl.int32) != 0


@gluon.jit
def scaled_strip(o: Ring, FIRST: gl.constexpr, factor: gl.tensor) -> gl.tensor:
    strip = o.slots.index(0).slice(FIRST, STRIP).load()
    return blackwell.mul2(strip, gl.convert_layout(factor, strip.type.layout, assert_trivial=True))


@gluon.jit
def rescale(o: Ring, item: gl.tensor, decay: gl.tensor) -> None:
    """Between two products: loads, scales and stores O, if any row needs it, and releases it."""
    is_needed = any_row_decays(decay)
    wait_for(o.full, item)
    if is_needed:
        for first in gl.static_range(0, HEAD_DIM, STRIP):
            o.slots.index(0).slice(first, STRIP).store(scaled_strip(o, first, decay))
    signal(o.empty, item)


@gluon.jit
def epilogue(
    problem: Problem, output: Output, tile: Tile, o: Ring, item: gl.tensor, normalizer: gl.tensor
) -> None:
    """Runs beside the next tile's first scores and softmax, which do not need O."""
    wait_for(o.full, item)
    for first in gl.static_range(0, HEAD_DIM, STRIP):
        strip = scaled_strip(o, first, normalizer)
        # Release O as soon as the last of it has been read.
        if first + STRIP == HEAD_DIM:
            signal(o.empty, item)
        store_strip(output, problem, tile, first, strip.to(output.o.dtype.element_ty))


@gluon.jit
def correct(problem: Problem, pipeline: Pipeline, output: Output) -> None:
    item, tiles_done = 0, 0
    tile = first_tile(problem)
    while tile.sequence < problem.batch:
        for step in range(tile.steps):
            # Read the decay. The last step's slot is held until the normalizer has been read too.
            wait_for(pipeline.statistics.full, item)
            decay = load_statistic(pipeline, item, DECAY)
            if step < tile.steps - 1:
                signal(pipeline.statistics.empty, item)
            # The first product overwrites O, and each later one adds to it.
            if step > 0:
                rescale(pipeline.o, item - 1, decay)
            item += 1

        if tile.steps > 0:
            # Read the normalizer, release the last statistics, and write the output.
            wait_for(pipeline.normalizer_full, tiles_done)
            normalizer = load_statistic(pipeline, item - 1, NORMALIZER)
            signal(pipeline.statistics.empty, item - 1)
            epilogue(problem, output, tile, pipeline.o, item - 1, normalizer)
            tiles_done += 1
        else:
            store_zeros(output, problem, tile)
        tile = next_tile(problem, tile)
