"""The statistics. The process is the unit: slices within one share its luck, so each round gives one value.

Speeds vary by factors, so means and Student's t intervals are taken on the logarithms (Kalibera and Jones, "Rigorous
Benchmarking in Reasonable Time", 2013, on repeating at the highest level that varies). Two means are compared by
Welch's test (1947), since rows differ in their spread and in their number of rounds.
"""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from samestep.store.rounds import Round, Slice

ALPHA = 0.05
# Stopping when an interval is narrow favours rounds that agree by chance. This much stricter, 95 in 100 still hold.
ADAPTIVE_ALPHA = 0.025
FALSE_WINS = 0.01
_REMEMBERED = 2**13  # rounds, of which a report asks each one's figures several times


@functools.lru_cache
def t_quantile(degrees: float, alpha: float) -> float:
    from scipy.special import stdtrit  # slow to import, and most jobs never need it

    return float(stdtrit(degrees, 1 - alpha / 2))


class Estimate(NamedTuple):
    value: float
    low: float | None = None  # None: too few rounds for an interval
    high: float | None = None

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.low and self.low * factor, self.high and self.high * factor)

    @property
    def half_width(self) -> float | None:
        """As a share of the value."""
        return None if self.low is None or self.high is None else (self.high - self.low) / 2 / self.value


class LogMean(NamedTuple):
    """The mean of some values' logarithms, with the square of its standard error."""

    mean: float
    variance: float
    degrees: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "LogMean":
        logs = [math.log(value) for value in values]
        mean, degrees = statistics.fmean(logs), len(logs) - 1
        return cls(mean, math.fsum((x - mean) ** 2 for x in logs) / (degrees or 1) / len(logs), degrees)

    def estimate(self, alpha: float = ALPHA) -> Estimate:
        if not self.degrees:
            return Estimate(math.exp(self.mean))
        reach = min(100.0, t_quantile(self.degrees, alpha) * math.sqrt(self.variance))
        return Estimate(math.exp(self.mean), math.exp(self.mean - reach), math.exp(self.mean + reach))

    def over(self, other: "LogMean") -> Estimate:
        """The ratio of the two geometric means, with the interval that leaves out 1 if they differ beyond noise."""
        gap, both = self.mean - other.mean, self.variance + other.variance
        if not (self.degrees and other.degrees):
            return Estimate(math.exp(gap))
        degrees = 1 / sum((x.variance / both) ** 2 / x.degrees for x in (self, other)) if both else 1
        reach = min(100.0, t_quantile(degrees, FALSE_WINS) * math.sqrt(both))
        return Estimate(math.exp(gap), math.exp(gap - reach), math.exp(gap + reach))

    def exceeds(self, other: "LogMean") -> bool:
        """Whether this mean is the greater one beyond noise."""
        return self.mean > other.mean and (self.over(other).low or 0) > 1


def geometric_estimate(values: Sequence[float], alpha: float = ALPHA) -> Estimate:
    return LogMean.of(values).estimate(alpha)


def rate(slices: Sequence[Slice]) -> float:
    """Steps per second in one process. The median leaves out a slice that something else interrupted."""
    return statistics.median([steps / seconds for steps, seconds in slices])


def slice_ratios(slices: Sequence[Slice], around: Sequence[Slice]) -> list[float]:
    """Each slice's rate over that of another process's slices just before and after it."""
    others = [steps / seconds for steps, seconds in around] or [1] * (len(slices) + 1)
    return [steps / seconds / math.sqrt(others[at] * others[at + 1]) for at, (steps, seconds) in enumerate(slices)]


def relative_rate(slices: Sequence[Slice], around: Sequence[Slice]) -> float:
    """One process's rate over another's.

    A mean is steadier than a median. It leaves out the highest and lowest eighth, which something may have interrupted.
    """
    ratios = sorted(slice_ratios(slices, around))
    trim = (len(ratios) + 5) // 8
    return statistics.geometric_mean(ratios[trim : len(ratios) - trim])


@functools.lru_cache(_REMEMBERED)
def _standing(slices: tuple[Slice, ...], around: tuple[Slice, ...]) -> float:
    return relative_rate(slices, around) if around else rate(slices)


def standing_of(round_: Round) -> float:
    """The one value that a round gives: its steps for each of the pacer's, or else in a second."""
    return _standing(round_.slices, round_.pacer_slices)


@functools.lru_cache(_REMEMBERED)
def _trend(slices: tuple[Slice, ...], around: tuple[Slice, ...]) -> float:
    logs = [math.log(ratio) for ratio in slice_ratios(slices, around)]
    slopes = [(logs[j] - logs[i]) / (j - i) for j in range(len(logs)) for i in range(j)]
    return math.exp(min(50, max(-50, statistics.median(slopes or [0]) * (len(logs) - 1))))


def trend(round_: Round) -> float:
    """The speed at a heat's end over that at its start, by the median slope between slices (Theil and Sen)."""
    return _trend(round_.slices, round_.pacer_slices)
