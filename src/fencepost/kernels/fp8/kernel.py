# mypy: allow-untyped-decorators
"""C = A x B^T in FP8 on gfx1250.

A workgroup computes one tile of C, over all of K or a slice of it. The tensor data mover fills a
ring of K-tiles in LDS (`ring.py`), sharing each load with the cluster's other workgroups that need
it, and the waves multiply them (`k_loop.py`, `schedules.py`). The sums are then stored
(`epilogue.py`), or first added to the other slices' (`split_k.py`).
"""

from collections.abc import Callable

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.expr import rocdl

from fencepost.kernels.fp8.config import LANES, Layout
from fencepost.kernels.fp8.epilogue import fetch_output_scales, store_sums
from fencepost.kernels.fp8.k_loop import accumulate
from fencepost.kernels.fp8.split_k import reduce_and_store
from fencepost.kernels.fp8.tile import Problem, Tile


def compute_tile(tile: Tile) -> None:
    # A wave that is alone on its SIMD must go on issuing while its WMMAs run.
    rocdl.disable_xdl_arb_stall()
    if not tile.layout.block_scales:
        fetch_output_scales(tile)
    sums = accumulate(tile)
    if tile.config.split_k > 1:
        reduce_and_store(tile, sums)
    else:
        store_sums(tile, sums)


def build(layout: Layout, out_is_f16: bool) -> Callable[..., None]:
    """A launcher, which takes the fields of a `Problem`, the grid's x and y, and a stream."""
    config = layout.config
    cluster = config.cluster if config.cluster_size > 1 else None
    attributes = {"rocdl.cluster_dims": cluster and ",".join(map(str, cluster))}

    @flyc.kernel(name="gemm_a8w8")
    def kernel(problem: Problem) -> None:
        compute_tile(Tile(problem, layout, out_is_f16))

    @flyc.jit
    def launch(
        c: fx.Pointer, a: fx.Pointer, b: fx.Pointer,
        scale_a: fx.Pointer, scale_b: fx.Pointer, workspace: fx.Pointer,
        m: fx.Int32, n: fx.Int32, k: fx.Int32,
        scale_a_stride: fx.Int32, lda: fx.Int32, ldc: fx.Int32,
        grid_x: fx.Int32, grid_y: fx.Int32, stream: fx.Stream,
    ) -> None:  # fmt: skip
        problem = Problem(
            c=c, a=a, b=b, scale_a=scale_a, scale_b=scale_b, workspace=workspace,
            m=m, n=n, k=k, scale_a_stride=scale_a_stride, lda=lda, ldc=ldc,
        )  # fmt: skip
        kernel(problem, value_attrs=attributes).launch(
            grid=(grid_x, grid_y, config.split_k),
            block=(LANES * config.waves, 1, 1),
            smem=layout.size,
            cluster=cluster,
            stream=stream,
        )

    launch.compile_hints["llvm_options"] = {"amdgpu-expert-scheduling-mode": True}
    launcher: Callable[..., None] = launch
    return launcher
