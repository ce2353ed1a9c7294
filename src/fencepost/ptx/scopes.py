"""What each name means in a module, a function or a `{ }` block."""

from dataclasses import replace

from fencepost.ptx.limits import MAX_NESTING, MAX_REGISTERS
from fencepost.ptx.operands import CARRY
from fencepost.ptx.syntax import Function, Group, Operand, Register, Variable
from fencepost.ptx.tokens import ParseError, quote

Meaning = Register | Group | Variable | Function
"""A vector register is the group of its components."""

_MAX_DIGITS = len(str(MAX_REGISTERS))


class Scope:
    def __init__(self, parent: "Scope | None" = None, suffix: str = "") -> None:
        self.parent, self.suffix = parent, suffix
        self.depth: int = parent.depth + 1 if parent else 0
        if self.depth > MAX_NESTING:
            raise ParseError(f"scopes are nested more than {MAX_NESTING} deep")
        self.names: dict[str, Meaning] = {}
        self.operands: dict[str, Operand] = {}
        """Those already parsed, by their text."""
        self._ranges: dict[str, tuple[int, str, int]] = {}

    def declare(self, name: str, meaning: Meaning) -> None:
        if name in self.names and name != "_":
            raise ParseError(f"{quote(name)} is declared twice")
        self.names[name] = meaning
        self.operands.clear()

    def declare_register(self, name: str, type: str, components: int = 1) -> None:
        self.declare(name, self._register(name, type, components))

    def declare_range(self, prefix: str, count: int, type: str, components: int) -> None:
        if count > MAX_REGISTERS:
            raise ParseError(f"more than {MAX_REGISTERS:,} registers")
        if prefix in self._ranges:
            raise ParseError(f"the registers {quote(prefix)} are declared twice")
        self._ranges[prefix] = count, type, components
        self.operands.clear()

    def find(self, name: str) -> Meaning | None:
        scope: Scope | None = self
        while scope:
            if meaning := scope.names.get(name) or (scope._ranges and scope._from_range(name)):
                return meaning
            scope = scope.parent
        return None

    def _from_range(self, name: str) -> Register | Group | None:
        # A prefix may itself end in digits.
        shortest = max(len(name.rstrip("0123456789")), len(name) - _MAX_DIGITS)
        for length in range(shortest, len(name)):
            if declared := self._ranges.get(name[:length]):
                count, type, components = declared
                if int(name[length:]) < count:
                    self.names[name] = register = self._register(name, type, components)
                    return register
        return None

    def _register(self, name: str, type: str, components: int) -> Register | Group:
        name += self.suffix or "#" * (name == CARRY.name)
        if components == 1:
            return Register(name, type)
        return Group(tuple(Register(f"{name}.{index}", type) for index in range(components)))


class UniqueNames:
    """Keeps a name as written where it can, since reports show it."""

    def __init__(self) -> None:
        self.taken: set[str] = set()

    def claim(self, name: str, *others: "UniqueNames") -> str:
        """Returns a name that neither this nor the `others` have given out."""
        unique, number = name, len(self.taken)
        while unique in self.taken or any(unique in other.taken for other in others):
            unique, number = f"{name}#{number}", number + 1
        self.taken.add(unique)
        return unique

    def claim_variable(self, variable: Variable, *others: "UniqueNames") -> Variable:
        name = self.claim(variable.name, *others)
        return variable if name == variable.name else replace(variable, name=name)
