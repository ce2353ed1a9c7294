"""An ordinary Triton script for a GPU: fencepost run --arch sm_90a examples/softmax.py"""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(X, Y, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * width + columns, columns < width
    x = tl.load(X + places, mask=inside, other=-float("inf"))
    weights = tl.exp(x - tl.max(x, 0))
    tl.store(Y + places, weights / tl.sum(weights, 0), mask=inside)


x = torch.randn(64, 1000, device="cuda")
y = torch.empty_like(x)
softmax[(len(x),)](x, y, x.shape[1], BLOCK=1024)
torch.testing.assert_close(y, x.softmax(1))
print("matches PyTorch")
