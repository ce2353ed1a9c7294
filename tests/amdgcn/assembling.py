"""Wraps a few gfx1250 instructions in a kernel, and runs it on NumPy arrays."""

import numpy as np

from fencepost.engine import run_launch
from fencepost.launch.model import Assembly, Buffer, Launch

# Arguments are preloaded: the nth is in s[2n + 2 : 2n + 3]. v0 is the thread's index.
FRAME = """\
\t.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"
kernel:
{body}
\ts_endpgm
\t.amdhsa_kernel kernel
\t\t.amdhsa_user_sgpr_kernarg_segment_ptr 1
\t\t.amdhsa_user_sgpr_kernarg_preload_length {dwords}
\t\t.amdhsa_private_segment_fixed_size 64
\t\t.amdhsa_named_barrier_count 1
\t\t.amdhsa_next_free_vgpr 320
\t.end_amdhsa_kernel
\t.amdgpu_metadata
amdhsa.kernels:
  - {{.name: kernel, .args: [{arguments}]}}
\t.end_amdgpu_metadata
"""
FIRST_LINE = 3


def assemble(body, *kinds):
    arguments = (f"{{.offset: {8 * n}, .size: 8, .value_kind: {k}}}" for n, k in enumerate(kinds))
    return FRAME.format(body=body, dwords=2 * len(kinds), arguments=", ".join(arguments))


def run(body, *arrays, block=32, grid=1, cluster=1, lds=4096):
    text = assemble(body, *["global_buffer"] * len(arrays))
    buffers = [
        Buffer(f"argument {n}", array.ctypes.data, array.reshape(-1).view(np.uint8))
        for n, array in enumerate(arrays)
    ]
    arguments = [buffer.address.to_bytes(8, "little") for buffer in buffers]
    shape = (max(grid, cluster), 1, 1), (block, 1, 1)
    return run_launch(
        Launch(Assembly(text, "test.s"), "kernel", *shape, arguments, buffers, (cluster, 1, 1), lds)
    )


def run_clean(body, *arrays, **options):
    result = run(body, *arrays, **options)
    assert not [f for f in result.findings if f.level != "strict"] and not result.gaps
    return result


def on_registers(body, registers, *arrays, results=None, **options):
    """`registers` is [count, 32] words for v1 and up. Returns the first `results` of them after."""
    words = np.ascontiguousarray(registers).view(np.uint32).reshape(-1, 32).copy()
    count = len(words)
    address = "v0, {}s[2:3] offset:{} scale_offset".format
    loads = (f"global_load_b32 v{n + 1}, {address('', 128 * n)}" for n in range(count))
    stores = (
        f"global_store_b32 {address(f'v{n + 1}, ', 128 * n)}" for n in range(results or count)
    )
    lines = [*loads, "s_wait_idle", body, "s_mov_b32 exec_lo, -1", "s_wait_idle", *stores]
    run_clean("\n".join(lines), words, *arrays, **options)
    return words[: results or count]


def descriptor(first, pointer, lds, sizes, extents, strides=(), flags=0, gather=0, indices=()):
    """Instructions that put a TDM descriptor of 4-byte elements in 20 SGPRs from `first`."""
    bits = 1 | gather << 30 | lds << 32 | 2 << 126 | (flags | 2 << 16) << 128
    for starts, values in (
        ((240, 256, 272, 496, 592), sizes),
        ((176, 208, 384, 416, 560), extents),
        ((288, 336, 448, 512), strides),
        (range(384, 640, 32 if gather == 3 else 16), indices),
    ):
        bits |= sum(value << start for start, value in zip(starts, values, strict=False))
    lines = [f"s_mov_b32 s{first + n}, {bits >> 32 * n & 0xFFFFFFFF:#x}" for n in range(20)]
    return "\n".join(
        [*lines, f"s_or_b64 s[{first + 2}:{first + 3}], s[{first + 2}:{first + 3}], {pointer}"]
    )
