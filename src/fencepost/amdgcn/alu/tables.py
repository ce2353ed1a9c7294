"""Importing this registers every ALU instruction."""

from fencepost.amdgcn.alu.comparisons import define_comparisons
from fencepost.amdgcn.alu.conversions import define_conversions
from fencepost.amdgcn.alu.floats import define_floats
from fencepost.amdgcn.alu.integers import define_integers
from fencepost.amdgcn.alu.packed import define_packed
from fencepost.amdgcn.alu.scalar import define_scalars

define_scalars()
define_integers()
define_floats()
define_comparisons()
define_conversions()
define_packed()
