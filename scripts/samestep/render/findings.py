"""The bugs that the project has found, from docs/findings, for the page that the report links."""

from typing import NamedTuple

from markupsafe import Markup

from samestep import paths

_LANGUAGES = {".py": "python", ".rs": "rust"}


class Finding(NamedTuple):
    name: str
    title: Markup
    text: Markup
    language: str
    script: Markup


def read_findings() -> list[Finding]:
    findings = []
    for script in sorted(path for path in paths.FINDINGS.iterdir() if path.suffix in _LANGUAGES):
        title, _, text = script.with_suffix(".md").read_text("utf-8").removeprefix("# ").partition("\n")
        code = script.read_text("utf-8").strip()
        findings.append(
            Finding(script.stem, Markup(title), Markup(text.strip()), _LANGUAGES[script.suffix], Markup(code))
        )
    return findings
