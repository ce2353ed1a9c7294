"""Whatever its operands hold, an instruction ends in a report, and harms nothing else."""

import random

import numpy as np
import pytest

from fencepost.engine import run_launch
from fencepost.launch.settings import Settings
from fencepost.launch.tensor_map import Im2colMap, TensorMap
from tests.execution.kernel import TILE_BYTES, aligned, build, random_bits, registers
from tests.execution.test_bulk_copies import TO_MBARRIER

TRIALS = 40
MMA = "@%first tcgen05.mma.cta_group::{}.kind::{} [%r0], {}, %x1, %r2, {}1;"
# Each instruction, with what %r0, %r1, %r2, %x0 and %x1 would hold in a correct use of it.
INSTRUCTIONS = {
    "ld.v4.b32 {%r4, %r5, %r6, %r7}, [%x0]; st.b64 [%x1], %x0;": "x0=global x1=generic",
    "ld.shared::cluster.b32 %r4, [%r0]; st.local.b32 [%r1], %r4;": "r0=shared r1=0",
    "ld.const.b32 %r4, [%x0]; ld.param.b32 %r4, [%x1];": "x0=0 x1=0",
    "atom.add.u64 %x2, [%x0], 1; red.shared.max.u32 [%r0], 1;": "x0=generic r0=shared",
    "mapa.shared::cluster.u32 %r4, %r0, %r1; st.shared::cluster.u32 [%r4], 1;": "r0=shared r1=1",
    f"ldmatrix.sync.aligned.m8n8.x4.b16 {registers(4, 4)}, [%x0];": "x0=generic",
    "stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r0], {%t};": "r0=shared",
    "cp.async.cg.shared.global [%r0], [%x0], 16, %r1;": "r0=shared x0=global r1=16",
    "st.bulk.weak.shared::cta [%r0], %x0, 0;": "r0=shared x0=64",
    "mbarrier.init.shared.b64 [%r0], %r1;": "r0=barrier r1=1",
    "mbarrier.arrive.shared::cluster.b64 _, [%r0], %r1;": "r0=barrier r1=1",
    "cp.async.mbarrier.arrive.shared.b64 [%r0];": "r0=barrier",
    "bar.sync %r0, %r1; shfl.sync.idx.b32 %r4, %t, %r0, %r1, %r2;": "r0=1 r1=128 r2=-1",
    "list: .branchtargets one, two; brx.idx %r0, list; one: ret; two:": "r0=1",
    f"st.async.shared::cluster.{TO_MBARRIER}.b32 [%r0], %t, [%r1];": "r0=shared r1=barrier",
    f"@%first cp.async.bulk.shared::cluster.global.{TO_MBARRIER}.multicast::cluster"
    " [%r0], [%x0], %r2, [%r1], %h0;": "r0=shared r1=barrier r2=256 x0=global x1=3",
    f"@%first cp.async.bulk.shared::cluster.shared::cta.{TO_MBARRIER}"
    " [%r0], [tile+1024], %r2, [%r1];": "r0=shared r1=barrier r2=256",
    "@%first cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32"
    " [%x0], [%r0], %r2;": "r0=shared r2=256 x0=global",
    f"@%first cp.async.bulk.tensor.2d.shared::cluster.global.{TO_MBARRIER}"
    " [%r0], [%x0, {%r1, %r2}], [full];": "r0=shared r1=0 r2=0 x0=map map=",
    "@%first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group"
    " [%x0, {%r1, %r2}], [%r0];": "r0=shared r1=0 r2=0 x0=map map=",
    f"@%first cp.async.bulk.tensor.3d.shared::cluster.global.im2col.{TO_MBARRIER}"
    " [%r0], [%x0, {0, %r1, %r2}], [full], {%h0};": "r0=shared r1=0 r2=0 x0=map x1=0 map=",
    "tensormap.replace.tile.rank.b1024.b32 [%x0], %r0;"
    " fence.proxy.tensormap::generic.acquire.gpu [%x1], 128;": "x0=map x1=map r0=1",
    f"@%first clusterlaunchcontrol.try_cancel.async.shared::cta.{TO_MBARRIER}.b128"
    " [%r0], [%r1];": "r0=shared r1=barrier",
    f"wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {registers(4, 4)},"
    " %x0, %x1, 0, 1, 1, 1, 0;": "x0=matrix x1=matrix",
    f"tcgen05.ld.sync.aligned.16x256b.x2.b32 {registers(8, 4)}, [%r0];": "r0=0",
    "tcgen05.st.sync.aligned.16x32bx2.x1.unpack::16b.b32 [%r0], 8, {%t};": "r0=0",
    "@%p1 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r0, %r1;": "r0=0 r1=256",
    "@%p1 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%r0], %r1;": "r0=shared r1=32",
    "@%first tcgen05.cp.cta_group::1.128x256b [%r0], %x0;": "r0=0 x0=matrix",
    "@%first tcgen05.cp.cta_group::1.4x256b [%r0], %x0;": "r0=0 x0=matrix",
    "@%first tcgen05.shift.cta_group::1.down [%r0];": "r0=0",
    "@%first tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.multicast::cluster"
    ".b64 [%r0], %h0;": "r0=barrier x1=3",
    MMA.format(1, "f16", "%x0", ""): "r0=0 r2=0x8040010 x0=matrix x1=matrix",
    MMA.format(2, "f16", "[%r1]", ""): "r0=0 r1=64 r2=0x10080010 x1=matrix",
    MMA.format(
        1, "mxf4.block_scale", "%x0", "[%r1], [%r1], "
    ): "r0=0 r1=64 r2=0x8840480 x0=matrix x1=matrix",
    "@%first tcgen05.mma.sp.cta_group::1.kind::i8"
    " [%r0], %x0, %x1, [%r1], %r2, 1;": "r0=0 r1=64 r2=0x8040024 x0=matrix x1=matrix",
}
# What each kind of operand is relative to.
BASES = {"shared": "tile", "barrier": "full", "generic": "%x2", "global": "%data", "map": "%map"}
BASES |= {"matrix": "%x3"}
SLOTS = ("r0", "r1", "r2", "x0", "x1")
GUARD = 4096


def kernel_for(instruction, roles):
    body = """cvta.shared.u64 %x2, tile; mov.u64 %x3, 0x401000080040; setp.lt.u32 %p1, %t, 32;
    @%first mbarrier.init.shared.b64 [full], 1;"""
    if "tcgen05" in instruction:
        group = 2 if "cta_group::2" in instruction else 1
        body += f"@%p1 tcgen05.alloc.cta_group::{group}.sync.aligned.shared::cta.b32 [slot], 256;"
    for n, slot in enumerate(SLOTS):
        role = roles.get(slot, "0")
        body += f"""mov.u64 %x4, {BASES.get(role, role)}; ld.global.u64 %x5, [%errors+{8 * n}];
        add.u64 %x4, %x4, %x5; cvt.u{32 if slot[0] == "r" else 64}.u64 %{slot}, %x4;"""
    return (
        f"{body} cvt.u16.u64 %h0, %x1; barrier.cluster.arrive; barrier.cluster.wait; {instruction}"
    )


def error(rng):
    edges = [TILE_BYTES - 16, TILE_BYTES, GUARD - 16, GUARD, 255, 511, 16 << 16, 127 << 16]
    bit = 1 << rng.randrange(rng.choice((16, 32, 64)))
    return rng.choice([bit, -bit, bit, rng.choice(edges), rng.getrandbits(64)]) % 2**64


@pytest.mark.parametrize("instruction", INSTRUCTIONS, ids=lambda text: text[:60])
def test_it_is_reported_and_does_no_harm(instruction):
    roles = dict(role.split("=") for role in INSTRUCTIONS[instruction].split())
    rng, body = random.Random(instruction), kernel_for(instruction, roles)
    memory, map = aligned(random_bits((3, GUARD), np.uint8)), aligned(np.zeros(128, np.uint8))
    guards, data, rules = memory[::2].copy(), memory[1], set()
    encoded = TensorMap("uint32", data.ctypes.data, (32, 16), (128,), (16, 8)).encode()
    if "im2col" in instruction:
        layout = data.ctypes.data, (32, 4, 4), (128, 512), (16, 8)
        encoded = Im2colMap("uint32", *layout, lower_corner=(0,), upper_corner=(0,)).encode()
    for _ in range(TRIALS):
        errors, map[:] = np.zeros(len(SLOTS), np.uint64), list(encoded)
        for slot in rng.choices(list(roles), k=rng.choice((1, 1, 2))):
            if slot == "map":
                map[rng.randrange(4, 128)] = rng.choice([0, 1, 2, 3, 13, 15, 16, 128, 255])
            else:
                errors[SLOTS.index(slot)] = error(rng)
        target = "sm_90a" if "wgmma" in instruction else "sm_100a"
        launch = build(
            body, target, block=128, grid=2, cluster=2, data=data, map=map, errors=errors
        )
        result = run_launch(launch, Settings(max_steps=100_000))
        rules |= {finding.rule for finding in result.findings} | {"gap" for _ in result.gaps}
    assert (memory[::2] == guards).all()
    assert rules & {"out-of-bounds", "tmem-misuse", "barrier-misuse", "trap", "gap"}
