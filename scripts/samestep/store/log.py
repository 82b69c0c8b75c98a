"""The log: events that are only appended, one JSON object a line. It is the one place where a measurement lives."""

import os
import secrets
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from samestep import paths
from samestep.store.entries import TROUBLE, Entry
from samestep.store.rounds import Findings, Round, Stored, Visit

FORMAT = 3  # a released format never changes: a new one gets the next number, a migration and a test fixture
SUFFIX = ".jsonl"


class Started(Stored):
    """A process has been started and checked."""

    measurement: str
    round: Round


class Visited(Stored):
    measurement: str
    heat: str
    visit: Visit


class Judged(Stored):
    """A process's timed requests have been verified. This may happen again, and then the later findings hold."""

    measurement: str
    heat: str
    findings: Findings


Event = Entry | Started | Visited | Judged


class Line(Stored):
    """A line of a log. The first gives the format, and each of the others one event."""

    format: int | None = None
    entry: Entry | None = None
    started: Started | None = None
    visited: Visited | None = None
    judged: Judged | None = None

    @property
    def event(self) -> Event | None:
        return self.entry or self.started or self.visited or self.judged


def as_text(events: Iterable[Event], opening: bool) -> str:
    """Writes events as lines, after the line that opens a log if `opening`."""
    lines = [Line(format=FORMAT)] if opening else []
    lines += [Line.model_validate({type(event).__name__.lower(): event}) for event in events]
    return "".join(f"{line.model_dump_json(exclude_defaults=True)}\n" for line in lines)


def events_of(entry: Entry) -> Iterator[Event]:
    """Yields the events that give this entry again."""
    if not entry.series:
        yield entry
        return
    yield entry.without_rounds()
    for round_ in (*entry.rounds, *entry.superseded):
        yield Started(measurement=entry.measurement, round=round_)


def new_name() -> str:
    """Makes up a name for a run, which its files and the series that it begins then bear."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def records_lock() -> FileLock:
    """Keeps writers apart, a cluster's too, and keeps a reader from missing a file that is being moved."""
    paths.STATE.mkdir(parents=True, exist_ok=True)
    return FileLock(paths.STATE / "records.lock", is_singleton=True)


def _append_whole(path: Path, text: str) -> None:
    """Appends all of the text, or none of it if the disk is full."""
    path.parent.mkdir(parents=True, exist_ok=True)
    size = path.stat().st_size if path.exists() else 0
    try:
        with path.open("a", encoding="utf-8", newline="") as file:
            file.write(text)
    except OSError:
        if size:
            os.truncate(path, size)
        else:
            path.unlink(missing_ok=True)
        raise


class Log:
    """The state that some events add up to. With a `path`, each new event is written there at once."""

    def __init__(self, path: Path | None = None, events: Iterable[Event] = ()) -> None:
        self.path = path
        self._entries: dict[str, Entry] = {}  # by content
        self._rounds: dict[str, dict[str, Round]] = {}  # by measurement and heat
        for event in events:
            self._apply(event)

    def _apply(self, event: Event) -> None:
        if isinstance(event, Entry):
            self._entries[event.content] = event
            return
        rounds = self._rounds.setdefault(event.measurement, {})
        if isinstance(event, Started):
            rounds[event.round.heat] = event.round
            return
        before = rounds[event.heat]
        changes = {"visits": (*before.visits, event.visit)} if isinstance(event, Visited) else dict(event.findings)
        rounds[event.heat] = before.model_copy(update=changes)

    def append(self, event: Event) -> None:
        """Adds an event. An entry goes once into each file that holds its rounds, so that the file stands alone."""
        if isinstance(event, Entry):
            if event.content in self._entries and (self.path is None or self.path.exists()):
                return
            event = event.model_copy(update={"recorded": datetime.now(UTC)})
        if self.path:
            with records_lock():
                _append_whole(self.path, as_text([event], opening=not self.path.exists()))
        self._apply(event)

    def include(self, earlier: Entry) -> None:
        """Counts in the rounds that other files hold of a measurement."""
        rounds = self._rounds.setdefault(earlier.measurement, {})
        for round_ in earlier.rounds:
            rounds.setdefault(round_.heat, round_)

    def so_far(self, entry: Entry) -> Entry:
        """Gives an entry with all the rounds of its measurement."""
        return entry.with_rounds(self._rounds.get(entry.measurement, {}).values()) if entry.series else entry

    def trouble(self, entry: Entry) -> Entry | None:
        """Gives what went wrong in this log with an entry's cell, if anything did. A later run tries again."""
        troubles = (x for x in self._entries.values() if x.status in TROUBLE)
        return next((x for x in troubles if (x.key, x.conditions.host) == (entry.key, entry.conditions.host)), None)

    def entries(self) -> list[Entry]:
        return list(map(self.so_far, self._entries.values()))
