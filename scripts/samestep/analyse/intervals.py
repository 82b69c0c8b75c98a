"""Estimates with their intervals, and the three verdicts.

Speeds vary by factors, so means and Student's t intervals are taken on the logarithms. Two means are compared by
Welch's method (1947), since rows differ in their spread and in their number of rounds.
"""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple

ALPHA = 0.05
FALSE_WINS = 0.01
SAME_WITHIN = 0.05
_WIDEST = 4  # an interval whose ends are further apart than this factor says nothing

Verdict = Literal["faster", "slower", "same", "undecided"]


@functools.lru_cache
def t_quantile(degrees: float, alpha: float) -> float:
    from scipy.special import stdtrit  # slow to import, and most jobs never need it

    return float(stdtrit(degrees, 1 - alpha / 2))


class Estimate(NamedTuple):
    value: float
    low: float | None = None  # None: too little is known for an interval
    high: float | None = None

    @classmethod
    def around(cls, mean: float, below: float, above: float) -> "Estimate":
        """Makes an estimate from a logarithm and the reach of its interval to either side."""
        return cls(math.exp(mean), math.exp(mean - min(below, 100)), math.exp(mean + min(above, 100)))

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.low and self.low * factor, self.high and self.high * factor)

    @property
    def half_width(self) -> float | None:
        """As a share of the value."""
        return None if self.low is None or self.high is None else (self.high - self.low) / 2 / self.value

    @property
    def says_nothing(self) -> bool:
        return self.low is None or self.high is None or self.high > _WIDEST * self.low


def verdict_of(ratio: Estimate, margin: float = SAME_WITHIN) -> Verdict:
    """Judges a ratio of speeds by its interval."""
    if ratio.low is None or ratio.high is None:
        return "undecided"
    if ratio.low >= 1 / (1 + margin) and ratio.high <= 1 + margin:
        return "same"
    if ratio.low > 1:
        return "faster"
    return "slower" if ratio.high < 1 else "undecided"


def worth_showing(ratio: Estimate) -> Estimate:
    """Leaves out a ratio's interval if it is both very wide and undecided."""
    return Estimate(ratio.value) if ratio.says_nothing and verdict_of(ratio) == "undecided" else ratio


class LogMean(NamedTuple):
    """The mean of some values' logarithms, with the square of its standard error."""

    mean: float
    variance: float
    degrees: float  # of freedom; 0 if nothing is known of the error

    @classmethod
    def of(cls, logs: Sequence[float]) -> "LogMean":
        """Averages independent values."""
        degrees = len(logs) - 1
        return cls(statistics.fmean(logs), statistics.variance(logs) / len(logs) if degrees else 0, degrees)

    def times(self, factor: float) -> "LogMean":
        return self._replace(mean=self.mean + math.log(factor))

    def reach(self, alpha: float) -> float:
        return t_quantile(self.degrees, alpha) * math.sqrt(self.variance)

    def estimate(self, best_of: int = 1) -> Estimate:
        """Gives a speed with its 95% interval, which reaches lower for the best of several, whom luck flatters."""
        if not self.degrees:
            return Estimate(math.exp(self.mean))
        estimate = Estimate.around(self.mean, self.reach(ALPHA / best_of), self.reach(ALPHA))
        return Estimate(estimate.value) if estimate.says_nothing else estimate

    def over(self, other: "LogMean") -> Estimate:
        """Gives the ratio of the two geometric means, with the 99% interval that decides its verdict."""
        gap, variance = self.mean - other.mean, self.variance + other.variance
        if not (self.degrees and other.degrees):
            return Estimate(math.exp(gap))
        degrees = 1 / sum((x.variance / variance) ** 2 / x.degrees for x in (self, other)) if variance else 1
        reach = LogMean(gap, variance, degrees).reach(FALSE_WINS)
        return worth_showing(Estimate.around(gap, reach, reach))
