"""The one rule that says which entries of a history are shown."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from samestep.errors import Status
from samestep.files import digest
from samestep.store.entries import TROUBLE, Entry


class Heading(NamedTuple):
    """As much of an entry as it takes to choose it, and where the rest lies."""

    time: float
    key: str
    content: str
    cell: str
    host: str
    study: str
    status: Status
    file: str
    position: int
    series: str  # empty if the entry is whole by itself
    measurement: str
    heats: str  # those of its rounds in this file, with spaces between
    least_rounds: int
    visits: int  # in this file; it tells a fingerprint that the measurement has grown

    @classmethod
    def of(cls, entry: Entry, file: Path = Path(), position: int = 0) -> "Heading":
        return cls(
            time=(entry.recorded or entry.date).timestamp(),
            key=entry.key,
            content=entry.content,
            cell=digest(entry.identity),
            host=entry.conditions.host,
            study=entry.study,
            status=entry.status,
            file=str(file),
            position=position,
            series=entry.series,
            measurement=entry.measurement,
            heats=" ".join(x.heat for x in entry.rounds) if entry.series else "",
            least_rounds=entry.least_rounds,
            visits=sum(len(x.visits) for x in entry.rounds),
        )


def latest(history: Iterable[Heading], chosen: Sequence[Heading] = ()) -> list[Heading]:
    """Gives each cell's last measurement, and its last failure if that came later.

    `chosen` are the entries of this folder's tables. They stand whatever the dates say, and are not returned again.
    """
    measured: dict[str, Heading] = {}
    failed: dict[str, Heading] = {}
    for heading in sorted(history):
        if heading.status not in TROUBLE:
            measured[heading.cell] = heading
            failed.pop(heading.cell, None)
        elif heading.status != "unavailable" or heading.cell not in measured:
            # An `unavailable` result must not hide an earlier measurement.
            failed[heading.cell] = heading
    for heading in chosen:
        failed.pop(heading.cell, None)
        if heading.status not in TROUBLE:
            measured.pop(heading.cell, None)
    return [*measured.values(), *failed.values()]
