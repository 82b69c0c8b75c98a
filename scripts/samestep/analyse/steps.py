"""Where a series of speeds changes its level, and which of them need more rounds before that can be told."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_LEAST_STEP = 0.03
# What a step must explain, in variances times the logarithm of the length. The Bayesian criterion would be 2.
_MARKED, _SUSPECTED = 4, 1.5
_SURE = 12  # variances by which a speed beside a step must fit its own side better than the other
_REACH = 1.5  # usual spreads from its revision's median, beyond which a round pulls no harder
_MEDIAN_GAP = 0.954  # between two draws of a normal distribution, in standard deviations
_LEAST_LUCK = 0.015  # of a build; without it, enough rounds would make a step of any build that is a little off
_BY_CHANCE = 1.5  # neighbours may seem to vary this many times as much as their rounds explain
_AT_ENDS, _MOST_ROUNDS = 6, 18
_MANY = 10  # speeds, from which medians over them are steady


def _usual_spread(rounds: Sequence[Floats]) -> float:
    gaps = np.abs(np.concatenate([np.diff(own) for own in rounds]))
    return float(np.median(gaps) / _MEDIAN_GAP if len(rounds) >= _MANY else np.sqrt(np.mean(gaps**2) / 2))


class Speeds:
    """A series of speeds, each given by one value from each of its rounds."""

    def __init__(self, values: Sequence[Sequence[float]]) -> None:
        self._counts, self._logs, self._weights = list(map(len, values)), np.zeros(0), np.zeros(0)
        if len(values) < 2 or max(self._counts) < 2:
            return
        rounds = [np.log(own) for own in values]
        spread = _usual_spread(rounds)
        tamed = [np.clip(x, np.median(x) - _REACH * spread, np.median(x) + _REACH * spread) for x in rounds]
        self._logs = np.array([x.mean() for x in tamed])
        # Rounds count as spreading at least as usual, since a few may agree by chance.
        variances = np.array([max(spread**2, x.var(ddof=1) if len(x) > 1 else 0) / len(x) for x in tamed])
        if len(values) >= _MANY:
            # A build has its own luck, which shows between neighbours and not between the rounds of one.
            between = (np.median(np.abs(np.diff(self._logs))) / _MEDIAN_GAP) ** 2
            variances += max(_LEAST_LUCK**2, between - _BY_CHANCE * np.median(variances))
        self._weights = 1 / np.maximum(variances, 1e-12)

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
        return {x for x in beside | ends if self._counts[x] < (_MOST_ROUNDS if x in beside else _AT_ENDS)}
