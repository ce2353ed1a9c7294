"""Parses the statements between a function's braces."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from fencepost.ptx.declarations import LINKAGES, SPACES
from fencepost.ptx.expressions import literal
from fencepost.ptx.limits import MAX_INSTRUCTIONS, MAX_NESTING
from fencepost.ptx.line_table import LOC, LineTable, Stack
from fencepost.ptx.operand_syntax import parse_call, parse_operands
from fencepost.ptx.scopes import Scope, UniqueNames
from fencepost.ptx.syntax import Group, Instruction, Label, Operand, Register
from fencepost.ptx.tokens import NAME, ParseError, Tokens, quote

_STATEMENT = re.compile(
    rf"\s*+(?:({NAME})\s*+:|{LOC}"
    rf"|(?:@\s*+(!?\s*+{NAME})\s*+)?([A-Za-z]\w*+(?:\s*+\.[\w:]++)*+)\s*+([^;]*+);|([{{}}]))",
    re.ASCII,
)
_LABEL, _LOC, _INLINED_LOC, _INSTRUCTION, _BRACE = 1, 2, 3, 6, 7


class LabelError(ParseError):
    """Found only at the end of the function, so it carries the line of the branch."""

    def __init__(self, name: str, line: int) -> None:
        super().__init__(f"the label {quote(name)} is not defined")
        self.line = line


@dataclass
class _Jump:
    """Labels that a `bra` or a `.branchtargets` names. Each is found when its scope closes."""

    line: int
    labels: list[Label]


@dataclass
class _Labels:
    """The labels of one scope."""

    defined: dict[str, Label] = field(default_factory=dict)
    tables: dict[str, _Jump] = field(default_factory=dict)
    wanted: list[tuple[_Jump, int]] = field(default_factory=list)


class BodyParser:
    def __init__(
        self, tokens: Tokens, lines: LineTable, scope: Scope, declare: Callable[[Scope], None]
    ) -> None:
        """`declare` parses the declaration at the cursor into a scope."""
        self._tokens, self._lines, self._scope, self._declare = tokens, lines, scope, declare
        self._body: list[Instruction | Label] = []
        self._labels = [_Labels()]
        self._label_names = UniqueNames()
        self._jumps: dict[int, _Jump] = {}
        self._mnemonics: dict[str, tuple[str, tuple[str, ...]]] = {}
        self._scopes_opened = 0

    def parse(self) -> list[Instruction | Label]:
        tokens = self._tokens
        tokens.expect("{")
        text, position = tokens.text, tokens.start
        source: Stack = ()
        while self._labels:
            match = _STATEMENT.match(text, position)
            if match is None:
                tokens.seek(position)
                self._directive()
                position = tokens.start
                continue
            position, kind = match.end(), match.lastindex
            if kind == _INSTRUCTION:
                tokens.start = match.start(5)
                self._instruction(match[4], match[5], match[6], source)
            elif kind in (_LOC, _INLINED_LOC):
                source = self._lines.locate(match[2], match[3], source) or source
            elif kind == _LABEL:
                tokens.start = match.start(_LABEL)
                position = self._label(match[_LABEL], position)
            else:
                tokens.start = match.start(_BRACE)
                self._open() if match[_BRACE] == "{" else self._close()
        self._finish(source)
        tokens.seek(position)
        return self._body

    def _instruction(self, guard: str | None, mnemonic: str, text: str, source: Stack) -> None:
        line = self._tokens.line()
        if mnemonic not in self._mnemonics:
            first, *rest = map(str.strip, mnemonic.split("."))
            if len(rest) > MAX_NESTING:
                raise ParseError(f"an instruction has more than {MAX_NESTING} modifiers")
            self._mnemonics[mnemonic] = first, tuple(rest)
        opcode, modifiers = self._mnemonics[mnemonic]
        operands: tuple[Operand, ...]
        if opcode in ("bra", "brx"):
            operands = self._branch(opcode, text, line)
        elif opcode == "call":
            operands = parse_call(text, self._scope)
        else:
            operands = parse_operands(text, self._scope) if text else ()
        predicate = self._guard(guard) if guard else None
        self._body.append(Instruction(opcode, modifiers, operands, predicate, line, source))
        if len(self._body) > MAX_INSTRUCTIONS:
            raise ParseError(f"a function has more than {MAX_INSTRUCTIONS:,} instructions")

    def _guard(self, text: str) -> Register:
        (guard,) = parse_operands(text, self._scope)
        if not isinstance(guard, Register) or guard.type != "pred":
            raise ParseError(f"the guard {quote(text)} is not a predicate")
        return guard

    def _branch(self, opcode: str, text: str, line: int) -> tuple[Operand, ...]:
        """The operands before the target, which `_finish` adds."""
        if opcode == "bra":
            self._jumps[len(self._body)] = self._want([text.strip()], line)
            return ()
        index, _, name = map(str.strip, text.partition(","))
        tables = [labels.tables[name] for labels in self._labels if name in labels.tables]
        if not tables:
            raise ParseError(f"{quote(name)} is not a .branchtargets list")
        self._jumps[len(self._body)] = tables[-1]
        return parse_operands(index, self._scope)

    def _want(self, names: list[str], line: int) -> _Jump:
        jump = _Jump(line, list(map(Label, names)))
        self._labels[-1].wanted += [(jump, index) for index in range(len(names))]
        return jump

    def _label(self, name: str, position: int) -> int:
        tokens, labels = self._tokens, self._labels[-1]
        if name in labels.defined or name in labels.tables:
            raise ParseError(f"the label {quote(name)} is defined twice")
        line = tokens.line()
        tokens.seek(position)
        if tokens.next in (".callprototype", ".calltargets"):
            tokens.skip_past(";")
        elif tokens.accept(".branchtargets"):
            labels.tables[name] = self._want(self._branch_targets(), line)
        else:
            labels.defined[name] = Label(self._label_names.claim(name))
            self._body.append(labels.defined[name])
        return tokens.start

    def _branch_targets(self) -> list[str]:
        tokens = self._tokens
        names: list[str] = []
        while True:
            name = tokens.name()
            if tokens.accept("<"):
                count = literal(tokens)
                # Each of the labels takes more text than this to define.
                if not 0 < count < len(tokens.text) // 3 - len(names):
                    raise ParseError(f"there are not {count} labels {quote(name)}")
                names += [f"{name}{index}" for index in range(count)]
                tokens.expect(">")
            else:
                names.append(name)
            if not tokens.accept(","):
                tokens.expect(";")
                return names

    def _directive(self) -> None:
        tokens = self._tokens
        if tokens.next in SPACES or tokens.next in LINKAGES:
            self._declare(self._scope)
        elif tokens.next in (".pragma", ";"):
            tokens.skip_past(";")
        elif tokens.text.startswith(("@@DWARF", ".loc_intermediate"), tokens.start):
            tokens.skip_line()
        elif tokens.text.find(";", tokens.start) < 0:
            raise ParseError("the file ends inside a function; is it cut short?")
        else:
            raise tokens.expected("an instruction")

    def _open(self) -> None:
        self._scopes_opened += 1
        self._scope = Scope(self._scope, f"#{self._scopes_opened}")
        self._labels.append(_Labels())

    def _close(self) -> None:
        labels = self._labels.pop()
        for jump, index in labels.wanted:
            name = jump.labels[index].name
            if name in labels.defined:
                jump.labels[index] = labels.defined[name]
            elif self._labels:
                self._labels[-1].wanted.append((jump, index))
            else:
                raise LabelError(name, jump.line)
        assert self._scope.parent
        self._scope = self._scope.parent

    def _finish(self, source: Stack) -> None:
        body = self._body
        for position, jump in self._jumps.items():
            branch = body[position]
            assert isinstance(branch, Instruction)
            target = jump.labels[0] if branch.opcode == "bra" else Group(tuple(jump.labels))
            body[position] = replace(branch, operands=(*branch.operands, target))
        last = next((item for item in reversed(body) if isinstance(item, Instruction)), None)
        if last is None:
            body.append(Instruction("ret", (), (), None, self._tokens.line(), source))
