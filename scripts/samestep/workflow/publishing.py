"""The job that writes the report, and what tells whether the report is stale."""

import sys
from collections.abc import Sequence
from pathlib import Path

from samestep import paths
from samestep.files import digest, source_files, tree_digest, write_atomically
from samestep.plan.host import read_or_empty
from samestep.plan.studies import STUDY_FILES, read_studies
from samestep.store import history
from samestep.store.first_release import record_left_rounds, unrecorded_folders
from samestep.store.records import unread_files
from samestep.workflow.planning import table_path
from samestep.workflow.state import all_chosen, digests, package_digest, read_state, studies_with_a_table

_FINGERPRINT = paths.STATE / "report-fingerprint"


def known_runner_dirs(given: Sequence[Path]) -> list[Path]:
    """The folders of the user's own runners: those given, or else those of the matrix's last run."""
    state = read_state("")
    return list(given) or [x for x in (state.settings.runner_dirs if state else ()) if x.expanduser().is_dir()]


def _fingerprint(runner_dirs: Sequence[Path]) -> str:
    sources = (paths.REPORTS / "templates", paths.TEMPLATES, paths.RUNNERS, paths.ENVIRONMENTS, *runner_dirs)
    written = [*paths.REPORT_FILES, *source_files(paths.FIGURES), *map(table_path, studies_with_a_table())]
    return digest(
        [tree_digest(folder.expanduser(), skip=("results", "reports")) for folder in sources],
        sorted(x.content for x in history.headings()),
        list(map(str, (*unread_files(), *unrecorded_folders()))),
        digests([*written, *STUDY_FILES]),
        package_digest(),
    )


def is_up_to_date(runner_dirs: Sequence[Path]) -> bool:
    return read_or_empty(_FINGERPRINT) == _fingerprint(known_runner_dirs(runner_dirs))


def publish(runner_dirs: Sequence[Path] = ()) -> None:
    """Writes the report, and this folder's tables with it, so that they agree whatever has been imported."""
    from samestep.render.report import write_report
    from samestep.workflow.results import write_table

    record_left_rounds()
    for path in unread_files():
        print(f"Warning: {path} is not read, since a record's name ends in .json.", file=sys.stderr)
    runner_dirs = known_runner_dirs(runner_dirs)
    (studies := read_studies()).mention_mistakes()
    for study in studies_with_a_table():
        if not study or study in studies.usable.keys() - studies.mistakes.keys():
            write_table(study)
    write_report(all_chosen(), runner_dirs)
    write_atomically(_FINGERPRINT, _fingerprint(runner_dirs))
