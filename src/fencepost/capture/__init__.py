"""Turns what an unmodified GPU program launches into `Launch` objects."""

from fencepost.capture.gpu import simulated_gpu
from fencepost.capture.program import run_program

__all__ = ["run_program", "simulated_gpu"]
