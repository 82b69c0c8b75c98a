"""Writes the report, its linked pages and figures, the page to explore and the tables of all hosts."""

import functools
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from markupsafe import Markup

from samestep import paths
from samestep.analyse.coverage import change_detector, coverage, pins, without_the_unselected
from samestep.analyse.leaders import Frameworks, framework_named
from samestep.analyse.rows import Row, grouped
from samestep.analyse.warnings import label_warnings
from samestep.errors import UserError
from samestep.files import write_atomically
from samestep.plan.manifests import Runner, find_runners
from samestep.plan.studies import Study, read_studies
from samestep.render import answer_figures, outputs
from samestep.render.answers import answer
from samestep.render.checked import Checked
from samestep.render.citations import Citations
from samestep.render.commands import study_command
from samestep.render.featured import Featured
from samestep.render.findings import read_findings
from samestep.render.lookup import Lookup
from samestep.render.overview import Overview, in_order_of_interest, machine_of, without_the_superseded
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
        self.studies = read_studies().usable
        matrix = in_order_of_interest(by_study.get("", []), self.own_hosts)
        first = (matrix or in_order_of_interest(self.rows, self.own_hosts))[0][0]
        self.host = first.entry.conditions.host
        self.tables = {name: in_order_of_interest(rows, self.own_hosts, self.host) for name, rows in by_study.items()}
        self.overview = Overview(without_the_superseded(self.tables[""]), self.frameworks) if matrix else None
        self.citations = Citations(Lookup(self.tables, self.frameworks), self.studies, first)
        self.prose = self.prose.cited(self.citations.cite)

    def _answer(self, name: str, study: Study) -> dict[str, object]:
        """Gives a study's answer, from the report's own host unless another has a newer method."""
        rows = self.tables[name][0]
        sentence, draw = answer(study.analysis, rows, self.frameworks)
        conditions, figure = rows[0].entry.conditions, draw and self.sections.keep(draw, rows, name, "answer")
        here = self.overview and self.overview.rows[0].entry.conditions
        same = here and (here.host, here.processor) == (conditions.host, conditions.processor)
        where = "" if same else machine_of(rows[0])
        days, headline = dates_of(rows), self.overview.dates if self.overview else []
        within = headline and all(headline[0] <= day <= headline[-1] for day in days)
        origin = {"where": where, "when": "" if within else " to ".join(days)}
        return {"name": name, "question": study.question, "sentence": sentence, "figure": figure, **origin}

    @functools.cached_property
    def context(self) -> dict[str, object]:
        """What every Markdown template is given."""
        known, sections, overview = self.studies, self.sections, self.overview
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
        links = {name: outputs.destination(path).name for name, path in pages.items()}
        covered = coverage(self.runners, [*entries, *self.elsewhere])
        return {
            "overview": overview,
            "checked": overview and Checked(overview.rows, self.frameworks, self.runners, links["findings"]),
            "own": overview and self.featured and Featured(overview, self.rows, self.runners),
            "if_recorded": self.citations.if_recorded,
            "picture": picture,
            "answers": [self._answer(name, known[name]) for name in answered],
            "featured": self.featured,
            "prose": self.prose,
            "links": links,
            "processors": [sections.processor(own) for own in self.tables.get("", ())],
            "device_ratios": device_ratios(matrix),
            "studies": studies,
            "commands": {name: study.command or study_command(name) for name, study in known.items()},
            "analyses": {name: study.analysis for name, study in known.items()},
            "warnings": label_warnings(entries, advice=False),
            "coverage": covered,
            "selected": without_the_unselected(covered, self.featured),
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
        about = {
            "hosts": [{"name": host, **found.hosts[host].facts} for host in hosts],
            "featured": self.featured,
            "summaries": {name: runner.about.summary for name, runner in self.runners.items()},
            "links": self.context["links"],
        }
        return fill(
            "index.html.j2",
            about=Markup(as_script(about)),
            hosts=[(Markup(found.hosts[x].script), Markup(as_script(found.past.get(x, {})))) for x in hosts],
            prose=self.prose,
            links=self.context["links"],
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
    outputs.write_figures(report.sections.draw_figures(), found.hosts)
    write_atomically(paths.ALL_ROWS, found.all_rows)
    write_atomically(paths.HISTORY, found.history)
    page, *_, written = (outputs.write(path, content) for path, content in pages.items())
    for warning in label_warnings([row.entry for row in found.rows]):
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"Wrote {written} with its pages, {page}, {paths.ALL_ROWS} and {paths.HISTORY}", file=sys.stderr)
