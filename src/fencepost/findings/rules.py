"""The rule catalogue, whose text is in `rules.toml`."""

import functools
import tomllib
from dataclasses import dataclass
from pathlib import Path

from fencepost.findings.model import Level

ISA = "PTX ISA 9.4"


@dataclass(frozen=True)
class Rule:
    name: str
    levels: list[Level]
    """The usual one first."""
    isa: str
    """The section's number and title. Numbers drift between versions of the ISA."""
    summary: str
    problem: str
    fix: str
    grading: str = ""
    """When each level applies."""
    hides_the_rest: bool = False
    """An error of this rule can end the launch, or leave what follows it unchecked."""
    triton_fixed_in: str = ""
    """Earlier releases of Triton can put this fault into a correct kernel."""

    @property
    def citation(self) -> str:
        number, _, title = self.isa.partition(" ")
        return f'{ISA}, {number} "{title}"'


@functools.cache
def catalogue() -> dict[str, Rule]:
    tables = tomllib.loads(Path(__file__).with_name("rules.toml").read_text(encoding="utf-8"))
    return {name: Rule(name, **table) for name, table in tables.items()}
