"""Records: the files that hold measurements. Each stands alone, so they merge by copying. See docs/results.md."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from pydantic import ValidationError

from samestep import paths
from samestep.errors import UserError
from samestep.files import digest
from samestep.hardware.devices import Hardware
from samestep.hardware.host import slug
from samestep.schema import first_problem, read_text, validate
from samestep.store.entries import Entry
from samestep.store.log import FORMAT, SUFFIX, Event, Line, Log
from samestep.store.migration import migrate
from samestep.store.rounds import Round, Stored

_SUFFIXES = (SUFFIX, ".json")


class Stray(Stored):
    """Rounds of format 1 that a record of format 2 holds with nothing that gives their settings."""

    key: str
    cell: str  # the runner, model and device, if a log still named them
    hardware: Hardware | None
    rounds: tuple[Round, ...]


class Record(Stored):
    format: int
    cells: tuple[Entry, ...]
    strays: tuple[Stray, ...] = ()


def _damaged(path: Path, cause: object) -> UserError:
    return UserError(f"the record {path} is damaged ({cause}); restore it, or move it away")


def _parsed(path: Path, text: str) -> dict[str, object]:
    """Parses the JSON object that opens a record, and requires it to give a format that this release reads."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _damaged(path, error) from None
    version = data.get("format") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise UserError(f"the record {path} has format {version}, and this samestep reads up to {FORMAT}; upgrade it")
    if version not in range(1, FORMAT + 1):
        raise UserError(f"{path} is not a samestep record (it gives no known `format`); move it away")
    return data


def _events(path: Path, text: str) -> Iterator[Event]:
    opening, *lines = text.split("\n")
    _parsed(path, opening)
    for number, line in enumerate(lines, 2):
        try:
            event = Line.model_validate_json(line).event if line.strip() else None
        except ValidationError as error:
            raise _damaged(path, f"line {number} of {len(lines) + 1}: {first_problem(error)}") from None
        if event:
            yield event


def open_log(path: Path) -> Log:
    """Opens a log, to read it or to add to it. It need not exist yet."""
    if not path.exists():
        return Log(path)
    try:
        return Log(path, _events(path, read_text(path)))
    except KeyError:
        raise _damaged(path, "it has timings of a process that it never starts") from None


def read_record(path: Path) -> Record:
    """Reads a record of any released format."""
    if path.suffix.lower() == SUFFIX:
        return Record(format=FORMAT, cells=tuple(open_log(path).entries()))
    data = _parsed(path, read_text(path))
    try:
        migrate(data)
    except (KeyError, TypeError, AttributeError) as error:
        raise _damaged(path, f"it lacks the shape of a record: {error}") from None
    return validate(Record, data, f"the record {path} is damaged")


def _refuse_unreadable(error: OSError) -> NoReturn:
    raise UserError(f"cannot read the records in {error.filename}: {error.strerror}")


def files_below(folder: Path, follow_links: bool = True) -> Iterator[Path]:
    if not os.path.lexists(folder):
        return
    for parent, folders, names in os.walk(folder, followlinks=follow_links, onerror=_refuse_unreadable):
        folders[:] = sorted(x for x in folders if not x.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _files_among_the_records() -> list[Path]:
    return [path for folder in (paths.PUBLISHED_RECORDS, paths.RECORDS) for path in files_below(folder)]


def is_record(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def record_files() -> list[Path]:
    return list(filter(is_record, _files_among_the_records()))


def unread_files() -> list[Path]:
    """Lists what lies among the records and may have been meant as one, such as a packed or a renamed copy."""
    return [path for path in _files_among_the_records() if not is_record(path) and path.suffix.lower() != ".md"]


def log_path(host: str, device: str, run: str) -> Path:
    """Gives the file to which a run adds what it finds on one host and device."""
    name = host if host == slug(host) else f"{slug(host) or 'host'}-{digest(host)[:6]}"
    return paths.RECORDS / f"{name}-{device}-{run}{SUFFIX}"
