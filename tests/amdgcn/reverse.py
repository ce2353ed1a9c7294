"""An ordinary FlyDSL program. With an argument, it leaves out its barrier."""

import sys

import flydsl.compiler as flyc
import flydsl.expr as fx
import torch


@flyc.kernel
def reverse(source: fx.Tensor, target: fx.Tensor, synchronizes: fx.Constexpr[bool]):
    thread, first = fx.thread_idx.x, (fx.grid_dim.x - 1 - fx.block_idx.x) * 128
    tile = fx.get_dyn_shared(fx.Float32)
    tile[thread] = source[first + thread]  # races
    if fx.const_expr(synchronizes):
        fx.barrier()
    target[first + thread] = tile[127 - thread]  # races


@flyc.jit
def launch(
    source: fx.Tensor, target: fx.Tensor, synchronizes: fx.Constexpr[bool], stream: fx.Stream
):
    kernel = reverse(source, target, synchronizes)
    kernel.launch(grid=(4, 1, 1), block=(128, 1, 1), smem=512, stream=stream)


source = torch.randn(4, 128, device="cuda")
target = torch.empty_like(source)
exported = flyc.from_dlpack(source.view(-1))
launch(exported, target.view(-1), len(sys.argv) == 1, torch.cuda.current_stream())
print("right" if torch.equal(target, source.flip(1)) else "wrong")
