"""Fencepost runs compiled GPU kernels on a CPU and reports their synchronization faults."""
