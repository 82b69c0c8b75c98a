"""One runner's speed from revision to revision: where it steps, and where it first goes wrong."""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samestep.analyse.intervals import LogMean
from samestep.analyse.rows import Row, grouped

_LEAST_STEP = 0.03
_PENALTY = 4  # times the logarithm of the length, in variances: twice the Bayesian criterion, for few false marks


class Point(NamedTuple):
    row: Row
    step: float | None  # the speed from here on over that before, if it changes here beyond noise
    first_wrong: bool

    @property
    def mark(self) -> str:
        if self.step:
            return f"{abs(self.step - 1):.0%} {'faster' if self.step > 1 else 'slower'}"
        return "first wrong" if self.first_wrong else ""


def _weights(means: Sequence[LogMean]) -> NDArray[np.float64]:
    """One over each revision's variance. That is at least the usual one, since a few rounds may agree by chance."""
    own = np.array([x.variance for x in means])
    usual = statistics.fmean(x.variance for x in means if x.degrees)
    if len(means) >= 10:
        # A build has its own luck, which shows between neighbours and not between the rounds of one.
        between = float(np.median(np.abs(np.diff([x.mean for x in means])))) / 0.954
        usual = max(usual, between**2)
    return 1 / np.maximum(own, max(usual, 1e-12))


def _steps(rows: Sequence[Row]) -> dict[int, float]:
    """The ratio at each place where the mean changes, by PELT (Killick, Fearnhead and Eckley, 2012).

    Revisions are weighted, so that one whose mean was moved by a disturbed round is not taken for two steps.
    """
    import ruptures

    means = [row.log_speed for row in rows if row.log_speed]
    if len(means) < 2 or not any(x.degrees for x in means):
        return {}
    logs, weights = np.array([x.mean for x in means]), _weights(means)

    def level(start: int, stop: int) -> float:
        return float(weights[start:stop] @ logs[start:stop] / weights[start:stop].sum())

    class WeightedSquares(ruptures.costs.CostL2):
        def error(self, start: int, end: int) -> float:
            return float(weights[start:end] @ (logs[start:end] - level(start, end)) ** 2)

    search = ruptures.Pelt(custom_cost=WeightedSquares(), min_size=1, jump=1).fit(logs)
    starts = [0, *search.predict(pen=_PENALTY * math.log(max(len(logs), 10)))]
    levels = itertools.starmap(level, itertools.pairwise(starts))
    changes = zip(starts[1:], itertools.pairwise(levels), strict=False)
    return {at: math.exp(after - before) for at, (before, after) in changes if abs(after - before) > _LEAST_STEP}


def timelines(rows: Sequence[Row]) -> list[list[Point]]:
    """For each runner, model and line of descent, its revisions from old to new."""
    dated = sorted(((row.entry.version_of.place, at) for at, row in enumerate(rows) if row.entry.version_of))
    found = []
    for own in grouped((rows[at] for _, at in dated), _all_but_revision).values():
        measured = [row for row in own if row.speed]
        steps = {measured[at].runner: ratio for at, ratio in _steps(measured).items()}
        wrong = next((row for row in own if row.entry.status == "wrong"), None)
        found.append([Point(row, steps.get(row.runner) if row.speed else None, row is wrong) for row in own])
    return found


def _all_but_revision(row: Row) -> tuple[object, ...]:
    return (row.entry.runner, row.entry.device, row.contest, row.entry.version_of and row.entry.version_of.lineage)
