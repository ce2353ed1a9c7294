"""A parsed PTX file. Plain data: a kernel is a list of instructions that keep their lines."""

from dataclasses import dataclass, field

from fencepost.findings.model import SourceLine
from fencepost.launch.model import Dim3


@dataclass(frozen=True, slots=True)
class Register:
    name: str
    """Unique in its function: one declared in an inner scope gets a suffix."""
    type: str
    """As declared: `pred`, `b32`, `f64`..."""
    negated: bool = False
    selector: str = ""
    """The bytes or halves that a video instruction picks, such as `b0`."""


@dataclass(frozen=True, slots=True)
class Special:
    name: str
    """Such as `%tid.x`."""


@dataclass(frozen=True, slots=True)
class Immediate:
    value: int | float
    float_bits: int = 0
    """32 or 64 when `value` is the bit pattern of a `0f` or `0d` literal."""


@dataclass(frozen=True, slots=True)
class Symbol:
    """The address of a variable, parameter or function."""

    name: str
    offset: int = 0
    is_generic: bool = False
    """Written `generic(name)`, which only an initializer can do."""


@dataclass(frozen=True, slots=True)
class Label:
    name: str
    """Unique in its function."""


@dataclass(frozen=True, slots=True)
class Discard:
    """The `_` operand."""


@dataclass(frozen=True, slots=True)
class Group:
    """`{a, b}`, `a|b`, or a call's `(a, b)`."""

    items: tuple["Operand", ...]


@dataclass(frozen=True, slots=True)
class Address:
    base: Register | Symbol | None
    offset: int = 0
    coordinates: tuple["Operand", ...] = ()
    """Those of `[map, {x, y}]`."""


Operand = Register | Special | Immediate | Symbol | Label | Discard | Group | Address


@dataclass(frozen=True, slots=True, eq=False)
class Instruction:
    opcode: str
    """The mnemonic up to its first dot."""
    modifiers: tuple[str, ...]
    """The rest, without dots: `("shared::cta", "v4", "b32")`."""
    operands: tuple[Operand, ...]
    guard: Register | None
    line: int
    source: tuple[SourceLine, ...] = ()

    @property
    def mnemonic(self) -> str:
        return ".".join((self.opcode, *self.modifiers))


@dataclass(frozen=True)
class Variable:
    name: str
    space: str
    """`param`, `shared`, `local`, `global` or `const`; `reg` for a function's parameter."""
    type: str
    size: int
    """In bytes; 0 for an array of unknown size."""
    align: int
    line: int
    is_array: bool = False
    is_pointer: bool = False
    """Declared `.ptr`."""
    is_extern: bool = False
    initial: bytes = b""
    initial_addresses: tuple[tuple[int, Symbol], ...] = ()
    """Byte offsets in `initial` where the 64-bit address of a variable or function belongs."""


@dataclass
class Function:
    name: str
    line: int
    is_kernel: bool
    parameters: list[Variable] = field(default_factory=list)
    results: list[Variable] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    body: list[Instruction | Label] = field(default_factory=list)
    """Empty for a declaration."""
    reqntid: Dim3 | None = None
    maxntid: Dim3 | None = None
    reqnctapercluster: Dim3 | None = None
    maxnreg: int | None = None
    minnctapersm: int | None = None
    blocksareclusters: bool = False
    """The grid that it is launched with counts clusters."""


@dataclass
class Module:
    name: str
    version: tuple[int, int]
    target: str
    variables: list[Variable] = field(default_factory=list)
    functions: dict[str, Function] = field(default_factory=dict)
