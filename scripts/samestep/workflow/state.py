"""What each table was last written from: its settings, its entries, and a fingerprint that tells when it is stale."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from samestep import paths
from samestep.files import digest, file_digest, tree_digest, write_atomically
from samestep.plan.settings import Settings
from samestep.plan.studies import STUDY_FILES
from samestep.schema import Frozen
from samestep.store import history
from samestep.store.entries import Entry
from samestep.store.first_release import unrecorded_folders
from samestep.store.latest import latest
from samestep.store.records import read_record, write_record
from samestep.workflow.planning import Order, table_path

NOTHING_OK = "no cell is ok"
_SAID: dict[str, Any] = {"about": True, "outcome": True, "program": {"revision"}}  # in an entry, but not in its key


class State(Frozen):
    settings: Settings
    fingerprint: str  # empty if the next run has something to try again
    complaint: str  # why the command should exit non-zero, if it should


def _path(study: str, suffix: str = "") -> Path:
    return paths.STATE / f"{study or 'matrix'}{suffix}.json"


def package_digest() -> str:
    return tree_digest(paths.PACKAGE, skip=("_workflow",))


def digests(files: Iterable[Path]) -> list[str]:
    return [file_digest(path) if path.is_file() else "" for path in files]


def _listing(folder: Path) -> list[tuple[str, int]]:
    return sorted((x.name, x.stat().st_size) for x in os.scandir(folder)) if folder.is_dir() else []


def fingerprint(settings: Settings, study: str, orders: Sequence[Order]) -> str:
    """A digest of all that the table depends on, and of the table itself."""
    cells = [(str(x.folder), x.host, x.adaptive, _listing(x.folder), x.cell.model_dump(include=_SAID)) for x in orders]
    hosts = {order.host for order in orders}
    beside = sorted(x.content for x in latest(x for x in history.headings() if x.host in hosts))
    wanted = settings.model_dump(include={"rounds", "preset", "busy_repeats", "strict"})
    tables = digests([table_path(study), _path(study, "-entries"), *(STUDY_FILES if study else ())])
    return digest(cells, beside, wanted, tables, len(unrecorded_folders()), package_digest())


def read_state(study: str) -> State | None:
    with contextlib.suppress(OSError, ValueError):
        return State.model_validate_json(_path(study).read_bytes())
    return None


def write_state(study: str, state: State) -> None:
    write_atomically(_path(study), state.model_dump_json(exclude_unset=True))


def studies_with_a_table() -> list[str]:
    """The tables that runs have written in this folder. The matrix is the study with no name."""
    names = (path.name.removesuffix("-entries.json") for path in sorted(paths.STATE.glob("*-entries.json")))
    return [study for name in names if table_path(study := "" if name == "matrix" else name).exists()]


def read_chosen(study: str) -> tuple[Entry, ...]:
    """The entries that a table's last run chose."""
    path = _path(study, "-entries")
    return read_record(path).cells if path.exists() else ()


def all_chosen() -> list[Entry]:
    return [entry for study in studies_with_a_table() for entry in read_chosen(study)]


def write_chosen(study: str, entries: Sequence[Entry]) -> None:
    write_record(_path(study, "-entries"), entries)
