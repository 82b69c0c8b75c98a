"""A row: one entry's figures, as the tables show them."""

import statistics
from dataclasses import dataclass

from samestep.analyse.intervals import Estimate, LogMean
from samestep.analyse.notes import notes_on
from samestep.store.entries import TROUBLE, Entry
from samestep.store.rounds import Parity, Round, Training

_POSSIBLE_SHARE = 1.5  # of the peak: the dense count includes arithmetic that a runner may skip, but not this much


@dataclass(frozen=True)
class Row:
    entry: Entry
    speed: Estimate | None = None  # the published figure, in images per second; only `ok` rows have one
    as_clocked: Estimate | None = None  # images per second, with the host's drift in it
    pace: Estimate | None = None  # images per step of the pacer
    log_speed: LogMean | None = None
    rank: int | None = None
    peak_gflops: float | None = None  # of its host and processor
    beside: "Row | None" = None  # the cell's other row, if it has both a measurement and a failure

    @property
    def runner(self) -> str:
        return self.entry.named(self.entry.runner)

    @property
    def contest(self) -> tuple[object, ...]:
        """Rows compete only within one contest."""
        return (self.entry.study, self.entry.conditions, self.entry.machine, self.entry.pacer)

    @property
    def day(self) -> str:
        return self.entry.date.date().isoformat()

    def beats(self, other: "Row") -> bool:
        return bool(self.log_speed and other.log_speed and self.log_speed.exceeds(other.log_speed))

    def over(self, other: "Row") -> float | None:
        """How many times as fast as the other row this one is."""
        return self.speed.value / other.speed.value if self.speed and other.speed else None

    def ratio(self, other: "Row") -> Estimate:
        """The same for two measured rows, with the interval that decides which beats which."""
        assert self.log_speed and other.log_speed
        return self.log_speed.over(other.log_speed)

    def against(self, other: "Row") -> str:
        """The only wording of a comparison, so that a tie never reads as a win."""
        if not all(row.speed and row.speed.low is not None for row in (self, other)):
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
        checks = (check for x in self.entry.rounds for check in (x.parity, x.under_sgd) if check)
        return max(checks, key=lambda x: x.score, default=None)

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

    def _other_outcome(self) -> str:
        if not (other := self.beside):
            return ""
        if other.entry.status in TROUBLE:
            return f"measured on {self.day}; on {other.day} it was {other.entry.status}: {other.entry.reason}"
        return f"on {other.day} it was {other.entry.status}" + (
            f", at {other.speed.value:.0f} img/s" if other.speed else ""
        )

    @property
    def notes(self) -> list[str]:
        """What a reader should know before quoting this row."""
        impossible = (self.peak_share or 0) > _POSSIBLE_SHARE
        beyond = "it is faster than the processor's measured peak allows, so it must skip work" if impossible else ""
        return [note for note in (*notes_on(self.entry), beyond, self._other_outcome()) if note]
