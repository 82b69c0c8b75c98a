"""Writes the report, its figures, its page and results/all.csv from the records. Builds and measures nothing."""

import sys
from collections.abc import Sequence

import jinja2

from samestep import paths
from samestep.analyse.coverage import change_detector, coverage, pins
from samestep.analyse.rows import Row, grouped, make_rows
from samestep.errors import UserError
from samestep.files import write_atomically
from samestep.plan.manifests import find_runners
from samestep.plan.studies import read_studies
from samestep.render import markdown, text
from samestep.render.sections import Sections, by_processor, device_ratios
from samestep.render.table import columns, write_csv
from samestep.store.records import read_entries, record_files

REPORT = paths.REPORTS / "frameworks-and-backends.md"
FIGURES = paths.REPORTS / "figures"
_MARK = "<!-- Drawn by `samestep report`. -->\n"  # tells our figures from any that the user keeps beside them


def _render(template: str, **context: object) -> str:
    html = template.endswith(".html.j2")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([paths.REPORTS / "templates", paths.TEMPLATES]),
        autoescape=html,
        finalize=None if html else markdown.escape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"table": markdown.table, "code": markdown.code, "number": text.number}
    environment.filters |= {"listed": text.listed}
    environment.filters |= {"with_spread": text.with_spread, "plural": text.plural, "title_of": text.title}
    return environment.get_template(template).render(**context)


def _write_figures(figures: dict[str, str]) -> None:
    for name, svg in figures.items():
        write_atomically(FIGURES / name, svg + _MARK)
    for path in FIGURES.glob("*.svg"):
        if path.name not in figures and path.read_bytes().endswith(_MARK.encode()):
            path.unlink()


def render(rows: Sequence[Row]) -> tuple[str, dict[str, str]]:
    """The report's text, and its figures by file name."""
    runners = find_runners()
    sections = Sections(runners, change_detector(runners))
    by_study = grouped(rows, lambda row: row.entry.study)
    studies = {
        name: (study.question, [sections.study(name, own) for own in by_processor(by_study.get(name, []))])
        for name, study in read_studies().items()
    }
    report = _render(
        "frameworks-and-backends.md.j2",
        processors=[sections.processor(own) for own in by_processor(by_study.get("", []))],
        device_ratios=device_ratios(by_study.get("", [])),
        studies=studies,
        coverage=coverage(runners, [row.entry for row in rows]),
        apple_pins=pins(runners, "metal", "osx-arm64"),
        runners=list(runners.values()),
    )
    return report, sections.figures


def write_report() -> None:
    rows = make_rows(read_entries(record_files()))
    if not rows:
        raise UserError(f"there is no record in {paths.RECORDS} or {paths.PUBLISHED_RECORDS}; run the matrix first")
    report, figures = render(rows)
    matrix = [row for row in rows if not row.entry.study]
    _write_figures(figures)
    write_csv(paths.RESULTS / "all.csv", [columns(row) for row in matrix])
    write_atomically(paths.REPORTS / "index.html", _render("index.html.j2", rows=matrix))
    write_atomically(REPORT, report)
    print(f"Wrote {REPORT}, {paths.REPORTS / 'index.html'} and {paths.RESULTS / 'all.csv'}", file=sys.stderr)
