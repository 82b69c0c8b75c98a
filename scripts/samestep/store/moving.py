"""The only two operations that remove a record's file: publishing, and dropping history. Each is all or nothing."""

import contextlib
import filecmp
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from samestep import paths
from samestep.files import file_digest, write_atomically
from samestep.hardware.lock import hold_machine
from samestep.store.entries import Entry
from samestep.store.history import History
from samestep.store.latest import Heading, latest
from samestep.store.log import as_text, events_of, new_name, records_lock
from samestep.store.records import files_below, is_record, log_path, read_record

_MOVED = paths.STATE / "published.txt"


def _own_records() -> list[Path]:
    """Lists the records that really lie in this folder's results. What a link leads to is someone else's."""
    if paths.RECORDS.is_symlink():
        return []
    return [
        path for path in files_below(paths.RECORDS, follow_links=False) if is_record(path) and not path.is_symlink()
    ]


def _place_among_the_published(path: Path) -> Path:
    place = paths.PUBLISHED_RECORDS / path.relative_to(paths.RECORDS)
    if os.path.lexists(place) and not (place.is_file() and filecmp.cmp(path, place, shallow=False)):
        return place.with_stem(f"{place.stem}-{file_digest(path)[:8]}")
    return place


def published_from_here() -> set[Path]:
    """Gives the published records that this folder measured itself."""
    return set(map(Path, _MOVED.read_text("utf-8").splitlines())) if _MOVED.exists() else set()


def publish_records() -> None:
    """Moves this folder's records among the published ones, and copies the answers of its comparisons."""
    for path in paths.COMPARISONS.glob("*.json"):
        write_atomically(paths.PUBLISHED_COMPARISONS / path.name, path.read_text("utf-8"))
    with hold_machine("publishing records", alone=True), records_lock(), contextlib.ExitStack() as cleanup:
        places = {path: _place_among_the_published(path) for path in _own_records()}
        copies = {place: place.with_name(f".{place.name}.partial") for place in places.values()}
        for path, place in places.items():
            place.parent.mkdir(parents=True, exist_ok=True)
            cleanup.callback(copies[place].unlink, missing_ok=True)
            shutil.copyfile(path, copies[place])
        write_atomically(_MOVED, "".join(f"{place}\n" for place in sorted({*published_from_here(), *copies})))
        os.sync()
        for path, place in places.items():
            copies[place].replace(place)
            if not path.samefile(place):  # reports/records may be a link to results/records
                path.unlink()


class Dropped(NamedTuple):
    entries: int
    rounds: int  # of entries that stay, in which they no longer counted


def drop_history(chosen: Sequence[Entry]) -> Dropped:
    """Leaves in results/records only what is shown: the `chosen` entries, and the latest of the other cells."""
    with hold_machine("dropping history", alone=True), records_lock():
        history, chosen_headings = History.read(), list(map(Heading.of, chosen))
        shown = {heading.content for heading in (*latest(history.headings, chosen_headings), *chosen_headings)}
        # A record of an earlier format may hold rounds that belong to no entry, and that no other file can hold.
        files = {str(path) for path in _own_records() if not read_record(path).strays}
        own = [heading for heading in history.everything if heading.file in files]
        measurements = {heading.measurement for heading in history.headings if heading.content in shown} - {""}
        kept = {x.content: x for x in sorted(own) if x.content in shown}
        # A study's entry may lie elsewhere, while the rounds that it shares with the matrix lie here.
        covered = {heading.measurement for heading in kept.values()}
        kept |= {x.content: x for x in own if x.measurement in measurements - covered}
        entries, name = history.entries(kept.values()), new_name()
        by_path: dict[Path, list[Entry]] = {}
        for entry in entries:
            by_path.setdefault(log_path(entry.conditions.host, entry.device, name), []).append(entry)
        for path, group in by_path.items():
            events = (event for entry in group for event in events_of(entry.model_copy(update={"superseded": ()})))
            write_atomically(path, as_text(events, opening=True))
        for file in files:
            Path(file).unlink()
    return Dropped(len({x.content for x in own}) - len(kept), sum(len(entry.superseded) for entry in entries))
