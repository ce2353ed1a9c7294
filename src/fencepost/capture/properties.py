"""What a program is told about the simulated GPU, whatever its architecture."""

REGISTERS_PER_SM = 65536
MAX_THREADS_PER_CTA = 1024
WARP_SIZE = 32
MEMORY_BYTES = 16 << 30
L2_BYTES = 32 << 20
# The shared memory that a CTA may have without asking for more.
DEFAULT_SHARED_BYTES = 48 << 10
# What every GPU timer reads. It is long so that loops with a time budget end at once.
ELAPSED_MS = 1000.0
