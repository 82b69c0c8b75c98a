"""Arranges what the check found: bugs, differences that are no bugs, and workarounds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from markupsafe import Markup

from samestep.analyse.leaders import Frameworks
from samestep.analyse.rows import Row, grouped
from samestep.analyse.studies import Line
from samestep.plan.manifests import Runner
from samestep.render.claims import some
from samestep.render.findings import Finding, finding_of, read_findings
from samestep.render.markdown import bold
from samestep.render.sections import whose
from samestep.render.text import runner_name
from samestep.store.entries import TROUBLE

FIRST_METHOD_WITH_CHANGES = 3  # and with a check that tells rounding from a fault
_SCORE = re.compile(r": parity \S+, limit [\d.]+")


def without_the_score(reason: str) -> str:
    return _SCORE.sub("", reason)


@dataclass
class Checked:
    rows: Sequence[Row]  # of one processor
    frameworks: Frameworks
    runners: Mapping[str, Runner]
    findings_page: str

    def _link(self, finding: Finding) -> Markup:
        return Markup(f"[{finding.title}]({self.findings_page}#{finding.name})")

    def _names(self, rows: Sequence[Row]) -> str:
        names = ", ".join(whose(rows, self.rows))
        return bold(names) if any(map(self.frameworks.features, rows)) else names

    def _featured_first(self, rows: Sequence[Row]) -> list[Row]:
        return sorted(rows, key=lambda row: (not self.frameworks.features(row), row.runner))

    @cached_property
    def _wrong(self) -> list[Row]:
        return self._featured_first([row for row in self.rows if row.entry.status == "wrong"])

    def _may_be_rounding(self, row: Row) -> bool:
        return row.entry.method < FIRST_METHOD_WITH_CHANGES and not finding_of(row, self.runners)

    def _passing_instead(self, row: Row) -> str:
        """Names the fastest row of the same framework and kernels that passes."""
        for other in self.rows:
            is_kin = self.frameworks.name(other) == self.frameworks.name(row)
            if other.speed and other.contest == row.contest and is_kin:
                return runner_name(other)
        return ""

    @property
    def bugs(self) -> list[Line]:
        """The rows that computed something else, each with its cause."""
        lines: list[Line] = []
        for row in (row for row in self._wrong if not self._may_be_rounding(row)):
            finding = finding_of(row, self.runners)
            lines.append(
                {
                    "runner": bold(runner_name(row)) if self.frameworks.features(row) else runner_name(row),
                    "model": row.entry.conditions.model,
                    "what goes wrong": self._link(finding) if finding else without_the_score(row.entry.reason),
                    "this one passes": self._passing_instead(row),
                }
            )
        return lines

    @property
    def refused_earlier(self) -> list[str]:
        """The rows that an earlier release's check called wrong, which it also did for rounding."""
        return whose([row for row in self._wrong if self._may_be_rounding(row)], self.rows)

    @property
    def is_of_an_earlier_release(self) -> bool:
        return any(row.entry.method < FIRST_METHOD_WITH_CHANGES for row in self.rows if row.entry.rounds)

    @property
    def featured_is_wrong(self) -> bool:
        return any(map(self.frameworks.features, self._wrong))

    @property
    def known_bugs_of_the_featured(self) -> list[Markup]:
        """Links to every bug that has been found in the featured framework, on whichever network."""
        own = (x for x in self.runners.values() if x.about.framework == self.frameworks.featured)
        folders = tuple({runner.folder.name for runner in own})
        return [self._link(finding) for finding in read_findings() if finding.name.startswith(folders)]

    @property
    def rounding(self) -> dict[str, list[str]]:
        """For each model, the runners whose rounding is coarser than usual."""
        by_model = grouped((x for x in self.rows if x.differs == "rounding"), lambda row: row.entry.conditions.model)
        return {model: list(dict.fromkeys(row.runner for row in own)) for model, own in by_model.items()}

    @property
    def conventions(self) -> list[tuple[str, str]]:
        """Each documented convention that rows follow, as their names and its source."""
        followed = []
        for row in (row for row in self.rows if row.differs == "convention"):
            checks = [check for round_ in row.entry.rounds if (check := round_.parity)]
            sources = {source for check in checks for source in (*check.conventions.values(), check.deviation)}
            followed += [(source, row) for source in sorted(sources - {""})]
        by_source = grouped(followed, lambda pair: pair[0])
        return [(self._names([row for _, row in own]), source) for source, own in by_source.items()]

    @property
    def changes(self) -> list[Line]:
        """Every workaround and rewrite, with the rows that have it. The featured framework's come first."""
        ran = self._featured_first([row for row in self.rows if row.entry.rounds])
        by_change = grouped(((change, row) for row in ran for change in row.entry.changes), lambda pair: pair[0])
        by_names = grouped(by_change, lambda change: self._names([row for _, row in by_change[change]]))
        return [{"runners": names, "what is changed": " ".join(changes)} for names, changes in by_names.items()]

    @property
    def counts(self) -> dict[str, int]:
        return {status: len(own) for status, own in grouped(self.rows, lambda row: row.entry.status).items()}

    @property
    def troubles(self) -> dict[str, str]:
        """For each kind of trouble, the runners that had it."""
        troubled = grouped((row for row in self.rows if row.entry.status in TROUBLE), lambda row: row.entry.status)
        return {status: some(whose(own, self.rows)) for status, own in troubled.items()}
