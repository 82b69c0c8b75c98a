"""Writes the report, its linked pages and figures, the page to explore and the tables of all hosts."""

import functools
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from markupsafe import Markup

from samestep import paths
from samestep.analyse.coverage import change_detector, coverage, pins
from samestep.analyse.leaders import Frameworks, framework_named
from samestep.analyse.rows import Row, grouped
from samestep.analyse.warnings import label_warnings
from samestep.errors import UserError
from samestep.files import write_atomically
from samestep.plan.manifests import Runner, find_runners
from samestep.plan.studies import Study, read_studies
from samestep.render import answer_figures, outputs
from samestep.render.answers import answer
from samestep.render.commands import study_command
from samestep.render.findings import read_findings
from samestep.render.overview import Overview, in_order_of_interest
from samestep.render.page import as_script
from samestep.render.prose import Prose, read_prose
from samestep.render.sections import Sections, dates_of, device_ratios
from samestep.render.survey import Survey, survey
from samestep.render.templates import fill
from samestep.store.entries import Entry

REPORT, FIGURES = paths.REPORT, paths.FIGURES


@dataclass
class _Report:
    rows: Sequence[Row]
    runners: Mapping[str, Runner]
    featured: str = ""
    prose: Prose = field(default_factory=Prose)
    own_hosts: frozenset[str] = frozenset()  # those that this folder's tables measured on
    elsewhere: Sequence[Entry] = ()  # what hosts that have no tables here show to have run

    def __post_init__(self) -> None:
        self.frameworks = Frameworks.of(self.runners, self.featured)
        self.sections = Sections(self.runners, change_detector(self.runners), self.frameworks)
        by_study = grouped(self.rows, lambda row: row.entry.study)
        self.tables = {name: in_order_of_interest(rows, self.own_hosts) for name, rows in by_study.items()}
        self.overview = Overview(self.tables[""], self.frameworks, self._finding_link) if "" in self.tables else None
        self.host = next(iter(self.tables.get("") or next(iter(self.tables.values()))))[0].entry.conditions.host

    def _finding_link(self, row: Row) -> str:
        runner, known = self.runners.get(row.entry.runner), {finding.name for finding in read_findings()}
        name = runner.about.findings.get(row.entry.conditions.model) if runner else None
        if name not in known or row.entry.own_network:
            return ""
        return Markup(f"[{name}]({outputs.destination(paths.LINKED_PAGES['findings']).name}#{name})")

    def _answer(self, name: str, study: Study) -> dict[str, object]:
        """A study's answer, from the headline's host unless this folder measured it or only another verified it."""
        rows, *_ = in_order_of_interest([row for own in self.tables[name] for row in own], self.own_hosts, self.host)
        sentence, draw = answer(study.analysis, rows, self.frameworks)
        conditions, figure = rows[0].entry.conditions, draw and self.sections.keep(draw, rows, name, "answer")
        here = self.overview and self.overview.rows[0].entry.conditions
        same = here and (here.host, here.processor) == (conditions.host, conditions.processor)
        where = "" if same else f"{conditions.processor}, {conditions.host}"
        days, headline = dates_of(rows), self.overview.dates if self.overview else []
        within = headline and all(headline[0] <= day <= headline[-1] for day in days)
        origin = {"where": where, "when": "" if within else " to ".join(days)}
        return {"name": name, "question": study.question, "sentence": sentence, "figure": figure, **origin}

    @functools.cached_property
    def context(self) -> dict[str, object]:
        """What every Markdown template is given."""
        known, sections, overview = read_studies().usable, self.sections, self.overview
        entries, matrix = [row.entry for row in self.rows], [row for row in self.rows if not row.entry.study]
        studies = {
            name: (study.question, [sections.study(study.analysis, own) for own in self.tables.get(name, ())])
            for name, study in known.items()
            if not study.command or name in self.tables
        }
        picture = None
        if overview and not overview.is_small:
            draw = functools.partial(answer_figures.leaders, overview.contests, self.frameworks)
            picture = sections.keep(draw, overview.rows, "leaders")
        answered = [name for name in known if name in self.tables]
        if "layers" in answered and "profile" in answered:  # two tables of one measurement have one answer
            answered.remove("profile")
        pages = paths.LINKED_PAGES | {"report": REPORT, "page": paths.PAGE}
        return {
            "overview": overview,
            "picture": picture,
            "answers": [self._answer(name, known[name]) for name in answered],
            "featured": self.featured,
            "prose": self.prose,
            "links": {name: outputs.destination(path).name for name, path in pages.items()},
            "processors": [sections.processor(own) for own in self.tables.get("", ())],
            "device_ratios": device_ratios(matrix),
            "studies": studies,
            "commands": {name: study.command or study_command(name) for name, study in known.items()},
            "analyses": {name: study.analysis for name, study in known.items()},
            "warnings": label_warnings(entries, advice=False),
            "coverage": coverage(self.runners, [*entries, *self.elsewhere]),
            "apple_pins": pins(self.runners, "metal", "osx-arm64"),
            "findings": read_findings(),
            "runners": list(self.runners.values()),
            "more_hosts": bool(self.elsewhere),
        }

    def markdown(self, path: Path) -> str:
        template = "all-studies.md.j2" if path == paths.LINKED_PAGES["studies"] else f"{path.name}.j2"
        return fill(template, **self.context).removeprefix(outputs.MARK)

    def page(self, found: Survey) -> str:
        hosts = sorted(found.hosts, key=lambda host: (host != self.host, host))
        summaries = {name: runner.about.summary for name, runner in self.runners.items()}
        return fill(
            "index.html.j2",
            rows=[row for row in self.rows if not row.entry.study],
            about=Markup(as_script({"hosts": hosts, "featured": self.featured, "summaries": summaries})),
            hosts=[(Markup(found.hosts[host]), Markup(as_script(found.past.get(host, {})))) for host in hosts],
            prose=self.prose,
        )


def render(rows: Sequence[Row], runner_dirs: Iterable[Path] = ()) -> tuple[str, dict[str, str]]:
    """The report's text, and its figures by file name."""
    report = _Report(rows, find_runners(runner_dirs))
    return report.markdown(REPORT), report.sections.draw_figures()


def write_report(
    chosen: Sequence[Entry] = (),
    runner_dirs: Iterable[Path] = (),
    feature: str | None = None,
    prose: Path | None = None,
) -> None:
    """`chosen` are the entries of this folder's tables, which stand for their cells whatever else the records hold."""
    runners, own_text = find_runners(runner_dirs), read_prose(prose)
    found = survey(chosen, runners)
    if not found.rows:
        raise UserError(f"there is no record in {paths.RECORDS} or {paths.PUBLISHED_RECORDS}; run the matrix first")
    entries = [*(row.entry for row in found.rows), *found.elsewhere]
    names = {x.runner: x.framework for x in entries} | {name: x.about.framework for name, x in runners.items()}
    own_hosts = frozenset(entry.conditions.host for entry in chosen)
    featured = framework_named(feature, names) if feature else ""
    report = _Report(found.rows, runners, featured, own_text, own_hosts, found.elsewhere)
    pages = {path: outputs.MARK + report.markdown(path) for path in (*paths.LINKED_PAGES.values(), REPORT)}
    pages = {paths.PAGE: report.page(found) + outputs.MARK} | pages
    outputs.write_figures(report.sections.draw_figures())
    write_atomically(paths.ALL_ROWS, found.all_rows)
    write_atomically(paths.HISTORY, found.history)
    page, *_, written = (outputs.write(path, content) for path, content in pages.items())
    for warning in label_warnings([row.entry for row in found.rows]):
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"Wrote {written} with its pages, {page}, {paths.ALL_ROWS} and {paths.HISTORY}", file=sys.stderr)
