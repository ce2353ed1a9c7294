"""Moves the elements of a load or store between registers and bytes."""

from fencepost.machine.memory import generic_start, move
from fencepost.machine.op import LANES
from fencepost.machine.state import Warp
from fencepost.native.function import inline, native
from fencepost.native.memory import I32s, I64s, Struct, U8s, U16s, U32s, view
from fencepost.native.primitives import fill_bytes, lowest_bit
from fencepost.ordering.access import PRIVATE, Region
from fencepost.ordering.aligned import STAGING_STRIDE


class Elements(Struct):
    count: int
    size: int  # bytes each, in memory
    is_signed: bool
    registers: I32s
    words: I32s  # that each register has per lane


@inline
def _gather(target: U32s, sources: I64s, start: int, size: int, lanes: int) -> None:
    """Elements of up to 32 bits into a 32-bit register. A constant `size` makes it quick."""
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        source = start + sources[lane]
        narrow = view(U8s, source)[0] if size == 1 else view(U16s, source)[0]
        target[lane] = view(U32s, source)[0] if size == 4 else narrow


@native
def unpack(warp: Warp, elements: Elements, sources: I64s, base: int, lanes: int) -> None:
    """Reads each lane's elements from `base + sources[lane]`, widened to their registers."""
    size, unused_bits = elements.size, 64 - 8 * elements.size
    for index in range(elements.count):
        target, words = warp.registers + elements.registers[index], elements.words[index]
        start = base + index * size
        if words == 1 and size == 4:
            _gather(target, sources, start, 4, lanes)
        elif words == 1 and size == 2 and not elements.is_signed:
            _gather(target, sources, start, 2, lanes)
        elif words == 1 and not elements.is_signed:
            _gather(target, sources, start, 1, lanes)
        else:
            for lane in range(LANES):
                if lanes >> lane & 1:
                    value = view(I64s, (target + lane * words).address)
                    move(value.address, start + sources[lane], size)
                    if size < 8:
                        bits = target[lane * words] << unused_bits
                        bits = bits >> unused_bits & (
                            -1 if elements.is_signed else (1 << 8 * size) - 1
                        )
                        target[lane * words] = bits
                        if words == 2:
                            value[0] = bits


@native
def read_lanes(warp: Warp, elements: Elements, region: Region, lanes: int) -> None:
    """Loads from each lane's `run.addresses`, or zeros if `region` is null."""
    addresses = warp.run.addresses
    if not region:
        fill_bytes(warp.run.staging.address, 0, STAGING_STRIDE)
        for lane in range(LANES):
            if lanes >> lane & 1:
                addresses[lane] = 0
        unpack(warp, elements, addresses, warp.run.staging.address, lanes)
        return
    if region.cta == PRIVATE:
        for lane in range(LANES):
            if lanes >> lane & 1:
                addresses[lane] += lane * region.size
    unpack(warp, elements, addresses, region.data - generic_start(region), lanes)


@native
def pack(warp: Warp, elements: Elements, staging: int) -> None:
    """Lays every lane's elements out as bytes, STAGING_STRIDE apart."""
    size = elements.size
    for index in range(elements.count):
        source, words = warp.registers + elements.registers[index], elements.words[index]
        if size <= 4 and words == 1 and index * size + 4 <= STAGING_STRIDE:
            target = view(U32s, staging + index * size)  # the next element overwrites any excess
            for lane in range(LANES):
                target[lane * (STAGING_STRIDE // 4)] = source[lane]
        else:
            for lane in range(LANES):
                place = staging + lane * STAGING_STRIDE + index * size
                move(place, (source + lane * words).address, size)
