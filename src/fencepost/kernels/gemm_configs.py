"""The GEMM's tile shapes, and which one a problem gets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Config:
    block_m: int
    """64 rows for each consumer warpgroup."""
    block_n: int
    block_k: int
    stages: int
    """Even, so that each slot of the ring is always filled by the same producer."""
    a_in_registers: bool = False


LARGE = Config(128, 256, 64, stages=4)
MEDIUM = Config(128, 128, 64, stages=6)
SMALL = Config(64, 64, 128, stages=4)
# It reads as much shared memory as LARGE with more instructions, so it is never chosen.
LARGE_A_IN_REGISTERS = Config(128, 256, 64, stages=4, a_in_registers=True)
CONFIGS = {
    "large": LARGE,
    "medium": MEDIUM,
    "small": SMALL,
    "a_in_registers": LARGE_A_IN_REGISTERS,
}

# For one H100 SM and one cycle: its peak, and an estimate of what it can fetch from L2.
MULTIPLY_ADDS_PER_CYCLE = 2048
ELEMENTS_LOADED_PER_CYCLE = 24


def count_tiles(config: Config, m: int, n: int) -> int:
    return -(-m // config.block_m) * -(-n // config.block_n)


def choose_config(m: int, n: int, sms: int) -> Config:
    """Large tiles load less for each product, and small ones leave fewer SMs idle."""

    def cycles_per_k(config: Config) -> float:
        waves = -(-count_tiles(config, m, n) // sms)
        multiplying = config.block_m * config.block_n / MULTIPLY_ADDS_PER_CYCLE
        loading = (config.block_m + config.block_n) / ELEMENTS_LOADED_PER_CYCLE
        return waves * max(multiplying, loading)

    return min((LARGE, MEDIUM, SMALL), key=cycles_per_k)
