"""Records: files of entries, each of which stands alone and is written once. See docs/results.md."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from samestep import paths
from samestep.errors import UserError
from samestep.files import digest, write_atomically
from samestep.hardware.devices import Hardware
from samestep.hardware.host import slug
from samestep.schema import read_text, validate
from samestep.store.entries import Conditions as Conditions
from samestep.store.entries import Entry as Entry
from samestep.store.latest import Heading, latest
from samestep.store.rounds import Round, Stored
from samestep.terms import Device

# A released format never changes. A new one gets the next number, a migration in `read_record`, and a test fixture.
FORMAT = 2


class Stray(Stored):
    """Rounds that were found under a key of format 1, with nothing that gives their settings."""

    key: str
    cell: str  # the runner, model and device, if a log still names them
    hardware: Hardware | None
    rounds: tuple[Round, ...]


class Record(Stored):
    format: int
    cells: tuple[Entry, ...]
    strays: tuple[Stray, ...] = ()


def read_record(path: Path) -> Record:
    """Reads a record of any released format. Format 2 only adds fields, whose defaults are what format 1 meant."""
    text = read_text(path)
    with contextlib.suppress(ValidationError):  # twice as fast as the steps below, which say what is wrong
        if 1 <= (record := Record.model_validate_json(text)).format <= FORMAT:
            return record
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"the record {path} is damaged ({error}); restore it, or move it away") from None
    version = data.get("format") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise UserError(f"the record {path} has format {version}, and this samestep reads up to {FORMAT}; upgrade it")
    if version not in range(1, FORMAT + 1):
        raise UserError(f"{path} is not a samestep record (it gives no known `format`); move it away")
    return validate(Record, data, f"the record {path} is damaged")


def write_record(path: Path, entries: Sequence[Entry], strays: Sequence[Stray] = ()) -> None:
    """Writes a record with one entry a line."""
    lists = (
        f'"{name}": [\n' + ",\n".join(x.model_dump_json(exclude_defaults=True) for x in items) + "\n]"
        for name, items in (("cells", entries), ("strays", strays))
        if items or name == "cells"
    )
    write_atomically(path, f'{{"format": {FORMAT}, {", ".join(lists)}}}\n')


def _files_below(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(x for x in folders if not x.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _files_among_the_records() -> list[Path]:
    return [path for folder in (paths.PUBLISHED_RECORDS, paths.RECORDS) for path in _files_below(folder)]


def record_files() -> list[Path]:
    return [path for path in _files_among_the_records() if path.suffix.lower() == ".json"]


def unread_files() -> list[Path]:
    """What lies among the records and may have been meant as one, such as a packed or a renamed copy."""
    return [path for path in _files_among_the_records() if path.suffix.lower() not in (".json", ".md")]


def read_entries(files: Iterable[Path]) -> list[Entry]:
    """The latest entries of each cell in these records."""
    found = {path: read_record(path).cells for path in files}
    headings = (Heading.of(entry, path, at) for path in found for at, entry in enumerate(found[path]))
    return sorted((found[Path(x.file)][x.position] for x in latest(headings)), key=lambda x: str(x.identity))


def record_path(host: str, device: Device, suffix: str = "") -> Path:
    name = host if host == slug(host) else f"{slug(host) or 'host'}-{digest(host)[:6]}"
    return paths.RECORDS / f"{name}-{device}{suffix}.json"


def update_records(entries: Sequence[Entry]) -> None:
    """Adds the entries to the records, in one new file for each host and device. No other file is touched."""
    by_place: dict[tuple[str, Device], list[Entry]] = {}
    for entry in (entry for entry in entries if entry.hardware):
        by_place.setdefault((entry.conditions.host, entry.device), []).append(entry)
    now = datetime.now(UTC)
    for place, own in by_place.items():
        unique = digest(now.isoformat(), [entry.content for entry in own])[:6]
        write_record(record_path(*place, f"-{now:%Y%m%d-%H%M%S}-{unique}"), own)
