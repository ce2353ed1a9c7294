"""The report that callers hold: a summary that can show itself."""

from fencepost.findings.summary import Summary
from fencepost.launch import fields
from fencepost.render.github import render_github
from fencepost.render.json_report import render_json
from fencepost.render.sarif import render_sarif
from fencepost.render.text import render_text, verdict_line

RENDERERS = {
    "text": render_text,
    "json": render_json,
    "sarif": render_sarif,
    "github": render_github,
}


class Report(Summary):
    def render(self, format: str = "text") -> str:
        return RENDERERS[fields.choice(format, RENDERERS)](self)

    def assert_clean(self) -> None:
        """Raises AssertionError with the report, for an inconclusive run too."""
        __tracebackhide__ = True
        if self.verdict != "clean":
            raise AssertionError(f"Fencepost's verdict is {self.verdict}\n\n{self}")

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return f"<Report {verdict_line(self)}>"
