"""The question behind `compare` and `bisect`: is B faster than A? Each side takes the pacer's place for the other."""

import math
import statistics
from dataclasses import dataclass

from samestep.analyse.intervals import FALSE_WINS, Estimate, LogMean, verdict_of
from samestep.analyse.pooling import clipped_means, pooled
from samestep.analyse.samples import Process, counted_visits, log_pace
from samestep.measure.costs import overhead_s, visit_s
from samestep.measure.requests import FIRST_LOOK, Entrant, Order, Request
from samestep.questions.loop import spent_s, still_running
from samestep.questions.race import best_visits
from samestep.store.entries import Entry
from samestep.store.log import Log

# Looking after every heat would find a difference in anything. So it looks at these counts, which share a small part of
# the false alarms, and once more when the budget is spent.
LOOKS = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96)
_EARLY_ALARMS = 0.15 * FALSE_WINS
_LEAST_HEATS = 2


def heats_of(a: Entry, b: Entry) -> list[Process]:
    """Gives B's speed over A's in each visit, for each heat in which both were timed and verified."""
    batches = math.log(b.conditions.batch / a.conditions.batch)
    visits_of_a = {round_.heat: visits for round_, visits in zip(a.rounds, counted_visits(a), strict=True)}
    heats = []
    for round_, visits in zip(b.rounds, counted_visits(b), strict=True):
        if round_.heat in visits_of_a:
            logs = [*map(log_pace, visits), *(-log_pace(visit) for visit in visits_of_a[round_.heat])]
            heats += [Process([batches + x for x in logs], round_.date.timestamp())] if logs else []
    return heats


def _ratio(heats: list[Process], alpha: float) -> Estimate:
    mean = LogMean.of(clipped_means(heats))
    return Estimate.around(mean.mean, mean.reach(alpha), mean.reach(alpha))


@dataclass(frozen=True)
class Duel:
    a: Entrant
    b: Entrant
    budget_s: float
    margin: float
    threshold: float | None = None  # a ratio; the answer must also say on which side of it B lies
    profile_from: float = math.inf  # the sides are also profiled while they seem to differ by this share or more

    def _is_clear(self, ratio: Estimate) -> bool:
        assert ratio.low and ratio.high
        straddles = self.threshold is not None and ratio.low < self.threshold < ratio.high
        return verdict_of(ratio, self.margin) != "undecided" and not straddles

    def heats(self, log: Log) -> list[Process]:
        return heats_of(log.so_far(self.a.entry), log.so_far(self.b.entry))

    def _early_answer(self, heats: list[Process]) -> Estimate | None:
        if len(heats) not in LOOKS:
            return None
        ratio = _ratio(heats, _EARLY_ALARMS / len(LOOKS))
        return ratio if self._is_clear(ratio) else None

    def ratio(self, log: Log) -> Estimate:
        """Gives B's speed over A's, once the question is answered."""
        heats = self.heats(log)
        return self._early_answer(heats) or _ratio(heats, FALSE_WINS - _EARLY_ALARMS)

    def next(self, log: Log) -> Request | None:
        sides, heats = still_running([self.a, self.b], log), self.heats(log)
        if len(sides) < 2 or self._early_answer(heats):
            return None
        if len(heats) % 2:  # they take turns to start first
            sides.reverse()
        gap = abs(statistics.fmean(clipped_means(heats))) if heats else 0
        profiled = gap >= math.log1p(self.profile_from)
        if len(heats) < _LEAST_HEATS:
            return Request([Order(side, profiled=profiled) for side in sides], paired=True)
        heat_s, pair_s = (sum(cost(side.entry) for side in sides) for cost in (overhead_s, visit_s))
        left_s = self.budget_s - spent_s(sides, log)
        if heat_s + FIRST_LOOK * pair_s > left_s:
            return None
        ((_, spreads),) = pooled([heats])
        # Short heats at first, since a large difference needs few visits; never so long that few heats fit.
        most = min(len(heats), self.budget_s / LOOKS[4] / pair_s)
        visits = max(FIRST_LOOK, min(math.floor(most), best_visits(spreads, heat_s, pair_s / 2) // 2))
        return Request([Order(side, visits, profiled) for side in sides], left_s, paired=True)
