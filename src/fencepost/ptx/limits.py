"""How large a PTX file may be. Each limit is far above what compilers emit."""

MAX_FILE_CHARACTERS = 256 << 20
MAX_NESTING = 64
"""Of scopes, of brackets in an expression, of array dimensions, and of an opcode's modifiers."""
MAX_REGISTERS = 10_000_000
"""In one `%r<N>` declaration. Only those that are used cost anything."""
MAX_VARIABLE_BYTES = 1 << 32
MAX_PARAMETER_BYTES = 32_764
"""Of a kernel, together (PTX ISA, "Kernel and Function Directives: .entry")."""
MAX_INITIALIZED_BYTES = 256 << 20
"""Of all variables that have an initializer, together."""
MAX_INSTRUCTIONS = 500_000
"""In one function. Once a kernel has grown to this, its remaining calls are not inlined."""
MAX_RECURSIVE_INSTRUCTIONS = 20_000
"""What unrolling recursion may add to a kernel."""
MAX_CALL_DEPTH = 128
"""Of inlined calls, and so of an instruction's source lines."""
