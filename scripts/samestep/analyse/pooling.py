"""Estimates each row's mean and its error, from visits nested in processes. See docs/method.md.

Noise has levels (Kalibera and Jones, 2013): each visit has its own, each process has its luck, and processes that ran
close in time share the host's drift. A few processes say little about their spread, so rows borrow it from the others
that were measured beside them (Smyth's moderated t, 2004).
"""

import functools
import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from samestep.analyse.intervals import LogMean
from samestep.analyse.samples import Process

_MAD_TO_SD = 1.4826
_CLIP = 2  # standard deviations, beyond which a visit pulls its process's mean no further
_FEWEST_TO_CLIP = 3  # visits; with fewer, one that is far out can be told only against the row's other processes
_LEAST_CLIP = 0.25  # of such a visit; nearer than this, it may show its process's luck
_BORROWED_VISITS = 8  # degrees of freedom that the other rows lend for the spread between visits
_BORROWED_PROCESSES = 6  # and for that between processes
_LEAST_PROCESS_SPREAD = 0.01
_TOO_CLOSE, _TOO_FAR = 0.01, 0.95  # a row whose spread lies outside these quantiles of the usual one borrows none of it
# Drift that the pacer does not divide out, as a share of the spread between visits, and how long it lasts.
_DRIFT_SHARE, _DRIFT_S = 0.35, 45


class Spreads(NamedTuple):
    """Standard deviations of a row's logarithms."""

    between_visits: float
    between_processes: float


class _Summary(NamedTuple):
    """A row's processes, each with the mean of its visits."""

    means: list[float]
    counts: list[int]
    times: list[float]
    squares: float  # of the visits about their processes' means

    @property
    def visit_degrees(self) -> int:
        return sum(self.counts) - len(self.counts)


@functools.lru_cache
def _chi_squared(degrees: int, tail: float) -> float:
    from scipy.special import chdtri

    return float(chdtri(degrees, tail))


def _robust_spread(values: Sequence[float]) -> float:
    centre = statistics.median(values)
    return _MAD_TO_SD * statistics.median([abs(value - centre) for value in values])


def _summarise(processes: Sequence[Process]) -> _Summary:
    """Averages each process's visits, so clipped that no single one can move the result."""
    everything = [value for process in processes for value in process.logs]
    reach, row_centre = _CLIP * _robust_spread(everything), statistics.median(everything)
    means, squares = [], 0.0
    for logs, _ in processes:
        if len(logs) >= _FEWEST_TO_CLIP:
            centre, limit = statistics.median(logs), reach
        else:
            centre, limit = row_centre, max(reach, _LEAST_CLIP)
        clipped = [min(max(value, centre - limit), centre + limit) for value in logs]
        means.append(statistics.fmean(clipped))
        squares += math.fsum((value - means[-1]) ** 2 for value in clipped)
    return _Summary(means, [len(x.logs) for x in processes], [x.time for x in processes], squares)


def clipped_means(processes: Sequence[Process]) -> list[float]:
    return _summarise(processes).means


def _visit_variances(rows: Sequence[_Summary]) -> list[float]:
    """Gives each row's variance between visits, drawn towards the usual one."""
    usual = statistics.median([row.squares / row.visit_degrees for row in rows if row.visit_degrees] or [0])
    return [(row.squares + _BORROWED_VISITS * usual) / (row.visit_degrees + _BORROWED_VISITS) for row in rows]


class _Fit(NamedTuple):
    mean: float
    variance: float  # of that mean, if the variances that were assumed are right
    misfit: float  # Cochran's Q, which is then chi-squared


def _fit(row: _Summary, visit_variance: float, process_variance: float) -> _Fit:
    """Takes the mean over a row's processes, each weighted by its precision."""
    weights = [1 / (process_variance + visit_variance / count) for count in row.counts]
    mean = statistics.fmean(row.means, weights)
    misfit = math.fsum(weight * (value - mean) ** 2 for weight, value in zip(weights, row.means, strict=True))
    return _Fit(mean, 1 / math.fsum(weights), misfit)


def _own_process_variance(row: _Summary, visit_variance: float, expected_misfit: float) -> float:
    """Gives the variance between a row's processes that is left beyond their visits' noise. It may be negative."""
    least = _LEAST_PROCESS_SPREAD**2
    fit = _fit(row, visit_variance, least)
    return least + (fit.misfit / expected_misfit - 1) * fit.variance * len(row.means)


def _shared_drift(times: Sequence[float]) -> float:
    """Gives the mean correlation of the drift between two of a row's processes."""
    pairs = list(itertools.combinations(times, 2))
    return statistics.fmean([math.exp(-abs(a - b) / _DRIFT_S) for a, b in pairs]) if pairs else 1


def _is_like_the_others(fit: _Fit, degrees: int, borrowed: int) -> bool:
    """Whether a row's processes differ about as much as the other rows' do, by an F test."""
    from scipy.special import fdtr

    if not (degrees and borrowed):
        return bool(borrowed)
    return bool(_TOO_CLOSE < fdtr(degrees, borrowed, fit.misfit / degrees) < _TOO_FAR)


def _estimate(row: _Summary, visit_variance: float, usual_variance: float, lent: int) -> tuple[LogMean, Spreads]:
    """Estimates one row, given the usual variance between processes and the degrees of freedom behind it."""
    least_variance, degrees = _LEAST_PROCESS_SPREAD**2, len(row.means) - 1
    process_variance, borrowed = usual_variance, min(lent, _BORROWED_PROCESSES)
    fit = _fit(row, visit_variance, process_variance)
    if degrees and not _is_like_the_others(fit, degrees, lent):
        process_variance, borrowed = max(least_variance, _own_process_variance(row, visit_variance, degrees)), 0
        fit = _fit(row, visit_variance, process_variance)
    moderated = fit.variance * (fit.misfit + borrowed) / (degrees + borrowed or 1)
    # However well its processes agree by chance, a row is no surer than its visits allow. So a race may stop on width.
    variance = max(moderated, _fit(row, visit_variance, least_variance).variance)
    variance += _DRIFT_SHARE**2 * visit_variance * _shared_drift(row.times)
    return LogMean(fit.mean, variance, degrees + borrowed), Spreads(visit_variance**0.5, process_variance**0.5)


def pooled(rows: Sequence[Sequence[Process]]) -> list[tuple[LogMean, Spreads]]:
    """Estimates rows that were measured side by side. Each needs at least one process."""
    summaries = list(map(_summarise, rows))
    visit_variances = _visit_variances(summaries)
    degrees = [len(row.means) - 1 for row in summaries]
    # Each estimate is as likely to be too high as too low, so their median is fair, and one odd row cannot move it.
    own_variances = {
        at: _own_process_variance(row, visit_variances[at], _chi_squared(degrees[at], 0.5))
        for at, row in enumerate(summaries)
        if degrees[at]
    }
    estimates = []
    for at, row in enumerate(summaries):
        others = [variance for other, variance in own_variances.items() if other != at]
        usual_variance = max(_LEAST_PROCESS_SPREAD**2, statistics.median_low(others or [0]))
        estimates.append(_estimate(row, visit_variances[at], usual_variance, lent=sum(degrees) - degrees[at]))
    return estimates
