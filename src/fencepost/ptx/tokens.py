"""A cursor over PTX text that has no comments left."""

import re

NAME = r"[A-Za-z_$%][\w$]*+"
STRING = r'"(?:[^"\\\n]|\\.)*+"?'
DECIMAL_FLOAT = r"(?:\d++\.\d*+|\.\d++)(?:[eE][-+]?\d++)?|\d++[eE][-+]?\d++"

_TOKEN = re.compile(
    rf"\s*+({NAME}|{DECIMAL_FLOAT}|\.?\w++(?:::\w++)*|{STRING}|<<|>>|[<>=!]=|&&|\|\||.|)", re.ASCII
)
_NAME = re.compile(NAME, re.ASCII)


class ParseError(Exception):
    """The cause alone: the parser adds the file and the line."""


class Tokens:
    """`next` is the token not yet taken, from `start` to `end`. It is empty past the last one."""

    def __init__(self, text: str, first_line: int = 1, ending: str = "the end of the file") -> None:
        self.text, self._ending = text, ending
        self._line, self._counted = first_line, 0
        self.seek(0)

    def seek(self, position: int) -> None:
        match = _TOKEN.match(self.text, position)
        assert match
        self.next = match[1]
        self.start, self.end = match.span(1)

    def line(self) -> int:
        """The line of `start`, which only ever moves forward."""
        self._line += self.text.count("\n", self._counted, self.start)
        self._counted = self.start
        return self._line

    def take(self) -> str:
        token = self.next
        self.seek(self.end)
        return token

    def accept(self, token: str) -> bool:
        if self.next != token:
            return False
        self.seek(self.end)
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.expected(quote(token))

    def at_name(self) -> bool:
        return self.next != "%" and _NAME.match(self.next) is not None

    def name(self) -> str:
        if not self.at_name():
            raise self.expected("a name")
        return self.take()

    def skip_past(self, token: str) -> None:
        """Jumps over text that means nothing to us, without splitting it into tokens."""
        position = self.text.find(token, self.start)
        self.seek(len(self.text) if position < 0 else position)
        self.expect(token)

    def skip_line(self) -> None:
        position = self.text.find("\n", self.start)
        self.seek(len(self.text) if position < 0 else position)

    def expected(self, what: str) -> ParseError:
        found = quote(self.next) if self.next else self._ending
        return ParseError(f"expected {what}, found {found}")


def quote(text: str) -> str:
    """Text of the file, fit for a message: short, and without control characters."""
    return repr(text if len(text) <= 60 else text[:60] + "...")
