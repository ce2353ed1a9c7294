"""What all GPUs share: warps, the scheduler, memories, number formats, matrix products."""
