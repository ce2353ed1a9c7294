"""The scalar and vector ALU, as tables of semantics."""
