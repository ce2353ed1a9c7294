"""Runs a pytest suite on the simulated GPU."""
