"""The rule catalogue, whose text is in `rules.toml`."""

import functools
import tomllib
from pathlib import Path
from typing import NamedTuple

from fencepost.findings.model import Level

ISA = "PTX ISA 9.4"


class Rule(NamedTuple):
    name: str
    levels: list[Level]
    """The usual one first."""
    summary: str
    problem: str
    fix: str
    isa: str = ""
    """The section's number and title, if it applies to PTX. Numbers drift between versions."""
    gfx1250: str = ""
    """Its source for that target, if it applies there."""
    grading: str = ""
    """When each level applies."""
    hides_the_rest: bool = False
    """An error of this rule can end the launch, or leave what follows it unchecked."""
    triton_fixed_in: str = ""
    """Earlier releases of Triton can put this fault into a correct kernel."""

    def citation(self, target: str = "") -> str:
        """For one target, or with none given for all."""
        number, _, title = self.isa.partition(" ")
        sources = [f'{ISA}, {number} "{title}"' if self.isa else "", self.gfx1250]
        wanted = sources[target.startswith("gfx")] if target else ""
        return wanted or "; ".join(filter(None, sources))


@functools.cache
def catalogue() -> dict[str, Rule]:
    tables = tomllib.loads(Path(__file__).with_name("rules.toml").read_text(encoding="utf-8"))
    return {name: Rule(name, **table) for name, table in tables.items()}
