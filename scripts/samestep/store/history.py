"""The records of this folder as one history, through an index, so that only new files and shown entries are read."""

import contextlib
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from samestep import paths
from samestep.errors import UserError
from samestep.files import digest, write_atomically
from samestep.parallel import map_in_parallel
from samestep.store.entries import Entry
from samestep.store.latest import Heading, latest
from samestep.store.records import read_record, record_files, update_records, write_record

_INDEX = paths.STATE / "records-index-2.json"
_UNFINISHED = paths.RECORDS / "unfinished"
_MANY_BYTES = 2**25  # of new records, from which it pays to start more processes


def lock() -> FileLock:
    """Keeps a reader from missing entries that are on their way from one file to another."""
    paths.STATE.mkdir(parents=True, exist_ok=True)
    return FileLock(paths.STATE / "records.lock", is_singleton=True)


def _headings_in(path: Path) -> list[Heading]:
    return [Heading.of(entry, path, at) for at, entry in enumerate(read_record(path).cells)]


def headings() -> list[Heading]:
    """The heading of every entry in the records."""
    known: dict[str, list[Heading]] = {}
    with contextlib.suppress(OSError, ValueError):
        known = json.loads(_INDEX.read_bytes())
    with lock():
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
        index = {name: [Heading(*fields) for fields in known[name]] for name in files}
        if new or len(index) < len(known):
            with contextlib.suppress(OSError):  # it only saves time
                write_atomically(_INDEX, json.dumps(index))
    return [heading for own in index.values() for heading in own]


def entries_of(wanted: Iterable[Heading]) -> Iterator[Entry]:
    """The entries behind these headings, a file at a time."""
    by_file: dict[str, list[int]] = {}
    for heading in wanted:
        by_file.setdefault(heading.file, []).append(heading.position)
    for file, positions in by_file.items():
        cells = read_record(Path(file)).cells
        yield from (cells[at] for at in positions)


def shown_entries(chosen: Sequence[Entry], hosts: Collection[str] | None = None) -> list[Entry]:
    """The view that every table is made from: the `chosen` entries, then the latest of the others.

    Hosts are never pooled, so a table of some `hosts` can leave the others unread.
    """
    with lock():
        history = (x for x in headings() if hosts is None or x.host in hosts)
        return [*chosen, *entries_of(latest(history, [Heading.of(entry) for entry in chosen]))]


def record_at_once(entry: Entry) -> None:
    """Puts a cell's rounds so far into the records, where they wait for the end of a run to gather them."""
    stamped = entry.model_copy(update={"recorded": (now := datetime.now(UTC))})
    write_record(_UNFINISHED / f"{entry.runner}-{digest(entry.content, now.isoformat())}.json", [stamped])


def _with_rounds_of(entry: Entry, earlier: Iterable[Entry]) -> Entry:
    """The entry, with those rounds of earlier ones that it lacks as superseded."""
    others = {(x.number, x.date): x for old in earlier for x in (*old.rounds, *old.superseded)}
    standing = {(x.number, x.date) for x in entry.rounds}
    return entry.model_copy(update={"superseded": tuple(others[at] for at in sorted(others.keys() - standing))})


def record_run(results: Sequence[Entry]) -> None:
    """Appends the results that are not yet their cells' latest, and all rounds that wait, a killed run's too."""
    with lock():
        history = headings()
        waiting = sorted(x for x in history if Path(x.file).parent == _UNFINISHED)
        recorded = {x.content for x in latest(set(history) - set(waiting))}
        by_key: dict[object, list[Entry]] = {}
        for entry in entries_of(waiting):
            by_key.setdefault((entry.identity, entry.key), []).append(entry)
        new = []
        for entry in results:
            earlier = by_key.pop((entry.identity, entry.key), []) if entry.rounds else []
            if earlier or entry.content not in recorded:
                new.append(_with_rounds_of(entry, earlier).model_copy(update={"recorded": datetime.now(UTC)}))
        update_records([*(_with_rounds_of(own[-1], own) for own in by_key.values()), *new])
        for heading in waiting:
            Path(heading.file).unlink(missing_ok=True)


def drop_history(chosen: Sequence[Entry]) -> int:
    """Leaves in results/records only the entries that are shown, and says how many others there were."""
    with lock():
        record_run(())
        history = headings()
        own = [x for x in history if Path(x.file).is_relative_to(paths.RECORDS)]
        shown = {x.content for x in (*latest(history), *map(Heading.of, chosen))}
        kept = {x.content: x for x in sorted(own) if x.content in shown}
        update_records([entry.model_copy(update={"superseded": ()}) for entry in entries_of(kept.values())])
        for path in {Path(x.file) for x in own}:
            if strays := read_record(path).strays:
                write_record(path, (), strays)
            else:
                path.unlink()
    return len(own) - len(kept)
