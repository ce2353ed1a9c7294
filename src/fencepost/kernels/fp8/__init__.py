"""The FP8 GEMM for AMD gfx1250, in FlyDSL. `kernel.py` is the place to start reading."""
