"""Where a series of speeds changes its level, and which of them need more rounds before that can be told."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from samestep.analyse.intervals import ALPHA, LogMean

_LEAST_STEP = 0.03
# What a step must explain, in variances times the logarithm of the length. The Bayesian criterion would be 2.
_MARKED, _SUSPECTED = 5, 1.5
_SURE = 12  # variances by which a speed beside a step must fit its own side better than the other
_LEAST_LUCK = 0.015  # the standard deviation between builds; without it, any build that is a little off would be a step
_MANY = 10  # revisions; a shorter history must meet the same standard as one of this length


class Speeds:
    """A series of speeds, one for each revision."""

    def __init__(self, speeds: Sequence[LogMean]) -> None:
        known = speeds if len(speeds) > 1 and all(speed.degrees for speed in speeds) else []
        self._logs = np.array([speed.mean for speed in known])
        self._errors = np.array([speed.reach(ALPHA) / 2 for speed in known])
        self._weights = 1 / (self._errors**2 + _LEAST_LUCK**2)

    def _changes(self, penalty: float) -> dict[int, tuple[float, float]]:
        """The levels before and after each place where the mean changes, by PELT (Killick and others, 2012)."""
        import ruptures

        logs, weights = self._logs, self._weights
        if not len(logs):
            return {}

        def level(start: int, stop: int) -> float:
            return float(weights[start:stop] @ logs[start:stop] / weights[start:stop].sum())

        class WeightedSquares(ruptures.costs.CostL2):
            def error(self, start: int, end: int) -> float:
                return float(weights[start:end] @ (logs[start:end] - level(start, end)) ** 2)

        search = ruptures.Pelt(custom_cost=WeightedSquares(), min_size=1, jump=1).fit(logs)
        starts = [0, *search.predict(pen=penalty * math.log(max(len(logs), _MANY)))]
        levels = itertools.starmap(level, itertools.pairwise(starts))
        changes = zip(starts[1:], itertools.pairwise(levels), strict=False)
        return {at: (before, after) for at, (before, after) in changes if abs(after - before) > _LEAST_STEP}

    def _belongs(self, at: int, own: float, other: float) -> bool:
        return bool(self._weights[at] * ((self._logs[at] - other) ** 2 - (self._logs[at] - own) ** 2) > _SURE)

    def steps(self) -> dict[int, float]:
        """The ratio at each place where the level changes beyond noise."""
        return {at: math.exp(after - before) for at, (before, after) in self._changes(_MARKED).items()}

    def undecided(self) -> set[int]:
        """The places that need more rounds.

        They lie on both sides of a step that is only suspected, or that may as well be one place further. The first
        and the last need more too, since a step beside either rests on that one speed.
        """
        marked, suspected = self._changes(_MARKED), self._changes(_SUSPECTED)
        sure = {at for at, (a, b) in marked.items() if self._belongs(at - 1, a, b) and self._belongs(at, b, a)}
        beside = {place for at in (marked.keys() | suspected.keys()) - sure for place in (at - 1, at)}
        ends = {0, len(self._logs) - 1} if len(self._logs) else set()
        # Once a speed's error is small beside a build's luck, more rounds would not change the answer.
        return {at for at in beside | ends if self._errors[at] > _LEAST_LUCK * (1 / 2 if at in beside else 1)}
