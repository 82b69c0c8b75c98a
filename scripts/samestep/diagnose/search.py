"""Tries the known faults, and names the one that reproduces a runner's answer."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from samestep.diagnose import faults
from samestep.diagnose.faults import Family, Fault
from samestep.diagnose.planted import Planted
from samestep.network.networks import Network
from samestep.reference.arithmetic import Array, Weights
from samestep.reference.parity import LIMIT
from samestep.reference.scores import Attempt, norm
from samestep.reference.updates import update_of

UNNAMED = "no known fault reproduces it"
_LEFT = 0.02  # of the runner's score: the fault's own path was not screened, and may cross a switch
_LEFT_ROUGHLY = 0.3  # by rounding, and in the trial that confirms a match
_FITTING_STEPS = 7
_UNRELATED = 0.1  # the cosine between the runner's misses and a fault's, below which no value of it is fitted


class _Suspect:
    """A runner's wrong answer to one trial."""

    def __init__(self, attempt: Attempt, unit: float, run: Callable[[Planted], Weights]) -> None:
        self._trial, self._answer, self._score = attempt.trial, attempt.answer, attempt.score.value
        self._unit, self._run = unit, run

    def _misses(self, answer: Weights) -> Array:
        """All misses in one vector, in which each tensor weighs by its relative error."""
        moves = [norm(change) for change in self._trial.change]
        floor = 1e-3 * max(moves)
        return np.concatenate(
            [x.ravel() / max(m, floor) for x, m in zip(self._trial.misses(answer), moves, strict=True)]
        )

    def matches(self, fault: Fault, share: float) -> bool:
        """Whether a fault leaves no more unexplained than the limit, or this share of the score."""
        change = [end - start for end, start in zip(self._run(fault.planted), self._trial.start, strict=True)]
        if not all(np.isfinite(x).all() for x in change):
            return False
        theirs = replace(self._trial, change=change)
        # Both scores are taken against the fault's own answer, which may be of quite another size.
        right = [start + x for start, x in zip(self._trial.start, self._trial.change, strict=True)]
        gap = min(self._score, theirs.score(right, self._unit).value)
        return theirs.score(self._answer, self._unit).value < max(min(LIMIT, gap / 4), gap * share)

    def still(self) -> list[int]:
        """The tensors that should have moved, and did not."""
        parts = enumerate(zip(self._answer, self._trial.start, self._trial.change, strict=True))
        return [at for at, (got, start, due) in parts if np.array_equal(got, start) and norm(due) > 1e-5 * norm(start)]

    def _values(self, family: Family) -> Iterator[float]:
        """Yields ever better values of a fault by the secant method, unless it leads nowhere."""
        wanted = self._misses(self._answer)
        before, value, last = family.right, family.probe, np.zeros_like(wanted)
        for step in range(_FITTING_STEPS):
            now = self._misses(self._run(family.planted(value)))
            slope, rest = (now - last) / (value - before), norm(wanted - now) / norm(wanted)
            if not 0 < norm(slope) < math.inf or (step > 1 and rest > 0.7):
                return
            if not step and abs(slope @ wanted) < _UNRELATED * norm(slope) * norm(wanted):
                return
            before, value, last = value, value + float(slope @ (wanted - now) / (slope @ slope)), now
            if not value > 0:
                return
            if rest < 0.7:
                yield value
            if abs(value - before) <= 1e-4 * abs(value - family.right):
                return

    def fitted(self, family: Family) -> Iterator[Fault]:
        """Yields the family's nearest members, first those whose values have the fewest digits."""
        values = list(self._values(family))[::-1]
        rounded = ((float(f"{value:.{digits}g}"), value) for digits in (1, 2, 3, 4) for value in values)
        near = dict.fromkeys(x for x, value in rounded if abs(x - value) < 0.1 * abs(value - family.right))
        named = [x for x in near if not family.by_rounding[0] < x < family.by_rounding[1]]
        return (Fault(family.name(x), family.planted(x)) for x in named[:_FITTING_STEPS])


def _name(known: Iterable[Fault | Family], suspects: Sequence[_Suspect]) -> str:
    """Names the first fault that matches the last suspect, and roughly one other. The list has the likelier ones first.

    One trial is not enough: any small error flips the switch that is nearest, and so can look like any other.
    """
    *others, last = suspects
    known = list(known)
    exact_faults = [one for one in known if isinstance(one, Fault) and not one.rough]
    fitted_faults = [one for one in known if isinstance(one, Family)]
    rounding_faults = [one for one in known if isinstance(one, Fault) and one.rough]
    in_order: list[Fault | Family] = [*exact_faults, *fitted_faults, *rounding_faults]
    for one in in_order:
        for fault in last.fitted(one) if isinstance(one, Family) else [one]:
            matched = last.matches(fault, _LEFT_ROUGHLY if fault.rough else _LEFT)
            if matched and any(other.matches(fault, _LEFT_ROUGHLY) for other in others):
                return f"it matches {fault.name}"
    return UNNAMED


def _worst(attempts: Sequence[Attempt]) -> list[int]:
    """Gives the places of the attempts that are over the limit, and at least those of the two worst."""
    second_worst = sorted(attempt.score.value for attempt in attempts)[-2]
    return [at for at, x in enumerate(attempts) if x.score.value > LIMIT or x.score.value >= second_worst]


@np.errstate(all="ignore")
def diagnose_training(network: Network, attempts: Sequence[Attempt], unit: float, rate_is_right: bool) -> str:
    """Says which known fault gives the weights of one process's attempts, if any does."""
    trials = [(attempt.trial, attempt.cuts) for attempt in attempts]
    # The earlier trials are replayed too, since a fault may keep state from one to the next.
    runs = [functools.partial(Planted.train, trials=trials[: at + 1]) for at in range(len(trials))]
    suspects = [_Suspect(attempts[at], unit, runs[at]) for at in _worst(attempts)]
    right, batch = Planted(network, update_of(network)), attempts[0].trial.batches.shape[1]
    return _name(faults.in_training(right, batch, suspects[-1].still(), rate_is_right), suspects)


@np.errstate(all="ignore")
def diagnose_inference(network: Network, attempts: Sequence[Attempt], unit: float) -> str:
    """Says which known fault gives the logits of these attempts, if any does."""
    failed = [attempts[at] for at in _worst(attempts)]
    suspects = [_Suspect(x, unit, functools.partial(Planted.infer, trial=x.trial)) for x in failed]
    return _name(faults.in_inference(Planted(network, update_of(network))), suspects)
