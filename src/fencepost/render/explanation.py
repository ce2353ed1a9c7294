"""The rule catalogue as `fencepost explain` prints it, and as the manual's page."""

import textwrap

from fencepost.findings.rules import Rule, catalogue

WIDTH = 96
_LEVELS = (
    "An error fails the run. A warning does so only with `--fail-on warning`. A strict finding "
    "breaks the letter of the ISA in a way that production kernels rely on: it is only counted, "
    "until `--strict` or `--strict-rule RULE` makes it a warning."
)


def _sections(rule: Rule) -> dict[str, str]:
    level = f"{rule.levels[0].capitalize()}. {rule.grading}"
    sections = {"What goes wrong": rule.problem, "Fix": rule.fix, "Level": level}
    if rule.triton_fixed_in:
        sections["Triton"] = (
            f"Releases before {rule.triton_fixed_in} can cause this in a correct kernel: upgrade."
        )
    return sections | {"Reference": f"{rule.citation()}."}


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        " ".join(text.split()),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent,
        break_on_hyphens=False,
    )


def explain(rule: Rule) -> str:
    sections = [f"{title}\n{_wrapped(text, '  ')}" for title, text in _sections(rule).items()]
    return "\n\n".join([_wrapped(f"{rule.name}: {rule.summary}"), *sections]) + "\n"


def list_rules() -> str:
    rules = catalogue().values()
    width = max(len(rule.name) for rule in rules)
    rows = "\n".join(f"{rule.name:{width}}  {rule.levels[0]:7}  {rule.summary}" for rule in rules)
    return f"{rows}\n\n{_wrapped(_LEVELS)}\n`fencepost explain RULE` says more about one rule.\n"


def explain_in_markdown(rule: Rule) -> str:
    sections = [_wrapped(f"**{title}.** {text}") for title, text in _sections(rule).items()]
    return "\n\n".join([f"## {rule.name}", _wrapped(rule.summary), *sections]) + "\n"


def rules_page() -> str:
    rules = catalogue().values()
    rows = [f"| [{r.name}](#{r.name}) | {', '.join(r.levels)} | {r.summary} |" for r in rules]
    parts = [
        "# Rules\n",
        "<!-- Generated: python -m fencepost.render.explanation > docs/rules.md -->\n",
        _wrapped(f"`fencepost explain RULE` prints the same text. {_LEVELS}") + "\n",
        "\n".join(["| Rule | Levels, the usual one first | Fault |", "|---|---|---|", *rows, ""]),
        *map(explain_in_markdown, rules),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    print(rules_page(), end="")
