"""The job that writes the report, and what tells whether the report is stale."""

import sys
from collections.abc import Sequence
from pathlib import Path

from samestep import paths
from samestep.errors import UserError
from samestep.files import digest, source_files, tree_digest, write_atomically
from samestep.hardware.host import read_or_empty
from samestep.plan.manifests import find_runners
from samestep.plan.studies import STUDY_FILES, read_studies
from samestep.store.history import History, shown_entries
from samestep.store.records import unread_files
from samestep.workflow.planning import table_path
from samestep.workflow.state import (
    all_chosen,
    digests,
    package_digest,
    read_state,
    records_digest,
    studies_with_a_table,
)

_FINGERPRINT = paths.STATE / "report-fingerprint"
_WRITER = paths.STATE / "report-writer"


def known_runner_dirs(given: Sequence[Path]) -> list[Path]:
    """The folders of the user's own runners: those given, or else those of the matrix's last run."""
    state = read_state("")
    return list(given) or [x for x in (state.settings.runner_dirs if state else ()) if x.expanduser().is_dir()]


def _fingerprint(runner_dirs: Sequence[Path], feature: str | None, prose: Path | None) -> str:
    sources = (paths.REPORTS / "templates", paths.TEMPLATES, paths.RUNNERS, paths.ENVIRONMENTS, *runner_dirs)
    written = [*paths.REPORT_FILES, *source_files(paths.FIGURES), *map(table_path, studies_with_a_table())]
    written += [*paths.LINKED_PAGES.values(), prose.expanduser() if prose else paths.PROSE]
    return digest(
        feature,
        [tree_digest(folder.expanduser(), skip=("results", "reports")) for folder in sources],
        records_digest(History.read().headings),
        list(map(str, unread_files())),
        digests([*written, *STUDY_FILES, *paths.COMPARISONS.glob("*.json"), *paths.PUBLISHED_COMPARISONS.glob("*")]),
        package_digest(),
    )


def note_writer(run: str) -> None:
    write_atomically(_WRITER, run)


def last_writer() -> str:
    """Names the last run whose job wrote the report."""
    return read_or_empty(_WRITER)


def is_up_to_date(runner_dirs: Sequence[Path], feature: str | None = None, prose: Path | None = None) -> bool:
    return read_or_empty(_FINGERPRINT) == _fingerprint(known_runner_dirs(runner_dirs), feature, prose)


def check_settings(runner_dirs: Sequence[Path], feature: str | None, prose: Path | None) -> None:
    """Refuses a `feature` or a `prose` that the report cannot use, before anything is measured for it."""
    if prose or paths.PROSE.exists():
        from samestep.render.prose import read_prose

        read_prose(prose)
    if feature:
        from samestep.analyse.leaders import framework_named

        names = {name: runner.about.framework for name, runner in find_runners(known_runner_dirs(runner_dirs)).items()}
        try:
            framework_named(feature, names)
        except UserError:  # its runners may be on another machine
            framework_named(feature, names | {x.runner: x.framework for x in shown_entries()})


def publish(runner_dirs: Sequence[Path] = (), feature: str | None = None, prose: Path | None = None) -> None:
    """Writes the report, and this folder's tables with it, so that they agree whatever has been imported."""
    from samestep.render.report import write_report
    from samestep.workflow.results import rewrite_table

    for path in unread_files():
        print(f"Warning: {path} is not read, since a record's name ends in .jsonl or .json.", file=sys.stderr)
    runner_dirs = known_runner_dirs(runner_dirs)
    (studies := read_studies()).mention_mistakes()
    for study in studies_with_a_table():
        if not study or study in studies.usable.keys() - studies.mistakes.keys():
            rewrite_table(study)
    write_report(all_chosen(), runner_dirs, feature, prose)
    write_atomically(_FINGERPRINT, _fingerprint(runner_dirs, feature, prose))
