"""The records of this folder as one history, through an index, so that only new files and wanted entries are read."""

import contextlib
import json
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from samestep import paths
from samestep.errors import UserError
from samestep.files import write_atomically
from samestep.parallel import map_in_parallel
from samestep.store.entries import Entry
from samestep.store.latest import Heading, latest
from samestep.store.log import records_lock
from samestep.store.records import read_record, record_files

_INDEX = paths.STATE / "records-index-3.json"
_MANY_BYTES = 2**25  # of new records, from which it pays to start more processes


def _headings_in(path: Path) -> list[Heading]:
    return [Heading.of(entry, path, at) for at, entry in enumerate(read_record(path).cells)]


def _read_index() -> dict[str, list[Heading]]:
    """Gives the headings of each file that has been read before. The index only saves time, so it may be unusable."""
    try:
        index = json.loads(_INDEX.read_bytes())
        return {name: [Heading(*fields) for fields in own] for name, own in index.items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def _all_headings() -> list[Heading]:
    known = _read_index()
    files, sizes = {}, {}
    for path in record_files():
        if not path.exists():
            raise UserError(f"the record {path} is a link to nothing; restore what it led to, or remove it")
        stat = path.stat()
        name = f"{path} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        files[name], sizes[name] = path, stat.st_size
    new = [name for name in files if name not in known]
    read = map_in_parallel(_headings_in, [files[x] for x in new], sum(sizes[x] for x in new) > _MANY_BYTES)
    known |= dict(zip(new, read, strict=True))
    index = {name: known[name] for name in files}
    if new or len(index) < len(known):
        with contextlib.suppress(OSError):
            write_atomically(_INDEX, json.dumps(index))
    return [heading for own in index.values() for heading in own]


class History:
    """Some headings, and the way to the entries behind them. A measurement's rounds may lie in several files."""

    def __init__(self, headings: Sequence[Heading]) -> None:
        self._parts: dict[str, list[Heading]] = {}
        for heading in headings:
            if heading.measurement:
                self._parts.setdefault(heading.measurement, []).append(heading)
        self.everything = list(headings)
        self.headings = list(filter(self._stands, headings))

    @classmethod
    def read(cls) -> "History":
        with records_lock():
            return cls(_all_headings())

    def _stands(self, heading: Heading) -> bool:
        """Whether an entry has the rounds that it needs in order to be shown."""
        if not heading.measurement:
            return True
        parts = self._parts[heading.measurement]
        heats = {heat for part in parts for heat in part.heats.split()}
        return len(heats) >= heading.least_rounds or any(part.status != "ok" for part in parts)

    def parts_of(self, heading: Heading) -> list[Heading]:
        return self._parts.get(heading.measurement, [])

    def entries(self, wanted: Iterable[Heading]) -> list[Entry]:
        """Reads the entries behind these headings, each with all the rounds of its measurement."""
        files: dict[str, tuple[Entry, ...]] = {}

        def read(heading: Heading) -> Entry:
            if heading.file not in files:
                files[heading.file] = read_record(Path(heading.file)).cells
            return files[heading.file][heading.position]

        entries = []
        for heading in wanted:
            entry, parts = read(heading), self.parts_of(heading)
            if len({part.file for part in parts}) > 1:
                rounds = [x for part in map(read, parts) for x in (*part.superseded, *part.rounds)]
                # A file may have been copied while it still grew, so the fullest copy of a round is taken.
                fullest = {x.heat: x for x in sorted(rounds, key=lambda x: (len(x.visits), x.overhead_s, x.counts))}
                entry = entry.with_rounds(fullest.values())
            entries.append(entry)
        return entries

    def with_content(self, contents: Iterable[str]) -> list[Heading]:
        """Finds the entries that have these contents, in this order."""
        by_content = {heading.content: heading for heading in sorted(self.headings)}
        return [by_content[content] for content in contents if content in by_content]


def shown_entries(chosen: Sequence[Entry] = (), hosts: Collection[str] | None = None) -> list[Entry]:
    """Gives the view that every table is made from: the `chosen` entries, then the latest of the others.

    Hosts are never pooled, so a table of some `hosts` can leave the others unread.
    """
    with records_lock():
        history = History.read()
        headings = (x for x in history.headings if hosts is None or x.host in hosts)
        return [*chosen, *history.entries(latest(headings, [Heading.of(entry) for entry in chosen]))]
