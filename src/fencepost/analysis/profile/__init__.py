"""Counts what a launch does, and lays its first CTA out in logical time."""
