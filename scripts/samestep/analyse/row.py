"""A row: one entry's figures, as the tables show them."""

import statistics
from dataclasses import dataclass
from functools import cached_property

from samestep.analyse.intervals import Estimate, LogMean, Verdict, verdict_of
from samestep.analyse.notes import differences, notes_on
from samestep.analyse.pooling import Spreads
from samestep.store.entries import TROUBLE, Entry
from samestep.store.rounds import Parity, Round, Training

_POSSIBLE_SHARE = 1.5  # of the peak: the dense count includes arithmetic that a runner may skip, but not this much
TOO_FEW_ROUNDS = "too few rounds for an interval; a larger `budget`, or more `rounds`, gives one"


@dataclass(frozen=True)
class Row:
    entry: Entry
    log_speed: LogMean | None = None  # only `ok` rows have one
    log_clocked: LogMean | None = None
    pacer_speed: float | None = None  # the pacer's usual steps per second
    spreads: Spreads | None = None
    rank: int | None = None
    best_of: int = 1  # how many rows, itself included, could have come out first in its place
    peak_gflops: float | None = None  # of its host and processor
    bandwidth_gb_s: float | None = None  # likewise
    beside: "Row | None" = None  # the cell's other row, if it has both a measurement and a failure

    @cached_property
    def speed(self) -> Estimate | None:
        """The published figure, in images per second."""
        return self.log_speed.estimate(self.best_of) if self.log_speed else None

    @property
    def as_clocked(self) -> Estimate | None:
        """Images per second, with the host's drift in it."""
        if not self.pacer_speed:
            return self.speed
        return self.log_clocked.estimate() if self.log_clocked else None

    @property
    def pace(self) -> Estimate | None:
        """Images per step of the pacer."""
        return self.speed.times(1 / self.pacer_speed) if self.speed and self.pacer_speed else None

    @property
    def runner(self) -> str:
        return self.entry.named(self.entry.runner)

    @property
    def is_stock(self) -> bool:
        """Whether it has its framework's own layers and optimisers, and only switches that the docs recommend."""
        return not self.entry.changes

    @property
    def differs(self) -> str:
        """Gives `convention`, `rounding` or nothing. A row that has both goes by its convention."""
        return min(differences(self.entry), default="")

    @property
    def contest(self) -> tuple[object, ...]:
        """Rows compete only within one contest."""
        return (self.entry.study, self.entry.conditions, self.entry.machine, self.entry.pacer, self.entry.method)

    @property
    def day(self) -> str:
        return self.entry.date.date().isoformat()

    def beats(self, other: "Row") -> bool:
        return self.against(other) == "faster"

    def over(self, other: "Row") -> float | None:
        """How many times as fast as the other row this one is."""
        return self.speed.value / other.speed.value if self.speed and other.speed else None

    def ratio(self, other: "Row") -> Estimate:
        """The same for two measured rows, with the interval that decides the verdict."""
        assert self.log_speed and other.log_speed
        return self.log_speed.over(other.log_speed)

    def against(self, other: "Row") -> Verdict:
        """Gives the verdict on this row's speed, held against another's."""
        return verdict_of(self.ratio(other)) if self.log_speed and other.log_speed else "undecided"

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
    def to_first_step_s(self) -> float | None:
        """From starting the process to the end of its first step, with all compilation."""
        if not (self.first and self.first_step_s):
            return None
        return (self.first.startup_s or 0) + self.first_step_s

    @property
    def memory_mb(self) -> float | None:
        """The peak of the memory that limits it: the process's on a CPU, and else the device's."""
        return self.typical("peak_rss_mb" if self.entry.device == "cpu" else "device_mb")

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
    def bandwidth_share(self) -> float | None:
        """The rate at which it reads its weights as it generates, over the most that the memory gives."""
        if not (self.step_s and self.bandwidth_gb_s and self.entry.weight_bytes):
            return None
        return self.entry.weight_bytes / self.step_s / 1e9 / self.bandwidth_gb_s

    @property
    def tokens_per_s(self) -> float | None:
        if not (self.speed and self.entry.context):
            return None
        return self.speed.value * (1 if self.entry.prompt else self.entry.context)

    def _other_outcome(self) -> str:
        if not (other := self.beside):
            return ""
        if other.entry.status in TROUBLE:
            return f"measured on {self.day}; on {other.day} it was {other.entry.status}: {other.entry.reason}"
        return f"on {other.day} it was {other.entry.status}" + (
            f", at {other.speed.value:.0f} {other.entry.unit}" if other.speed else ""
        )

    @property
    def notes(self) -> list[str]:
        """What a reader should know before quoting this row."""
        impossible = (self.peak_share or 0) > _POSSIBLE_SHARE
        beyond = "it is faster than the processor's measured peak allows, so it must skip work" if impossible else ""
        unknown = TOO_FEW_ROUNDS if self.speed and self.speed.low is None else ""
        return [note for note in (unknown, *notes_on(self.entry), beyond, self._other_outcome()) if note]
