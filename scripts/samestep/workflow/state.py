"""What each table was last written from: its settings, its entries, and a fingerprint that tells when it is stale."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from samestep import paths
from samestep.files import digest, file_digest, tree_digest, write_atomically
from samestep.plan.settings import Settings
from samestep.plan.studies import STUDY_FILES
from samestep.schema import Frozen
from samestep.store.entries import Entry
from samestep.store.history import History
from samestep.store.latest import Heading
from samestep.store.log import records_lock
from samestep.workflow.planning import Planned, table_path

NOTHING_OK = "no cell is ok"
_TABLES = paths.STATE / "tables"
# What decides a cell's entry, but is not in its key.
_SAID: dict[str, Any] = {"about": True, "outcome": True, "may_cut_training": True, "program": {"revision"}}


class State(Frozen):
    settings: Settings
    run: str  # the one that wrote the table
    contents: tuple[str, ...]  # of its entries; where a cell has two, the one for its row comes first
    fingerprint: str  # empty if the next run has something to try again
    complaint: str  # why the command should exit non-zero, if it should


def _path(study: str) -> Path:
    return _TABLES / f"{study or 'matrix'}.json"


def package_digest() -> str:
    return tree_digest(paths.PACKAGE, skip=("_workflow",))


def digests(files: Iterable[Path]) -> list[str]:
    return [file_digest(path) if path.is_file() else "" for path in files]


def records_digest(headings: Iterable[Heading]) -> str:
    """Gives a digest of some entries and of how far they have grown, wherever their files lie."""
    return digest(sorted({(x.content, x.status, x.heats, x.visits) for x in headings}))


def fingerprint(settings: Settings, study: str, cells: Sequence[Planned]) -> str:
    """Gives a digest of all that the table depends on, and of the table itself."""
    selected = [(x.name, x.host, x.hardware and x.hardware.key, x.cell.model_dump(include=_SAID)) for x in cells]
    hosts = {planned.host for planned in cells}
    records = records_digest(heading for heading in History.read().headings if heading.host in hosts)
    wanted = settings.model_dump(include={"rounds", "budget", "preset", "strict"})
    files = digests([table_path(study), *(STUDY_FILES if study else ())])
    return digest(selected, records, wanted, files, package_digest())


def read_state(study: str) -> State | None:
    with contextlib.suppress(OSError, ValueError):
        return State.model_validate_json(_path(study).read_bytes())
    return None


def write_state(study: str, state: State) -> None:
    write_atomically(_path(study), state.model_dump_json(exclude_unset=True))


def _states() -> dict[str, State]:
    studies = ("" if path.stem == "matrix" else path.stem for path in sorted(_TABLES.glob("*.json")))
    return {study: state for study in studies if (state := read_state(study))}


def studies_with_a_table() -> list[str]:
    """Lists the tables that runs have written in this folder. The matrix is the study with no name."""
    return [study for study in _states() if table_path(study).exists()]


def chosen_contents() -> set[str]:
    return {content for state in _states().values() for content in state.contents}


def read_chosen(*studies: str) -> list[Entry]:
    """Reads the entries that the last run of each of these tables chose, as far as the records still hold them."""
    contents = [content for state in map(read_state, studies) if state for content in state.contents]
    with records_lock():
        history = History.read()
        return history.entries(history.with_content(contents))


def all_chosen() -> list[Entry]:
    return read_chosen(*studies_with_a_table())
