"""Clocks, shadow memory and conflicts. Knows accesses and edges, not opcodes."""
