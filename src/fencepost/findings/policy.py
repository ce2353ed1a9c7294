"""The user's choices about which findings are shown, and which fail a run."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from fencepost.findings.model import Finding, SourceLine


@dataclass(frozen=True)
class Suppression:
    rule: str
    file: str
    """The end of a path, with `*` and `?` as wildcards."""
    reason: str
    line: int | None = None

    def matches(self, finding: Finding, assembly: str) -> bool:
        """Any site will do, at any depth of inlining, or by its line in the assembly."""
        return finding.rule == self.rule and any(
            self._covers(place)
            for site in finding.sites
            for place in (*site.source, SourceLine(assembly, site.asm_line))
        )

    def _covers(self, place: SourceLine) -> bool:
        path, pattern = (name.replace("\\", "/") for name in (place.file, self.file))
        tail = pattern.removeprefix("./").lstrip("/")
        return self.line in (None, place.line) and fnmatchcase(f"/{path}", f"*/{tail}")

    def __str__(self) -> str:
        return f"{self.rule} at {self.file}" + (f":{self.line}" if self.line else "")


@dataclass(frozen=True, kw_only=True)
class Policy:
    fail_on: str = "error"
    strict: bool = False
    strict_rule: tuple[str, ...] = ()
    suppress: tuple[Suppression, ...] = ()

    def shows(self, finding: Finding) -> bool:
        return finding.level != "strict" or self.strict or finding.rule in self.strict_rule
