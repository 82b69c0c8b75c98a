"""The bugs that the project has found, from docs/findings, for the page that the report links."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from markupsafe import Markup

from samestep import paths
from samestep.analyse.row import Row
from samestep.plan.manifests import Runner

_LANGUAGES = {".py": "python", ".rs": "rust"}


class Finding(NamedTuple):
    name: str
    title: Markup
    text: Markup
    language: str
    script: Markup


@functools.cache
def read_findings() -> list[Finding]:
    findings = []
    for script in sorted(path for path in paths.FINDINGS.iterdir() if path.suffix in _LANGUAGES):
        title, _, text = script.with_suffix(".md").read_text("utf-8").removeprefix("# ").partition("\n")
        code = script.read_text("utf-8").strip()
        findings.append(
            Finding(script.stem, Markup(title), Markup(text.strip()), _LANGUAGES[script.suffix], Markup(code))
        )
    return findings


def finding_of(row: Row, runners: Mapping[str, Runner]) -> Finding | None:
    """Gives the known bug that makes a row wrong, if its manifest names one."""
    runner = runners.get(row.entry.runner)
    if not runner or row.entry.own_network or row.entry.status != "wrong":
        return None
    name = runner.about.findings.get(row.entry.conditions.model)
    return next((finding for finding in read_findings() if finding.name == name), None)
