"""What one more process of a cell will take of the budget, going by its rounds so far."""

import statistics

from samestep.measure.requests import FIRST_LOOK
from samestep.store.entries import Entry

_WARM_CHECK_S = 4  # the most that the parity check is taken to last once compiled code is cached
_UNTIMED_VISITS = 4  # what warm-up and verification cost


def visit_s(entry: Entry) -> float:
    return statistics.median([visit.seconds for round_ in entry.rounds for visit in round_.visits] or [0]) or 1e-3


def overhead_s(entry: Entry) -> float:
    """Gives what one more process of a cell will take of the budget, besides its visits."""
    first, *later = entry.rounds
    if later:
        return statistics.median([round_.overhead_s for round_ in later])
    checks_s = min(first.check_s or 0, _WARM_CHECK_S)
    return (first.startup_s or 0) + checks_s + first.cold_s + _UNTIMED_VISITS * visit_s(entry)


def least_round_s(entry: Entry) -> float:
    """Gives what one more process will take with the fewest visits that are worth its start."""
    return overhead_s(entry) + FIRST_LOOK * visit_s(entry)
