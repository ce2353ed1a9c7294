"""The kernel around each test's PTX, and pieces that move data in and out of it."""

import numpy as np

from tests.launching import make_launch

TILE_BYTES = 40 << 10
_KERNEL = """.version 8.8
.target {target}
.address_size 64
{module}
.visible .entry test({parameters}) {directives}
{{
.shared .align 1024 .b8 tile[{tile_bytes}];
.shared .align 8 .b64 full, slot;
.reg .pred %p<4>, %first;
.reg .b16 %h<8>;
.reg .b32 %r<260>, %t, %cta, %threads, %index, %tile, %at;
.reg .b64 %x<8>, %address;
mov.u32 %t, %tid.x;
mov.u32 %cta, %ctaid.x;
mov.u32 %threads, %ntid.x;
mad.lo.u32 %index, %cta, %threads, %t;
mov.u32 %tile, tile;
setp.eq.u32 %first, %t, 0;
{arguments}
{body}
ret;
}}
"""
_POINTER = """.reg .b64 %{0}, %my_{0};
ld.param.u64 %{0}, [{0}];
mad.wide.u32 %my_{0}, %index, 4, %{0};"""
_BYTES = ".reg .b64 %{0}; mov.u64 %{0}, {0}; cvta.param.u64 %{0}, %{0};"

SYNC = "fence.proxy.async; barrier.cluster.arrive; barrier.cluster.wait;"
INIT = f"@%first mbarrier.init.shared.b64 [full], 1; {SYNC}"
WAIT = (
    "{ wait: mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p0, [full], 0; @!%p0 bra wait; }"
)


def build(body, target="sm_90a", module="", block=32, grid=1, cluster=1, **arguments):
    """An array `a` is passed as `%a`, with a word for each thread at `%my_a`. Bytes go by value."""
    by_value = {name: len(value) for name, value in arguments.items() if isinstance(value, bytes)}
    shape = ", ".join(map(str, np.atleast_1d(cluster)))
    text = _KERNEL.format(
        target=target,
        module=module,
        parameters=", ".join(
            f".param .align 64 .b8 {n}[{by_value[n]}]" if n in by_value else f".param .u64 {n}"
            for n in arguments
        ),
        directives=f".reqnctapercluster {shape}" * (cluster != 1),
        tile_bytes=TILE_BYTES,
        arguments="\n".join((_BYTES if n in by_value else _POINTER).format(n) for n in arguments),
        body=body,
    )
    return make_launch(text, *arguments.values(), block=block, grid=grid, cluster=cluster)


def registers(count, first=0):
    return "{" + ", ".join(f"%r{first + n}" for n in range(count)) + "}"


def load_rows(name, table, first=0):
    """Gives each thread its column of a table of words, in the registers from `first`."""
    lines = (f"%r{first + n}, [%my_{name}+{n * table[0].nbytes}]" for n in range(len(table)))
    return "".join(f"ld.global.b32 {line};\n" for line in lines)


def store_rows(name, table, first=0):
    lines = (f"[%my_{name}+{n * table[0].nbytes}], %r{first + n}" for n in range(len(table)))
    return "".join(f"st.global.b32 {line};\n" for line in lines)


def _over_tile(name, size, move):
    return f"""{{
    .reg .b32 %offset, %word;
    shl.b32 %offset, %t, 2;
    next: setp.ge.u32 %p0, %offset, {size}; @%p0 bra done;
    mad.lo.u32 %at, %cta, {size}, %offset; mad.wide.u32 %address, %at, 1, %{name};
    add.u32 %at, %tile, %offset;
    {move}
    mad.lo.u32 %offset, %threads, 4, %offset; bra next;
    done: }}"""


def fill_tile(name, size):
    """Each CTA takes the next `size` bytes of the array."""
    move = "ld.global.b32 %word, [%address]; st.shared.b32 [%at], %word;"
    return _over_tile(name, size, move) + SYNC


def dump_tile(name, size):
    move = "ld.shared.b32 %word, [%at]; st.global.b32 [%address], %word;"
    return SYNC + _over_tile(name, size, move)


def aligned(array):
    """A copy that is aligned as a GPU's allocations are."""
    room = np.zeros(array.nbytes + 255, np.uint8)
    copy = room[-room.ctypes.data % 256 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def random_bits(shape, dtype=np.uint32, seed=0):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8).view(dtype).reshape(shape)
