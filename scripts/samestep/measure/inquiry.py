"""Finds out whether a score over the limit is rounding. See docs/parity.md.

An error is rounding if it is small for fp32, and does not come back when the weights and pixels are nudged.
"""

import functools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from samestep.driver.session import Session
from samestep.network.networks import Network
from samestep.network.rewriting import has_switches, without_switches
from samestep.reference import parity
from samestep.reference.rounding import ARITHMETIC, RUNNING_SUMS
from samestep.reference.scores import Attempt, Score, Trial
from samestep.tasks.experiments import REPEATS, Repeats, nudged
from samestep.tasks.task import Task
from samestep.terms import LAYER_TYPES

QUIET = parity.LIMIT / 4  # lower than the limit, so that a fault that is barely over that cannot fall under this
# Shares of the update.
VISIBLE = 0.01  # a fault of this size shows through flipped switches
_WITH_FLIPS = 0.25  # no flipped switches leave more
_WITHOUT_FLIPS = 2**-13  # a quarter of TF32's rounding

# TF32 shows in most tensors. In one whose gradient cancels, a long sum in fp32 can do worse than it.
_SHARE_OF_TF32 = 0.25  # for the median tensor
_MOST_UNITS = 1000  # for the worst
_CUTS = [1]


def may_be_rounding(task: Task, attempt: Attempt) -> bool:
    """Whether an error is small enough for an inquiry. In a narrower format, the limit already allows for rounding."""
    most = _WITHOUT_FLIPS if task.calibration().screened else _WITH_FLIPS
    return task.problem.precision == "fp32" and attempt.score.error <= most


class Errors(NamedTuple):
    """Two tensors' relative errors."""

    median: float
    worst: float

    @classmethod
    def of(cls, score: Score) -> "Errors":
        return cls(statistics.median(error for error, _ in score.tensors.values()), score.error)

    def over(self, other: "Errors") -> float:
        return max(self.median / other.median, self.worst / other.worst)


@dataclass(frozen=True)
class Experiment:
    name: str
    trial: Callable[[int], Trial]  # gives a repeat, which is worked out when it is first needed
    unit: float
    ceiling: Callable[[], Errors]  # the most that rounding may leave


def _least_unit(task: Task, network: Network, trial: Trial) -> float:
    """Gives the usual unit, or a larger one in which what running sums add to the error scores 1."""
    usual, running = (
        parity.least_unit(trial, task.emulate(network, trial, sums)) for sums in (ARITHMETIC["fp32"], RUNNING_SUMS)
    )
    return max(usual, parity.EMULATED_SCORE * (running - usual))


def _worked_out(make: Callable[[int], Trial]) -> Callable[[int], Trial]:
    return functools.cache(np.errstate(all="ignore")(make))


@np.errstate(all="ignore")
def in_a_second_process(task: Task, repeats: Repeats) -> Experiment:
    network = repeats.problem.network

    @_worked_out
    def trial(number: int) -> Trial:
        weights = nudged(repeats.weights, task.problem.seed, number)
        return replace(task.make_trial(network, weights, repeats.samples, repeats.batches_of(number)), fine=True)

    # The lesser of two, since a switch that flips in the reference's own fp32 would excuse anything.
    unit = min(_least_unit(task, network, trial(number)) for number in range(2))

    @functools.cache
    def ceiling() -> Errors:
        smooth, first = network, trial(0)
        if has_switches(network):  # which TF32 would flip
            smooth = without_switches(network, LAYER_TYPES)
            first = replace(task.make_trial(smooth, first.weights, first.samples, first.own_batches), fine=True)
        in_tf32 = Errors.of(first.score(task.emulate(smooth, first, ARITHMETIC["tf32"]), unit))
        _, one = trial(0).yardsticks(unit)
        return Errors(max(QUIET * one, _SHARE_OF_TF32 * in_tf32.median), _MOST_UNITS * one)

    return Experiment(repeats.name, trial, unit, ceiling)


def in_the_timed_process(task: Task, failed: Trial) -> Experiment:
    """Repeats a trial with its switches and at its size. Only this can show a fault in a large ReLU kernel."""

    @_worked_out
    def trial(number: int) -> Trial:
        weights = nudged(failed.weights, task.problem.seed, number)
        own = task.make_trial(task.problem.network, weights, failed.samples, failed.own_batches)
        return replace(own, batches=failed.batches)

    return Experiment("the timed process", trial, VISIBLE / QUIET, lambda: Errors(_WITH_FLIPS, _WITH_FLIPS))


class Result(NamedTuple):
    """What an experiment showed."""

    fault: str  # empty if it cleared the runner
    attempts: list[Attempt]

    @property
    def best(self) -> float:
        return min(attempt.score.value for attempt in self.attempts)


def _repeated_scores(pair: Sequence[Attempt], unit: float) -> list[float]:
    """Gives, for each tensor, the score of the part of its error that two attempts share."""
    first, second = (attempt.trial.scaled_misses(attempt.answer, unit) for attempt in pair)
    products = (float(a @ b) for a, b in zip(first, second, strict=True))
    return [math.sqrt(max(0, product)) if math.isfinite(product) else math.inf for product in products]


@np.errstate(all="ignore")
def conduct(session: Session, task: Task, experiment: Experiment) -> Result:
    """Repeats the experiment's trial until the runner is cleared, or has shown its fault every time."""
    unit, result = experiment.unit, Result("", [])

    def excess() -> float:
        return min(Errors.of(attempt.score).over(experiment.ceiling()) for attempt in result.attempts)

    task.attempt(session, experiment.trial(0), _CUTS, unit)  # so that any state that survives `load` is there
    repeated = np.full(len(experiment.trial(0).names), math.inf)
    for number in range(REPEATS):
        result.attempts.append(task.attempt(session, experiment.trial(number), _CUTS, unit))
        if number:
            repeated = np.minimum(repeated, _repeated_scores(result.attempts[-2:], unit))
        if result.best <= QUIET or (repeated.max() <= QUIET and excess() <= 1):
            return result
    # The fault that is named is the one with the wider margin.
    if repeated.max() / QUIET >= excess():
        fault = f"the error repeats in {experiment.name} (score {repeated.max():.3g}, limit {QUIET:g})"
    else:
        fault = f"in {experiment.name} the error is {excess():.3g} times the most that fp32's rounding may be"
    return result._replace(fault=fault)
