"""Runs a launch: decodes its kernel once, executes it, and replays it where detail is needed."""

from fencepost.engine.kernels import kernel_names, signature
from fencepost.engine.launches import run_launch

__all__ = ["kernel_names", "run_launch", "signature"]
