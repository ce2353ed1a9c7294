"""Turns what an execution observed into findings: which rule, how grave, and in what words."""
