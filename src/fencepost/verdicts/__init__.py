"""Turns what an execution observed into findings, in terms that all instruction sets share."""
