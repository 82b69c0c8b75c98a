"""From slices to samples: the one value that each visit gives, and which visits count."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from samestep.store.entries import Entry
from samestep.store.rounds import Round, Slice, Visit

_MOST_TRIMMED = 2  # slices at each end, which something else may have interrupted
_TREND_POINTS = 16


class Process(NamedTuple):
    """The visits to one process."""

    logs: list[float]  # one for each visit
    time: float  # in the middle of them, in seconds


def rate(slices: Sequence[Slice]) -> float:
    """Gives steps per second. The median leaves out a slice that something else interrupted."""
    return statistics.median([steps / seconds for steps, seconds in slices])


def log_ratios(visit: Visit) -> list[float]:
    """Gives each slice's rate over that of the pacer just before and after it, or its own rate if there is no pacer."""
    own = [math.log(steps / seconds) for steps, seconds in visit.slices]
    if not visit.pacer_slices:
        return own
    pacer = [math.log(steps / seconds) for steps, seconds in visit.pacer_slices]
    return [value - (pacer[at] + pacer[at + 1]) / 2 for at, value in enumerate(own)]


def log_pace(visit: Visit) -> float:
    """Gives a visit's steps for each of the pacer's, leaving out the highest and the lowest slices."""
    ratios = sorted(log_ratios(visit))
    trim = min(_MOST_TRIMMED, (len(ratios) + 1) // 4)
    return statistics.fmean(ratios[trim : len(ratios) - trim])


def log_rate(visit: Visit) -> float:
    return math.log(rate(visit.slices))


def counted_visits(entry: Entry) -> list[list[Visit]]:
    """Gives each round's visits, less those to a process that was still cold, and those on a busy machine."""
    cold_s = max((round_.cold_s for round_ in entry.rounds if round_.heat), default=0)
    by_round = [[visit for visit in round_.visits if visit.worked_s >= cold_s] for round_ in entry.rounds]
    if not any(by_round):
        by_round = [list(round_.visits) for round_ in entry.rounds]
    if entry.rests_on_busy_visits:
        return by_round
    calm = [[visit for visit in visits if not visit.disturbance.too_busy] for visits in by_round]
    return calm if any(calm) else by_round


def processes(by_round: Sequence[Sequence[Visit]], value: Callable[[Visit], float]) -> list[Process]:
    return [
        Process(list(map(value, visits)), visits[len(visits) // 2].date.timestamp()) for visits in by_round if visits
    ]


def clocked_speed(entry: Entry) -> float:
    """Gives roughly the samples per second of an entry, with the host's drift in it."""
    slices = [one for visits in counted_visits(entry) for visit in visits for one in visit.slices]
    return entry.conditions.batch * rate(slices)


def trend(round_: Round) -> float | None:
    """Gives the speed at the end of a process's calm visits over that at their start, if it had enough of them.

    It goes by the median slope between slices (Theil and Sen).
    """
    logs = [x for visit in round_.visits if not visit.disturbance.too_busy for x in log_ratios(visit)]
    if len(logs) < _TREND_POINTS / 2:
        return None
    size = -(-len(logs) // _TREND_POINTS)
    points = [statistics.median(logs[at : at + size]) for at in range(0, len(logs), size)]
    slopes = [(points[j] - points[i]) / (j - i) for j in range(len(points)) for i in range(j)]
    return math.exp(min(50, max(-50, statistics.median(slopes) * (len(points) - 1))))
