"""Turns typed Python into cached machine code. Knows nothing about GPUs."""
