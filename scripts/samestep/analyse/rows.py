"""Rows: each entry's figures, and its rank among the rows that it competes with."""

import bisect
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from samestep.analyse.intervals import Estimate, geometric_estimate, rate, relative_rate
from samestep.store.records import Entry
from samestep.store.rounds import Parity, Round, Training

K = TypeVar("K")
T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


@dataclass(frozen=True)
class Row:
    entry: Entry
    speed: Estimate | None = None  # images per second; only `ok` rows have one
    pace: Estimate | None = None  # images per step of the pacer
    rank: int | None = None
    peak_gflops: float | None = None  # of its host and processor

    @property
    def runner(self) -> str:
        return self.entry.runner

    @property
    def contest(self) -> tuple[object, ...]:
        """Rows compete only within one contest."""
        return (self.entry.study, self.entry.conditions, self.entry.pacer)

    @property
    def standing(self) -> Estimate | None:
        """What rows are compared by."""
        return self.pace or self.speed

    def _comparable(self, other: "Row") -> tuple[Estimate | None, Estimate | None]:
        """Both paces if they share a pacer, and else both speeds."""
        paced = self.pace and other.pace and self.entry.pacer == other.entry.pacer
        return (self.pace, other.pace) if paced else (self.speed, other.speed)

    def beats(self, other: "Row") -> bool:
        mine, theirs = self._comparable(other)
        return bool(mine and theirs and mine.above(theirs))

    def over(self, other: "Row") -> float | None:
        """How many times as fast as the other row this one is."""
        mine, theirs = self._comparable(other)
        return mine.value / theirs.value if mine and theirs else None

    def against(self, other: "Row") -> str:
        """The only wording of a comparison, so that a tie never reads as a win."""
        if not all(row.standing and row.standing.low is not None for row in (self, other)):
            return "too few rounds to tell"
        return "faster" if self.beats(other) else "slower" if other.beats(self) else "within noise"

    @property
    def first(self) -> Round | None:
        """The round that compiled with empty caches and trained to the end."""
        return next((x for x in self.entry.rounds if x.number == 0), None)

    @property
    def training(self) -> Training | None:
        return self.first.training if self.first else None

    @property
    def version(self) -> str:
        return next((x.version for x in self.entry.rounds if x.version), "")

    @property
    def parity(self) -> Parity | None:
        """The worst round's."""
        return max((x.parity for x in self.entry.rounds if x.parity), key=lambda x: x.score, default=None)

    def typical(self, field: str) -> float | None:
        values = [value for x in self.entry.rounds if (value := getattr(x, field)) is not None]
        return statistics.median(values) if values and self.speed else None

    @property
    def step_s(self) -> float | None:
        return self.entry.conditions.batch / self.speed.value if self.speed else None

    @property
    def first_step_s(self) -> float | None:
        return self.first.first_step_s if self.first and self.speed else None

    @property
    def to_target_s(self) -> float | None:
        """From starting the process until the target accuracy, with all compilation."""
        first, training = self.first, self.training
        if not (self.speed and first and training and training.target):
            return None
        reached = next((seconds for _, seconds, accuracy in training.curve if accuracy >= training.target), None)
        return None if reached is None else (first.startup_s or 0) + (first.check_s or 0) + reached

    @property
    def gflops(self) -> float | None:
        return self.speed.value * self.entry.flop / 1e9 if self.speed else None

    @property
    def peak_share(self) -> float | None:
        return self.gflops / self.peak_gflops if self.gflops and self.peak_gflops else None

    @property
    def notes(self) -> list[str]:
        """What a reader should know before quoting this row."""
        entry, parity, training = self.entry, self.parity, self.training
        unsettled = sum(not x.settled for x in entry.rounds)
        notes = [
            self.speed and self.speed.low is None and "one round gives no interval, so no order is claimed",
            parity and parity.deviation and f"known deviation (limit {parity.limit:g}): {parity.deviation}",
            parity and parity.weak and f"weak check: {parity.weak}",
            training and training.drift and f"drifted: {training.drift}",
            2 * unsettled > len(entry.rounds) and "its step time had not settled when warm-up ended",
            entry.source and f"built from {entry.source}",
            entry.rounds and not entry.locked and "the environment is not locked",
        ]
        return [note for note in notes if isinstance(note, str) and note]


def _measured(entry: Entry) -> Row:
    if entry.status != "ok":
        return Row(entry)
    batch = entry.conditions.batch
    speed = geometric_estimate([rate(x.slices) for x in entry.rounds]).times(batch)
    if not all(x.pacer_slices for x in entry.rounds):
        return Row(entry, speed)
    paces = [relative_rate(x.slices, x.pacer_slices) for x in entry.rounds]
    return Row(entry, speed, geometric_estimate(paces).times(batch))


def _ranked(rows: list[Row]) -> list[Row]:
    """A row's rank is one plus the number of rows that beat it. Reference lines neither have nor cost a rank."""

    def competes(row: Row) -> bool:
        return bool(row.standing and row.standing.low is not None and not row.entry.reference_line)

    lows = sorted(row.standing.low or 0 for row in rows if row.standing and competes(row))
    return [
        replace(row, rank=1 + len(lows) - bisect.bisect_right(lows, row.standing.high or 0))
        if row.standing and competes(row)
        else row
        for row in rows
    ]


def _processor(entry: Entry) -> tuple[object, ...]:
    return (entry.conditions.host, entry.conditions.processor, entry.conditions.threads, entry.conditions.precision)


def _order(row: Row) -> tuple[object, ...]:
    c = row.entry.conditions
    model = (("mlp", "cnn", "infer", c.model).index(c.model), c.model, c.hidden or 0)
    where = (c.host, row.entry.device != "cpu", c.processor, row.entry.study, c.dataset)
    how = (c.batch, c.precision != "fp32", c.precision, c.threads, not c.shuffle)
    return (*where, *model, *how, -row.standing.value if row.standing else 0, row.entry.status, row.runner)


def _with_pacers(entries: Sequence[Entry]) -> list[Entry]:
    """A cell that was never started had no pacer, but belongs in the table of those that were."""
    pacers = {(x.study, x.conditions): x.pacer for x in entries if x.rounds}
    return [x if x.rounds else x.model_copy(update={"pacer": pacers.get((x.study, x.conditions), "")}) for x in entries]


def make_rows(entries: Sequence[Entry]) -> list[Row]:
    """Rows in reading order: by host, processor and model, the fastest first."""
    peaks = {
        processor: statistics.median(values)
        for processor, own in grouped(entries, _processor).items()
        if (values := [x.peak_gflops for entry in own for x in entry.rounds if x.peak_gflops])
    }
    rows = (replace(_measured(x), peak_gflops=peaks.get(_processor(x))) for x in _with_pacers(entries))
    contests = grouped(rows, lambda row: row.contest).values()
    return sorted((row for contest in contests for row in _ranked(contest)), key=_order)
