"""Writes the report, its figures, its page and the tables of all hosts from the records. Measures nothing."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import jinja2

from samestep import paths
from samestep.analyse.coverage import change_detector, coverage, pins
from samestep.analyse.rows import Row, grouped, make_rows
from samestep.analyse.warnings import label_warnings
from samestep.errors import UserError
from samestep.files import write_atomically
from samestep.plan.manifests import find_runners
from samestep.plan.studies import read_studies
from samestep.render import markdown, text
from samestep.render.sections import Sections, by_processor, device_ratios
from samestep.render.table import columns, write_csv, write_history
from samestep.store import history
from samestep.store.entries import Entry

REPORT, FIGURES = paths.REPORT, paths.FIGURES
# These tell our files from any that the user keeps in their place. The first release's page had only its title.
_FIGURE_MARK = "<!-- Drawn by `samestep report`. -->\n"
_MARK = (
    "<!-- Written by `samestep report` from the records. "
    "Edit reports/templates/ and the manifests, not this file. -->\n"
)
_OURS = (_FIGURE_MARK.strip(), _MARK.partition(" from ")[0], "<title>Frameworks and backends</title>\n<style>\n  :root")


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


def _is_ours(path: Path) -> bool:
    content = path.read_text("utf-8", "replace")
    return not content.strip() or any(mark in content for mark in _OURS)


def _write(path: Path, content: str) -> Path:
    """Writes a generated file, or one beside it if the user's own is in its place."""
    if path.exists() and not _is_ours(path):
        beside = path.with_suffix(f".generated{path.suffix}")
        print(
            f"Warning: {path} was not written by samestep, so it is kept, and the new one is {beside}. "
            "Move yours away to let samestep write there.",
            file=sys.stderr,
        )
        path = beside
    write_atomically(path, content)
    return path


def _write_figures(figures: dict[str, str]) -> None:
    FIGURES.mkdir(parents=True, exist_ok=True)
    written = [_write(FIGURES / name, svg + _FIGURE_MARK) for name, svg in figures.items()]
    for path in FIGURES.glob("*.svg"):
        if path not in written and _FIGURE_MARK.strip().encode() in path.read_bytes():
            path.unlink()


def render(rows: Sequence[Row], runner_dirs: Iterable[Path] = ()) -> tuple[str, dict[str, str]]:
    """The report's text, and its figures by file name."""
    runners = find_runners(runner_dirs)
    sections = Sections(runners, change_detector(runners))
    by_study = grouped(rows, lambda row: row.entry.study)
    known = read_studies().usable
    studies = {
        name: (study.question, [sections.study(study.analysis, own) for own in by_processor(by_study.get(name, []))])
        for name, study in known.items()
        if not study.command or name in by_study
    }
    report = _render(
        "frameworks-and-backends.md.j2",
        processors=[sections.processor(own) for own in by_processor(by_study.get("", []))],
        device_ratios=device_ratios(by_study.get("", [])),
        studies=studies,
        commands={name: study.command for name, study in known.items()},
        analyses={name: study.analysis for name, study in known.items()},
        warnings=label_warnings([row.entry for row in rows]),
        coverage=coverage(runners, [row.entry for row in rows]),
        apple_pins=pins(runners, "metal", "osx-arm64"),
        runners=list(runners.values()),
    )
    return report, sections.figures


def write_report(chosen: Sequence[Entry] = (), runner_dirs: Iterable[Path] = ()) -> None:
    """`chosen` are the entries of this folder's tables, which stand for their cells whatever else the records hold."""
    rows = make_rows([entry for entry in history.shown_entries(chosen) if entry.hardware])
    if not rows:
        raise UserError(f"there is no record in {paths.RECORDS} or {paths.PUBLISHED_RECORDS}; run the matrix first")
    report, figures = render(rows, runner_dirs)
    matrix = [row for row in rows if not row.entry.study]
    _write_figures(figures)
    write_csv(paths.ALL_ROWS, [columns(row) for row in matrix])
    write_history(paths.HISTORY, history.entries_of({x.content: x for x in sorted(history.headings())}.values()))
    page = _write(paths.PAGE, _render("index.html.j2", rows=matrix) + _MARK)
    written = _write(REPORT, _MARK + report.removeprefix(_MARK))
    for warning in label_warnings([row.entry for row in rows]):
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"Wrote {written}, {page}, {paths.ALL_ROWS} and {paths.HISTORY}", file=sys.stderr)
